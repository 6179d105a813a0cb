"""The iteration that L-BFGS and BFGS share. They differ only in how they hold the inverse Hessian."""

# mypy: disable-error-code="empty-body"

from typing import Any

from robokit_ros.lanes.jit import Mask, Value, dispatched, shared
from robokit_ros.lanes.primitives import any_of, full_like, is_finite, sqrt, where
from robokit_ros.lanes.vectors import add_scaled, dot, multiply, set_scaled, zero_where
from robokit_ros.optimizers.interface import AnyProblem
from robokit_ros.optimizers.line_search import armijo_search, wolfe_search
from robokit_ros.optimizers.state import (
    Settings,
    State,
    candidate_is_finite,
    conclude,
    phases,
    set_steepest_descent,
    take_candidate,
)
from robokit_ros.optimizers.status import RUNNING


@dispatched
def has_history(optimizer: Any) -> Mask:
    """Whether any pair has been taken in since the last `forget`."""


@dispatched
def forget(optimizer: Any, mask: Mask) -> None:
    """Go back to the initial matrix."""


@dispatched
def apply_inverse_hessian(optimizer: Any, problem: AnyProblem, settings: Settings) -> None:
    """Multiply `optimizer.direction` by the estimate A."""


@dispatched
def remember(optimizer: Any, problem: AnyProblem, weight: Value, mask: Mask) -> None:
    """Take in the pair s = `problem.step`, y = `optimizer.change`, whose weight is 1/yᵀs."""


@shared
def quasi_newton_step(optimizer: Any, problem: AnyProblem, state: State, settings: Settings) -> State:
    starting, stepping = phases(state)
    direction, change = optimizer.direction, optimizer.change
    if any_of(starting):
        forget(optimizer, starting)
    had_history = has_history(optimizer)
    if any_of(stepping):
        set_steepest_descent(direction, problem)
        apply_inverse_hessian(optimizer, problem, settings)
        multiply(direction, problem.free)
        if settings.normalize_direction:
            set_scaled(direction, 1.0 / sqrt(dot(direction, direction)), direction)
    zero_where(direction, ~stepping | ~is_finite(dot(direction, direction)))

    if settings.wolfe:
        size, cost = wolfe_search(problem, direction, state.cost, stepping, had_history, settings)
    else:
        size, cost = armijo_search(problem, direction, state.cost, stepping, settings)
    is_valid = candidate_is_finite(problem, cost)
    moved = stepping & (size > 0.0) & is_valid & (cost < state.cost)
    failed = stepping & ~moved

    set_scaled(change, -1.0, problem.gradient)
    add_scaled(change, 1.0, problem.candidate_gradient)
    multiply(change, problem.free)  # held variables took no part in this step
    curvature = dot(change, problem.step)
    is_kept = moved & (curvature > 0.0) & is_finite(1.0 / curvature)
    if any_of(is_kept):
        remember(optimizer, problem, where(is_kept, 1.0 / curvature, 0.0), is_kept)
    if any_of(failed):
        forget(optimizer, failed)

    state = take_candidate(problem, state, cost, moved | (starting & is_valid), direction)
    # A poor estimate also takes steps that gain little, so a small gain is no sign of convergence.
    return conclude(state, full_like(cost, RUNNING), failed & ~had_history, state.damping, settings)
