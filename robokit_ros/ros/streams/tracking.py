"""Teleoperation on standard topics: `PoseStamped` in, `JointState` out, and a status for every target."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticStatus, KeyValue
from geometry_msgs.msg import PoseStamped
from rclpy.callback_groups import CallbackGroup
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import JointState

from robokit_ros.errors import InputError
from robokit_ros.ik.motion.tracker import Tracker, TrackingState, TrackingStep
from robokit_ros.ik.options import IKOptions
from robokit_ros.ik.solver import IKSolver
from robokit_ros.lanes.jit import Array
from robokit_ros.lanes.preparation import NotPrepared
from robokit_ros.lie.groups import SE3
from robokit_ros.requests.ik import ChainKey
from robokit_ros.requests.records import Code
from robokit_ros.ros.convert.common import flat, nanoseconds, pose_array
from robokit_ros.ros.runtime.endpoints import outcome_code
from robokit_ros.ros.runtime.internals import arrival_time
from robokit_ros.ros.runtime.jobs import Job, Unavailable
from robokit_ros.ros.runtime.resources import Resources, Setup
from robokit_ros.ros.runtime.scheduler import WorkQueue

_KERNEL_OPTIONS = ("optimizer", "backend", "device", "dtype")
# A best-effort subscription matches reliable publishers too.
STREAM_QOS = QoSProfile(depth=10, reliability=ReliabilityPolicy.BEST_EFFORT)
_PAUSE = 0.5  # seconds without a target, after which tracking starts again from the measured joints
_MAX_WAIT = 0.5  # seconds from a target's arrival to its command


class Tracking:
    """Steps go on from the last command, which is smooth, and stay near the measured joints."""

    def __init__(self, resources: Resources, group: CallbackGroup) -> None:
        node, self._resources = resources.node, resources
        self.queue = WorkQueue("tracking", 1000, np.inf, resources.preparer, is_ordered=True)
        self._commands = node.create_publisher(JointState, "~/tracking/command", 10)
        self._statuses = node.create_publisher(DiagnosticStatus, "~/tracking/status", 100)
        node.create_subscription(PoseStamped, "~/tracking/target", self._on_target, STREAM_QOS, callback_group=group)
        self._tracker: Tracker | None = None
        self._compiled: dict[str, Any] = {}
        self._last_ros_time, self._last_command_time = 0.0, -np.inf

    def rely_on(self, options: IKOptions) -> None:
        """Their kernel is ready, and takes the steps while that of newer options compiles."""
        self._compiled = {name: getattr(options, name) for name in _KERNEL_OPTIONS}

    def _on_target(self, target: PoseStamped, info: Any) -> None:
        job = Job(target, self._run, self._report, merge_key="target", arrived=arrival_time(info))
        self.queue.submit(job, hand_over=True)

    def _run(self, jobs: Sequence[Job]) -> list[TrackingStep | Exception | None]:
        outcome: TrackingStep | Exception
        try:
            outcome = self._follow(jobs[-1])
        except NotPrepared as need:  # a target is of no use later
            self._resources.preparer.submit(need)
            outcome = Unavailable("the node is compiling its kernels")
        except Exception as error:
            outcome = error
        return [*[None] * (len(jobs) - 1), outcome]

    def _check_age(self, job: Job, max_age: float) -> None:
        if (wait := time.perf_counter() - job.arrived) > _MAX_WAIT:
            raise Unavailable(f"the target has waited {wait:.3f} s, over the limit of {_MAX_WAIT:g} s")
        stamp = nanoseconds(job.request.header.stamp)
        age = 1e-9 * (self._resources.node.get_clock().now().nanoseconds - stamp) if stamp else 0.0
        if 0 < max_age < abs(age):
            raise InputError(
                f"the target's stamp is {abs(age):.3f} s {'behind' if age > 0 else 'ahead of'} the node's clock, "
                f"over tracking_max_age = {max_age:g}"
            )

    def _target_in_base(self, setup: Setup, base: str, target: PoseStamped) -> Array:
        """It waits for the frame here. In the queue, a newer target would supersede each one that waits."""
        pose, header = pose_array(target.pose.position, target.pose.orientation), target.header
        frame = self._resources.frames.wait_for_pose(
            setup.robot, base, header.frame_id, nanoseconds(header.stamp), setup.settings.node, _MAX_WAIT
        )
        return pose if frame is None else SE3.compose(frame, pose)

    def _tracker_for(self, solver: IKSolver, measured: Array) -> Tracker:
        tracker = self._tracker
        is_paused = time.perf_counter() - self._last_command_time > _PAUSE
        if tracker is None or is_paused or tracker.solver.joint_names != solver.joint_names:
            return Tracker(solver, measured)
        # New options or a new description go on from the last command.
        return tracker if tracker.solver is solver else Tracker(solver, tracker.positions)

    def _step(self, tracker: Tracker, pose: Array, dt: float, measured: Array) -> TrackingStep:
        resources = self._resources
        around: dict[str, Any] = {
            "scene": resources.scene,
            "joint_state": resources.measured(tracker.solver.held_names),
        }
        try:
            step = tracker.step(pose, dt, measured, **around)
        except NotPrepared as need:
            self._resources.preparer.submit(need)
            return tracker.step(pose, dt, measured, **around, **self._compiled)
        self.rely_on(tracker.solver.options)
        return step

    def _follow(self, job: Job) -> TrackingStep:
        resources, setup = self._resources, self._resources.setup
        chain, options = setup.settings.chain, setup.settings.node
        if not resources.is_active:
            raise Unavailable("the node is not active")
        if not resources.node.get_clock().now().nanoseconds:
            raise Unavailable("use_sim_time is set, and /clock has not started")
        self._check_age(job, options.tracking_max_age)
        solver = setup.solver(setup.chain_key(ChainKey())) if chain.group or len(chain.tips) == 1 else None
        if solver is None or len(solver.tips) != 1:
            raise InputError(
                "tracking needs the parameter ik.base and exactly one link in ik.tips, or such an ik.group"
            )
        pose = self._target_in_base(setup, solver.base, job.request)
        measured = resources.joint_states.read(solver.joint_names, options.joint_state_timeout)

        tracker, now = self._tracker_for(solver, measured), resources.node.get_clock().now()
        dt = min(max(now.nanoseconds * 1e-9 - self._last_ros_time, 0.0), options.tracking_max_dt)
        self._tracker = None  # unless its step is sent, it is ahead of the robot
        step = self._step(tracker, pose, dt, measured)
        self._check_age(job, max_age=0.0)
        self._tracker = tracker
        if step.state is not TrackingState.INVALID:
            command = JointState(name=solver.joint_names, position=flat(step.positions))
            command.header.stamp = now.to_msg()
            self._commands.publish(command)
            self._last_ros_time, self._last_command_time = now.nanoseconds * 1e-9, time.perf_counter()
        return step

    def _report(self, job: Job, outcome: Any) -> None:
        stamp, code = job.request.header.stamp, Code.HANDLED
        values = {"stamp": f"{stamp.sec}.{stamp.nanosec:09d}"}
        if isinstance(outcome, TrackingStep):
            state, text = outcome.state.name, outcome.state.value
            values["position_error"] = f"{outcome.result.position_error[0]:.6g}"
            values["orientation_error"] = f"{outcome.result.orientation_error[0]:.6g}"
            if outcome.state is TrackingState.COLLIDING:
                values["colliding"] = " and ".join(outcome.result.colliding[0])
        elif outcome is None:
            state, text = "SUPERSEDED", "a newer target came first"
        else:
            state, text, code = "REFUSED", str(outcome), outcome_code(outcome)
        level = _LEVELS.get(state, DiagnosticStatus.ERROR)
        pairs = [KeyValue(key=key, value=value) for key, value in ({"state": state} | values).items()]
        self._statuses.publish(DiagnosticStatus(level=level, name="tracking", message=text, values=pairs))
        self._resources.statistics.count("tracking", code, time.perf_counter() - job.arrived, state == "BLOCKED", text)


_LEVELS = {
    "REACHED": DiagnosticStatus.OK,
    "SUPERSEDED": DiagnosticStatus.STALE,
    "LAGGING": DiagnosticStatus.WARN,
    "BLOCKED": DiagnosticStatus.WARN,
    "COLLIDING": DiagnosticStatus.WARN,
}
