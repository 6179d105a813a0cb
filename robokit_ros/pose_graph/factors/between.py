"""One pose measured in the frame of another. The error is Log(Z⁻¹·Xi⁻¹·Xj)."""

from typing import Any

from robokit_ros.lanes.jit import Array, shared
from robokit_ros.lanes.memory import read
from robokit_ros.lie.groups import SE2, SE3, Group
from robokit_ros.lie.space import Numbers
from robokit_ros.pose_graph.factors.kind import FactorKind, Form
from robokit_ros.pose_graph.files.formats import LineFormat, pose_from_euler
from robokit_ros.pose_graph.model.variables import POSE, check_poses

_TORO_PLANAR = LineFormat(True, 3, 3, triangle=((0, 0, 1, 2, 0, 1), (0, 1, 1, 2, 2, 2)))


def pose_form(group: Group, is_relative: bool) -> Form:
    """Unless it `is_relative`, the pose is measured in the world."""
    maths = group.maths

    @shared
    def error(start: Numbers, end: Numbers, measurement: Array) -> Numbers:
        measured = maths.normalize(read(measurement, 0, maths.IDENTITY))
        return maths.log(maths.between(measured, maths.between(start, end) if is_relative else end))

    @shared
    def linearize(start: Numbers, end: Numbers, measurement: Array, error: Numbers) -> Any:
        return maths.log_jacobian(error), maths.between(start, end)

    @shared
    def rows(weights: Numbers, linearization: Any) -> tuple[Numbers, Numbers]:
        log_jacobian, relative = linearization
        row = maths.times_log_jacobian(weights, log_jacobian)
        return maths.times_inverse_adjoint(maths.negate(row), relative), row

    return Form(group.size, group.tangent_size, error, linearize, rows)


def _joins_consecutive_keys(keys: Array) -> Array:
    return keys.max(axis=1) - keys.min(axis=1) == 1


KIND = FactorKind(
    0,
    "between",
    (POSE, POSE),
    pose_form(SE2, is_relative=True),
    pose_form(SE3, is_relative=True),
    measures_pose=True,
    check=check_poses,
    is_trusted=_joins_consecutive_keys,
    tags={
        "EDGE_SE2": LineFormat(True, 3, 3),
        "EDGE_SE3:QUAT": LineFormat(False, 7, 6, may_weigh_a_quaternion=True),
        "EDGE2": _TORO_PLANAR,
        "EDGE": _TORO_PLANAR,
        "EDGE3": LineFormat(False, 6, 6, pose_from_euler, may_omit_information=True),
    },
)
