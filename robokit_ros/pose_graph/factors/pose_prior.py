"""A pose measured in the world. The error is Log(Z⁻¹·X)."""

import numpy as np

from robokit_ros.lanes.jit import Array
from robokit_ros.lie.groups import SE2, SE3, Group, rotations_and_positions
from robokit_ros.pose_graph.factors.between import pose_form
from robokit_ros.pose_graph.factors.kind import FactorKind, Placement
from robokit_ros.pose_graph.files.formats import LineFormat
from robokit_ros.pose_graph.model.variables import POSE, check_poses

_UNWEIGHTED_TILT = 1e-4  # the share of a heading's weight for which the prior's tilt is believed too


def _place(group: Group, measurements: Array, roots: Array) -> Placement:
    size = group.point_size
    body, points = rotations_and_positions(measurements)
    to_world = body.swapaxes(1, 2)
    turning = ((roots[:, :, size:] @ to_world[:, size - group.tangent_size :]) ** 2).sum(axis=1)
    across = np.stack([np.roll(turning, 1, axis=1), np.roll(turning, 2, axis=1)])  # what turns each world axis
    believed = across.max(axis=0) * (_UNWEIGHTED_TILT if group is SE3 else 1.0)
    return Placement.blank(len(roots))._replace(
        points=points,
        point_weights=((roots[:, :, :size] @ to_world[:, :size]) ** 2).sum(axis=1),
        body_directions=body,
        direction_weights=np.maximum(across.min(axis=0), believed),
    )


KIND = FactorKind(
    1,
    "pose prior",
    (POSE,),
    pose_form(SE2, is_relative=False),
    pose_form(SE3, is_relative=False),
    measures_pose=True,
    place=_place,
    check=check_poses,
    is_trusted=lambda keys: np.ones(len(keys), bool),
    tags={
        "EDGE_PRIOR_SE2": LineFormat(True, 3, 3),
        "EDGE_SE3_PRIOR": LineFormat(False, 7, 6, has_offset=True, may_weigh_a_quaternion=True),
    },
)
