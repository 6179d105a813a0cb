"""Writes g2o graphs and TUM trajectories, with the shortest digits that read back exactly."""

from collections.abc import Iterator

import numpy as np

from robokit_ros.lanes.jit import Array
from robokit_ros.lie.groups import spatial
from robokit_ros.pose_graph.files.formats import FORMATS, OFFSET_TAG, QUATERNION_TO_RADIANS, VERTEX
from robokit_ros.pose_graph.model.contents import GraphData
from robokit_ros.pose_graph.model.edges import BETWEEN, POSITION_PRIOR

_ROWS_AT_ONCE = 4096  # Python floats take several times the memory of an array


def _joined(*columns: Array) -> Iterator[str]:
    for first in range(0, len(columns[0]), _ROWS_AT_ONCE):
        for parts in zip(*(column[first : first + _ROWS_AT_ONCE].tolist() for column in columns), strict=True):
            yield " ".join(repr(number) for part in parts for number in part)


def _tag(planar: bool, kind: int, has_lever_arm: bool = False) -> str:
    return next(
        tag
        for tag, form in FORMATS.items()
        if (form.planar, form.kind, "LEVER" in tag) == (planar, kind, has_lever_arm)
    )


def g2o_lines(graph: GraphData, poses: Array) -> Iterator[str]:
    edges, size = graph.edges, graph.group.point_size
    has_lever_arm = (edges.kinds == POSITION_PRIOR) & edges.measurements[:, size:].any(axis=1)
    variants = 2 * edges.kinds + has_lever_arm
    tags = {variant: _tag(graph.planar, variant // 2, bool(variant % 2)) for variant in np.unique(variants).tolist()}
    if any(FORMATS[tag].has_offset for tag in tags.values()):
        yield f"{OFFSET_TAG} 0 0 0 0 0 0 0 1\n"
    if len(graph.declared_poses[0]) or not np.isnan(poses).all():
        # The identity is what a missing guess means, and the line keeps the pose and its place in the order.
        poses, vertex_tag = np.where(np.isnan(poses), graph.group.identity(), poses), _tag(graph.planar, VERTEX)
        yield from (f"{vertex_tag} {text}\n" for text in _joined(graph.keys[:, None], poses))

    texts = {}
    for variant, tag in tags.items():
        form, rows = FORMATS[tag], edges.take(variants == variant)
        information = rows.information
        if graph.rotation_information == "quaternion" and form.may_weigh_a_quaternion:
            information = information / QUATERNION_TO_RADIANS
        triangle_rows, triangle_columns = form.triangle_indexes()
        texts[variant] = _joined(
            rows.keys[:, : 2 if form.kind == BETWEEN else 1],
            np.zeros((len(rows.keys), int(form.has_offset)), int),
            rows.measurements[:, : form.value_count],
            information[:, triangle_rows, triangle_columns],
        )
    yield from (f"{tags[variant]} {next(texts[variant])}\n" for variant in variants.tolist())
    yield from (f"FIX {key}\n" for key in graph.fixed.tolist())


def tum_lines(keys: Array, poses: Array) -> Iterator[str]:
    """The key stands where TUM has the timestamp."""
    order = np.argsort(keys)
    return (f"{text}\n" for text in _joined(keys[order, None], spatial(poses)[order]))
