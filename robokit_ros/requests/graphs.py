"""Requests to solve pose graphs, and their replies."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from robokit_ros.errors import InputError
from robokit_ros.lanes.jit import Array
from robokit_ros.optimizers.summary import Summary
from robokit_ros.optimizers.watch import Interrupted, Watch
from robokit_ros.pose_graph.factors.registry import kind_in
from robokit_ros.pose_graph.graph import PoseGraph
from robokit_ros.pose_graph.model.weights import ORDERS
from robokit_ros.pose_graph.result import GraphResult
from robokit_ros.requests.fields import keys, rows, shared_or_each
from robokit_ros.requests.records import Flat, Request, copied


@dataclass
class EdgeGroup:
    """Factors of one kind."""

    kind: int = 0
    from_keys: Flat = ()
    to_keys: Flat = ()
    measurements: Flat = ()
    information: Flat = ()
    covariance: Flat = ()
    order: int = 0  # in `ORDERS`
    trusted: Flat = ()


@dataclass
class GraphRecord:
    """A graph, and what to report about it besides its poses."""

    planar: bool = False
    keys: Flat = ()
    poses: Flat = ()
    keys_without_guess: Flat = ()
    fixed_keys: Flat = ()
    edges: Sequence[EdgeGroup] = ()
    marginal_keys: Flat = ()
    candidates: Sequence[EdgeGroup] = ()
    diagnose: bool = False

    @classmethod
    def of(cls, source: Any) -> "GraphRecord":
        """From anything with these fields, such as a message or a recording."""
        edges, candidates = ([copied(EdgeGroup, group) for group in own] for own in (source.edges, source.candidates))
        return copied(cls, source, edges=edges, candidates=candidates)

    @property
    def wants_report(self) -> bool:
        return bool(len(self.marginal_keys) or self.candidates or self.diagnose)


@dataclass
class GraphRequest(Request):
    graphs: Sequence[GraphRecord] = ()


class GraphReport(NamedTuple):
    result: GraphResult
    summary: Summary  # the result's, unless the report was cut short
    covariances: Array | None = None
    candidate_chi2: Array | None = None
    findings: Sequence[str] = ()


class GraphReply(NamedTuple):
    reports: Sequence[GraphReport]

    @property
    def summaries(self) -> list[Summary]:
        return [report.summary for report in self.reports]


def make_report(result: GraphResult, record: GraphRecord, watch: Watch) -> GraphReport:
    if not record.wants_report:
        return GraphReport(result, result.summary)
    marginal_keys, size = keys(record.marginal_keys), result.graph.group.tangent_size
    try:
        with watch:
            watch.check()
            return GraphReport(
                result,
                result.summary,
                result.marginals(marginal_keys) if len(marginal_keys) else None,
                result.score(read_candidates(record)) if record.candidates else None,
                result.diagnose().findings if record.diagnose else (),
            )
    except Interrupted as stop:
        return GraphReport(
            result,
            dataclasses.replace(result.summary, status=stop.status),
            np.full((len(marginal_keys), size, size), np.nan),
            np.full(sum(len(edges.to_keys) for edges in record.candidates), np.nan),
        )


def read_graph(record: GraphRecord) -> PoseGraph:
    graph = PoseGraph(bool(record.planar))
    poses = rows(record.poses, "poses", graph.group.size)
    if len(poses) != len(record.keys):
        raise InputError(f"there are {len(record.keys)} keys but {len(poses)} poses")
    graph.add_poses(keys(record.keys), poses)
    if len(record.keys_without_guess):
        graph.add_poses(keys(record.keys_without_guess))
    if len(record.fixed_keys):
        graph.fix(keys(record.fixed_keys))
    _add_groups(graph, record.edges, "edges")
    return graph


def read_candidates(record: GraphRecord) -> PoseGraph:
    candidates = PoseGraph(bool(record.planar))
    _add_groups(candidates, record.candidates, "candidates")
    return candidates


def read_graphs(request: GraphRequest) -> list[PoseGraph]:
    if not len(request.graphs):
        raise InputError("graphs is empty")
    graphs = []
    for index, record in enumerate(request.graphs):
        try:
            graphs.append(read_graph(record))
        except InputError as error:
            raise InputError(f"graph {index}: {error}") from None
    return graphs


def _add_groups(graph: PoseGraph, groups: Sequence[EdgeGroup], name: str) -> None:
    for index, edges in enumerate(groups):
        try:
            _add_group(graph, edges)
        except InputError as error:
            raise InputError(f"{name}[{index}]: {error}") from None


def _add_group(graph: PoseGraph, edges: EdgeGroup) -> None:
    kind, count = kind_in(graph.group, edges.kind), len(edges.to_keys)
    if edges.order >= len(ORDERS):
        raise InputError(f"order {edges.order} is not one of the message's constants")
    if len(edges.from_keys) != (count if kind.is_binary else 0):
        raise InputError(f"there are {count} to_keys but {len(edges.from_keys)} from_keys, which a prior must not have")
    pairs = np.stack([keys(edges.from_keys if kind.is_binary else edges.to_keys), keys(edges.to_keys)], 1)
    size = kind.form(graph.group).residual_size
    measurements = rows(edges.measurements, "measurements", kind.form(graph.group).measurement_size)
    if count or len(measurements):
        graph.add_edges(
            kind.number,
            pairs,
            measurements,
            shared_or_each(edges.information, "information", size, size),
            covariance=shared_or_each(edges.covariance, "covariance", size, size),
            order=ORDERS[edges.order],
            trusted=edges.trusted if len(edges.trusted) else None,
        )
