"""The numeric phase of the sparse Cholesky as batched dense operations, for CUDA.

It factors the supernodes of `linear.analysis` by the multifrontal method. Supernodes at one height of the
tree are independent, so those of a similar size are padded and factored as one batch. In a batch of small
graphs, each level is thus one dense factorization across all the graphs.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch

from robokit_ros.lanes.jit import Array, compiled
from robokit_ros.linear.analysis import Analysis, Elimination, analyze

# Launches cost more than flops here, so panels may be wide and half empty.
_PANEL_WIDTH = 128
_PANEL_SLACK = 0.5


class _Batch(NamedTuple):
    """Fronts padded to `width` pivot blocks and `size` blocks in all. Padding points at a spare slot."""

    first_block: int
    fronts: int
    width: int
    size: int
    variables: Array  # (fronts, size) the variable of each block row
    parent_blocks: Array  # where each block of the Schur complements is added


class Plan(NamedTuple):
    batches: list[_Batch]
    block_count: int
    factor_blocks: Array  # where each factor's four products are added
    diagonal_blocks: Array  # per variable
    padding_blocks: Array  # diagonal blocks of padded pivots


@compiled
def _heights_in_tree(parents: Array) -> Array:
    levels = np.zeros(len(parents), np.int64)
    for node in range(len(parents)):
        if parents[node] >= 0:
            levels[parents[node]] = max(levels[parents[node]], levels[node] + 1)
    return levels


class _Fronts:
    """Where each supernode's padded front lies in one array of blocks."""

    def __init__(self, analysis: Analysis) -> None:
        self.analysis, heights = analysis, np.diff(analysis.row_starts)
        self.widths = np.diff(analysis.first_columns)
        self.tails = heights - self.widths
        classes = _heights_in_tree(analysis.parents) * 64 + np.log2(heights).astype(int) // 2
        order = np.argsort(classes, kind="stable")
        self.groups = np.split(order, np.flatnonzero(np.diff(classes[order])) + 1)
        self.padded_widths, self.sizes, self.starts = (np.zeros(len(heights), np.int64) for _ in range(3))
        self.block_count = 0
        for nodes in self.groups:
            self.padded_widths[nodes] = width = self.widths[nodes].max()
            self.sizes[nodes] = size = width + self.tails[nodes].max()
            self.starts[nodes] = self.block_count + np.arange(len(nodes)) * size * size
            self.block_count += int(len(nodes) * size * size)
        self._sorted_rows = np.repeat(np.arange(len(heights)), heights) * len(analysis.order) + analysis.rows

    def place(self, nodes: Array, rows: Array) -> Array:
        """The position of a row within a supernode's padded front."""
        index = (
            np.searchsorted(self._sorted_rows, nodes * len(self.analysis.order) + rows)
            - self.analysis.row_starts[nodes]
        )
        return np.where(index < self.widths[nodes], index, index - self.widths[nodes] + self.padded_widths[nodes])

    def blocks(self, nodes: Array, rows: Array) -> Array:
        """(n, k, k) blocks for every pair of (n, k) rows; a pair with a negative row gets the spare block."""
        places, nodes = self.place(nodes[:, None], rows), nodes[:, None, None]
        blocks = self.starts[nodes] + places[:, :, None] * self.sizes[nodes] + places[:, None, :]
        return np.where((rows[:, :, None] < 0) | (rows[:, None, :] < 0), self.block_count, blocks)


def plan_levels(pairs: Array, elimination: Elimination, device: Any) -> Plan:
    analysis = analyze(pairs, elimination, _PANEL_WIDTH, _PANEL_SLACK)
    fronts, on_device = _Fronts(analysis), functools.partial(torch.as_tensor, device=device)
    variable_count = len(analysis.order)
    variable_of, node_of = (
        np.append(analysis.order, variable_count),
        np.repeat(np.arange(len(fronts.widths)), fronts.widths),
    )

    batches, padding = [], []
    for nodes in fronts.groups:
        width, size = int(fronts.padded_widths[nodes[0]]), int(fronts.sizes[nodes[0]])
        place, widths = np.arange(size), fronts.widths[nodes, None]
        is_real = np.where(place < width, place < widths, place - width < fronts.tails[nodes, None])
        index = analysis.row_starts[nodes, None] + np.where(place < width, place, place - width + widths)
        rows = np.where(is_real, analysis.rows[np.where(is_real, index, 0)], -1)
        parent_blocks = fronts.blocks(analysis.parents[nodes].clip(min=0), rows[:, width:]).reshape(-1)
        batches.append(
            _Batch(
                int(fronts.starts[nodes[0]]),
                len(nodes),
                width,
                size,
                on_device(variable_of[rows]),
                on_device(parent_blocks),
            )
        )
        padding.append((fronts.starts[nodes, None] + place * (size + 1))[~is_real & (place < width)])

    # A factor belongs to the front of its first column, which holds both of its columns.
    columns = analysis.end_columns.reshape(-1, 2)
    owners = node_of[np.where(columns < 0, variable_count - 1, columns).min(axis=1)]
    diagonal = fronts.blocks(node_of, np.arange(variable_count)[:, None]).reshape(-1)[np.argsort(analysis.order)]
    indexes = (fronts.blocks(owners, columns).reshape(-1), diagonal, np.concatenate(padding))
    return Plan(batches, fronts.block_count, *map(on_device, indexes))


class _Replayed:
    """Runs a function of fixed tensors; on CUDA from the second call on as a graph, which is one launch."""

    def __init__(self, function: Callable[[], None], device: Any) -> None:
        self._function, self._device, self._calls = function, device, 0
        self._graph: Any = None

    def __call__(self) -> None:
        self._calls += 1
        if self._device.type != "cuda" or self._calls == 1:  # the first call also sets up cuBLAS and cuSOLVER
            return self._function()
        with torch.cuda.device(self._device):
            if self._graph is None:
                self._graph = torch.cuda.CUDAGraph()
                with torch.cuda.graph(self._graph, capture_error_mode="thread_local"):
                    self._function()
            self._graph.replay()


class LevelCholesky:
    def __init__(self, plan: Plan, block_size: int) -> None:
        self._plan, self._block, device = plan, block_size, plan.diagonal_blocks.device

        def zeros(*shape: int) -> Array:
            return torch.zeros(shape, dtype=torch.float64, device=device)

        self._fronts = zeros(plan.block_count + 1, block_size, block_size)
        self._x = zeros(len(plan.diagonal_blocks) + 1, block_size)
        self._panels = [zeros(b.fronts, b.size * block_size, b.width * block_size) for b in plan.batches]
        self._eliminate, self._substitute = (
            _Replayed(self._eliminate_levels, device),
            _Replayed(self._substitute_levels, device),
        )

    def factor(self, jacobians: Array, diagonal: Array) -> None:
        plan, fronts = self._plan, self._fronts.zero_()
        products = torch.einsum("eaki,ebkj->eabij", jacobians, jacobians)
        fronts.index_add_(0, plan.factor_blocks, products.reshape(-1, self._block, self._block))
        fronts.diagonal(dim1=1, dim2=2).index_add_(0, plan.diagonal_blocks, diagonal).index_fill_(
            0, plan.padding_blocks, 1.0
        )
        self._eliminate()

    def solve(self, right_side: Array) -> Array:
        self._x[:-1] = right_side
        self._substitute()
        return self._x[:-1].clone()

    def _eliminate_levels(self) -> None:
        b = self._block
        for batch, panel in zip(self._plan.batches, self._panels, strict=True):
            count, size, pivots, tail = batch.fronts, batch.size, batch.width * b, batch.size - batch.width
            blocks = self._fronts[batch.first_block : batch.first_block + count * size * size]
            front = blocks.reshape(count, size, size, b, b).swapaxes(2, 3).reshape(count, size * b, size * b)
            lower, failures = torch.linalg.cholesky_ex(front[:, :pivots, :pivots])
            panel[:, :pivots] = lower = torch.where(failures[:, None, None] == 0, lower, torch.nan)
            if tail:
                below = torch.linalg.solve_triangular(lower.mT, front[:, pivots:, :pivots], upper=True, left=False)
                panel[:, pivots:] = below
                schur = torch.baddbmm(front[:, pivots:, pivots:], below, below.mT, alpha=-1.0)
                self._fronts.index_add_(
                    0, batch.parent_blocks, schur.reshape(count, tail, b, tail, b).swapaxes(2, 3).reshape(-1, b, b)
                )

    def _substitute_levels(self) -> None:
        x, b, levels = self._x, self._block, list(zip(self._plan.batches, self._panels, strict=True))

        def gather(variables: Array) -> Array:
            x[-1].zero_()  # the spare row, where a failed graph's NaN would otherwise reach the others
            return x[variables].reshape(len(variables), variables.shape[1] * b, 1)

        for batch, panel in levels:
            own, rest, pivots = batch.variables[:, : batch.width], batch.variables[:, batch.width :], batch.width * b
            solved = torch.linalg.solve_triangular(panel[:, :pivots], gather(own), upper=False)
            x.index_copy_(0, own.reshape(-1), solved.reshape(-1, b))
            x.index_add_(0, rest.reshape(-1), (panel[:, pivots:] @ solved).reshape(-1, b), alpha=-1.0)
        for batch, panel in reversed(levels):
            own, rest, pivots = batch.variables[:, : batch.width], batch.variables[:, batch.width :], batch.width * b
            known = gather(own) - panel[:, pivots:].mT @ gather(rest)
            solved = torch.linalg.solve_triangular(panel[:, :pivots].mT, known, upper=True)
            x.index_copy_(0, own.reshape(-1), solved.reshape(-1, b))
