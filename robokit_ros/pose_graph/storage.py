"""Saves live graphs and their updates as NumPy archives: plain arrays, no pickle, with a format version."""

import zipfile
import zlib
from collections.abc import Mapping
from typing import IO, Any

import numpy as np

from robokit_ros.errors import InputError
from robokit_ros.lanes.jit import Array
from robokit_ros.pose_graph import edges as table
from robokit_ros.pose_graph.data import GraphData, edge_namer

FORMAT_VERSION = 1


def write_archive(file: IO[bytes], kind: str, arrays: Mapping[str, Any]) -> None:
    np.savez(file, format=kind, version=FORMAT_VERSION, **arrays)


def read_archive(file: IO[bytes], kind: str) -> dict[str, Array]:
    try:
        with zipfile.ZipFile(file) as archive:
            arrays = {
                name.removesuffix(".npy"): np.lib.format.read_array(archive.open(name)) for name in archive.namelist()
            }
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError, NotImplementedError, OSError) as error:
        raise InputError(f"it is damaged, or not a saved {kind}: {error}") from None
    if str(arrays.get("format")) != kind:
        raise InputError(f"it is not a saved {kind}")
    if arrays.get("version") != FORMAT_VERSION:
        raise InputError(f"it has format version {arrays.get('version')}, and this release reads {FORMAT_VERSION}")
    return _Arrays(arrays)


class _Arrays(dict[str, Array]):
    def __missing__(self, name: str) -> Array:
        raise InputError(f"it is damaged: the array {name!r} is missing")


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
