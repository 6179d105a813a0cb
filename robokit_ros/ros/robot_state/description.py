"""Keeps the robot that the parameters and the latched topics describe."""

import dataclasses
from typing import NamedTuple

from robokit_ros.collision.robot_shapes import robot_shapes
from robokit_ros.errors import InputError
from robokit_ros.robot.mesh_files import MeshFiles
from robokit_ros.robot.model import Robot
from robokit_ros.robot.srdf import parse_srdf
from robokit_ros.ros.settings import NodeSettings


class Description(NamedTuple):
    urdf: str = ""
    srdf: str = ""
    robot: Robot | None = None
    fault: str = ""
    sources: tuple[str, ...] = ()

    def updated(self, settings: NodeSettings, topic_urdf: str, topic_srdf: str) -> "Description":
        given_srdf = settings.node.robot_description_semantic
        urdf, srdf = settings.node.robot_description or topic_urdf, given_srdf or topic_srdf
        sources, fault = (urdf, srdf, given_srdf), ""
        if sources == self.sources:
            return self
        try:
            parse_srdf(srdf) if srdf else None
        except InputError as error:  # the pairs are then derived
            srdf, fault = "", f"robot_description_semantic: {error}"
        try:
            robot = Robot.from_urdf(urdf, srdf) if urdf else None
        except InputError as error:  # solving for the previous robot could move the new one wrongly
            robot, fault = None, f"robot_description: {error}"
        if robot:
            meshes = dataclasses.replace(MeshFiles.beside(None, settings.startup.package_dirs), is_confined=True)
            robot = dataclasses.replace(robot, meshes=meshes, needs_meshes=bool(given_srdf))
        return Description(urdf, srdf, robot, fault, sources)


def root_link(robot: Robot, settings: NodeSettings) -> str:
    """That of the default chain's tree, if the URDF has several."""
    base = settings.chain.base
    return robot.root_of(base if robot.has_link(base) else robot.joints[0].parent if robot.joints else robot.links[0])


def geometry_warning(robot: Robot, settings: NodeSettings) -> str:
    """Loads the geometry, and says why it cannot be had. A URDF that has none gets no warning."""
    try:
        robot_shapes(robot, root_link(robot, settings))
    except InputError as error:
        return f"collisions cannot be checked: {error}" if robot.collisions else ""
    return ""
