"""The unit of the cost and the length of each variable in which an optimizer does best."""

import numpy as np

from robokit_ros.lanes.jit import Array
from robokit_ros.lanes.primitives import is_finite, maximum, minimum, sqrt, where
from robokit_ros.problems.objective import Objective, Point
from robokit_ros.problems.variables import Manifold

MAX_PROBED_UNKNOWNS = 32  # up to which a cost's second derivatives are worth finding by differences
_TRAVEL_SHARE = 0.1  # of the way that a variable has come, which counts as its size when it passes through zero


def initial(objective: Objective, point: Point, extents: Array) -> tuple[Array, Array]:
    """(B,) units and (B, n) lengths."""
    if objective.is_scalar:
        unit, lengths = _for_a_cost(objective, point, objective.backend.to_numpy(extents))
        return objective.backend.asarray(unit), objective.backend.asarray(lengths)
    unit = _usable(2.0 * point.cost, 1.0)
    return unit, from_slopes(unit, point.slopes, extents, 0.0 * extents)


def from_slopes(unit: Array, slopes: Array, extents: Array, travel: Array) -> Array:
    """The change that could explain the whole residual, but no more than the variable's own size.

    Without that bound a variable with little effect would leap to where it has none.
    """
    sizes = maximum(extents, _TRAVEL_SHARE * travel)
    if sizes.shape[1] > MAX_PROBED_UNKNOWNS:  # among so many, some are near zero by chance
        sizes = maximum(sizes, sizes.mean(1)[:, None])
    return _usable(minimum(sqrt(unit)[:, None] / slopes, where(sizes > 0.0, sizes, np.inf)), 1.0)


def _for_a_cost(objective: Objective, point: Point, extents: Array) -> tuple[Array, Array]:
    manifold, slopes = objective.manifold, objective.backend.to_numpy(point.slopes)
    if manifold.size > MAX_PROBED_UNKNOWNS:
        lengths = shared_sizes(manifold, extents)
        return _usable((slopes * lengths).max(1), 1.0), lengths
    found = objective.cost_differences(point.values, point.cost)
    curves = np.maximum(found.curves, slopes / found.sizes)  # so that no first step is beyond a variable's size
    unit = _usable(np.nansum(slopes**2 / curves, 1), 1.0)
    return unit, np.fmin(np.sqrt(unit[:, None] / curves), found.sizes)


def shared_sizes(manifold: Manifold, extents: Array) -> Array:
    """The entries of one vector are taken to share a unit, since some will be near zero by chance."""
    sizes = extents.copy()
    for name, part in manifold.slices.items():
        sizes[:, part] = 1.0 if manifold.groups[name] else extents[:, part].mean(1, keepdims=True)
    return np.where(manifold.given_scales > 0, manifold.given_scales, _usable(sizes, 1.0))


def _usable(values: Array, otherwise: float) -> Array:
    return where((values > 0.0) & is_finite(values), values, otherwise)
