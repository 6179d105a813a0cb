"""Knows where a goal's frame was at the goal's stamp."""

import functools
import importlib.util
import threading
import time
from typing import Any

from rclpy.clock import JumpThreshold
from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.time import Time

from robokit_ros.errors import InputError
from robokit_ros.ik.solver import IKSolver
from robokit_ros.lanes.jit import Array
from robokit_ros.robot.model import Robot
from robokit_ros.robot.urdf import FREE_KINDS
from robokit_ros.ros.convert.common import nanoseconds, pose_array
from robokit_ros.ros.robot_state.joint_states import JointStates
from robokit_ros.ros.runtime.jobs import NotYet, Unavailable
from robokit_ros.ros.runtime.scheduler import RETRY_SECONDS
from robokit_ros.ros.settings import NodeOptions

_FIRST_TF_WAIT = 1.0  # seconds for a new listener to hear the transforms
_CLOCK_RESET = JumpThreshold(min_forward=None, min_backward=Duration(seconds=-0.01), on_clock_change=True)
_MAX_TF_LEAD = 2.0  # seconds; localizers date their transforms up to one ahead


class Frames:
    def __init__(self, node: Node, joint_states: JointStates) -> None:
        self._node, self._joint_states = node, joint_states
        self._buffer: Any = None
        self._lock = threading.Lock()
        self._reset_handle = node.get_clock().create_jump_callback(_CLOCK_RESET, post_callback=self._forget)

    def pose_in_base(self, robot: Robot, base: str, frame: str, stamp: int, options: NodeOptions) -> Array | None:
        """T_base_frame at a stamp in nanoseconds, where zero is the latest; None if the frame is the base."""
        if frame in ("", base):
            return None
        chain = _chain(robot, base, frame)
        if chain is None:
            return self._from_tf(base, frame, stamp, options.transform_timeout)
        names, timeout = chain.joint_names, options.joint_state_timeout
        try:
            if stamp:
                states, patience = self._joint_states, options.transform_timeout
                return chain.forward(states.read_at(names, chain.core.is_periodic, stamp, timeout, patience))[0, 0]
            return chain.forward(self._joint_states.read(names, timeout))[0, 0]
        except Unavailable as error:
            error.args = (f"frame {frame!r} moves relative to {base!r}, and {error}",)
            raise

    def wait_for_pose(
        self,
        robot: Robot,
        base: str,
        frame: str,
        stamp: int,
        options: NodeOptions,
        longest: float,
    ) -> Array | None:
        """`pose_in_base`, for a worker whose later jobs must not pass the one that waits."""
        started = time.perf_counter()
        while True:
            try:
                return self.pose_in_base(robot, base, frame, stamp, options)
            except NotYet as error:
                if time.perf_counter() - started >= min(error.patience, longest):
                    raise Unavailable(str(error)) from None
                time.sleep(RETRY_SECONDS)

    def _forget(self, jump: Any) -> None:
        self._joint_states.forget()
        if self._buffer is not None:
            self._buffer.clear()  # which keeps the static transforms

    def _from_tf(self, base: str, frame: str, stamp: int, patience: float) -> Array:
        if self._buffer is None:
            self._listen(base, frame)
        import tf2_ros

        try:
            found = self._buffer.lookup_transform_core(base, frame, Time(nanoseconds=stamp))
        except tf2_ros.TransformException as error:
            is_new = time.perf_counter() - self._listening_since < _FIRST_TF_WAIT
            raise NotYet(f"cannot place frame {frame!r} in {base!r}: {error}", patience + is_new) from None
        clock = self._node.get_clock()
        lead = 1e-9 * (nanoseconds(found.header.stamp) - clock.now().nanoseconds)
        if clock.ros_time_is_active and not stamp and lead > _MAX_TF_LEAD:  # it was on its way when the clock was reset
            self._buffer.clear()
            raise NotYet(f"the newest transform of frame {frame!r} is {lead:.3f} s ahead of /clock", patience)
        return pose_array(found.transform.translation, found.transform.rotation)

    def _listen(self, base: str, frame: str) -> None:
        """Not before it is needed, because listening to /tf costs every request time."""
        if importlib.util.find_spec("tf2_ros") is None:
            raise InputError(
                f"the robot's joints do not place frame {frame!r} in {base!r}, and tf2_ros is not installed"
            )
        import tf2_ros

        with self._lock:
            if self._buffer is None:
                buffer, self._listening_since = tf2_ros.Buffer(), time.perf_counter()
                self._listener, self._buffer = tf2_ros.TransformListener(buffer, self._node), buffer


@functools.lru_cache(16)
def _chain(robot: Robot, base: str, frame: str) -> IKSolver | None:
    """The joints from the base to the frame, or None if joint states cannot tell where that is."""
    if not robot.has_link(frame) or robot.root_of(frame) != robot.root_of(base):
        return None
    is_free = any(joint.kind in FREE_KINDS for joint, _ in robot.path(base, frame))
    return None if is_free else IKSolver(robot, base, frame, collisions=False)
