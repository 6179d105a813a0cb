"""Teleoperation on standard topics: `PoseStamped` in, `JointState` out, and a status for every target."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticStatus, KeyValue
from geometry_msgs.msg import PoseStamped
from rclpy.callback_groups import CallbackGroup
from rclpy.qos import QoSProfile, ReliabilityPolicy
from robokit_msgs.msg import Outcome
from sensor_msgs.msg import JointState

from robokit_ros.errors import InputError
from robokit_ros.ik.tracker import Tracker, TrackingState, TrackingStep
from robokit_ros.lie.groups import SE3
from robokit_ros.requests.ik import ChainKey
from robokit_ros.ros.endpoints import outcome_code
from robokit_ros.ros.frames import pose_array
from robokit_ros.ros.messages import flat
from robokit_ros.ros.scheduler import Job, Unavailable, WorkQueue
from robokit_ros.ros.workbench import Workbench

# A best-effort subscription matches reliable publishers too.
STREAM_QOS = QoSProfile(depth=10, reliability=ReliabilityPolicy.BEST_EFFORT)
_PAUSE = 0.5  # seconds without a target, after which tracking starts again from the measured joints


class Tracking:
    """Steps go on from the last command, which is smooth, and stay near the measured joints."""

    def __init__(self, bench: Workbench, group: CallbackGroup) -> None:
        node, self._bench = bench.node, bench
        self.queue = WorkQueue("tracking", 1000, np.inf, is_ordered=True)
        self._commands = node.create_publisher(JointState, "~/tracking/command", 10)
        self._statuses = node.create_publisher(DiagnosticStatus, "~/tracking/status", 100)
        node.create_subscription(PoseStamped, "~/tracking/target", self._on_target, STREAM_QOS, callback_group=group)
        self._tracker: Tracker | None = None
        self._last_ros_time, self._last_command_time = 0.0, -np.inf

    def _on_target(self, target: PoseStamped) -> None:
        self.queue.submit(Job(target, self._run, self._report, merge_key="target"), hand_over=True)

    def _run(self, jobs: Sequence[Job]) -> list[TrackingStep | None]:
        return [*[None] * (len(jobs) - 1), self._step(jobs[-1].request)]

    def _step(self, target: PoseStamped) -> TrackingStep:
        bench, setup = self._bench, self._bench.setup
        chain, options = setup.settings.chain, setup.settings.node
        if not bench.is_active:
            raise Unavailable("the node is not active")
        if not bench.node.get_clock().now().nanoseconds:
            raise Unavailable("use_sim_time is set, and /clock has not started")
        if len(chain.tips) != 1:
            raise InputError("tracking needs the parameter ik.base and exactly one link in ik.tips")
        solver = setup.solver(ChainKey(chain.base, chain.tips))
        pose = pose_array(target.pose.position, target.pose.orientation)
        frame = bench.frames.pose_in_base(setup.robot, chain.base, target.header, options.joint_state_timeout)
        measured = bench.joint_states.read(solver.joint_names, options.joint_state_timeout)

        tracker, now = self._tracker, bench.node.get_clock().now()
        is_paused = time.perf_counter() - self._last_command_time > _PAUSE
        if tracker is None or is_paused or tracker.solver.joint_names != solver.joint_names:
            tracker = self._tracker = Tracker(solver, measured)
        elif tracker.solver is not solver:  # new options or a new description go on from the last command
            tracker = self._tracker = Tracker(solver, tracker.positions)
        dt = min(max(now.nanoseconds * 1e-9 - self._last_ros_time, 0.0), options.tracking_max_dt)
        step = tracker.step(pose if frame is None else SE3.compose(frame, pose), dt, measured)
        if step.state is not TrackingState.INVALID:
            command = JointState(name=solver.joint_names, position=flat(step.positions))
            command.header.stamp = now.to_msg()
            self._commands.publish(command)
            self._last_ros_time, self._last_command_time = now.nanoseconds * 1e-9, time.perf_counter()
        return step

    def _report(self, job: Job, outcome: Any) -> None:
        stamp, code = job.request.header.stamp, Outcome.HANDLED
        values = {"stamp": f"{stamp.sec}.{stamp.nanosec:09d}"}
        if isinstance(outcome, TrackingStep):
            state, text = outcome.state.name, outcome.state.value
            values["position_error"] = f"{outcome.result.position_error[0]:.6g}"
            values["orientation_error"] = f"{outcome.result.orientation_error[0]:.6g}"
        elif outcome is None:
            state, text = "SUPERSEDED", "a newer target came first"
        else:
            state, text, code = "REFUSED", str(outcome), outcome_code(outcome)
        level = _LEVELS.get(state, DiagnosticStatus.ERROR)
        pairs = [KeyValue(key=key, value=value) for key, value in ({"state": state} | values).items()]
        self._statuses.publish(DiagnosticStatus(level=level, name="tracking", message=text, values=pairs))
        self._bench.statistics.count("tracking", code, time.perf_counter() - job.arrived, state == "BLOCKED", text)


_LEVELS = {
    "REACHED": DiagnosticStatus.OK,
    "SUPERSEDED": DiagnosticStatus.STALE,
    "LAGGING": DiagnosticStatus.WARN,
    "BLOCKED": DiagnosticStatus.WARN,
}
