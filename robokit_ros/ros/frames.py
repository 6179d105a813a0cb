"""Knows where the robot's joints are, and so where a goal's frame is."""

import importlib.util
import math
import time
from typing import Any

import numpy as np
from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.time import Time

from robokit_ros.errors import InputError
from robokit_ros.ik.robot import Robot
from robokit_ros.ik.solver import IKSolver
from robokit_ros.lanes.jit import Array
from robokit_ros.ros.scheduler import Unavailable

_FIRST_TF_WAIT = 1.0  # seconds for a new listener to hear the transforms


class JointStates:
    """The newest position of each joint, since several publishers may each report some."""

    def __init__(self) -> None:
        self._latest: dict[str, tuple[float, float]] = {}

    def update(self, message: Any, robot_joints: frozenset[str]) -> None:
        now = time.perf_counter()
        for name, position in zip(message.name, message.position, strict=False):
            if math.isfinite(position) and name in robot_joints:
                self._latest[name] = position, now

    def read(self, names: tuple[str, ...], timeout: float) -> Array:
        if missing := [name for name in names if name not in self._latest]:
            raise Unavailable(f"joint_states has not reported {', '.join(missing)}")
        positions, times = np.reshape([self._latest[name] for name in names], (-1, 2)).T
        if timeout and time.perf_counter() - times.min(initial=math.inf) > timeout:
            age = f"over {timeout:g} s old (parameter joint_state_timeout)"
            raise Unavailable(f"the last finite position of {names[times.argmin()]} on joint_states is {age}")
        return positions


class Frames:
    def __init__(self, node: Node, joint_states: JointStates) -> None:
        self._node, self._joint_states = node, joint_states
        self._buffer: Any = None
        self._path: tuple[Any, IKSolver] | None = None  # the last one used

    def pose_in_base(self, robot: Robot, base: str, header: Any, timeout: float) -> Array | None:
        """T_base_frame for a header's frame, or None if that is the base."""
        frame = header.frame_id
        if frame in ("", base):
            return None
        if frame not in robot.links:
            return self._from_tf(base, frame, header.stamp)
        path = self._path
        if path is None or path[0] != (robot, base, frame):
            path = self._path = (robot, base, frame), IKSolver(robot, base, frame)
        try:
            return path[1].forward(self._joint_states.read(path[1].joint_names, timeout))[0, 0]
        except Unavailable as error:
            raise Unavailable(f"frame {frame!r} moves relative to {base!r}, and {error}") from None

    def _from_tf(self, base: str, frame: str, stamp: Any) -> Array:
        if importlib.util.find_spec("tf2_ros") is None:
            raise InputError(f"frame {frame!r} is not a link of the robot, and tf2_ros is not installed")
        import tf2_ros

        wait = 0.0
        if self._buffer is None:  # not before it is needed, because listening to /tf costs every request time
            self._buffer, wait = tf2_ros.Buffer(), _FIRST_TF_WAIT
            self._listener = tf2_ros.TransformListener(self._buffer, self._node)
        try:
            found = self._buffer.lookup_transform(base, frame, Time.from_msg(stamp), Duration(seconds=wait)).transform
        except tf2_ros.TransformException as error:
            raise Unavailable(f"cannot place frame {frame!r} in {base!r}: {error}") from None
        return pose_array(found.translation, found.rotation)


def pose_array(position: Any, orientation: Any) -> Array:
    return np.array([position.x, position.y, position.z, orientation.x, orientation.y, orientation.z, orientation.w])


def fill_pose(position: Any, orientation: Any, pose: list[float]) -> None:
    position.x, position.y, position.z, orientation.x, orientation.y, orientation.z, orientation.w = pose
