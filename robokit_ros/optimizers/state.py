"""The numbers that every optimizer carries, and the stopping rules that they share."""

# mypy: disable-error-code="empty-body"

from typing import Any, NamedTuple

import numpy as np

from robokit_ros.lanes.jit import Array, Mask, Value, Vector, dispatched, shared
from robokit_ros.lanes.memory import read
from robokit_ros.lanes.primitives import any_of, full_like, is_finite, sqrt, where
from robokit_ros.lanes.vectors import dot, largest_magnitude, multiply, set_scaled
from robokit_ros.optimizers.interface import AnyProblem, accept, is_solved
from robokit_ros.optimizers.options import SolverOptions
from robokit_ros.optimizers.status import (
    CONVERGED_GRADIENT,
    CONVERGED_TOLERANCE,
    MAX_ITERATIONS,
    NO_PROGRESS,
    NUMERICAL_FAILURE,
    RUNNING,
)


class Settings(NamedTuple):
    """The options as plain numbers, which is how a kernel can receive them."""

    max_iterations: float
    gradient_tolerance: float
    cost_tolerance: float
    step_tolerance: float
    stall_tolerance: float
    initial_damping: float
    damping_factor: float
    min_damping: float
    max_damping: float
    min_gain_ratio: float
    gain_epsilon: float
    history_size: float
    adaptive_scaling: float
    gamma: float
    normalize_direction: float
    wolfe: float
    c1: float
    c2: float
    max_line_search_steps: float
    step_sizes: Any  # largest first


_SCALARS = (0,) * (len(Settings._fields) - 1)
_SCALAR_COUNT = len(_SCALARS)


def pack_settings(options: SolverOptions) -> Array:
    is_lm, tolerance = options.optimizer == "lm", options.gradient_tolerance
    values = vars(options) | {
        "max_iterations": options.iteration_cap,
        "gradient_tolerance": options.automatic_gradient_tolerance() if tolerance is None else tolerance,
        "initial_damping": options.initial_damping if is_lm else 0.0,
        "adaptive_scaling": options.scaling == "adaptive",
        "normalize_direction": options.normalize_direction and options.optimizer == "lbfgs",
        "wolfe": options.line_search == "wolfe" or options.optimizer == "bfgs",
    }
    return np.array(
        [*(values[name] for name in Settings._fields[:-1]), *sorted(options.step_sizes, reverse=True)], float
    )


def host_settings(options: SolverOptions) -> Settings:
    packed = pack_settings(options).tolist()
    return Settings._make([*packed[:_SCALAR_COUNT], packed[_SCALAR_COUNT:]])


@shared
def unpack_settings(packed: Array) -> Settings:
    return Settings(*(read(packed, 0, _SCALARS) + (packed[_SCALAR_COUNT:],)))


class State(NamedTuple):
    status: Value
    iterations: Value  # −1 until the start has been evaluated
    cost: Value
    gradient_norm: Value
    damping: Value


@dispatched
def step(optimizer: Any, problem: AnyProblem, state: State, settings: Settings) -> State:
    """Do one iteration of every running problem. A problem's first step only evaluates its start."""


@shared
def initial_state(like: Value, settings: Settings) -> State:
    zero = full_like(like, 0.0)
    return State(zero + RUNNING, zero - 1.0, zero, zero, zero + settings.initial_damping)


@shared
def select_state(mask: Mask, a: State, b: State) -> State:
    return State(
        where(mask, a.status, b.status),
        where(mask, a.iterations, b.iterations),
        where(mask, a.cost, b.cost),
        where(mask, a.gradient_norm, b.gradient_norm),
        where(mask, a.damping, b.damping),
    )


@shared
def phases(state: State) -> tuple[Mask, Mask]:
    """The problems that still have to evaluate their start, and those that take a step."""
    running = state.status == RUNNING
    return running & (state.iterations < 0.0), running & (state.iterations >= 0.0)


@shared
def candidate_is_finite(problem: AnyProblem, cost: Value) -> Mask:
    return is_finite(cost) & is_finite(dot(problem.candidate_gradient, problem.candidate_gradient))


@shared
def set_steepest_descent(direction: Vector, problem: AnyProblem) -> None:
    set_scaled(direction, -1.0, problem.gradient)
    multiply(direction, problem.free)


@shared
def take_candidate(problem: AnyProblem, state: State, cost: Value, accepted: Mask, scratch: Vector) -> State:
    """Count the iteration and move the accepted problems. Only the task's own verdicts set a status."""
    starting, _ = phases(state)
    status, gradient_norm = where(starting & ~accepted, NUMERICAL_FAILURE, state.status), state.gradient_norm
    if any_of(accepted):
        accept(problem, accepted)
        set_steepest_descent(scratch, problem)
        gradient_norm = where(accepted, largest_magnitude(scratch), gradient_norm)
        status = where(accepted & is_solved(problem, cost, accepted), CONVERGED_TOLERANCE, status)
    iterations = where(state.status == RUNNING, state.iterations + 1.0, state.iterations)
    return State(status, iterations, where(accepted | starting, cost, state.cost), gradient_norm, state.damping)


@shared
def _is_stationary(state: State, settings: Settings) -> Mask:
    """Whether the gradient is negligible beside the cost, so that rounding explains a stall.

    A sum of squares far from its minimum has a gradient near the root of its cost. A cost that has run away,
    as one without a minimum does, is lost in rounding whatever its gradient.
    """
    size = abs(state.cost)
    return (state.gradient_norm <= settings.stall_tolerance * where(size > 1.0, sqrt(size), size)) & (size < 1e15)


@shared
def conclude(state: State, convergence: Value, stalled: Mask, damping: Value, settings: Settings) -> State:
    """Apply the stopping tests. `convergence` is the status that the optimizer's own tests give."""
    status = where(state.iterations >= settings.max_iterations, MAX_ITERATIONS, state.status)
    status = where(stalled, where(_is_stationary(state, settings), CONVERGED_GRADIENT, NO_PROGRESS), status)
    status = where(convergence == RUNNING, status, convergence)
    status = where(state.gradient_norm <= settings.gradient_tolerance, CONVERGED_GRADIENT, status)
    status = where(state.status == RUNNING, status, state.status)
    return State(status, state.iterations, state.cost, state.gradient_norm, damping)
