"""The solver node: its lifecycle, its robot, and the names under which it is reached."""

import importlib.util
import math
import secrets
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from rclpy.callback_groups import CallbackGroup, MutuallyExclusiveCallbackGroup
from rclpy.clock import Clock, ClockType
from rclpy.lifecycle import LifecycleNode, TransitionCallbackReturn
from robokit_msgs import action, msg, srv
from sensor_msgs.msg import JointState
from std_msgs.msg import String

from robokit_ros.backends.registry import select_backend, select_float64_backend
from robokit_ros.errors import NodeError, OptionError
from robokit_ros.lanes.preparation import NotPrepared
from robokit_ros.robot.model import Robot
from robokit_ros.robot.srdf import parse_srdf
from robokit_ros.ros.convert.common import nanoseconds
from robokit_ros.ros.convert.graphs import GRAPH_CODEC
from robokit_ros.ros.convert.ik import FORWARD_CODEC, IK_CODEC
from robokit_ros.ros.convert.live import LIVE_CODEC
from robokit_ros.ros.convert.scene import SCENE_CODEC
from robokit_ros.ros.handlers.graphs import GraphHandler
from robokit_ros.ros.handlers.ik import ForwardHandler, IKHandler
from robokit_ros.ros.handlers.live import LiveHandler
from robokit_ros.ros.handlers.scene import SceneHandler
from robokit_ros.ros.robot_state.description import geometry_warning
from robokit_ros.ros.runtime.endpoints import Endpoint
from robokit_ros.ros.runtime.internals import arrival_time, refuse_invalid_transitions
from robokit_ros.ros.runtime.jobs import Unavailable
from robokit_ros.ros.runtime.parameters import Parameters
from robokit_ros.ros.runtime.resources import Resources, Setup
from robokit_ros.ros.settings import NODE_NAME, NodeSettings
from robokit_ros.ros.streams.correction import LATCHED, Correction
from robokit_ros.ros.streams.scene_markers import SceneMarkers
from robokit_ros.ros.streams.sensor_cloud import SensorCloud
from robokit_ros.ros.streams.tracking import STREAM_QOS, Tracking
from robokit_ros.ros.streams.visualization import Visualizer
from robokit_ros.warm_up import warm_up

_DRAIN_SECONDS = 2.0


class SolverNode(LifecycleNode):
    def __init__(self, **node_options: Any) -> None:
        super().__init__(NODE_NAME, **node_options)
        self.quick_group = MutuallyExclusiveCallbackGroup()  # what must never wait; it has an executor of its own
        early = MutuallyExclusiveCallbackGroup()  # unlike the default group, it is served while the node starts
        self._topic_urdf, self._topic_srdf, self._instance_id = "", "", secrets.token_hex(8)
        self._instance = self.create_publisher(msg.Instance, "~/instance", LATCHED)
        refuse_invalid_transitions(self)
        self._settings = Parameters(self, _check_settings, self._refresh)
        self.resources = resources = Resources(self, self._settings.settings)
        visualizer, self._correction = Visualizer(resources), Correction(resources)
        self._live, self._tracking = (
            LiveHandler(resources, visualizer, self._correction),
            Tracking(resources, self.quick_group),
        )
        self._queues = (*resources.queues, self._tracking.queue)
        self._refresh()
        if resources.startup.autostart:
            resources.is_starting = True
            for queue in resources.queues:
                queue.hold()

        self.create_subscription(String, "robot_description", self._on_description, LATCHED, callback_group=early)
        self.create_subscription(
            String, "robot_description_semantic", self._on_semantics, LATCHED, callback_group=early
        )
        self.create_subscription(
            JointState, "joint_states", self._on_joint_states, STREAM_QOS, callback_group=self.quick_group
        )
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self.create_timer(1.0, self._publish_diagnostics, early, clock=Clock(clock_type=ClockType.STEADY_TIME))

        ik = Endpoint(resources, IKHandler(resources), IK_CODEC, self.quick_group)
        ik.offer_topics(msg.IKProblem, "~/ik/problem", msg.IKSolution, "~/ik/solution")
        ik.offer_action(
            action.SolveIKBatch,
            "~/solve_ik_batch",
            lambda done, total: action.SolveIKBatch.Feedback(finished=done, total=total),
        )
        ik.offer_service(srv.SolveIK, "~/solve_ik", ("problem", "solution"))
        Endpoint(resources, ForwardHandler(resources), FORWARD_CODEC, self.quick_group).offer_service(
            srv.ForwardKinematics, "~/forward_kinematics"
        )
        graphs = Endpoint(resources, GraphHandler(resources, visualizer), GRAPH_CODEC, early)
        graphs.offer_topics(
            msg.PoseGraphProblem, "~/pose_graph/problem", msg.PoseGraphSolution, "~/pose_graph/solution"
        )
        graphs.offer_action(
            action.OptimizePoseGraph,
            "~/optimize_pose_graph",
            lambda iteration, cost: action.OptimizePoseGraph.Feedback(iteration=iteration, cost=cost),
        )
        graphs.offer_service(srv.SolvePoseGraph, "~/solve_pose_graph", ("problem", "solution"))
        live = Endpoint(resources, self._live, LIVE_CODEC, early)
        live.offer_topics(msg.GraphUpdate, "~/live_graph/update", msg.GraphUpdateResult, "~/live_graph/result")
        live.offer_service(srv.UpdateGraph, "~/update_graph", ("update", "result"))
        scenes = SceneHandler(resources)
        scene = Endpoint(resources, scenes, SCENE_CODEC, early)
        scene.offer_topics(msg.SceneUpdate, "~/scene/update", msg.SceneUpdateResult, "~/scene/result")
        scene.offer_service(srv.UpdateScene, "~/update_scene", ("update", "result"))
        self._scene_streams = SensorCloud(resources, scenes, early), SceneMarkers(resources)

    def is_quick(self, group: CallbackGroup) -> bool:
        return group is self.quick_group

    def is_general(self, group: CallbackGroup) -> bool:
        """While the node starts, parameter and lifecycle calls wait in DDS, so that an early one needs no retry."""
        return not self.is_quick(group) and not (self.resources.is_starting and group is self.default_callback_group)

    def start(self) -> None:
        """Configure and activate, unless a lifecycle manager will. Requests that came meanwhile then run."""
        if self.resources.is_starting:
            if self.trigger_configure() != TransitionCallbackReturn.SUCCESS:
                raise NodeError("the node could not configure itself")
            self.trigger_activate()
            self.resources.is_starting = False
            for queue in self.resources.queues:
                queue.release()

    def on_configure(self, state: Any) -> TransitionCallbackReturn:
        settings = self.resources.setup.settings
        try:
            self._live.store.recover(settings.graph)
            warm_up(settings.ik, settings.graph, self.get_logger().info)
        except Exception as error:  # rclpy would swallow it
            self.get_logger().error(f"cannot configure: {error!r}")
            return TransitionCallbackReturn.FAILURE
        self._tracking.rely_on(settings.ik)
        for fault in list(self.resources.statistics.faults.values()):
            self.get_logger().error(fault)
        for warning in list(self.resources.statistics.warnings.values()):
            self.get_logger().warning(warning)
        return TransitionCallbackReturn.SUCCESS

    def on_activate(self, state: Any) -> TransitionCallbackReturn:
        self.resources.is_active = True
        self.get_logger().info("ready")
        return TransitionCallbackReturn.SUCCESS

    def on_deactivate(self, state: Any) -> TransitionCallbackReturn:
        self.stop_work()
        return TransitionCallbackReturn.SUCCESS

    def on_shutdown(self, state: Any) -> TransitionCallbackReturn:
        return self.on_deactivate(state)

    def stop_work(self) -> bool:
        """Answer everything that waits or runs, and say whether the workers are idle now."""
        self.resources.is_active = self.resources.is_starting = False
        for queue in self._queues:
            queue.drain(Unavailable("the node was deactivated"))
        return (
            all(queue.wait_until_idle(_DRAIN_SECONDS) for queue in self._queues) and not self.resources.preparer.is_busy
        )

    def _on_description(self, message: String) -> None:
        self._topic_urdf = message.data
        self._refresh()

    def _on_semantics(self, message: String) -> None:
        self._topic_srdf = message.data
        self._refresh()

    def _on_joint_states(self, message: JointState, info: Any) -> None:
        known, stamp = self.resources.setup.joint_names, nanoseconds(message.header.stamp)
        pairs = zip(message.name, message.position, strict=False)
        self.resources.joint_states.update(
            ((name, position) for name, position in pairs if name in known and math.isfinite(position)),
            stamp or self.get_clock().now().nanoseconds,
            arrival_time(info),
            is_stamped=stamp != 0,
        )

    def _refresh(self) -> None:
        """Use the current parameters and robot from the next solve on."""
        settings, faults, old = self._settings.settings, self.resources.statistics.faults, self.resources.setup
        description = old.description.updated(settings, self._topic_urdf, self._topic_srdf)
        self.resources.setup = Setup(settings, description)
        if description is not old.description:
            faults.pop("robot", None)
            if description.fault:
                faults["robot"] = description.fault
                self.get_logger().error(description.fault)
        if description is not old.description or settings.ik.collisions != old.settings.ik.collisions:
            self.resources.preparer.submit(NotPrepared(f"geometry {id(self.resources.setup)}", self._load_geometry))
        self._correction.apply_settings()
        self._instance.publish(msg.Instance(id=self._instance_id, default_deadline=settings.node.default_deadline))

    def _load_geometry(self) -> None:
        """Before the first request needs it."""
        setup, warnings = self.resources.setup, self.resources.statistics.warnings
        robot = setup.description.robot
        if robot and setup.settings.ik.collisions and (warning := geometry_warning(robot, setup.settings)):
            warnings["geometry"] = warning
            self.get_logger().warning(warning)
        else:
            warnings.pop("geometry", None)

    def _check_for_a_twin(self) -> None:
        faults, name = self.resources.statistics.faults, self.get_fully_qualified_name()
        if self.count_publishers(self._instance.topic_name) <= 1:
            faults.pop("twin", None)
        elif "twin" not in faults:
            faults["twin"] = f"another node is named {name}, so both answer each request and apply each update"
            self.get_logger().error(faults["twin"])

    def _publish_diagnostics(self) -> None:
        self._check_for_a_twin()
        resources, depths = self.resources, {queue.name: len(queue) for queue in self._queues}
        notes = ["not active"] * (not resources.is_active) + ["compiling"] * (
            resources.is_starting or resources.preparer.is_busy
        )
        status = resources.statistics.status(f"{self.get_fully_qualified_name()}: solver", notes, depths)
        message = DiagnosticArray(status=[status])
        message.header.stamp = self.get_clock().now().to_msg()
        self._diagnostics.publish(message)


def _check_settings(old: NodeSettings, new: NodeSettings) -> None:
    select_backend(new.ik)
    select_float64_backend(new.graph)
    if new.node.robot_description not in ("", old.node.robot_description):
        Robot.from_urdf(new.node.robot_description)
    if new.node.robot_description_semantic not in ("", old.node.robot_description_semantic):
        parse_srdf(new.node.robot_description_semantic)
    if new.node.publish_tf and importlib.util.find_spec("tf2_ros") is None:
        raise OptionError("parameter publish_tf = True needs tf2_ros, which is not installed")
