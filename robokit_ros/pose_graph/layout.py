"""Numbers the poses, unknowns and edges of a batch of graphs as one graph, and anchors what floats."""

import copy
from collections.abc import Sequence

import numpy as np

from robokit_ros.inputs import refuse_rows
from robokit_ros.lanes.jit import Array, compiled
from robokit_ros.pose_graph.data import GraphData, edge_namer
from robokit_ros.pose_graph.edges import BETWEEN, POSE_PRIOR


class Layout:
    """A component with no fixed pose and no prior of any kind is anchored at its first pose."""

    def __init__(self, graphs: Sequence[GraphData]) -> None:
        self.group = graphs[0].group
        tables = [graph.edges for graph in graphs]
        self.pose_starts = np.cumsum([0, *(len(graph.keys) for graph in graphs)])
        self.edge_starts = np.cumsum([0, *(len(edges.kinds) for edges in tables)])
        self.kinds = _joined([edges.kinds for edges in tables])
        self.roots = _joined([edges.roots for edges in tables])
        self.measurements = _joined([edges.measurements for edges in tables])
        self.is_trusted = _joined([edges.is_trusted for edges in tables])
        self.guesses = _joined([graph.poses for graph in graphs])
        self.pose_graphs = np.repeat(np.arange(len(graphs)), np.diff(self.pose_starts))

        self.ends = _joined(
            [graph.indexes(e.keys, edge_namer(e.keys)) for graph, e in zip(graphs, tables, strict=True)]
        )
        if len(graphs) > 1:
            self.ends += np.repeat(self.pose_starts[:-1], np.diff(self.edge_starts))[:, None]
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
        is_unary = self.kinds != BETWEEN
        self.components, self.is_tree_edge = connect(ends, is_active & ~is_unary, count)
        is_placed, is_touched = np.zeros(count, bool), np.zeros(count, bool)
        is_placed[self.components[self.is_fixed]] = True
        is_placed[self.components[ends[is_active & (self.kinds == POSE_PRIOR), 1]]] = True
        is_touched[self.components[ends[is_active & is_unary, 1]]] = True
        floats = (self.components == np.arange(count)) & ~is_placed
        self.is_anchor = floats & ~is_touched
        self.loose_roots = np.flatnonzero(floats & is_touched)  # components held by positions or gravity only

        is_unknown = ~(self.is_fixed | self.is_anchor)
        self.unknown_poses = np.flatnonzero(is_unknown)
        counts = np.append(0, np.cumsum(is_unknown))
        self.unknown_starts = counts[self.pose_starts]
        self.unknown_of = np.where(is_unknown, counts[:-1], -1)
        self.pairs = self.unknown_of[ends]
        self.pairs[is_unary, 0] = -1
        self.pairs[~is_active] = -1
        self.is_active = is_active


def _joined(arrays: list[Array]) -> Array:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def _fixed_rows(graph: GraphData) -> Array:
    rows = graph.indexes(graph.fixed, lambda _: "cannot fix a pose")
    if len(rows) > 1 or (graph.edges.kinds != BETWEEN).any():  # a single one may as well be the origin
        refuse_rows(
            np.isnan(graph.poses[rows, 0]), lambda row: f"pose {graph.fixed[row]}", "it is fixed but has no value"
        )
    return rows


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
