"""Pose graphs and their results as messages."""

import dataclasses
from typing import Any

import numpy as np
from robokit_msgs.msg import Edges, Graph, GraphSolution

from robokit_ros.optimizers.summary import Summary
from robokit_ros.optimizers.watch import Interrupted, Watch
from robokit_ros.pose_graph.model.contents import GraphData
from robokit_ros.pose_graph.model.edges import BETWEEN, measurement_size, residual_size
from robokit_ros.pose_graph.options import GraphOptions
from robokit_ros.pose_graph.result import GraphResult
from robokit_ros.requests.fields import keys
from robokit_ros.requests.graphs import read_candidates
from robokit_ros.ros.convert.common import flat, flat_keys


def graph_message(graph: GraphData) -> Graph:
    message, (pose_keys, poses) = Graph(planar=graph.planar), graph.declared_poses
    has_guess = ~np.isnan(poses[:, 0])
    message.keys, message.poses = flat_keys(pose_keys[has_guess]), flat(poses[has_guess])
    message.keys_without_guess, message.fixed_keys = flat_keys(pose_keys[~has_guess]), flat_keys(graph.fixed)
    message.edges = edge_messages(graph)
    return message


def edge_messages(graph: GraphData) -> list[Edges]:
    """One for each run of edges of one kind, so that their numbers stay."""
    edges, messages = graph.edges, []
    starts = np.flatnonzero(np.diff(edges.kinds.astype(int), prepend=-1, append=-1)).tolist()
    for run in map(slice, starts, starts[1:]):
        kind, rows = int(edges.kinds[run.start]), edges.take(run)
        size = residual_size(graph.group, kind)
        information = rows.information[:, :size, :size]
        message = Edges(kind=kind, trusted=rows.is_trusted.tolist())
        message.from_keys, message.to_keys = (
            flat_keys(rows.keys[:, 0] if kind == BETWEEN else ()),
            flat_keys(rows.keys[:, 1]),
        )
        message.measurements = flat(rows.measurements[:, : measurement_size(graph.group, kind)])
        message.information = flat(information[0] if (information == information[0]).all() else information)
        messages.append(message)
    return messages


def fill_solution(message: GraphSolution, result: GraphResult, request: Graph, watch: Watch) -> Summary:
    """`request` says which of the costlier reports are wanted. The summary says if they were cut short."""
    message.keys, message.poses, message.chi2 = flat_keys(result.keys), flat(result.poses), flat(result.chi2)
    message.outliers, message.repaired_edges = flat_keys(result.outliers), flat_keys(result.repaired_edges)
    message.anchors, message.initialization = flat_keys(result.anchors), result.initialization
    marginal_keys, size = keys(request.marginal_keys), result.graph.group.tangent_size
    if not (len(marginal_keys) or request.candidates or request.diagnose):
        return result.summary
    try:
        with watch:
            watch.check()
            if len(marginal_keys):
                message.covariances = flat(result.marginals(marginal_keys))
            if request.candidates:
                message.candidate_chi2 = flat(result.score(read_candidates(request)))
            if request.diagnose:
                message.findings = result.diagnose().findings
    except Interrupted as stop:
        message.covariances = flat(np.full((len(marginal_keys), size, size), np.nan))
        message.candidate_chi2 = flat(np.full(sum(len(edges.to_keys) for edges in request.candidates), np.nan))
        return dataclasses.replace(result.summary, status=stop.status)
    return result.summary


def read_solution(message: Any, graph: GraphData, summary: Summary, options: GraphOptions) -> GraphResult:
    poses = np.empty(graph.poses.shape)
    poses[graph.indexes(keys(message.keys), str)] = np.reshape(message.poses, poses.shape)
    is_outlier = np.zeros(len(message.chi2), bool)
    is_outlier[keys(message.outliers)] = True
    chi2, anchors = np.array(message.chi2, float), keys(message.anchors)
    return GraphResult(
        graph.keys.copy(), poses, summary, chi2, is_outlier, anchors, message.initialization, graph.copy(), options
    )
