"""The block-sparse least-squares system of a layout, on a backend: products with J, and ways to solve it."""

import functools
from collections.abc import Callable

import numpy as np

from robokit_ros.backends.base import Backend, Kernel, SparseFactor
from robokit_ros.lanes.jit import Array, Vector, shared
from robokit_ros.lanes.memory import read
from robokit_ros.linear.analysis import Elimination, eliminate, group_by
from robokit_ros.pose_graph.model.layout import Layout

_CHEAP_PRODUCTS_PER_EDGE = 700  # block products in a factorization; loop-dense real graphs take 200 to 600


@functools.cache
def _product_kernels(size: int) -> tuple[Kernel, Kernel]:
    row_shape = (0,) * size

    @shared
    def times_jacobian(edge: int, pairs: Array, jacobians: Array, x: Array, images: Array) -> None:
        for k in range(size):
            total = 0.0
            for side in range(2):
                if pairs[edge, side] >= 0:
                    row = read(jacobians, ((2 * edge + side) * size + k) * size, row_shape)
                    entries = read(x, pairs[edge, side] * size, row_shape)
                    for i in range(size):
                        total += row[i] * entries[i]
            images[edge, k] = total

    @shared
    def times_transpose(
        unknown: int, starts: Array, ends: Array, jacobians: Array, residuals: Array, sums: Array
    ) -> None:
        # Gathering by unknown needs no atomics, and gives every sum a fixed order.
        for i in range(size):
            sums[unknown, i] = 0.0
        for position in range(starts[unknown], starts[unknown + 1]):
            end = ends[position]
            entries = read(residuals, end // 2 * size, row_shape)
            for i in range(size):
                total = 0.0
                for k in range(size):
                    total += entries[k] * read(jacobians, (end * size + k) * size + i, (0,))[0]
                sums[unknown, i] += total

    return times_jacobian, times_transpose


class BlockSystem:
    """Unknowns are (U, b) arrays, all graphs one after another. Optimizers see them padded, as (n, B)."""

    def __init__(self, layout: Layout, backend: Backend) -> None:
        self.layout, self.backend = layout, backend
        self.graph_count, self.unknown_count = len(layout.pose_starts) - 1, len(layout.unknown_poses)
        self.widest = int(np.diff(layout.unknown_starts).max())
        self.unknown_graphs = self.integers(layout.pose_graphs[layout.unknown_poses])
        self._places_by_size: dict[int, Array] = {}
        self.pairs = self.integers(layout.pairs)
        self._incidence = tuple(map(self.integers, group_by(layout.pairs.reshape(-1), self.unknown_count)))
        self.is_coupled = layout.is_tree_edge  # the edges that the preconditioner of `cg` keeps whole
        self._edge_starts = self.integers(layout.edge_starts)

    def integers(self, values: Array) -> Array:
        return self.backend.asarray(values, "int64")

    @functools.cached_property
    def elimination(self) -> Elimination:
        return eliminate(self.layout.pairs, self.layout.unknown_starts)

    @functools.cached_property
    def make_cholesky(self) -> Callable[[int], SparseFactor]:
        return self.backend.sparse_factors(self.layout.pairs, self.elimination)

    @property
    def is_cheap_to_factor(self) -> bool:
        return self._is_cheap(self.elimination)

    def _is_cheap(self, elimination: Elimination) -> bool:
        return bool((elimination.heights.astype(float) ** 2).sum() <= _CHEAP_PRODUCTS_PER_EDGE * len(self.layout.pairs))

    def couple_best(self, ranks: Array) -> None:
        """Let the preconditioner of `cg` keep as many edges whole, lowest rank first, as stays cheap."""
        layout = self.layout
        best = np.flatnonzero(layout.is_active & ~layout.is_tree_edge)
        best = best[np.argsort(ranks[best], kind="stable")]
        while True:
            best, self.is_coupled = best[: len(best) * 2 // 3], layout.is_tree_edge.copy()
            self.is_coupled[best] = True
            if not len(best) or self._is_cheap(eliminate(layout.pairs[self.is_coupled], layout.unknown_starts)):
                return

    def times_jacobian(self, jacobians: Array, x: Array) -> Array:
        images = self.backend.empty(len(jacobians), x.shape[1])
        self.backend.for_each(_product_kernels(x.shape[1])[0], len(images), self.pairs, jacobians, x, images)
        return images

    def times_transpose(self, jacobians: Array, residuals: Array) -> Array:
        sums = self.backend.empty(self.unknown_count, residuals.shape[1])
        self.backend.for_each(
            _product_kernels(sums.shape[1])[1], len(sums), *self._incidence, jacobians, residuals, sums
        )
        return sums

    def sum_edges(self, values: Array) -> Array:
        """Per graph."""
        return self.backend.sum_runs(values, self._edge_starts)

    def padded(self, x: Array) -> Vector:
        if self.graph_count == 1:
            return x.reshape(-1, 1)
        vector = self.backend.zeros(self.widest * x.shape[1] * self.graph_count)
        vector[self._places(x.shape[1])] = x
        return vector.reshape(-1, self.graph_count)

    def unpadded(self, vector: Vector) -> Array:
        if self.graph_count == 1:
            return vector.reshape(self.widest, -1)
        return vector.take(self._places(len(vector) // self.widest))

    def _places(self, size: int) -> Array:
        """Where each entry of the unknowns lies in a padded vector's memory."""
        if size not in self._places_by_size:
            graphs = self.layout.pose_graphs[self.layout.unknown_poses, None]
            slots = np.arange(self.unknown_count)[:, None] - self.layout.unknown_starts[graphs]
            self._places_by_size[size] = self.integers((slots * size + np.arange(size)) * self.graph_count + graphs)
        return self._places_by_size[size]
