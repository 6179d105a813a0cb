"""Pose graphs and their results as messages."""

from typing import Any

import numpy as np
from robokit_msgs.msg import Edges, Graph, GraphSolution, PoseGraphProblem, PoseGraphSolution

from robokit_ros.optimizers.summary import Summary
from robokit_ros.pose_graph.factors.registry import kind_in
from robokit_ros.pose_graph.model.contents import GraphData
from robokit_ros.pose_graph.options import GraphOptions
from robokit_ros.pose_graph.result import GraphResult
from robokit_ros.requests.fields import keys
from robokit_ros.requests.graphs import GraphRecord, GraphReply, GraphReport, GraphRequest
from robokit_ros.requests.records import Outcome, copied
from robokit_ros.ros.convert.common import Codec, fill_convergence, flat, flat_keys, request_fields, with_outcome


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
        kind, rows = kind_in(graph.group, int(edges.kinds[run.start])), edges.take(run)
        size = kind.form(graph.group).residual_size
        information = rows.information[:, :size, :size]
        message = Edges(kind=kind.number, trusted=rows.is_trusted.tolist())
        message.from_keys, message.to_keys = (
            flat_keys(rows.keys[:, 0] if kind.is_binary else ()),
            flat_keys(rows.keys[:, 1]),
        )
        message.measurements = flat(rows.measurements[:, : kind.form(graph.group).measurement_size])
        message.information = flat(information[0] if (information == information[0]).all() else information)
        messages.append(message)
    return messages


def report_message(report: GraphReport) -> GraphSolution:
    message, result = GraphSolution(findings=list(report.findings)), report.result
    message.keys, message.poses, message.chi2 = flat_keys(result.keys), flat(result.poses), flat(result.chi2)
    message.outliers, message.repaired_edges = flat_keys(result.outliers), flat_keys(result.repaired_edges)
    message.anchors, message.initialization = flat_keys(result.anchors), result.initialization
    if report.covariances is not None:
        message.covariances = flat(report.covariances)
    if report.candidate_chi2 is not None:
        message.candidate_chi2 = flat(report.candidate_chi2)
    return message


def _decode(message: PoseGraphProblem) -> GraphRequest:
    return copied(GraphRequest, message, graphs=list(map(GraphRecord.of, message.graphs)), **request_fields(message))


def _encode(reply: GraphReply | None, outcome: Outcome, request: PoseGraphProblem) -> PoseGraphSolution:
    message = PoseGraphSolution()
    if reply is not None:
        message.graphs = list(map(report_message, reply.reports))
        fill_convergence(message.convergence, reply.summaries)
    return with_outcome(message, outcome, request)


GRAPH_CODEC = Codec(_decode, _encode)


def read_solution(message: Any, graph: GraphData, summary: Summary, options: GraphOptions) -> GraphResult:
    poses = np.empty(graph.poses.shape)
    poses[graph.indexes(keys(message.keys), str)] = np.reshape(message.poses, poses.shape)
    is_outlier = np.zeros(len(message.chi2), bool)
    is_outlier[keys(message.outliers)] = True
    chi2, anchors = np.array(message.chi2, float), keys(message.anchors)
    return GraphResult(
        graph.keys.copy(), poses, summary, chi2, is_outlier, anchors, message.initialization, graph.copy(), options
    )
