"""Shows the scene, and the hulls that cover the robot, in RViz and Foxglove."""

import contextlib
import threading
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
from geometry_msgs.msg import Point
from std_msgs.msg import ColorRGBA
from visualization_msgs.msg import Marker, MarkerArray

from robokit_ros.collision.convex import BOX, CYLINDER
from robokit_ros.collision.robot_shapes import robot_shapes
from robokit_ros.collision.scene import Item, Snapshot
from robokit_ros.collision.trees import Piece, Shapes
from robokit_ros.errors import InputError
from robokit_ros.lanes.jit import Array
from robokit_ros.lanes.priority import move_thread_to_background
from robokit_ros.robot.model import Robot
from robokit_ros.ros.convert.common import fill_pose
from robokit_ros.ros.robot_state.description import root_link
from robokit_ros.ros.runtime.resources import Resources

_PERIOD = 0.5
_MAX_POINTS = 3000  # of one object; rclpy holds the GIL for each. A larger mesh is shown by some of its vertices
_POINT_SIZE = 0.01
_COLOURS = {"obstacles": (0.2, 0.7, 0.3, 0.8), "attached": (0.6, 0.3, 0.8, 0.8), "cover": (0.9, 0.6, 0.1, 0.4)}


class SceneMarkers:
    def __init__(self, resources: Resources) -> None:
        self._resources = resources
        self._publisher = resources.node.create_publisher(MarkerArray, "~/scene/markers", 1)
        threading.Thread(target=self._work, name="scene markers", daemon=True).start()

    def _work(self) -> None:
        move_thread_to_background()
        resources = self._resources
        shown: Any = None
        while True:
            time.sleep(_PERIOD)
            robot, scene = resources.setup.description.robot, resources.scene
            viewers = self._publisher.get_subscription_count() if resources.is_active else 0
            if robot and viewers and shown != (robot, scene, viewers):
                with contextlib.suppress(InputError):  # /diagnostics has it
                    markers = _markers(robot, root_link(robot, resources.setup.settings), scene)
                    self._publisher.publish(MarkerArray(markers=[Marker(action=Marker.DELETEALL), *markers]))
            shown = robot, scene, viewers


def _markers(robot: Robot, root: str, scene: Snapshot | None) -> Iterator[Marker]:
    for number, item in enumerate(scene.items.values() if scene else ()):
        if item.tree:
            yield _placed(
                _item_marker(item), "attached" if item.link else "obstacles", number, item.link or root, item.pose
            )
    with contextlib.suppress(InputError):
        shapes = robot_shapes(robot, root)
        for number, part in enumerate(shapes.parts):
            yield _placed(_root_marker(shapes.shapes, part.root), "cover", number, part.link, part.origin)


def _placed(marker: Marker, space: str, number: int, frame: str, pose: Any) -> Marker:
    marker.ns, marker.id, marker.header.frame_id, marker.frame_locked = space, number, frame, True
    marker.color = ColorRGBA(**dict(zip("rgba", _COLOURS[space], strict=True)))
    fill_pose(marker.pose.position, marker.pose.orientation, [*map(float, pose)])
    return marker


def _item_marker(item: Item) -> Marker:
    assert item.tree is not None
    if item.kind == "mesh" and item.source[1].size <= _MAX_POINTS:
        return _marker(Marker.TRIANGLE_LIST, 1.0, item.source[0][item.source[1]])
    if item.kind in ("mesh", "points"):
        return _marker(Marker.POINTS, _POINT_SIZE, item.source[0][:: -(-len(item.source[0]) // _MAX_POINTS)])
    return _root_marker(item.tree, 0)


def _root_marker(shapes: Shapes, root: int) -> Marker:
    from scipy.spatial import ConvexHull

    piece = Piece._make(shapes.pieces[root])
    corners = shapes.vertices[int(piece.first) : int(piece.first + piece.size)]
    if len(corners) > 3:
        return _marker(Marker.TRIANGLE_LIST, 1.0, corners[ConvexHull(corners, qhull_options="QJ").simplices])
    if len(corners) == 3:
        return _marker(Marker.TRIANGLE_LIST, 1.0, corners)
    kind = {BOX: Marker.CUBE, CYLINDER: Marker.CYLINDER}.get(int(piece.kind), Marker.SPHERE)
    return _marker(kind, 2.0 * np.array([piece.half_x, piece.half_y, piece.half_z]), np.zeros((0, 3)))


def _marker(kind: int, scale: Any, points: Array) -> Marker:
    marker = Marker(type=kind, points=[Point(x=x, y=y, z=z) for x, y, z in points.reshape(-1, 3).tolist()])
    marker.scale.x, marker.scale.y, marker.scale.z = np.broadcast_to(scale, 3).tolist()
    return marker
