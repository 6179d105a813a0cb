"""Line searches. Each leaves its choice as the problem's evaluated and differentiated candidate.

They return the step size (zero if none will do) and the cost there.
The tests use the step really taken: `slope` is gᵀ·step.
"""

import math

from robokit_ros.lanes.jit import Mask, Value, Vector, shared
from robokit_ros.lanes.primitives import any_left, any_of, clip, full_like, is_finite, sqrt, where
from robokit_ros.lanes.vectors import dot
from robokit_ros.optimizers.interface import AnyProblem, differentiate, evaluate, move, sample_line
from robokit_ros.optimizers.state import Settings

_ROUNDING = 1e-16


@shared
def _decreases(cost: Value, start_cost: Value, slope: Value, settings: Settings) -> Mask:
    # Subtracting first keeps rounding from passing a step that gains nothing.
    return (slope < 0.0) & (cost - start_cost <= settings.c1 * slope) & is_finite(cost)


@shared
def armijo_search(
    problem: AnyProblem, direction: Vector, start_cost: Value, searching: Mask, settings: Settings
) -> tuple[Value, Value]:
    """The largest of the fixed step sizes that decreases the cost enough."""
    size = full_like(start_cost, 0.0)
    for index in range(len(settings.step_sizes)):
        if not any_of(searching):
            break
        cost, slope = sample_line(problem, direction, settings.step_sizes, index)
        found = searching & _decreases(cost, start_cost, slope, settings)
        size = where(found, settings.step_sizes[index], size)
        searching = searching & ~found
    move(problem, direction, size)
    cost = evaluate(problem)
    differentiate(problem)
    return size, cost


@shared
def wolfe_search(
    problem: AnyProblem, direction: Vector, start_cost: Value, searching: Mask, is_scaled: Mask, settings: Settings
) -> tuple[Value, Value]:
    """A step size that meets the Wolfe conditions, or failing that the longest tried that decreases.

    A direction that no curvature has scaled is first tried at no more than unit length.
    """
    too_short, too_long = full_like(start_cost, 0.0), full_like(start_cost, math.inf)
    length = sqrt(dot(direction, direction))
    size = where(searching, where(is_scaled | (length <= 1.0), 1.0, 1.0 / length), too_short)
    trials = 0
    while True:
        shortened = move(problem, direction, size)
        cost = evaluate(problem)
        differentiate(problem)
        slope, end_slope = dot(problem.gradient, problem.step), dot(problem.candidate_gradient, problem.step)
        decreases = _decreases(cost, start_cost, slope, settings) & is_finite(end_slope)
        # A step that a bound cut short may have no room to reach the curvature condition.
        searching = searching & ~(decreases & ((end_slope >= settings.c2 * slope) | shortened))
        if not any_left(searching, trials):
            return size, cost
        trials += 1

        too_short = where(searching & decreases, size, too_short)
        too_long = where(searching & ~decreases, size, too_long)
        interpolated = where(is_finite(cost), 0.5 * slope / (slope - (cost - start_cost)), 0.0)
        backtracked = size * clip(where(interpolated > 0.0, interpolated, 0.0), 0.1, 0.5)
        bracketed = where(is_finite(too_long), 0.5 * (too_short + too_long), 4.0 * size)
        size = where(searching, where(too_short > 0.0, bracketed, backtracked), size)

        gives_up = searching & ~decreases & (abs(slope) <= _ROUNDING * abs(start_cost))
        if trials >= int(settings.max_line_search_steps):
            gives_up = searching
        size = where(gives_up, too_short, size)
        searching = searching & ~gives_up
