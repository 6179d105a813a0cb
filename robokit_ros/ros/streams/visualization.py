"""Shows the newest solved graph in RViz and Foxglove, from a thread of its own and only to subscribers."""

import threading
import time
from typing import Any

import numpy as np
from geometry_msgs.msg import Point, PoseArray, PoseStamped
from nav_msgs.msg import Path
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray

from robokit_ros.lanes.jit import Array
from robokit_ros.lanes.priority import move_thread_to_background
from robokit_ros.lie.groups import spatial
from robokit_ros.pose_graph.factors.registry import IS_BINARY
from robokit_ros.pose_graph.result import GraphResult
from robokit_ros.ros.convert.common import fill_pose
from robokit_ros.ros.runtime.resources import Resources

# rclpy holds the GIL while it serializes, about 15 µs for each of these, so larger graphs are thinned.
MAX_POSES, MAX_EDGES = 1000, 2000
_PERIOD = 0.5
_EDGE_COLOURS = {
    1.0: (0.1, 0.7, 0.2),
    3.0: (0.9, 0.8, 0.1),
    10.0: (1.0, 0.5, 0.0),
    np.inf: (0.9, 0.1, 0.1),
}  # by χ² per axis


class Visualizer:
    def __init__(self, resources: Resources) -> None:
        node, self._resources = resources.node, resources
        self._path = node.create_publisher(Path, "~/graph/path", 1)
        self._poses = node.create_publisher(PoseArray, "~/graph/poses", 1)
        self._markers = node.create_publisher(MarkerArray, "~/graph/markers", len(_EDGE_COLOURS))
        self._newest: Any = None
        self._wake = threading.Event()
        threading.Thread(target=self._work, name="visualization", daemon=True).start()

    def show(self, result: GraphResult, frame: str) -> None:
        if any(publisher.get_subscription_count() for publisher in (self._path, self._poses, self._markers)):
            self._newest = result, frame or self._resources.setup.settings.node.map_frame
            self._wake.set()

    def _work(self) -> None:
        move_thread_to_background()
        while self._wake.wait():
            self._wake.clear()
            result, frame = self._newest
            if self._resources.is_active:
                self._publish(result, Header(frame_id=frame, stamp=self._resources.node.get_clock().now().to_msg()))
            time.sleep(_PERIOD)

    def _publish(self, result: GraphResult, header: Header) -> None:
        poses = spatial(result.poses)
        if self._path.get_subscription_count() or self._poses.get_subscription_count():
            stamped = []
            for pose in _thinned(poses[np.argsort(result.keys)], MAX_POSES).tolist():
                stamped.append(PoseStamped(header=header))
                fill_pose(stamped[-1].pose.position, stamped[-1].pose.orientation, pose)
            if self._path.get_subscription_count():
                self._path.publish(Path(header=header, poses=stamped))
            if self._poses.get_subscription_count():
                self._poses.publish(PoseArray(header=header, poses=[item.pose for item in stamped]))
        if self._markers.get_subscription_count():
            edges = result.graph.edges
            ends = poses[result.graph.indexes(edges.keys, str), :3]
            classes = np.searchsorted(list(_EDGE_COLOURS)[:-1], result.chi2 / result.graph.group.tangent_size)
            for index, (r, g, b) in enumerate(_EDGE_COLOURS.values()):
                marker = Marker(
                    header=header,
                    ns="edges by chi2",
                    id=index,
                    type=Marker.LINE_LIST,
                    color=ColorRGBA(r=r, g=g, b=b, a=1.0),
                )
                lines = _thinned(ends[(classes == index) & IS_BINARY[edges.kinds]], MAX_EDGES)
                marker.points = [Point(x=x, y=y, z=z) for x, y, z in lines.reshape(-1, 3).tolist()]
                marker.scale.x, marker.action = 0.03, Marker.ADD if len(lines) else Marker.DELETE
                self._markers.publish(MarkerArray(markers=[marker]))


def _thinned(rows: Array, count: int) -> Array:
    return rows if len(rows) <= count else rows[np.linspace(0, len(rows) - 1, count).astype(int)]
