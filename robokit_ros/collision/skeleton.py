"""Where every link of a robot is, as one tree of segments."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from robokit_ros.errors import InputError
from robokit_ros.lanes.jit import Array
from robokit_ros.lie import se3
from robokit_ros.robot.chains import Chains, build_chains
from robokit_ros.robot.kinematics import Structure, build_tree
from robokit_ros.robot.mesh_files import MissingGeometry
from robokit_ros.robot.model import Robot
from robokit_ros.robot.urdf import Joint


class Skeleton:
    """A joint that cannot be used, such as a floating one, stays at its origin."""

    def __init__(self, robot: Robot, root: str, base_joints: Sequence[Joint] = ()) -> None:
        held = Robot(robot.name, robot.links, tuple(map(_usable, robot.joints)))
        chains, links = Chains(), []
        self.lost: dict[str, str] = {}  # by link, why its place is unknown
        for link in robot.links:
            try:
                if held.root_of(link) == held.root_of(root):
                    own = build_chains(held, root, {link: se3.IDENTITY}, {}, base_joints)
                    chains.segments += own.segments
                    chains.variables = own.variables | chains.variables
                    links.append(link)
            except InputError as error:
                self.lost[link] = str(error)
        self.variables = chains.variables
        self.tree, ends = build_tree(Chains([chain[:-1] for chain in chains.segments], chains.variables))
        self.segments = dict(zip(links, ends, strict=True))  # the last that moves each link
        self.offsets = {link: chain[-1].origin for link, chain in zip(links, chains.segments, strict=True)}
        rest = [np.clip(0.0, variable.hard_lower, variable.hard_upper) for variable in self.variables.values()]
        self.rest = np.array([*se3.IDENTITY, *rest])

    def require(self, link: str) -> None:
        if link in self.lost:
            raise MissingGeometry(f"link {link!r} cannot be placed: {self.lost[link]}")

    def ancestry(self) -> Array:
        """(segments + 1, segments): which segments move each, with a last row for the root."""
        moves = np.zeros((len(self.tree.structure) + 1, len(self.tree.structure)), bool)
        for row, segment in enumerate(map(Structure._make, self.tree.structure)):
            moves[row] = moves[segment.parent]
            moves[row, row] = True
        return moves


def _usable(joint: Joint) -> Joint:
    return dataclasses.replace(joint, kind="fixed", defect="") if joint.defect and joint.origin else joint
