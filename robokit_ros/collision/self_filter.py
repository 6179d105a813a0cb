"""Takes a robot's own points out of a sensor's cloud."""

from collections.abc import Callable, Sequence

import numpy as np

from robokit_ros.collision.batches import on_the_robot
from robokit_ros.collision.checker import Checker
from robokit_ros.collision.scene import Scene
from robokit_ros.collision.shapes import primitive
from robokit_ros.lanes.jit import Array
from robokit_ros.lie import se3
from robokit_ros.robot.model import Robot

_POINT = primitive("sphere", [0.0])


def without_the_robot(
    robot: Robot, root: str, scene: Scene, points: Array, positions_of: Callable[[Sequence[str]], Array], padding: float
) -> Array:
    """`points` are in the frame of `root`. What the robot carries goes too, but no link whose joints are NaN."""
    key = f"checker below {root}"
    if key not in robot.derived:
        robot.derived[key] = Checker(robot, root, (), {})
    checker = robot.derived[key]
    state = np.append(se3.IDENTITY, positions_of(list(checker.columns)))
    return points[~on_the_robot(checker.stage(scene).world, state, points, _POINT, padding)]
