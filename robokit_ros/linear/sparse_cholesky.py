"""Left-looking supernodal Cholesky of JᵀJ + D on the CPU.

A panel is stored by block rows, each a run of its blocks, which is the layout that `add_product` streams.
Every sum has a fixed order, so the factor is the same bit for bit on any number of threads.
"""

import numpy as np
from numba import types

from robokit_ros.lanes.jit import Array, compiled, shared
from robokit_ros.lanes.memory import atomic_add, atomic_read
from robokit_ros.lanes.pacing import FRESH, Pace, must_stop, paced, stoppable
from robokit_ros.lanes.simd import load, store
from robokit_ros.lanes.threads import share_work
from robokit_ros.linear.analysis import CPU_PANEL_WIDTH, Analysis
from robokit_ros.linear.blocks import (
    BLOCK_SIZES,
    Shape,
    add_product,
    back_substitute,
    divide_block,
    factor_block,
    forward_substitute,
    get,
    put,
    subtract_times_vector,
)

_FLOPS_PER_THREAD = 4e6  # less than this is done before a thread wakes
WORK_PER_BLOCK = 75  # for `paced`
_WORK_PER_WAIT = 1000
_yield_core = types.ExternalFunction("sched_yield", types.int32())


class SparseCholesky:
    """The factor for one structure and block size, with its memory kept between factorizations."""

    def __init__(self, analysis: Analysis, block_size: int, threads: int) -> None:
        if block_size not in BLOCK_SIZES:
            raise ValueError(f"the block size must be from {BLOCK_SIZES[0]} to {BLOCK_SIZES[-1]}, got {block_size}")
        self.analysis, self.shape = analysis, (0,) * block_size
        self.values = np.empty(analysis.panel_starts[-1] * block_size**2)
        heights = np.diff(analysis.row_starts)
        work = (np.diff(analysis.panel_starts) * (heights + 8.0)) * block_size**3
        self.threads = max(1, min(threads, int(work.sum() / _FLOPS_PER_THREAD)))
        self._tasks = _plan_tasks(analysis.parents, work, self.threads)

    def factor(self, jacobians: Array, diagonal: Array) -> None:
        """Factor JᵀJ + diag(diagonal), for (F, 2, b, b) Jacobians and a (variables, b) diagonal."""
        progress = np.zeros(len(self.analysis.parents) + 1, np.int32)
        arguments = (self.analysis, self._tasks, progress, jacobians.reshape(-1), diagonal, self.values, self.shape)
        share_work(lambda: _factor(*arguments), self.threads)

    def solve(self, right_side: Array) -> Array:
        """Solve for a (variables, b) vector. A part of the graph that failed to factor comes out as NaN."""
        return _solve(self.analysis, self.values, np.ascontiguousarray(right_side), self.shape)


@compiled
def _subtree_totals(parents: Array, work: Array) -> tuple[Array, Array]:
    """Per supernode, the work of its subtree, and that of the longest path up to it."""
    totals, paths = work.copy(), work.copy()
    for node in range(len(parents)):
        parent = parents[node]
        if parent >= 0:
            totals[parent] += totals[node]
            paths[parent] = max(paths[parent], paths[node] + work[parent])
    return totals, paths


def _plan_tasks(parents: Array, work: Array, threads: int) -> Array:
    """Ranges of supernodes in the order that threads claim them: whole subtrees, then the trunk.

    The trunk goes by distance from the leaves, so that neighbouring tasks lie on different branches.
    """
    if threads == 1:
        return np.array([[0, len(parents)]])
    totals, paths = _subtree_totals(parents, work)
    is_trunk = totals > work.sum() / (8 * threads)
    ends = np.flatnonzero(np.append(is_trunk, True)[parents]) + 1
    tasks = np.stack([np.append(0, ends[:-1]), ends], 1)
    return tasks[np.argsort(np.where(is_trunk, paths, -totals)[ends - 1], kind="stable")]


@shared
def _assemble(
    analysis: Analysis, node: int, row_offsets: Array, jacobians: Array, diagonal: Array, values: Array, shape: Shape
) -> None:
    size, area = len(shape), len(shape) ** 2
    for offset in range(analysis.panel_starts[node] * area, analysis.panel_starts[node + 1] * area):
        put(values, offset, 0.0)
    first = analysis.first_columns[node]
    for column in range(first, analysis.first_columns[node + 1]):
        shift = (column - first) * area
        for k in range(size):
            put(values, row_offsets[column] + shift + k * (size + 1), diagonal[analysis.order[column], k])
        for position in range(analysis.end_starts[column], analysis.end_starts[column + 1]):
            end = analysis.ends[position]
            for other in (end, end ^ 1):
                row = analysis.end_columns[other]
                if row >= column:
                    add_product(
                        values,
                        row_offsets[row] + shift,
                        1.0,
                        jacobians,
                        other * area,
                        jacobians,
                        end * area,
                        size,
                        shape,
                    )


@shared
def _apply_update(analysis: Analysis, node: int, update: int, row_offsets: Array, values: Array, shape: Shape) -> None:
    size, area = len(shape), len(shape) ** 2
    source, first, end = analysis.updates[update, 0], analysis.updates[update, 1], analysis.updates[update, 2]
    width = analysis.first_columns[source + 1] - analysis.first_columns[source]
    panel, rows = analysis.panel_starts[source] * area, analysis.row_starts[source]
    first_column = analysis.first_columns[node]
    for i in range(first, analysis.row_starts[source + 1] - rows):
        target = get(row_offsets, get(analysis.rows, rows + i)) - first_column * area
        for j in range(first, min(i + 1, end)):
            at = target + get(analysis.rows, rows + j) * area
            add_product(
                values,
                at,
                -1.0,
                values,
                panel + i * width * area,
                values,
                panel + j * width * area,
                width * size,
                shape,
            )


@shared
def _factor_panel(values: Array, panel: int, width: int, height: int, shape: Shape) -> None:
    size, area = len(shape), len(shape) ** 2
    for j in range(width):
        pivot_row = panel + j * width * area
        for i in range(j, height):
            row = panel + i * width * area
            if j > 0:
                add_product(values, row + j * area, -1.0, values, row, values, pivot_row, j * size, shape)
        factor_block(values, pivot_row + j * area, shape)
        for i in range(j + 1, height):
            divide_block(values, panel + (i * width + j) * area, values, pivot_row + j * area, shape)


@shared
def paced_by_panel(pace: Pace, analysis: Analysis, node: int) -> Pace:
    return paced(pace, WORK_PER_BLOCK * (analysis.panel_starts[node + 1] - analysis.panel_starts[node]))


@stoppable
@compiled
def _factor(
    analysis: Analysis, tasks: Array, progress: Array, jacobians: Array, diagonal: Array, values: Array, shape: Shape
) -> None:
    """`progress` flags the finished supernodes; its last entry counts the claimed tasks."""
    area, is_alone = len(shape) ** 2, len(tasks) == 1
    row_offsets, pace = np.empty(len(analysis.order), np.int64), FRESH
    while True:
        task = atomic_add(progress, len(progress) - 1, 1)
        if task >= len(tasks):
            return
        for node in range(tasks[task, 0], tasks[task, 1]):
            width = analysis.first_columns[node + 1] - analysis.first_columns[node]
            panel, rows = analysis.panel_starts[node] * area, analysis.row_starts[node]
            height = analysis.row_starts[node + 1] - rows
            for i in range(height):
                row_offsets[analysis.rows[rows + i]] = panel + i * width * area
            _assemble(analysis, node, row_offsets, jacobians, diagonal, values, shape)
            for update in range(analysis.update_starts[node], analysis.update_starts[node + 1]):
                # Tasks are claimed children first, so whatever this waits for is already being worked on.
                source = analysis.updates[update, 0]
                while not (is_alone or atomic_read(progress, source) or must_stop(pace)):
                    _yield_core()
                    pace = paced(pace, _WORK_PER_WAIT)
                if must_stop(pace):
                    return
                _apply_update(analysis, node, update, row_offsets, values, shape)
                pace = paced_by_panel(pace, analysis, source)
            _factor_panel(values, panel, width, height, shape)
            pace = paced_by_panel(pace, analysis, node)
            if must_stop(pace):
                return
            if not is_alone:
                atomic_add(progress, node, 1)


@stoppable
@compiled
def _solve(analysis: Analysis, values: Array, right_side: Array, shape: Shape) -> Array:
    size, area, count = len(shape), len(shape) ** 2, len(analysis.parents)
    x, solution, pace = np.empty(right_side.size), np.empty(right_side.shape), FRESH
    for column in range(len(analysis.order)):
        store(x, column * size, load(right_side, analysis.order[column] * size, shape), shape)

    for node in range(count):
        pace = paced_by_panel(pace, analysis, node)
        if must_stop(pace):
            return solution
        first, rows = analysis.first_columns[node], analysis.row_starts[node]
        width, panel = analysis.first_columns[node + 1] - first, analysis.panel_starts[node] * area
        for i in range(analysis.row_starts[node + 1] - rows):
            at, run = get(analysis.rows, rows + i) * size, panel + i * width * area
            subtract_times_vector(x, at, values, run, first * size, min(i, width) * size, shape)
            if i < width:
                forward_substitute(x, at, values, run + i * area, shape)

    # Products are summed per lane, and across lanes only once per column.
    sums = np.zeros(CPU_PANEL_WIDTH * area)
    for node in range(count - 1, -1, -1):
        pace = paced_by_panel(pace, analysis, node)
        if must_stop(pace):
            return solution
        first, rows = analysis.first_columns[node], analysis.row_starts[node]
        width, panel = analysis.first_columns[node + 1] - first, analysis.panel_starts[node] * area
        for i in range(analysis.row_starts[node + 1] - rows - 1, -1, -1):
            at, run = get(analysis.rows, rows + i) * size, panel + i * width * area
            if i < width:
                for k in range(size):
                    total = 0.0
                    for offset in range(i * area + k * size, i * area + (k + 1) * size):
                        total += get(sums, offset)
                        put(sums, offset, 0.0)
                    put(x, at + k, get(x, at + k) - total)
                back_substitute(x, at, values, run + i * area, shape)
            known = load(x, at, shape)
            for offset in range(0, min(i, width) * area, size):
                store(sums, offset, load(sums, offset, shape) + load(values, run + offset, shape) * known, shape)

    for column in range(len(analysis.order)):
        store(solution, analysis.order[column] * size, load(x, column * size, shape), shape)
    return solution
