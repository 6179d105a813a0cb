"""A point of a pose, such as a GNSS antenna, measured in the world. The error is X·lever − z.

The measurement holds z, then the lever arm.
"""

from typing import Any

from robokit_ros.lanes.jit import Array, shared
from robokit_ros.lanes.memory import read
from robokit_ros.lie import se2, se3, so3
from robokit_ros.lie.groups import Group
from robokit_ros.lie.space import Numbers, cross, subtract
from robokit_ros.pose_graph.factors.kind import FactorKind, Form, Placement
from robokit_ros.pose_graph.files.formats import LineFormat
from robokit_ros.pose_graph.model.variables import POSE

_ZERO = (0.0, 0.0, 0.0)


@shared
def _planar_error(_: Numbers, pose: Numbers, measurement: Array) -> Numbers:
    x, y = se2.apply(pose, (measurement[2], measurement[3]))
    return (x - measurement[0], y - measurement[1], 0.0)


@shared
def _planar_linearization(_: Numbers, pose: Numbers, measurement: Array, error: Numbers) -> Any:
    return (0.0, 0.0, -pose[2]), (measurement[2], measurement[3])


@shared
def _planar_rows(weights: Numbers, linearization: Any) -> tuple[Numbers, Numbers]:
    to_body, lever = linearization
    x, y = se2.apply(to_body, weights[:2])
    return se2.ZERO_TANGENT, (x, y, lever[0] * y - lever[1] * x)


@shared
def _spatial_error(_: Numbers, pose: Numbers, measurement: Array) -> Numbers:
    return subtract(se3.apply(pose, read(measurement, 3, _ZERO)), read(measurement, 0, _ZERO)) + _ZERO


@shared
def _spatial_linearization(_: Numbers, pose: Numbers, measurement: Array, error: Numbers) -> Any:
    return so3.inverse(pose[3:]), read(measurement, 3, _ZERO)


@shared
def _spatial_rows(weights: Numbers, linearization: Any) -> tuple[Numbers, Numbers]:
    to_body, lever = linearization
    force = so3.apply(to_body, weights[:3])
    return se3.ZERO_TANGENT, force + cross(lever, force)


def _place(group: Group, measurements: Array, roots: Array) -> Placement:
    placement, size = Placement.blank(len(roots)), group.point_size
    placement.points[:, :size], placement.arms[:, :size] = measurements[:, :size], measurements[:, size:]
    placement.point_weights[:, :size] = (roots[:, :, :size] ** 2).sum(axis=1)
    return placement


KIND = FactorKind(
    2,
    "position prior",
    (POSE,),
    Form(4, 2, _planar_error, _planar_linearization, _planar_rows),
    Form(6, 3, _spatial_error, _spatial_linearization, _spatial_rows),
    place=_place,
    tags={
        "EDGE_PRIOR_SE2_XY": LineFormat(True, 2, 2),
        "EDGE_SE3_XYZ_PRIOR": LineFormat(False, 3, 3, has_offset=True),
        # g2o has no tag with a lever arm, so these are ours.
        "EDGE_SE2_LEVER_PRIOR": LineFormat(True, 4, 2),
        "EDGE_SE3_LEVER_PRIOR": LineFormat(False, 6, 3),
    },
)
