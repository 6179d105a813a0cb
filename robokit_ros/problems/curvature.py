"""The steps to the minimum of two quadratic models, and what they would gain. Results are on the host."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from robokit_ros.lanes.jit import Array
from robokit_ros.linear.conjugate_gradient import conjugate_gradient
from robokit_ros.linear.dense import solve_batch
from robokit_ros.optimizers.watch import Watch
from robokit_ros.problems.differences import EPSILON, STEP
from robokit_ros.problems.objective import Objective, Point
from robokit_ros.problems.scales import MAX_PROBED_UNKNOWNS, shared_sizes

# Eigenvalues of a matrix with a unit diagonal.
_ROUNDING = 50 * EPSILON
_SOFT = 1e-6
_LOST_IN_DIFFERENCES = 1e-9
_SECOND_STEP = 1e-4  # of a size: the fourth root of the precision, which suits second differences
_CG_TOLERANCE, _CG_ITERATIONS, _CG_GRADIENTS = 1e-4, 500, 30


class Model(NamedTuple):
    step: Array  # (B, n)
    drop: Array  # (B,)
    stiffness: Array  # (B, n): the diagonal of the Hessian
    softest: Array  # (B, n): a direction in which the cost hardly curves up, or zeros if none was seen


def any_direction(size: int) -> Array:
    return np.sin(1.0 + np.arange(size) ** 2 * np.sqrt(2.0))


def gauss_newton(objective: Objective, point: Point, free: Array, watch: Watch) -> Model:
    backend, size = objective.backend, objective.manifold.size
    slopes = backend.to_numpy(point.slopes)
    factors = np.where(slopes > 0.0, free / slopes, 0.0)
    gradient, softest = factors * backend.to_numpy(point.gradient), np.zeros(slopes.shape)
    if objective.is_dense or size <= MAX_PROBED_UNKNOWNS:
        normal = backend.to_numpy(point.matrix if objective.is_dense else point.matrix.swapaxes(1, 2) @ point.matrix)
        normal = normal * factors[:, :, None] * factors[:, None, :]
        np.einsum("bnn->bn", normal)[...] = 1.0 + _ROUNDING * np.sqrt(size)
        step = solve_batch(normal, -gradient)
        if size <= MAX_PROBED_UNKNOWNS:
            stretched = solve_batch(normal, softest + any_direction(size))
            softest = np.where(abs(stretched).max(1, keepdims=True) < 1.0 / _SOFT, 0.0, stretched)
    else:

        def multiply(vectors: Array) -> Array:
            product = objective.normal_product(point.matrix, backend.asarray(factors * vectors))
            return factors * backend.to_numpy(product) + _ROUNDING * vectors

        step = _solve_iteratively(multiply, -gradient, _CG_ITERATIONS, watch)
    return Model(factors * step, -0.5 * (gradient * step).sum(1), slopes**2, factors * softest)


def newton(objective: Objective, point: Point, free: Array, watch: Watch) -> tuple[Model, Array]:
    """The model with the cost's own Hessian, as if it curved up everywhere, and the sizes of its differences."""
    gradient = free * objective.backend.to_numpy(point.gradient)
    if objective.manifold.size > MAX_PROBED_UNKNOWNS:
        return _newton_from_gradients(objective, point, free, watch)
    matrix, sizes = hessian(objective, point)
    stiffness = abs(np.einsum("bnn->bn", matrix))
    least = _LOST_IN_DIFFERENCES * abs(objective.backend.to_numpy(point.cost))[:, None] / sizes**2
    factors = free / np.sqrt(np.maximum(stiffness, least) + 1e-300)
    scaled = matrix * factors[:, :, None] * factors[:, None, :] + (1.0 - free)[:, None] * np.eye(free.shape[1])
    is_known = np.isfinite(scaled).all((1, 2))
    values, axes = np.linalg.eigh(np.where(is_known[:, None, None], scaled, 0.0))
    along = np.einsum("bij,bi->bj", axes, factors * gradient) / np.maximum(abs(values), _LOST_IN_DIFFERENCES)
    step = -factors * np.einsum("bij,bj->bi", axes, along)
    softest = np.where(values[:, :1] < _SOFT, factors * axes[:, :, 0], 0.0)
    return Model(step, -0.5 * (gradient * step).sum(1), stiffness, softest), sizes


def hessian(objective: Objective, point: Point) -> tuple[Array, Array]:
    """(B, n, n) from second differences of the cost, and the (B, n) sizes that they were taken with."""
    manifold, to_numpy = objective.manifold, objective.backend.to_numpy
    found, (count, size) = objective.cost_differences(point.values, point.cost), point.gradient.shape
    below, above = map(to_numpy, manifold.room(point.values))
    steps = np.minimum(_SECOND_STEP * found.sizes, 0.49 * (below + above))
    centre = np.maximum(steps - below, 0.0) - np.maximum(steps - above, 0.0)  # clear of the bounds

    def both_ways(directions: Array) -> Array:
        ahead, behind = (centre + side * directions[:, None] * steps for side in (1, -1))
        return objective.costs_near(point.values, ahead) + objective.costs_near(point.values, behind)

    axes, matrix = np.eye(size), np.empty((count, size, size))
    level = both_ways(np.zeros((1, size)))
    bends = both_ways(axes) - level
    np.einsum("bnn->nb", matrix)[...] = bends
    for row in range(1, size):
        mixed = both_ways(axes[row] + axes[:row]) - level - bends[row] - bends[:row]
        matrix[:, row, :row] = matrix[:, :row, row] = 0.5 * mixed.T
    per_step = np.where(steps > 0.0, 1.0 / steps, 0.0)
    return matrix * per_step[:, :, None] * per_step[:, None, :], found.sizes


def _newton_from_gradients(objective: Objective, point: Point, free: Array, watch: Watch) -> tuple[Model, Array]:
    backend, manifold = objective.backend, objective.manifold
    gradient, extents = backend.to_numpy(point.gradient), backend.to_numpy(manifold.extents(point.values))
    sizes = objective.start(point.values)[1] if objective.uses_differences else None
    lengths = free * shared_sizes(manifold, extents)

    def multiply(vectors: Array) -> Array:
        share = STEP / np.maximum(abs(vectors).max(1, keepdims=True), 1e-300)
        values, _ = manifold.move(point.values, backend.asarray(share * lengths * vectors))
        moved = objective.linearize(values, objective.function(values), sizes)
        return lengths * (backend.to_numpy(moved.gradient) - gradient) / share

    step = lengths * _solve_iteratively(multiply, -lengths * gradient, _CG_GRADIENTS, watch)
    stiffness = abs(multiply(np.ones(gradient.shape) * any_direction(manifold.size))).max(1, keepdims=True) / lengths**2
    return Model(step, 0.5 * abs((gradient * step).sum(1)), stiffness, np.zeros(step.shape)), extents


def _solve_iteratively(multiply: Callable[[Array], Array], right_side: Array, iterations: int, watch: Watch) -> Array:
    limits = _CG_TOLERANCE, iterations, watch.interruption
    return conjugate_gradient(lambda v: multiply(v.T).T, np.copy, right_side.T, *limits)[0].T
