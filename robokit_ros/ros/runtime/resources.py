"""What the handlers of requests share: the settings, the robot, the queues and the recorder."""

import functools
import math
from collections.abc import Callable, Sequence

from rclpy.node import Node

from robokit_ros.collision.scene import Snapshot
from robokit_ros.ik.solver import IKSolver
from robokit_ros.options import Options
from robokit_ros.requests.ik import ChainKey
from robokit_ros.requests.recording import Recorder, RobotRecord
from robokit_ros.requests.records import Request
from robokit_ros.robot.model import Robot
from robokit_ros.ros.robot_state.description import Description
from robokit_ros.ros.robot_state.frames import Frames
from robokit_ros.ros.robot_state.joint_states import JointStates
from robokit_ros.ros.runtime.diagnostics import Statistics
from robokit_ros.ros.runtime.jobs import Unavailable
from robokit_ros.ros.runtime.preparer import Preparer
from robokit_ros.ros.runtime.scheduler import WorkQueue, enforce_deadlines
from robokit_ros.ros.runtime.state_directory import claim_state_directory
from robokit_ros.ros.settings import NodeSettings

_CACHED_SOLVERS = 32


class Setup:
    """Settings and a robot that belong together. A solve keeps the one that it started with."""

    def __init__(self, settings: NodeSettings, description: Description) -> None:
        self.settings, self.description, parsed_robot = settings, description, description.robot
        self.joint_names = frozenset(joint.name for joint in parsed_robot.joints) if parsed_robot else frozenset()

        def make_solver(key: ChainKey) -> IKSolver:  # a method would make a cycle, and keep old setups alive
            return key.solver(_required(parsed_robot), **vars(settings.ik))

        self.solver: Callable[[ChainKey], IKSolver] = functools.lru_cache(_CACHED_SOLVERS)(make_solver)

    @property
    def robot(self) -> Robot:
        return _required(self.description.robot)

    def chain_key(self, chain: ChainKey) -> ChainKey:
        defaults = self.settings.chain
        if chain.group:
            return chain
        tips = chain.tips or tuple(defaults.tips)
        return chain._replace(base=chain.base or defaults.base, tips=tips, group=defaults.group)


def _required(robot: Robot | None) -> Robot:
    if robot is None:
        raise Unavailable("there is no robot: set the parameter robot_description or publish the topic")
    return robot


class Resources:
    def __init__(self, node: Node, settings: NodeSettings) -> None:
        self.node, self.setup, self.is_active = node, Setup(settings, Description()), False
        self.startup = startup = settings.startup
        self.is_starting = False  # until the node has configured and activated itself, requests wait
        self.statistics = Statistics()
        self.state_directory = claim_state_directory(
            startup, node.context.get_domain_id(), node.get_fully_qualified_name(), self.statistics.warnings
        )
        self.joint_states = JointStates()
        self.frames = Frames(node, self.joint_states)
        self.preparer = Preparer()
        limits = startup.max_queued_requests, 1e6 * startup.max_queued_megabytes, self.preparer
        self.bulk_queue = WorkQueue("bulk", *limits, is_background=True)
        self.quick_queue = WorkQueue("quick", *limits, for_long_jobs=self.bulk_queue)
        self.live_queue = WorkQueue("live", *limits, is_background=True, is_ordered=True)
        self.scene_queue = WorkQueue("scene", *limits, is_background=True, is_ordered=True)
        self.queues = (self.quick_queue, self.bulk_queue, self.live_queue, self.scene_queue)
        self.scene: Snapshot | None = None  # while it holds nothing
        enforce_deadlines(self.queues)
        self._recorder = Recorder(self.state_directory / "recordings") if self.state_directory else None

    def measured(self, names: Sequence[str]) -> dict[str, float]:
        """The fresh positions among these joints."""
        positions = self.joint_states.fresh(names, self.setup.settings.node.joint_state_timeout) if names else ()
        return {name: float(value) for name, value in zip(names, positions, strict=True) if not math.isnan(value)}

    def wants_recording(self, has_failed: bool, seconds: float) -> bool:
        options = self.setup.settings.node
        return options.record and (has_failed or seconds >= options.record_slower_than)

    def record(self, task: str, problem: Request, options: Options, robot: RobotRecord | None = None) -> None:
        if self._recorder is None:
            self.statistics.faults["recording"] = "cannot record: there is no state directory"
            return
        try:
            path = self._recorder.save(task, problem, options, 1e6 * self.startup.max_recording_megabytes, robot)
            self.node.get_logger().info(
                f"recorded {path}" if path else "a request was too large to record", throttle_duration_sec=1.0
            )
            self.statistics.faults.pop("recording", None)
        except OSError as error:
            self.statistics.faults["recording"] = f"cannot record: {error}"
