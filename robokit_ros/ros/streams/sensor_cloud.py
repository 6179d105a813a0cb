"""Keeps the newest cloud of a sensor in the scene, without the robot's own points."""

import contextlib
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from rclpy.callback_groups import CallbackGroup
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import PointCloud2

from robokit_ros.collision.scene import Scene
from robokit_ros.collision.self_filter import without_the_robot
from robokit_ros.collision.shapes import checked_points
from robokit_ros.lanes.jit import Array
from robokit_ros.lie.groups import SE3
from robokit_ros.requests.records import Code
from robokit_ros.ros.convert.common import nanoseconds
from robokit_ros.ros.convert.scene import cloud_points
from robokit_ros.ros.handlers.scene import SceneHandler
from robokit_ros.ros.robot_state.description import root_link
from robokit_ros.ros.runtime.endpoints import outcome_code
from robokit_ros.ros.runtime.jobs import Job, Unavailable
from robokit_ros.ros.runtime.resources import Resources

OBJECT_NAME = "sensor cloud"
_NEWEST_ONLY = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)


class SensorCloud:
    def __init__(self, resources: Resources, scenes: SceneHandler, group: CallbackGroup) -> None:
        self._resources, self._scenes = resources, scenes
        self._waiting: Job | None = None
        resources.node.create_subscription(
            PointCloud2, "~/scene/points", self._on_cloud, _NEWEST_ONLY, callback_group=group
        )

    def _on_cloud(self, cloud: PointCloud2) -> None:
        queue = self._resources.scene_queue
        if self._waiting:
            queue.withdraw(self._waiting, Unavailable("a newer cloud came first"))
        self._waiting = Job(cloud, self._run, self._report, size=len(cloud.data), provisional=False)
        queue.submit(self._waiting)

    def _run(self, jobs: Sequence[Job]) -> list[bool]:
        setup, cloud = self._resources.setup, jobs[0].request
        root, stamp = root_link(setup.robot, setup.settings), nanoseconds(cloud.header.stamp)

        def change(scene: Scene) -> None:
            sensor = self._scenes.place(setup, root, cloud.header.frame_id, stamp)
            points = SE3.apply(sensor, checked_points(cloud_points(cloud)))
            padding = setup.settings.node.cloud_padding + scene.margin
            others = without_the_robot(setup.robot, root, scene, points, lambda names: self._at(names, stamp), padding)
            scene.add_points(OBJECT_NAME, others)

        self._scenes.apply(change)
        return [True]

    def _at(self, names: Sequence[str], stamp: int) -> Array:
        """The joints at the stamp, or failing that their newest positions."""
        states, setup = self._resources.joint_states, self._resources.setup
        timeout = setup.settings.node.joint_state_timeout
        positions = states.fresh(names, timeout)
        known = [name for name, position in zip(names, positions, strict=True) if not np.isnan(position)]
        turns = np.array([setup.robot.joint(name).kind != "prismatic" for name in known], bool)
        with contextlib.suppress(Unavailable):
            positions[~np.isnan(positions)] = states.read_at(known, turns, stamp, timeout, 0.0)
        return positions

    def _report(self, job: Job, outcome: Any) -> None:
        statistics, is_refused = self._resources.statistics, isinstance(outcome, Exception)
        if is_refused:
            statistics.warnings["cloud"] = f"the scene lacks the newest cloud: {outcome}"
        elif outcome:
            statistics.warnings.pop("cloud", None)
        code = outcome_code(outcome) if is_refused else Code.HANDLED
        statistics.count("cloud", code, time.perf_counter() - job.arrived, error=str(outcome))
