"""How a line of a g2o or TORO file is laid out. Each type of variable and kind of factor lists its own tags."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from robokit_ros.lanes.jit import Array
from robokit_ros.lie.groups import from_euler

OFFSET_TAG = "PARAMS_SE3OFFSET"
# A quaternion's vector part is half the angle. Powers of two, so converting back loses nothing.
QUATERNION_TO_RADIANS = np.outer(*[np.repeat([1.0, 0.5], 3)] * 2)


def pose_from_euler(values: Array) -> Array:
    return np.hstack([values[:, :3], from_euler(values[:, 3:])])


@dataclass(frozen=True)
class LineFormat:
    """After the tag come the keys, the id of a sensor offset if any, the values, and a triangle of information.

    Values that a line has no room for are zero.
    """

    planar: bool
    value_count: int
    information_size: int = 0
    convert: Callable[[Array], Array] | None = None
    has_offset: bool = False
    triangle: tuple[tuple[int, ...], tuple[int, ...]] | None = None  # by default the upper one, by rows
    may_omit_information: bool = False
    may_weigh_a_quaternion: bool = False

    @property
    def triangle_size(self) -> int:
        return self.information_size * (self.information_size + 1) // 2

    def triangle_indexes(self) -> tuple[Array, ...]:
        return np.triu_indices(self.information_size) if self.triangle is None else tuple(map(np.array, self.triangle))
