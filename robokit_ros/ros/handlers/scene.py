"""Keeps the node's scene. A change is made to a copy, so a solve sees all of it or none."""

import math
from collections.abc import Callable, Hashable, Sequence

from robokit_ros.collision.scene import Scene
from robokit_ros.lanes.jit import Array
from robokit_ros.lanes.preparation import deferring
from robokit_ros.lie.groups import SE3
from robokit_ros.requests.scene import SceneReply, SceneRequest, change_scene
from robokit_ros.ros.robot_state.description import root_link
from robokit_ros.ros.runtime.jobs import Job
from robokit_ros.ros.runtime.resources import Resources, Setup
from robokit_ros.ros.runtime.scheduler import WorkQueue


class SceneHandler:
    """Only the scene's queue calls it, once the node runs."""

    kind = "scene"

    def __init__(self, resources: Resources) -> None:
        self._resources, path = resources, resources.startup.scene_file
        self._scene = Scene.load(path, resources.startup.package_dirs) if path else Scene()
        if path:
            self.apply(lambda scene: None)

    def refusal(self, request: SceneRequest) -> SceneReply:
        return SceneReply(self._scene.names)

    def route(self, request: SceneRequest, size: int) -> tuple[WorkQueue, Hashable]:
        return self._resources.scene_queue, None

    def run(self, jobs: Sequence[Job]) -> list[SceneReply]:
        setup, request = self._resources.setup, jobs[0].request
        robot = setup.description.robot

        def change(scene: Scene) -> None:
            if robot:
                scene.serve(robot)
            root = root_link(robot, setup.settings) if robot else "<root>"
            change_scene(scene, request, root, lambda link, frame: self.place(setup, link, frame, request.stamp))

        self.apply(change)
        return [SceneReply(self._scene.names)]

    def apply(self, change: Callable[[Scene], None]) -> None:
        with deferring(False):  # a later change must not pass one that waits for a compilation
            change(scene := self._scene.copy())
            snapshot = scene.snapshot()
        self._scene, self._resources.scene = scene, snapshot if len(scene) or snapshot.arrangement.allowed else None

    def place(self, setup: Setup, link: str, frame: str, stamp: int) -> Array:
        pose = self._resources.frames.wait_for_pose(setup.robot, link, frame, stamp, setup.settings.node, math.inf)
        return SE3.identity() if pose is None else pose
