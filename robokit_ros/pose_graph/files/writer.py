"""Writes g2o graphs and TUM trajectories, with the shortest digits that read back exactly."""

from collections.abc import Iterator

import numpy as np

from robokit_ros.errors import InputError
from robokit_ros.lanes.jit import Array
from robokit_ros.lie.groups import spatial
from robokit_ros.pose_graph.factors.kind import FactorKind
from robokit_ros.pose_graph.factors.registry import rows_by_kind
from robokit_ros.pose_graph.files.formats import OFFSET_TAG, QUATERNION_TO_RADIANS
from robokit_ros.pose_graph.model.contents import GraphData
from robokit_ros.pose_graph.model.variables import POSE

_ROWS_AT_ONCE = 4096  # Python floats take several times the memory of an array


def _joined(*columns: Array) -> Iterator[str]:
    for first in range(0, len(columns[0]), _ROWS_AT_ONCE):
        for parts in zip(*(column[first : first + _ROWS_AT_ONCE].tolist() for column in columns), strict=True):
            yield " ".join(repr(number) for part in parts for number in part)


def _rows_by_tag(graph: GraphData) -> Iterator[tuple[str, FactorKind, Array]]:
    for kind, rows in rows_by_kind(graph.group, graph.edges.kinds):
        for tag, form in kind.tags.items():
            if form.planar == graph.planar and not form.convert:
                fits = ~graph.edges.measurements[rows, form.value_count :].any(axis=1)
                if fits.any():
                    yield tag, kind, rows[fits]
                rows = rows[~fits]
        if len(rows):
            raise InputError(f"edge {rows[0]}: a g2o file has no tag for a factor of the kind {kind.name!r}")


def g2o_lines(graph: GraphData, poses: Array) -> Iterator[str]:
    edges, tagged = graph.edges, list(_rows_by_tag(graph))
    if any(kind.tags[tag].has_offset for tag, kind, _ in tagged):
        yield f"{OFFSET_TAG} 0 0 0 0 0 0 0 1\n"
    if len(graph.declared_poses[0]) or not np.isnan(poses).all():
        # The identity is what a missing guess means, and the line keeps the pose and its place in the order.
        poses = np.where(np.isnan(poses), graph.group.identity(), poses)
        vertex_tag = next(tag for tag, form in POSE.tags.items() if form.planar == graph.planar)
        yield from (f"{vertex_tag} {text}\n" for text in _joined(graph.keys[:, None], poses))

    texts, edge_tags = {}, np.empty(len(edges.kinds), object)
    for tag, kind, numbers in tagged:
        form, rows, edge_tags[numbers] = kind.tags[tag], edges.take(numbers), tag
        information = rows.information
        if graph.rotation_information == "quaternion" and form.may_weigh_a_quaternion:
            information = information / QUATERNION_TO_RADIANS
        triangle_rows, triangle_columns = form.triangle_indexes()
        texts[tag] = _joined(
            rows.keys[:, : len(kind.variables)],
            np.zeros((len(rows.keys), int(form.has_offset)), int),
            rows.measurements[:, : form.value_count],
            information[:, triangle_rows, triangle_columns],
        )
    yield from (f"{tag} {next(texts[tag])}\n" for tag in edge_tags)
    yield from (f"FIX {key}\n" for key in graph.fixed.tolist())


def tum_lines(keys: Array, poses: Array) -> Iterator[str]:
    """The key stands where TUM has the timestamp."""
    order = np.argsort(keys)
    return (f"{text}\n" for text in _joined(keys[order, None], spatial(poses)[order]))
