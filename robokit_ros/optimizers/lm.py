"""Levenberg-Marquardt."""

from typing import NamedTuple

from robokit_ros.lanes.jit import Mask, Value, Vector, shared
from robokit_ros.lanes.memory import take_vector
from robokit_ros.lanes.primitives import any_of, clip, full_like, where
from robokit_ros.lanes.vectors import dot, largest_magnitude, zero_where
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
_LEAST_DAMPING = 1e-13  # of the curvature along the step, so that a singular system can be solved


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
        predicted = -dot(problem.gradient, problem.step) - 0.5 * image
        is_on_floor = stepping & (predicted > 0.0) & (0.5 * predicted < settings.min_gain_ratio * settings.gain_epsilon)
        if settings.gain_epsilon and any_of(is_on_floor):  # on a GPU, `any_of` alone would not spare the solve
            is_on_floor = is_on_floor & _little_is_left(problem, self.direction, image, state.cost, settings)
        cost = evaluate(problem)
        drop = state.cost - cost

        is_undamped = state.damping * dot(problem.step, problem.step) <= UNDAMPED_SHARE * image
        step_size, negligible = relative_step(problem), settings.cost_tolerance * state.cost
        convergence = where(is_undamped & (step_size <= settings.step_tolerance), CONVERGED_STEP, RUNNING)
        is_flat = is_undamped & (abs(predicted) <= negligible) & (drop <= negligible)
        is_flat = is_flat | (is_on_floor & ~_gains_enough(drop, predicted, settings))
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
def _little_is_left(problem: AnyProblem, scratch: Vector, image: Value, cost: Value, settings: Settings) -> Mask:
    """Whether the undamped step is short or gains little.

    ε rejects every step that predicts less than about ρ_min·ε. With much left to do, that floor is a stall.
    """
    is_exact = solve_damped(problem, _LEAST_DAMPING * image / dot(problem.step, problem.step), scratch)
    gains_little = -0.5 * dot(problem.gradient, scratch) <= settings.stall_tolerance * cost
    stretch = largest_magnitude(scratch) / largest_magnitude(problem.step)
    return is_exact & (gains_little | (stretch * relative_step(problem) <= settings.stall_tolerance))


@shared
def create(space: Vector, size: int, settings: Settings) -> LevenbergMarquardt:
    return LevenbergMarquardt(take_vector(space, size)[0])
