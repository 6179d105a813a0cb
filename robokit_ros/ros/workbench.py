"""What the handlers of requests share: the settings, the robot, the queues and the recorder."""

import fcntl
import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rclpy.node import Node

from robokit_ros.errors import NodeError
from robokit_ros.ik.robot import Robot
from robokit_ros.ik.solver import IKSolver
from robokit_ros.options import Options
from robokit_ros.requests.ik import ChainKey
from robokit_ros.requests.recording import Recorder
from robokit_ros.ros.diagnostics import Statistics
from robokit_ros.ros.frames import Frames, JointStates
from robokit_ros.ros.scheduler import Unavailable, WorkQueue
from robokit_ros.ros.settings import NodeSettings

_CACHED_SOLVERS = 32


class Setup:
    """Settings and a robot that belong together. A solve keeps the one that it started with."""

    def __init__(self, settings: NodeSettings, urdf: str, parsed_robot: Robot | None) -> None:
        self.settings, self.urdf, self.parsed_robot = settings, urdf, parsed_robot
        self.joint_names = frozenset(joint.name for joint in parsed_robot.joints) if parsed_robot else frozenset()

        def make_solver(key: ChainKey) -> IKSolver:  # a method would make a cycle, and keep old setups alive
            return key.solver(_required(parsed_robot), **vars(settings.ik))

        self.solver: Callable[[ChainKey], IKSolver] = functools.lru_cache(_CACHED_SOLVERS)(make_solver)

    @property
    def robot(self) -> Robot:
        return _required(self.parsed_robot)

    def chain_key(self, chain: Any) -> ChainKey:
        return ChainKey.of(chain, self.settings.chain.base, self.settings.chain.tips)


def _required(robot: Robot | None) -> Robot:
    if robot is None:
        raise Unavailable("there is no robot: set the parameter robot_description or publish the topic")
    return robot


def _claim(directory: Path) -> None:
    """Lock it until this process ends. Two nodes would interleave their updates in one journal."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
        fcntl.flock(os.open(directory, os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise NodeError(f"another node is using state_directory {str(directory)!r}; give each its own") from None
    except OSError as error:
        raise NodeError(f"cannot use state_directory as a directory: {error}") from None


class Workbench:
    def __init__(self, node: Node, settings: NodeSettings) -> None:
        self.node, self.setup, self.is_active = node, Setup(settings, "", None), False
        self.startup = startup = settings.startup
        self.state_directory = Path(startup.state_directory).expanduser() if startup.state_directory else None
        if self.state_directory:
            _claim(self.state_directory)
        self.joint_states = JointStates()
        self.frames = Frames(node, self.joint_states)
        self.statistics = Statistics()
        limits = startup.max_queued_requests, 1e6 * startup.max_queued_megabytes
        self.quick_queue = WorkQueue("quick", *limits)
        self.bulk_queue = WorkQueue("bulk", *limits, is_background=True)
        self.live_queue = WorkQueue("live", *limits, is_background=True, is_ordered=True)
        self.queues = (self.quick_queue, self.bulk_queue, self.live_queue)
        self.compiled_for_ik: set[tuple[str, ...]] = set()  # what may run on the quick queue without a compilation
        self._recorder = Recorder(self.state_directory / "recordings") if self.state_directory else None

    def wants_recording(self, has_failed: bool, seconds: float) -> bool:
        options = self.setup.settings.node
        return options.record and (has_failed or seconds >= options.record_slower_than)

    def record(self, task: str, problem: Any, options: Options, urdf: str = "") -> None:
        assert self._recorder  # the settings refuse `record` without a directory
        try:
            path = self._recorder.save(task, problem, options, 1e6 * self.startup.max_recording_megabytes, urdf)
            self.node.get_logger().info(
                f"recorded {path}" if path else "a request was too large to record", throttle_duration_sec=1.0
            )
            self.statistics.faults.pop("recording", None)
        except OSError as error:
            self.statistics.faults["recording"] = f"cannot record: {error}"
