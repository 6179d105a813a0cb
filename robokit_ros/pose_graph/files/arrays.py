"""A graph as named arrays, for an archive."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from robokit_ros.lanes.jit import Array
from robokit_ros.pose_graph.factors.registry import rows_by_kind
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
    parts, by_kind = [], dict(rows_by_kind(graph.group, kinds))
    for kind, rows in by_kind.items():
        form, keys, trusted = kind.form(graph.group), arrays["edge_keys"][rows], arrays["trusted"][rows]
        measurements = arrays["measurements"][rows, : form.measurement_size]
        information = arrays["information"][rows, : form.residual_size, : form.residual_size]
        parts.append(
            table.make_edges(graph.group, kind.number, keys, measurements, information, trusted, edge_namer(keys))
        )
    if parts:
        graph.extend(table.concatenate(parts).take(np.argsort(np.concatenate(list(by_kind.values())))))
    return graph
