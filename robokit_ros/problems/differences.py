"""Finite differences whose steps follow the variables and the function, in whatever units they come.

A step is `STEP` times a variable's size: the length over which it changes the function by much.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from robokit_ros.lanes.jit import Array, compiled
from robokit_ros.problems.user_function import MAX_STACKED_NUMBERS
from robokit_ros.problems.variables import Manifold, Values

EPSILON = float(np.finfo(float).eps)
STEP = 6e-6  # the cube root of that, which balances rounding and truncation
# The least size, as a share of the lengths over which the slope and the curve would double the output.
_SLOPE_SHARE, _CURVE_SHARE = 4e-4, 0.3
_ROUGH_STEP = 1e-7
_BENDS_PER_SIZE = 300.0  # how many times the length over which the function is straight a size may be
_SLACK = 10.0  # by which a size may be off before it is worth taking the differences again
_LEAST_SIZE = 1e-7  # of the variable itself, so that a step spans thousands of its ulps
_GROWTH, _TRIALS = 1e3, 10
_LARGEST_TRIAL = 1e6  # for a variable that shows no effect, since a function may not bear wild values

Function = Callable[[Values], Array]


class Differences(NamedTuple):
    """On the host. Slopes and curves are the norms of the first and second derivatives along each entry."""

    jacobian: Array  # (B, m, n)
    slopes: Array  # (B, n)
    curves: Array
    sizes: Array


def differentiate(function: Function, manifold: Manifold, values: Values, outputs: Array, sizes: Array) -> Differences:
    """Three-point differences: central, or one-sided next to a bound, which is never crossed."""
    steps, centre = _steps(manifold, values, STEP * sizes), _on_host(manifold, outputs)
    columns, slopes, curves = np.empty((*sizes.shape, centre.shape[1])), np.empty(sizes.shape), np.empty(sizes.shape)
    for first, (one, other) in _samples(function, manifold, values, steps, centre.shape[1]):
        _fit_parabolas(centre, one, other, steps, first, columns, slopes, curves)
    return Differences(columns.swapaxes(1, 2), slopes, curves, sizes)


def rough_jacobian(function: Function, manifold: Manifold, values: Values, outputs: Array, sizes: Array) -> Array:
    """Two-point differences, which give seven digits for half the calls."""
    steps, centre = _steps(manifold, values, _ROUGH_STEP * sizes)[:1], _on_host(manifold, outputs)
    columns = np.empty((*sizes.shape, centre.shape[1]))
    for first, (one,) in _samples(function, manifold, values, steps, centre.shape[1]):
        _fit_lines(centre, one, steps[0], first, columns)
    return columns.swapaxes(1, 2)


def _on_host(manifold: Manifold, outputs: Array) -> Array:
    return np.ascontiguousarray(manifold.backend.to_numpy(outputs), float)


def _samples(
    function: Function, manifold: Manifold, values: Values, steps: Array, output_size: int
) -> Iterator[tuple[int, list[Array]]]:
    """For some entries at a time, the first one's index and the outputs at each of their (sides, B, n) steps."""
    _, count, size = steps.shape
    chunk = max(1, MAX_STACKED_NUMBERS // (count * max(size, output_size)))
    for first in range(0, size, chunk):
        axes = np.eye(min(chunk, size - first), size, first)[:, None, :]
        sides = [function(manifold.retract(values, manifold.backend.asarray(axes * side))) for side in steps]
        yield first, [_on_host(manifold, side) for side in sides]


def _steps(manifold: Manifold, values: Values, wanted: Array) -> Array:
    to_numpy = manifold.backend.to_numpy
    extents = to_numpy(manifold.extents(values))
    step = (extents + wanted) - extents  # what adding it really adds
    if not manifold.bounds:
        return np.array([step, -step])
    below, above = map(to_numpy, manifold.room(values))
    one_sided = np.where(above >= below, np.minimum(step, 0.49 * above), -np.minimum(step, 0.49 * below))
    return np.where((below >= step) & (above >= step), [step, -step], [one_sided, 2.0 * one_sided])


@compiled
def _fit_lines(centre: Array, one: Array, steps: Array, first: int, columns: Array) -> None:
    for axis in range(len(one)):
        for problem in range(len(centre)):
            step = steps[problem, first + axis]
            per_step = 0.0 if step == 0.0 else 1.0 / step
            for row in range(centre.shape[1]):
                columns[problem, first + axis, row] = (one[axis, problem, row] - centre[problem, row]) * per_step


@compiled
def _fit_parabolas(
    centre: Array, one: Array, other: Array, steps: Array, first: int, columns: Array, slopes: Array, curves: Array
) -> None:
    for axis in range(len(one)):
        for problem in range(len(centre)):
            entry = first + axis
            a, b = steps[0, problem, entry], steps[1, problem, entry]
            per_a, per_b, per_gap = (0.0, 0.0, 0.0) if a == 0.0 else (1.0 / a, 1.0 / b, 1.0 / (b - a))
            squared_slope = squared_curve = 0.0
            for row in range(centre.shape[1]):
                secant = (one[axis, problem, row] - centre[problem, row]) * per_a
                bend = ((other[axis, problem, row] - centre[problem, row]) * per_b - secant) * per_gap
                slope = columns[problem, entry, row] = secant - a * bend
                squared_slope += slope * slope
                squared_curve += bend * bend
            slopes[problem, entry], curves[problem, entry] = np.sqrt(squared_slope), 2.0 * np.sqrt(squared_curve)


def calibrate(function: Function, manifold: Manifold, values: Values, outputs: Array) -> Differences:
    """Differences with sizes found by trial: the variable's own, unless that is lost in rounding or spans a bend."""
    backend, given = manifold.backend, manifold.given_scales
    extents, levels = backend.to_numpy(manifold.extents(values)), norms(backend.to_numpy(outputs))
    guesses = np.where(given > 0, given, np.where(extents > 0, extents, 1.0))
    sizes, is_open = guesses, (given == 0) & np.isfinite(levels)
    for trials_left in range(_TRIALS, -1, -1):
        found = differentiate(function, manifold, values, outputs, sizes)
        is_finite = np.isfinite(found.slopes + found.curves)
        terms = magnitudes(levels, np.where(is_finite, found.slopes, 0.0), extents)
        least = np.minimum(_SLOPE_SHARE * terms / found.slopes, _CURVE_SHARE * np.sqrt(terms / found.curves))
        is_lost, grown = _SLACK * sizes < least, np.minimum(_GROWTH * sizes, least)
        largest = _largest_sizes(found, levels, extents)
        largest = np.where(extents > 0, largest, np.fmin(largest, _GROWTH * terms / found.slopes))
        shrunk = np.where(is_finite, largest, sizes / _GROWTH**2)
        wanted = np.where(is_lost, grown, np.where(~is_finite | (sizes > _SLACK * shrunk), shrunk, sizes))
        # A variable that has no effect here keeps its guess.
        is_last = (sizes >= _LARGEST_TRIAL) | (trials_left == 1)
        is_futile = (sizes > guesses) & (~is_finite | (is_lost & is_last & ~np.isfinite(least)))
        wanted = np.where(is_open & (wanted > 0), np.where(is_futile, guesses, wanted), sizes)
        is_open = is_open & ~is_futile
        if (wanted == sizes).all():
            break
        sizes = wanted
    return found


def norms(outputs: Array) -> Array:
    return np.sqrt(np.einsum("bm,bm->b", outputs, outputs))[:, None]


def magnitudes(levels: Array, slopes: Array, extents: Array) -> Array:
    """(B, 1): the size of the terms that make up the output, on which its rounding depends."""
    return levels + (slopes * extents).sum(1)[:, None]


def _largest_sizes(found: Differences, levels: Array, extents: Array) -> Array:
    """Beyond these, a step would span a bend of the function."""
    straight = np.maximum(found.slopes / found.curves, np.sqrt(levels / found.curves))
    return np.maximum(np.where(found.curves > 0, _BENDS_PER_SIZE * straight, np.inf), _LEAST_SIZE * extents)
