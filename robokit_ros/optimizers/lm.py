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
        cost = evaluate(problem)
        drop = state.cost - cost

        is_undamped = state.damping * dot(problem.step, problem.step) <= UNDAMPED_SHARE * image
        is_full = stepping & is_exact & is_undamped & ~shortened
        convergence = _convergence(predicted, drop, relative_step(problem), state.cost, settings)

        accepted = starting | (stepping & _gains_enough(drop, predicted, settings))
        if any_of(accepted):
            differentiate(problem)
            accepted = accepted & candidate_is_finite(problem, cost)
        state = take_candidate(problem, state, cost, accepted, self.direction)

        damping = where(accepted, state.damping / settings.damping_factor, state.damping * settings.damping_factor)
        damping = where(stepping, clip(damping, settings.min_damping, settings.max_damping), state.damping)
        stalled = stepping & ~accepted & (damping >= settings.max_damping)
        return conclude(state, where(is_full, convergence, RUNNING), stalled, damping, settings)


@shared
def _gains_enough(drop: Value, predicted: Value, settings: Settings) -> Mask:
    return (predicted > 0.0) & (drop / (predicted + settings.gain_epsilon) >= settings.min_gain_ratio)


@shared
def _convergence(predicted: Value, drop: Value, step: Value, cost: Value, settings: Settings) -> Value:
    """The status that an undamped, unshortened step proves."""
    negligible = settings.cost_tolerance * cost
    is_flat = (abs(predicted) <= negligible) & (drop <= negligible)
    # ε rejects every step that predicts less than about ρ_min·ε. That floor is convergence only if what it
    # leaves undone is small too; otherwise it is a stall.
    on_floor = 0.5 * abs(predicted) < settings.min_gain_ratio * settings.gain_epsilon
    on_floor = on_floor & ~_gains_enough(drop, predicted, settings)
    is_nearly_done = (abs(predicted) <= settings.stall_tolerance * cost) | (step <= settings.stall_tolerance)
    status = where(step <= settings.step_tolerance, CONVERGED_STEP, RUNNING)
    return where(is_flat | (on_floor & is_nearly_done), CONVERGED_COST, status)


def memory_rows(size: int, history_size: int) -> int:
    return size


@shared
def create(space: Vector, size: int, settings: Settings) -> LevenbergMarquardt:
    return LevenbergMarquardt(take_vector(space, size)[0])
