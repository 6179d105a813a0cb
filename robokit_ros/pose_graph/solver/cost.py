"""The cost of a layout's edges at given poses."""

import math

import numpy as np

from robokit_ros.backends.base import Backend
from robokit_ros.lanes.jit import Array
from robokit_ros.pose_graph.model.edges import GRAVITY
from robokit_ros.pose_graph.model.layout import Layout
from robokit_ros.pose_graph.solver.edge_kernel import SQUARED, edge_kernel


class EdgeCosts:
    """`chi2s`, `costs`, `residuals` and `jacobians` hold the last evaluation."""

    def __init__(self, layout: Layout, backend: Backend) -> None:
        self.backend, self._kernel = backend, edge_kernel(layout.group)
        self.kinds, self.ends = backend.asarray(layout.kinds, "uint8"), backend.asarray(layout.ends, "int64")
        self.measurements, self.roots = backend.asarray(layout.measurements), backend.asarray(layout.roots)
        count, size = len(layout.kinds), layout.group.tangent_size
        self.chi2s, self.costs = backend.empty(count), backend.empty(count)
        self.residuals, self.jacobians = backend.empty(count, size), backend.empty(count, 2, size, size)
        self.set_loss(SQUARED, np.zeros(0))

    def set_loss(self, loss: int, thresholds: Array) -> None:
        """`thresholds` is the χ² at which the loss sets in, per edge; infinite for a trusted one."""
        self._loss = self.backend.asarray([loss], "int64"), self.backend.asarray(thresholds)

    def evaluate(self, poses: Array, linearize: bool = False) -> Array:
        tables = (poses, self.kinds, self.ends, self.measurements, self.roots, *self._loss)
        outputs = (self.chi2s, self.costs, self.residuals, self.jacobians if linearize else self.jacobians[:0])
        self.backend.for_each(self._kernel, len(self.costs), *tables, *outputs)
        return self.costs


def measured_dimensions(layout: Layout) -> Array:
    """The degrees of freedom of each edge's χ²."""
    ranks = (layout.roots != 0).any(axis=2).sum(axis=1)
    return np.where(layout.kinds == GRAVITY, np.minimum(ranks, 2), ranks)


def outlier_thresholds(layout: Layout, inlier_probability: float) -> Array:
    from scipy.special import chdtri

    quantiles = chdtri(np.arange(7).clip(min=1), 1.0 - inlier_probability)
    return np.where(layout.is_trusted, math.inf, quantiles[measured_dimensions(layout)])
