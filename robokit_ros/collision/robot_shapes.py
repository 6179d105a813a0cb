"""A robot's collision shapes, and the pairs of its links that are never checked."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from robokit_ros.collision.batches import touching
from robokit_ros.collision.meshes import link_mesh_tree
from robokit_ros.collision.self_contact import disabled_pairs, free_rest_pose
from robokit_ros.collision.shapes import packed, primitive
from robokit_ros.collision.skeleton import Skeleton
from robokit_ros.collision.trees import Shapes
from robokit_ros.collision.world import BODY_ROW, MAX_BODIES, MAX_JOINTS, PLACED_ROW, Body, World
from robokit_ros.errors import InputError
from robokit_ros.lanes.jit import Array
from robokit_ros.lanes.preparation import deferring, prepare
from robokit_ros.lanes.threads import CORES
from robokit_ros.lie import se3
from robokit_ros.lie.space import Numbers
from robokit_ros.robot.mesh_files import MissingGeometry
from robokit_ros.robot.model import Robot
from robokit_ros.robot.urdf import Collision


class Part(NamedTuple):
    """A shape on a link."""

    name: str  # the link's, or an attached object's
    link: str
    origin: Numbers
    root: int
    is_attached: bool = False


class RobotShapes:
    def __init__(self, robot: Robot, root: str) -> None:
        if len(robot.collisions) > MAX_BODIES or len(robot.joints) > MAX_JOINTS // 2:
            raise MissingGeometry(f"collisions are checked for up to {MAX_BODIES} shapes and {MAX_JOINTS // 2} joints")
        self.skeleton = skeleton = Skeleton(robot, root)
        for collision in robot.collisions:
            skeleton.require(collision.link)
        collisions = [collision for collision in robot.collisions if collision.link in skeleton.segments]
        if not collisions:
            raise MissingGeometry("the URDF has no <collision> geometry")
        self.files = {own.filename: robot.meshes.read(own.filename) for own in collisions if own.kind == "mesh"}
        with ThreadPoolExecutor(CORES) as pool:
            self.shapes, roots = packed([*pool.map(self._tree, collisions)])
        self.parts = [Part(own.link, own.link, own.origin, int(at)) for own, at in zip(collisions, roots, strict=True)]

        self.disabled = disabled_pairs(robot, skeleton, self._touches)
        self.rest = free_rest_pose(robot, skeleton, self._touches, self.disabled)

    def _tree(self, collision: Collision) -> Shapes:
        try:
            if collision.defect:
                raise InputError(collision.defect)
            if collision.kind == "mesh":
                return link_mesh_tree(self.files[collision.filename], collision.filename, collision.sizes)
            return primitive(collision.kind, collision.sizes)
        except InputError as error:
            raise InputError(f"link {collision.link!r}: {error}; `collisions=False` solves without it") from None

    def _touches(self, states: Array) -> dict[frozenset[str], Array]:
        """By pair of links that can move against each other, in which states they touch."""
        segments = [self.skeleton.segments[part.link] for part in self.parts]
        pairs = [(a, b, 1) for a, b in itertools.combinations(range(len(segments)), 2) if segments[a] != segments[b]]
        bodies = np.reshape([body_of(self.skeleton, part) for part in self.parts], (-1, len(BODY_ROW)))
        nothing = np.zeros((0, len(PLACED_ROW))), np.zeros((0, 0), np.uint8), np.zeros(1)
        world = World(
            *self.skeleton.tree, bodies, np.array(pairs, np.int64).reshape(-1, 3), *nothing, *self.shapes, *self.shapes
        )
        touches: dict[frozenset[str], Array] = {}
        for (a, b, _), column in zip(pairs, touching(world, states).T, strict=True):
            pair = frozenset((self.parts[a].link, self.parts[b].link))
            touches[pair] = touches.get(pair, False) | column
        return touches


def body_of(skeleton: Skeleton, part: Part, branches: int = 0) -> Body:
    pose = se3.compose(skeleton.offsets[part.link], part.origin)
    return Body._make(map(float, (*pose, skeleton.segments[part.link], part.root, part.is_attached, branches)))


def robot_shapes(robot: Robot, link: str) -> RobotShapes:
    """Those of the tree that holds this link. They are loaded once for each robot, and so is a failure."""
    root = robot.root_of(link)
    key = f"shapes below {root}"

    def load() -> None:
        try:
            with deferring(False):
                robot.derived[key] = RobotShapes(robot, root)
        except InputError as error:
            robot.derived[key] = error.with_traceback(None)

    if key not in robot.derived:
        prepare(f"{key} of robot {id(robot)}", load) if robot.collisions else load()
    if isinstance(found := robot.derived[key], InputError):
        raise type(found)(*found.args)
    return found
