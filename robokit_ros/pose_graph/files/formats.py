"""The line formats of g2o and TORO files."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from robokit_ros.lanes.jit import Array
from robokit_ros.lie.groups import from_euler
from robokit_ros.pose_graph.model.edges import BETWEEN, GRAVITY, POSE_PRIOR, POSITION_PRIOR

VERTEX = -1
OFFSET_TAG = "PARAMS_SE3OFFSET"


def _from_euler(values: Array) -> Array:
    return np.hstack([values[:, :3], from_euler(values[:, 3:])])


def _without_lever_arm(values: Array) -> Array:
    return np.hstack([values, np.zeros_like(values)])


@dataclass(frozen=True)
class LineFormat:
    """After the tag come the keys, the id of a sensor offset if any, the values, and a triangle of information."""

    planar: bool
    kind: int
    value_count: int
    information_size: int = 0
    convert: Callable[[Array], Array] | None = None
    has_offset: bool = False
    triangle: tuple[tuple[int, ...], tuple[int, ...]] | None = None  # by default the upper one, by rows
    may_omit_information: bool = False

    @property
    def integer_count(self) -> int:
        return (2 if self.kind == BETWEEN else 1) + self.has_offset

    @property
    def may_weigh_a_quaternion(self) -> bool:
        """TORO's weights are for its Euler angles, whatever the reading."""
        return self.information_size == 6 and self.convert is None

    @property
    def triangle_size(self) -> int:
        return self.information_size * (self.information_size + 1) // 2

    def triangle_indexes(self) -> tuple[Array, ...]:
        return np.triu_indices(self.information_size) if self.triangle is None else tuple(map(np.array, self.triangle))


FORMATS = {
    "VERTEX_SE2": LineFormat(True, VERTEX, 3),
    "EDGE_SE2": LineFormat(True, BETWEEN, 3, 3),
    "EDGE_PRIOR_SE2": LineFormat(True, POSE_PRIOR, 3, 3),
    "EDGE_PRIOR_SE2_XY": LineFormat(True, POSITION_PRIOR, 2, 2, _without_lever_arm),
    "VERTEX_SE3:QUAT": LineFormat(False, VERTEX, 7),
    "EDGE_SE3:QUAT": LineFormat(False, BETWEEN, 7, 6),
    "EDGE_SE3_PRIOR": LineFormat(False, POSE_PRIOR, 7, 6, has_offset=True),
    "EDGE_SE3_XYZ_PRIOR": LineFormat(False, POSITION_PRIOR, 3, 3, _without_lever_arm, has_offset=True),
    # g2o has no tag for these, so they are ours.
    "EDGE_SE2_LEVER_PRIOR": LineFormat(True, POSITION_PRIOR, 4, 2),
    "EDGE_SE3_LEVER_PRIOR": LineFormat(False, POSITION_PRIOR, 6, 3),
    "EDGE_SE3_GRAVITY_PRIOR": LineFormat(False, GRAVITY, 6, 3),
    # TORO
    "VERTEX2": LineFormat(True, VERTEX, 3),
    "EDGE2": LineFormat(True, BETWEEN, 3, 3, triangle=((0, 0, 1, 2, 0, 1), (0, 1, 1, 2, 2, 2))),
    "VERTEX3": LineFormat(False, VERTEX, 6, convert=_from_euler),
    "EDGE3": LineFormat(False, BETWEEN, 6, 6, _from_euler, may_omit_information=True),
}
FORMATS |= {"VERTEX": FORMATS["VERTEX2"], "EDGE": FORMATS["EDGE2"]}

# A quaternion's vector part is half the angle. Powers of two, so converting back loses nothing.
QUATERNION_TO_RADIANS = np.outer(*[np.repeat([1.0, 0.5], 3)] * 2)
