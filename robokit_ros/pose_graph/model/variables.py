"""The types of variable that factors can join."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from robokit_ros.inputs import refuse_rows
from robokit_ros.lanes.jit import Array
from robokit_ros.lie.groups import SE2, SE3, Group
from robokit_ros.pose_graph.files.formats import LineFormat, pose_from_euler

LARGEST_VALUE = 1e12  # of a coordinate; beyond it, costs lose all their digits

RowNamer = Callable[[int], str]


@dataclass(frozen=True, eq=False)
class VariableType:
    name: str
    planar: Group
    spatial: Group
    tags: Mapping[str, LineFormat]  # the first that fits is written

    def group(self, planar: bool) -> Group:
        return self.planar if planar else self.spatial


POSE = VariableType(
    "pose",
    SE2,
    SE3,
    tags={
        "VERTEX_SE2": LineFormat(True, 3),
        "VERTEX_SE3:QUAT": LineFormat(False, 7),
        "VERTEX2": LineFormat(True, 3),
        "VERTEX": LineFormat(True, 3),
        "VERTEX3": LineFormat(False, 6, convert=pose_from_euler),
    },
)


def check_finite(values: Array, name: RowNamer) -> None:
    refuse_rows(~(abs(values) <= LARGEST_VALUE), name, f"it has a NaN, an infinity or a value beyond {LARGEST_VALUE:g}")


def check_poses(group: Group, poses: Array, name: RowNamer) -> None:
    check_finite(poses, name)
    if group is SE3:
        refuse_rows(np.einsum("ni,ni->n", poses[:, 3:], poses[:, 3:]) < 1e-12, name, "its quaternion is zero")
