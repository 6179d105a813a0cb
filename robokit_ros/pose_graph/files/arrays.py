"""A graph as named arrays, for an archive."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from robokit_ros.lanes.jit import Array
from robokit_ros.pose_graph.model import edges as table
from robokit_ros.pose_graph.model.contents import GraphData, edge_namer


def graph_arrays(graph: GraphData) -> dict[str, Any]:
    (keys, poses), edges = graph.declared_poses, graph.edges
    return {
        "planar": graph.planar,
        "keys": keys,
        "poses": poses,
        "fixed": graph.fixed,
        "edge_kinds": edges.kinds,
        "edge_keys": edges.keys,
        "measurements": edges.measurements,
        "information": edges.information,
        "trusted": edges.is_trusted,
    }


def graph_from_arrays(arrays: Mapping[str, Array]) -> GraphData:
    graph, kinds = GraphData(bool(arrays["planar"])), arrays["edge_kinds"]
    graph.add_guesses(arrays["keys"], arrays["poses"])
    graph.fix(arrays["fixed"])
    parts, rows_by_kind = [], [np.flatnonzero(kinds == kind) for kind in np.unique(kinds)]
    for rows in rows_by_kind:
        kind, keys = int(kinds[rows[0]]), arrays["edge_keys"][rows]
        width, size = table.measurement_size(graph.group, kind), table.residual_size(graph.group, kind)
        measurements, information = arrays["measurements"][rows, :width], arrays["information"][rows, :size, :size]
        parts.append(
            table.make_edges(
                graph.group, kind, keys, measurements, information, arrays["trusted"][rows], edge_namer(keys)
            )
        )
    if parts:
        graph.extend(table.concatenate(parts).take(np.argsort(np.concatenate(rows_by_kind))))
    return graph
