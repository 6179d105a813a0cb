"""The transform from map to odom that a live graph implies (REP-105)."""

from typing import Any

import numpy as np
from geometry_msgs.msg import TransformStamped
from rclpy.duration import Duration
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.time import Time

from robokit_ros.lanes.jit import Array
from robokit_ros.lie.groups import spatial
from robokit_ros.pose_graph.live.graph import LiveGraph
from robokit_ros.requests.live import LiveRequest
from robokit_ros.ros.convert.common import fill_pose
from robokit_ros.ros.runtime.resources import Resources

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
_TF_PERIOD = 0.05
_TF_LEAD = Duration(seconds=0.1)  # dated ahead, so that a lookup for "now" need not wait for the next one


class Correction:
    def __init__(self, resources: Resources) -> None:
        self._resources, self._node = resources, resources.node
        self._publisher = resources.node.create_publisher(TransformStamped, "~/map_to_odom", LATCHED)
        self._odometry: dict[str, tuple[int, Array, str, int]] = {}  # by graph: key, pose in odom, map frame, stamp
        self._latest: tuple[str, TransformStamped] | None = None
        self._broadcaster: Any = None

    def note_odometry(self, request: LiveRequest, graph: LiveGraph) -> None:
        if len(request.odometry_pose):
            pose = graph.group.normalize(np.array(request.odometry_pose))
            self._odometry[request.name] = request.odometry_key, pose, request.frame, request.stamp

    def publish(self, name: str, graph: LiveGraph) -> None:
        if name not in self._odometry:
            return
        key, T_odom_robot, frame, stamp = self._odometry[name]
        if not graph.is_in_map(key):
            return
        T_map_odom = graph.group.compose(graph.pose(key), graph.group.inverse(T_odom_robot))
        options, message = self._resources.setup.settings.node, TransformStamped()
        message.header.frame_id, message.child_frame_id = (
            frame or options.map_frame,
            options.odom_frame,
        )
        message.header.stamp = (Time(nanoseconds=stamp) if stamp > 0 else self._node.get_clock().now()).to_msg()
        fill_pose(message.transform.translation, message.transform.rotation, spatial(T_map_odom).tolist())
        self._publisher.publish(message)
        self._latest = name, message

    def forget(self, name: str) -> None:
        self._odometry.pop(name, None)
        if self._latest and self._latest[0] == name:
            self._latest = None

    def apply_settings(self) -> None:
        if self._resources.setup.settings.node.publish_tf and self._broadcaster is None:
            import tf2_ros

            self._broadcaster = tf2_ros.TransformBroadcaster(self._node)
            self._node.create_timer(_TF_PERIOD, self._broadcast)

    def _broadcast(self) -> None:
        latest = self._latest
        if latest and self._resources.is_active and self._resources.setup.settings.node.publish_tf:
            latest[1].header.stamp = (self._node.get_clock().now() + _TF_LEAD).to_msg()
            self._broadcaster.sendTransform(latest[1])
