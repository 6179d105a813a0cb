"""Parts of the inverse Σ of a factored matrix, without forming all of it."""

import numpy as np

from robokit_ros.lanes.jit import Array, compiled, shared
from robokit_ros.lanes.memory import atomic_add
from robokit_ros.lanes.pacing import FRESH, must_stop, paced, stoppable
from robokit_ros.lanes.threads import share_work
from robokit_ros.linear.analysis import Analysis
from robokit_ros.linear.blocks import Shape, add_product, divide_block, get, put
from robokit_ros.linear.sparse_cholesky import WORK_PER_BLOCK, SparseCholesky, paced_by_panel


def _lookups(analysis: Analysis, pairs: Array) -> tuple[Array, Array]:
    """The columns of these variables, with −1 kept, and the supernode of every column."""
    columns = np.append(np.argsort(analysis.order), -1)[pairs]
    return columns, np.repeat(np.arange(len(analysis.parents)), np.diff(analysis.first_columns))


def projected_inverse(factor: SparseCholesky, pairs: Array, jacobians: Array) -> Array:
    """J·Σ·Jᵀ for factors on any pairs of variables. Each costs one walk up the elimination tree."""
    columns, node_of = _lookups(factor.analysis, pairs)
    products, claims = np.zeros((len(pairs), *jacobians.shape[2:])), np.zeros(1, np.int32)
    arguments = (factor.analysis, node_of, factor.values, columns, jacobians, products, claims, factor.shape)
    share_work(lambda: _project(*arguments), min(factor.threads, len(pairs)))
    return products


@stoppable
@compiled
def _project(
    analysis: Analysis,
    node_of: Array,
    values: Array,
    columns: Array,
    jacobians: Array,
    products: Array,
    claims: Array,
    shape: Shape,
) -> None:
    """J is eliminated as one more block row X of the factor, and then X·Xᵀ = J·Σ·Jᵀ."""
    size, area = len(shape), len(shape) ** 2
    x, pace = np.zeros(len(node_of) * area), FRESH
    while True:
        item = atomic_add(claims, 0, 1)
        if item >= len(columns):
            return
        for side in range(2):
            for entry in range(area if columns[item, side] >= 0 else 0):
                x[columns[item, side] * area + entry] = jacobians[item, side, entry % size, entry // size]
        a, b = (
            (node_of[columns[item, 0]] if columns[item, 0] >= 0 else -1),
            (node_of[columns[item, 1]] if columns[item, 1] >= 0 else -1),
        )
        while a >= 0 or b >= 0:
            node = a if b < 0 or 0 <= a <= b else b
            pace = paced_by_panel(pace, analysis, node)
            if must_stop(pace):
                return
            first, rows = analysis.first_columns[node], analysis.row_starts[node]
            width, panel = analysis.first_columns[node + 1] - first, analysis.panel_starts[node] * area
            for i in range(analysis.row_starts[node + 1] - rows):
                at, run = analysis.rows[rows + i] * area, panel + i * width * area
                add_product(x, at, -1.0, x, first * area, values, run, min(i, width) * size, shape)
                if i < width:
                    divide_block(x, at, values, run + i * area, shape)
            add_product(products, item * area, 1.0, x, first * area, x, first * area, width * size, shape)
            for offset in range(first * area, (first + width) * area):
                put(x, offset, 0.0)
            a, b = (analysis.parents[a] if a == node else a), (analysis.parents[b] if b == node else b)


class SelectedInverse:
    """Every block of Σ that lies in the sparsity of the factor, for about twice its work (Takahashi)."""

    def __init__(self, factor: SparseCholesky) -> None:
        self._factor, self._node_of = factor, _lookups(factor.analysis, np.zeros(0, int))[1]
        tallest = int(np.diff(factor.analysis.row_starts).max())
        self._values = _invert(factor.analysis, self._node_of, tallest, factor.values, factor.shape)

    def blocks(self, pairs: Array) -> Array:
        """Σ[i, j] for pairs that are equal or that a factor joins; zero for a constant."""
        analysis, size = self._factor.analysis, len(self._factor.shape)
        columns, _ = _lookups(analysis, pairs)
        low, high = columns.min(axis=1), columns.max(axis=1)
        nodes, count = self._node_of[low], len(analysis.order)
        sorted_rows = np.repeat(np.arange(len(analysis.parents)), np.diff(analysis.row_starts)) * count + analysis.rows
        row = np.searchsorted(sorted_rows, nodes * count + high) - analysis.row_starts[nodes]
        at = (
            analysis.panel_starts[nodes]
            + row * np.diff(analysis.first_columns)[nodes]
            + low
            - analysis.first_columns[nodes]
        )
        stored = self._values.reshape(-1, size, size)[np.where(low < 0, 0, at)]  # by columns, so Σ[low, high]
        oriented = np.where((columns[:, 0] == low)[:, None, None], stored, stored.swapaxes(1, 2))
        return np.where((low < 0)[:, None, None], 0.0, oriented)


@shared
def _copy_block(target: Array, at: int, source: Array, start: int, transposed: bool, size: int) -> None:
    for j in range(size):
        for i in range(size):
            put(target, at + j * size + i, get(source, start + (i * size + j if transposed else j * size + i)))


@stoppable
@compiled
def _invert(analysis: Analysis, node_of: Array, tallest: int, values: Array, shape: Shape) -> Array:
    """From the last column to the first: Σ[below, j] = −Σ[below, below]·L[below, j]·L[j, j]⁻¹."""
    size, area = len(shape), len(shape) ** 2
    inverse, pace = np.empty(len(values)), FRESH
    front, scaled = np.empty(tallest * tallest * area), np.empty(tallest * area)
    pivot, turned = np.empty(area), np.empty(area)
    for node in range(len(analysis.parents) - 1, -1, -1):
        rows = analysis.rows[analysis.row_starts[node] : analysis.row_starts[node + 1]]
        width, height = analysis.first_columns[node + 1] - analysis.first_columns[node], len(rows)
        panel = analysis.panel_starts[node] * area
        for j in range(width, height):  # gather what the ancestors know into a dense front, by block rows
            pace = paced(pace, WORK_PER_BLOCK * (height - j))
            if must_stop(pace):
                return inverse
            owner = node_of[rows[j]]
            first, position = analysis.first_columns[owner], analysis.row_starts[owner]
            for i in range(j, height):
                while analysis.rows[position] != rows[i]:
                    position += 1
                block = (
                    (position - analysis.row_starts[owner]) * (analysis.first_columns[owner + 1] - first)
                    + rows[j]
                    - first
                )
                _copy_block(
                    front, (i * height + j) * area, inverse, (analysis.panel_starts[owner] + block) * area, False, size
                )
                _copy_block(
                    front, (j * height + i) * area, inverse, (analysis.panel_starts[owner] + block) * area, True, size
                )

        for j in range(width - 1, -1, -1):
            for entry in range(area):
                pivot[entry] = entry % (size + 1) == 0
            divide_block(pivot, 0, values, panel + (j * width + j) * area, shape)  # L[j, j]⁻ᵀ
            for i in range(j + 1, height):  # (L[i, j]·L[j, j]⁻¹)ᵀ
                scaled[i * area : (i + 1) * area] = 0.0
                add_product(scaled, i * area, 1.0, pivot, 0, values, panel + (i * width + j) * area, size, shape)
            depth, below = (height - j - 1) * size, (j + 1) * area
            for i in range(height - 1, j - 1, -1):
                pace = paced(pace, WORK_PER_BLOCK * (height - j))
                if must_stop(pace):
                    return inverse
                turned[:] = 0.0
                add_product(turned, 0, -1.0, front, i * height * area + below, scaled, below, depth, shape)
                if i == j:
                    add_product(turned, 0, 1.0, pivot, 0, pivot, 0, size, shape)
                _copy_block(front, (j * height + i) * area, turned, 0, True, size)
                _copy_block(front, (i * height + j) * area, turned, 0, False, size)
                _copy_block(inverse, panel + (i * width + j) * area, turned, 0, False, size)
    return inverse
