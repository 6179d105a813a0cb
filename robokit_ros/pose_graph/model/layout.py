"""Numbers the poses, unknowns and edges of a batch of graphs as one graph, and anchors what floats."""

import copy
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from robokit_ros.inputs import refuse_rows
from robokit_ros.lanes.jit import Array, compiled
from robokit_ros.lanes.vectors import dot
from robokit_ros.pose_graph.factors.registry import IS_BINARY, MEASURES_POSE, rows_by_kind
from robokit_ros.pose_graph.model.contents import GraphData, edge_namer
from robokit_ros.pose_graph.model.edges import Edges

_WEAK = 1e-8  # of the typical information


class Layout:
    """A component with no fixed pose and no prior of any kind is anchored at its first pose."""

    def __init__(self, graphs: Sequence[GraphData]) -> None:
        self.group = graphs[0].group
        tables: Any = Edges._make(zip(*[graph.edges for graph in graphs], strict=True))  # a column per graph
        keys, guesses = zip(*[graph.pose_table for graph in graphs], strict=True)
        self.pose_starts, self.edge_starts = np.cumsum([0, *map(len, keys)]), np.cumsum([0, *map(len, tables.kinds)])
        self.keys, self.guesses = _joined(keys), _joined(guesses)
        self.kinds, self.is_trusted = _joined(tables.kinds), _joined(tables.is_trusted)
        self.roots, self.measurements = _joined(tables.roots), _joined(tables.measurements)
        self.by_kind = list(rows_by_kind(self.group, self.kinds))
        self.is_binary, self.measures_pose = IS_BINARY[self.kinds], MEASURES_POSE[self.kinds]
        self.typical_information = _typical_information(self.roots, self.is_binary, self.edge_starts)  # per graph
        self.is_weak = _weak_priors(self.roots, self.is_binary, self.edge_starts, self.typical_information)
        self.measures_pose &= ~self.is_weak  # a linear estimate would lose it in rounding
        self.is_link = self.is_binary & self.measures_pose  # it can place either of its poses from the other
        self.pose_graphs = np.repeat(np.arange(len(graphs)), np.diff(self.pose_starts))

        self.ends, is_found = _consecutive_rows(self.keys, self.pose_starts, _joined(tables.keys), self.edge_starts)
        for index in np.flatnonzero(~is_found).tolist():
            rows = graphs[index].indexes(tables.keys[index], edge_namer(tables.keys[index]))
            self.ends[self.edge_starts[index] : self.edge_starts[index + 1]] = self.pose_starts[index] + rows
        self.is_fixed = np.zeros(len(self.guesses), bool)
        for graph, first in zip(graphs, self.pose_starts.tolist(), strict=False):
            if len(graph.fixed):
                self.is_fixed[first + _fixed_rows(graph)] = True
        self._number_unknowns(_has_weight(self.roots))

    def weighted(self, weights: Array) -> "Layout":
        """The same graphs with each edge's information scaled."""
        layout = copy.copy(self)
        layout.roots = self.roots * np.sqrt(weights, dtype=float)[:, None, None]
        layout._number_unknowns(self.is_active & (weights > 0))
        return layout

    def _number_unknowns(self, is_active: Array) -> None:
        """Work out the unknowns from the edges that count; the others drop out of the sparsity too."""
        count, ends = len(self.guesses), self.ends
        is_unary = ~self.is_binary
        self.components, self.is_tree_edge = connect(ends, is_active & ~is_unary, count)
        is_placed, is_touched = np.zeros(count, bool), np.zeros(count, bool)
        is_placed[self.components[self.is_fixed]] = True
        is_placed[self.components[ends[is_active & is_unary & self.measures_pose, 1]]] = True
        is_touched[self.components[ends[is_active & is_unary, 1]]] = True
        floats = (self.components == np.arange(count)) & ~is_placed
        self.is_anchor = floats & ~is_touched
        self.loose_roots = np.flatnonzero(floats & is_touched)  # components held by partial or weak priors only

        is_unknown = ~(self.is_fixed | self.is_anchor)
        self.unknown_poses = np.flatnonzero(is_unknown)
        counts = np.append(0, np.cumsum(is_unknown))
        self.unknown_starts = counts[self.pose_starts]
        self.unknown_of = np.where(is_unknown, counts[:-1], -1)
        self.pairs = self.unknown_of[ends]
        self.pairs[is_unary, 0] = -1
        self.pairs[~is_active] = -1
        self.is_active = is_active


def _joined(arrays: Sequence[Array]) -> Array:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def _fixed_rows(graph: GraphData) -> Array:
    rows = graph.indexes(graph.fixed, lambda _: "cannot fix a pose")
    if len(rows) > 1 or not IS_BINARY[graph.edges.kinds].all():  # a single one may as well be the origin
        refuse_rows(
            np.isnan(graph.poses[rows, 0]), lambda row: f"pose {graph.fixed[row]}", "it is fixed but has no value"
        )
    return rows


@compiled
def _consecutive_rows(keys: Array, pose_starts: Array, edge_keys: Array, edge_starts: Array) -> tuple[Array, Array]:
    """The rows of the edges' poses in graphs whose keys count up by one, and for which graphs all were found."""
    rows, is_found = np.empty(edge_keys.shape, np.int64), pose_starts[1:] > pose_starts[:-1]
    for graph in range(len(is_found)):
        first, end = pose_starts[graph], pose_starts[graph + 1]
        for row in range(first, end):
            is_found[graph] &= keys[row] - keys[first] == np.uint64(row - first)
        for edge in range(edge_starts[graph], edge_starts[graph + 1] if is_found[graph] else 0):
            for side in range(2):
                offset = edge_keys[edge, side] - keys[first]
                is_found[graph] &= offset < np.uint64(end - first)
                rows[edge, side] = first + np.int64(offset)
    return rows, is_found


@compiled
def _typical_information(roots: Array, is_binary: Array, edge_starts: Array) -> Array:
    """The geometric mean of the largest weights of a graph's binary edges, to within a factor of four."""
    typical = np.ones(len(edge_starts) - 1)
    for graph in range(len(typical)):
        total, count = 0.0, 0
        for edge in range(edge_starts[graph], edge_starts[graph + 1]):
            largest = 0.0
            for axis in range(roots.shape[1] if is_binary[edge] else 0):
                largest = max(largest, abs(roots[edge, axis, axis]))
            if largest > 0.0:
                total, count = total + math.frexp(largest)[1], count + 1
        typical[graph] = 4.0 ** (total / count - 1.0) if count else 1.0
    return typical


@compiled
def _weak_priors(roots: Array, is_binary: Array, edge_starts: Array, typical: Array) -> Array:
    """Those with an axis whose weight is not zero, yet too small to add to the other edges'."""
    is_weak = np.zeros(len(roots), np.bool_)
    for graph in range(len(typical)):
        for edge in range(edge_starts[graph], edge_starts[graph + 1]):
            for axis in range(0 if is_binary[edge] else roots.shape[1]):
                weight = dot(roots[edge, :, axis], roots[edge, :, axis])
                is_weak[edge] |= 0.0 < weight < _WEAK * typical[graph]
    return is_weak


@compiled
def _has_weight(roots: Array) -> Array:
    found = np.zeros(len(roots), np.bool_)
    for edge in range(len(roots)):
        for entry in roots[edge].flat:
            if entry != 0:
                found[edge] = True
                break
    return found


@compiled
def connect(ends: Array, joins: Array, count: int) -> tuple[Array, Array]:
    """The first pose of each pose's component, and a spanning forest that prefers early edges."""
    leaders, is_tree_edge = np.arange(count), np.zeros(len(ends), np.bool_)
    for edge in range(len(ends)):
        if joins[edge]:
            a, b = ends[edge, 0], ends[edge, 1]
            while leaders[a] != a:
                leaders[a] = leaders[leaders[a]]
                a = leaders[a]
            while leaders[b] != b:
                leaders[b] = leaders[leaders[b]]
                b = leaders[b]
            leaders[max(a, b)], is_tree_edge[edge] = min(a, b), a != b
    for pose in range(count):
        leaders[pose] = leaders[leaders[pose]]
    return leaders, is_tree_edge
