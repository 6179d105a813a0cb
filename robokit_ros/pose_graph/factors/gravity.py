"""A direction of the world measured in a pose's frame. The error is Rᵀ·down − z, between unit vectors.

The measurement holds z, then `down`.
"""

import numpy as np

from robokit_ros.inputs import refuse_rows
from robokit_ros.lanes.jit import Array, shared
from robokit_ros.lanes.memory import read
from robokit_ros.lie import se3, so3
from robokit_ros.lie.groups import Group
from robokit_ros.lie.space import Numbers, cross, subtract, unit
from robokit_ros.pose_graph.factors.kind import FactorKind, Form, Placement
from robokit_ros.pose_graph.files.formats import LineFormat
from robokit_ros.pose_graph.model.variables import POSE, RowNamer, check_finite

_ZERO = (0.0, 0.0, 0.0)


@shared
def _expected(pose: Numbers, measurement: Array) -> Numbers:
    return so3.apply(so3.inverse(pose[3:]), unit(read(measurement, 3, _ZERO)))


@shared
def _error(_: Numbers, pose: Numbers, measurement: Array) -> Numbers:
    return subtract(_expected(pose, measurement), unit(read(measurement, 0, _ZERO))) + _ZERO


@shared
def _linearization(_: Numbers, pose: Numbers, measurement: Array, error: Numbers) -> Numbers:
    return _expected(pose, measurement)


@shared
def _rows(weights: Numbers, expected: Numbers) -> tuple[Numbers, Numbers]:
    return se3.ZERO_TANGENT, _ZERO + cross(weights[:3], expected)


def _check(group: Group, measurements: Array, name: RowNamer) -> None:
    check_finite(measurements, name)
    refuse_rows(np.linalg.norm(measurements.reshape(-1, 2, 3), axis=2) < 1e-12, name, "its direction is zero")


def _place(group: Group, measurements: Array, roots: Array) -> Placement:
    placement, vectors = Placement.blank(len(roots)), measurements.reshape(-1, 2, 1, 3)
    body, world = (vectors / np.linalg.norm(vectors, axis=3, keepdims=True)).swapaxes(0, 1)
    placement.body_directions[:], placement.world_directions[:] = body, world
    placement.direction_weights[:] = (roots**2).sum(axis=(1, 2))[:, None] / 3 * world[:, 0] ** 2
    return placement


KIND = FactorKind(
    3,
    "gravity",
    (POSE,),
    planar=None,
    spatial=Form(6, 3, _error, _linearization, _rows, constraints=1),
    place=_place,
    check=_check,
    tags={"EDGE_SE3_GRAVITY_PRIOR": LineFormat(False, 6, 3)},  # ours, since g2o has none
)
