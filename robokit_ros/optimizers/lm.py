"""Levenberg-Marquardt."""

from typing import NamedTuple

from robokit_ros.lanes.jit import Mask, Value, Vector, shared
from robokit_ros.lanes.memory import take_vector
from robokit_ros.lanes.primitives import any_of, clip, full_like, where
from robokit_ros.lanes.vectors import dot, zero_where
from robokit_ros.optimizers.interface import (
    AnyProblem,
    differentiate,
    evaluate,
    move,
    relative_step,
    solve_damped,
    squared_image,
)
from robokit_ros.optimizers.state import Settings, State, candidate_is_finite, conclude, phases, take_candidate
from robokit_ros.optimizers.status import CONVERGED_COST, CONVERGED_STEP, RUNNING

UNDAMPED_SHARE = 0.01  # of the model's curvature along the step, the most that may be damping
_MAX_STRETCH = 100.0  # a step damped more than this says nothing about the undamped one


class LevenbergMarquardt(NamedTuple):
    direction: Vector

    def step(self, problem: AnyProblem, state: State, settings: Settings) -> State:
        starting, stepping = phases(state)
        is_exact, image = stepping, full_like(state.cost, 0.0)
        if any_of(stepping):
            is_exact = solve_damped(problem, state.damping, self.direction)
        zero_where(self.direction, ~stepping)
        shortened = move(problem, self.direction, full_like(state.cost, 1.0))
        if any_of(stepping):
            image = squared_image(problem)
        descent = -dot(problem.gradient, problem.step)
        predicted = descent - 0.5 * image
        cost = evaluate(problem)
        drop = state.cost - cost

        is_undamped = state.damping * dot(problem.step, problem.step) <= UNDAMPED_SHARE * image
        step_size, negligible = relative_step(problem), settings.cost_tolerance * state.cost
        convergence = where(is_undamped & (step_size <= settings.step_tolerance), CONVERGED_STEP, RUNNING)
        is_flat = is_undamped & (abs(predicted) <= negligible) & (drop <= negligible)
        is_flat = is_flat | _rests_on_floor(drop, descent, image, step_size, state.cost, settings)
        convergence = where(stepping & is_exact & ~shortened, where(is_flat, CONVERGED_COST, convergence), RUNNING)

        accepted = starting | (stepping & _gains_enough(drop, predicted, settings))
        if any_of(accepted):
            differentiate(problem)
            accepted = accepted & candidate_is_finite(problem, cost)
        state = take_candidate(problem, state, cost, accepted, self.direction)

        damping = where(accepted, state.damping / settings.damping_factor, state.damping * settings.damping_factor)
        damping = where(stepping, clip(damping, settings.min_damping, settings.max_damping), state.damping)
        stalled = stepping & ~accepted & (damping >= settings.max_damping)
        return conclude(state, convergence, stalled, damping, settings)


@shared
def _gains_enough(drop: Value, predicted: Value, settings: Settings) -> Mask:
    return (predicted > 0.0) & (drop / (predicted + settings.gain_epsilon) >= settings.min_gain_ratio)


@shared
def _rests_on_floor(drop: Value, descent: Value, image: Value, step: Value, cost: Value, settings: Settings) -> Mask:
    """Whether ε rejected a step, as it does all that predict less than about ρ_min·ε, with little left to do.

    Little is judged by the step stretched to its undamped length. With much left, the floor is a stall.
    """
    predicted, stretch = descent - 0.5 * image, descent / image
    is_blocked = (0.5 * predicted < settings.min_gain_ratio * settings.gain_epsilon) & (predicted > 0.0)
    is_blocked = is_blocked & ~_gains_enough(drop, predicted, settings) & (stretch <= _MAX_STRETCH)
    gains_little = 0.5 * stretch * descent <= settings.stall_tolerance * cost
    return is_blocked & (gains_little | (stretch * step * stretch * step <= settings.stall_tolerance))


def memory_rows(size: int, history_size: int) -> int:
    return size


@shared
def create(space: Vector, size: int, settings: Settings) -> LevenbergMarquardt:
    return LevenbergMarquardt(take_vector(space, size)[0])
