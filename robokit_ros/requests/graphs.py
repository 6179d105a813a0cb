"""Reads `Graph` messages."""

from typing import Any

import numpy as np

from robokit_ros.errors import InputError
from robokit_ros.pose_graph.graph import PoseGraph
from robokit_ros.pose_graph.model.edges import BETWEEN, GRAVITY, measurement_size, residual_size
from robokit_ros.pose_graph.model.weights import ORDERS
from robokit_ros.requests.fields import keys, rows, shared_or_each


def read_graph(message: Any) -> PoseGraph:
    graph = PoseGraph(bool(message.planar))
    poses = rows(message.poses, "poses", graph.group.size)
    if len(poses) != len(message.keys):
        raise InputError(f"there are {len(message.keys)} keys but {len(poses)} poses")
    graph.add_poses(keys(message.keys), poses)
    if len(message.keys_without_guess):
        graph.add_poses(keys(message.keys_without_guess))
    if len(message.fixed_keys):
        graph.fix(keys(message.fixed_keys))
    _add_groups(graph, message.edges, "edges")
    return graph


def read_candidates(message: Any) -> PoseGraph:
    candidates = PoseGraph(bool(message.planar))
    _add_groups(candidates, message.candidates, "candidates")
    return candidates


def read_graphs(problem: Any) -> list[PoseGraph]:
    if not len(problem.graphs):
        raise InputError("graphs is empty")
    graphs = []
    for index, message in enumerate(problem.graphs):
        try:
            graphs.append(read_graph(message))
        except InputError as error:
            raise InputError(f"graph {index}: {error}") from None
    return graphs


def _add_groups(graph: PoseGraph, groups: Any, name: str) -> None:
    for index, edges in enumerate(groups):
        try:
            _add_group(graph, edges)
        except InputError as error:
            raise InputError(f"{name}[{index}]: {error}") from None


def _add_group(graph: PoseGraph, edges: Any) -> None:
    kind, count = int(edges.kind), len(edges.to_keys)
    if kind > GRAVITY or edges.order >= len(ORDERS):
        raise InputError(f"kind {kind} or order {edges.order} is not one of the message's constants")
    if len(edges.from_keys) != count * (kind == BETWEEN):
        raise InputError(f"there are {count} to_keys but {len(edges.from_keys)} from_keys, which only BETWEEN has")
    pairs = np.stack([keys(edges.from_keys if kind == BETWEEN else edges.to_keys), keys(edges.to_keys)], 1)
    size = residual_size(graph.group, kind)
    measurements = rows(edges.measurements, "measurements", measurement_size(graph.group, kind))
    if count or len(measurements):
        graph.add_edges(
            kind,
            pairs,
            measurements,
            shared_or_each(edges.information, "information", size, size),
            covariance=shared_or_each(edges.covariance, "covariance", size, size),
            order=ORDERS[edges.order],
            trusted=edges.trusted if len(edges.trusted) else None,
        )
