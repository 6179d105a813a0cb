"""The cost of a layout's edges at given poses."""

import math

import numpy as np

from robokit_ros.backends.base import Backend
from robokit_ros.lanes.jit import Array
from robokit_ros.optimizers.losses import SQUARED, chi2_quantile
from robokit_ros.pose_graph.model.layout import Layout
from robokit_ros.pose_graph.solver.edge_kernel import edge_kernel


class EdgeCosts:
    """`chi2s`, `costs`, `residuals` and `jacobians` hold the last evaluation."""

    def __init__(self, layout: Layout, backend: Backend) -> None:
        self.backend, self.ends = backend, backend.asarray(layout.ends, "int64")
        self._launches = [
            (edge_kernel(kind, layout.group), backend.asarray(rows, "int64")) for kind, rows in layout.by_kind
        ]
        self.measurements, self.roots = backend.asarray(layout.measurements), backend.asarray(layout.roots)
        count, size = len(layout.kinds), layout.group.tangent_size
        self.chi2s, self.costs = backend.empty(count), backend.empty(count)
        self.residuals, self.jacobians = backend.empty(count, size), backend.empty(count, 2, size, size)
        self.set_loss(SQUARED, np.zeros(0))

    def set_loss(self, loss: int, thresholds: Array) -> None:
        """`thresholds` is the χ² at which the loss sets in, per edge; infinite for a trusted one."""
        self._loss = self.backend.asarray([loss], "int64"), self.backend.asarray(thresholds)

    def evaluate(self, poses: Array, linearize: bool = False) -> Array:
        tables = (poses, self.ends, self.measurements, self.roots, *self._loss)
        outputs = (self.chi2s, self.costs, self.residuals, self.jacobians if linearize else self.jacobians[:0])
        for kernel, rows in self._launches:
            self.backend.for_each(kernel, len(rows), rows, *tables, *outputs)
        return self.costs


def measured_dimensions(layout: Layout) -> Array:
    """The degrees of freedom of each edge's χ²."""
    ranks = (layout.roots != 0).any(axis=2).sum(axis=1)
    for kind, rows in layout.by_kind:
        form = kind.form(layout.group)
        ranks[rows] = np.minimum(ranks[rows], form.residual_size - form.constraints)
    return ranks


def degrees_of_freedom(layout: Layout) -> int:
    return max(0, int(measured_dimensions(layout).sum()) - len(layout.unknown_poses) * layout.group.tangent_size)


def outlier_thresholds(layout: Layout, inlier_probability: float) -> Array:
    quantiles = chi2_quantile(np.arange(7).clip(min=1), inlier_probability)
    return np.where(layout.is_trusted, math.inf, quantiles[measured_dimensions(layout)])
