"""The numeric phase of the sparse Cholesky as batched dense operations, for CUDA.

It factors the supernodes of `linear.analysis` by the multifrontal method. Supernodes at one height of the
tree are independent, so those of a similar size are padded and factored as one batch. In a batch of small
graphs, each level is thus one dense factorization across all the graphs.
"""

import collections
import functools
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from robokit_ros.lanes.jit import compiled
from robokit_ros.linear.analysis import Analysis, Elimination, analyze

# Launches cost more than flops here, so panels may be wide and half empty.
_PANEL_WIDTH = 80  # past 512 rows, some versions of torch call MAGMA, which may not be captured
_PANEL_SLACK = 0.5
_CAPTURED_CALL = 5  # a capture costs a few plain calls, and most solves need no more


class _Batch(NamedTuple):
    """Fronts padded to `width` pivot blocks and `size` blocks in all. Padding points at a spare slot."""

    first_block: int
    fronts: int
    width: int
    size: int
    variables: Tensor  # (fronts, size) the variable of each block row
    parent_blocks: Tensor  # where each block of the Schur complements is added


class Plan(NamedTuple):
    batches: list[_Batch]
    block_count: int
    factor_blocks: Tensor  # where each factor's four products are added
    diagonal_blocks: Tensor  # per variable
    padding_blocks: Tensor  # diagonal blocks of padded pivots


@compiled
def _heights_in_tree(parents: Tensor) -> Tensor:
    levels = np.zeros(len(parents), np.int64)
    for node in range(len(parents)):
        if parents[node] >= 0:
            levels[parents[node]] = max(levels[parents[node]], levels[node] + 1)
    return levels


class _Fronts:
    """Where each supernode's padded front lies in one array of blocks. The tables are on the device."""

    def __init__(self, analysis: Analysis, device: Any) -> None:
        self.on_device = on_device = functools.partial(torch.as_tensor, device=device)
        heights, widths = np.diff(analysis.row_starts), np.diff(analysis.first_columns)
        classes = _heights_in_tree(analysis.parents) * 64 + np.log2(heights).astype(int) // 2
        order, tails = np.argsort(classes, kind="stable"), heights - widths
        padded_widths, sizes, starts = np.zeros((3, len(heights)), np.int64)
        self.groups: list[tuple[Tensor, int, int, int]] = []  # supernodes, and their first block, width and size
        self.block_count = 0
        for nodes in np.split(order, np.flatnonzero(np.diff(classes[order])) + 1):
            padded_widths[nodes] = width = int(widths[nodes].max())
            sizes[nodes] = size = width + int(tails[nodes].max())
            starts[nodes] = self.block_count + np.arange(len(nodes)) * size * size
            self.groups.append((on_device(nodes), self.block_count, width, size))
            self.block_count += len(nodes) * size * size
        columns = [widths, tails, padded_widths, sizes, starts, analysis.row_starts[:-1], analysis.parents.clip(min=0)]
        self.widths, self.tails, self._padded_widths, self._sizes, self.starts, self.row_starts, self.parents = (
            on_device(np.stack(columns))
        )
        self.rows, self._variable_count = on_device(analysis.rows), len(analysis.order)
        self._sorted_rows = torch.repeat_interleave(self.widths + self.tails) * self._variable_count + self.rows

    def blocks(self, nodes: Tensor, rows: Tensor) -> Tensor:
        """The blocks for every pair of (n, k) rows, flat; a pair with a negative row gets the spare block."""
        nodes = nodes[:, None]
        index = torch.searchsorted(self._sorted_rows, nodes * self._variable_count + rows) - self.row_starts[nodes]
        places = torch.where(index < self.widths[nodes], index, index - self.widths[nodes] + self._padded_widths[nodes])
        blocks = (self.starts[nodes] + places * self._sizes[nodes])[:, :, None] + places[:, None, :]
        return blocks.masked_fill_((rows[:, :, None] < 0) | (rows[:, None, :] < 0), self.block_count).reshape(-1)


def plan_levels(pairs: Tensor, elimination: Elimination, device: Any) -> Plan:
    analysis = analyze(pairs, elimination, _PANEL_WIDTH, _PANEL_SLACK)
    fronts, variable_count = _Fronts(analysis, device), len(analysis.order)
    variable_of = fronts.on_device(np.append(analysis.order, variable_count))

    batches, padding = [], []
    for nodes, first_block, width, size in fronts.groups:
        place, widths = torch.arange(size, device=device), fronts.widths[nodes, None]
        is_pivot = place < width
        is_real = torch.where(is_pivot, place < widths, place - width < fronts.tails[nodes, None])
        index = fronts.row_starts[nodes, None] + torch.where(is_pivot, place, place - width + widths)
        rows = torch.where(is_real, fronts.rows[index * is_real], -1)
        parent_blocks = fronts.blocks(fronts.parents[nodes], rows[:, width:])
        batches.append(_Batch(first_block, len(nodes), width, size, variable_of[rows], parent_blocks))
        padding.append((fronts.starts[nodes, None] + place * (size + 1))[~is_real & is_pivot])

    # A factor belongs to the front of its first column, which holds both of its columns.
    node_of, columns = torch.repeat_interleave(fronts.widths), fronts.on_device(analysis.end_columns).reshape(-1, 2)
    owners = node_of[torch.where(columns < 0, variable_count - 1, columns).amin(1)]
    column_of = variable_of[:-1].argsort()
    diagonal = fronts.blocks(node_of[column_of], column_of[:, None])
    return Plan(batches, fronts.block_count, fronts.blocks(owners, columns), diagonal, torch.cat(padding))


class _Captures(threading.local):
    """A thread's graphs share one stream and memory pool per device. Torch would not reuse a dead graph's own."""

    def __init__(self) -> None:
        self._latest: dict[Any, tuple[Any, Any]] = {}

    def replayed(self, function: Callable[[], None], device: Any) -> Callable[[], None]:
        """A function of fixed tensors as a CUDA graph, which is one launch. It must have run once before."""
        stream, previous = self._latest.get(device) or (torch.cuda.Stream(device), None)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.stream(stream):  # `torch.cuda.graph` would wait for the whole device, and empty its cache
            graph.capture_begin(pool=previous and previous.pool(), capture_error_mode="thread_local")
            try:
                function()
            finally:
                graph.capture_end()
        self._latest[device] = stream, graph
        return graph.replay


_captures = _Captures()


class LevelCholesky:
    def __init__(self, plan: Plan, block_size: int) -> None:
        self._plan, self._block, device = plan, block_size, plan.diagonal_blocks.device

        def zeros(*shape: int) -> Tensor:
            return torch.zeros(shape, dtype=torch.float64, device=device)

        self._fronts = zeros(plan.block_count + 1, block_size, block_size)
        self._x = zeros(len(plan.diagonal_blocks) + 1, block_size)
        self._panels = [zeros(b.fronts, b.size * block_size, b.width * block_size) for b in plan.batches]
        self._calls: collections.Counter[str] = collections.Counter()
        self._replays: dict[str, Callable[[], None]] = {}

    def factor(self, jacobians: Tensor, diagonal: Tensor) -> None:
        plan, fronts = self._plan, self._fronts.zero_()
        products = torch.einsum("eaki,ebkj->eabij", jacobians, jacobians)
        fronts.index_add_(0, plan.factor_blocks, products.reshape(-1, self._block, self._block))
        fronts.diagonal(dim1=1, dim2=2).index_add_(0, plan.diagonal_blocks, diagonal).index_fill_(
            0, plan.padding_blocks, 1.0
        )
        self._run(self._eliminate_levels)

    def solve(self, right_side: Tensor) -> Tensor:
        self._x[:-1] = right_side
        self._run(self._substitute_levels)
        return self._x[:-1].clone()

    def _run(self, phase: Callable[[], None]) -> None:
        name = phase.__name__
        self._calls[name] += 1
        if self._x.is_cuda and self._calls[name] == _CAPTURED_CALL:
            self._replays[name] = _captures.replayed(phase, self._x.device)
        self._replays.get(name, phase)()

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

        def gather(variables: Tensor) -> Tensor:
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
