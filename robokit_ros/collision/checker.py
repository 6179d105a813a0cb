"""Joins a robot's shapes, the joints that a solver moves and a scene into the tables that checks run on."""

import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from robokit_ros.collision.robot_shapes import Part, body_of, robot_shapes
from robokit_ros.collision.scene import Arrangement, Scene, Snapshot
from robokit_ros.collision.skeleton import Skeleton
from robokit_ros.collision.world import BODY_ROW, MAX_BODIES, World
from robokit_ros.errors import InputError, unknown_name
from robokit_ros.robot.kinematics import POSE_SIZE, ROOT, Structure
from robokit_ros.robot.model import Robot
from robokit_ros.robot.urdf import Joint


class Stage(NamedTuple):
    """A robot in one snapshot of a scene."""

    world: World
    names: list[str]  # of the bodies, then the obstacles
    links: list[str]  # of the bodies
    snapshot: Snapshot


class Checker:
    """`branches` gives each variable that the solver moves the number of its branch.

    With `base_joints` the link `base` moves in the scene, and otherwise the URDF's root link stands still.
    """

    def __init__(self, robot: Robot, base: str, base_joints: Sequence[Joint], branches: Mapping[str, int]) -> None:
        self.shapes = robot_shapes(robot, base)
        self.skeleton = skeleton = Skeleton(robot, base, base_joints) if base_joints else self.shapes.skeleton
        self.columns = {name: POSE_SIZE + index for index, name in enumerate(skeleton.variables)}  # in a state
        names, segments = list(skeleton.variables), map(Structure._make, skeleton.tree.structure)
        bits = [1 << branches[name] if (name := names[s.variable]) in branches else 0 for s in segments]
        self._ancestry, mask = skeleton.ancestry(), np.array(bits, np.int64)
        self._branches = [np.bitwise_or.reduce((self._ancestry != own) * mask, 1).tolist() for own in self._ancestry]
        self._empty = Scene().snapshot()
        self._stage = self._arranged(self._empty)

    def stage(self, scene: Scene | Snapshot | None) -> Stage:
        snapshot, stage = self._empty if scene is None else scene.snapshot(), self._stage
        if snapshot is not stage.snapshot:
            if snapshot.arrangement is stage.snapshot.arrangement:
                stage = Stage(stage.world._replace(obstacles=snapshot.obstacles), stage.names, stage.links, snapshot)
            else:
                stage = self._arranged(snapshot)
            self._stage = stage
        return stage

    def branches_between(self, first: int, second: int) -> int:
        """A bit for each branch that moves one of these segments against the other."""
        return self._branches[first][second]

    def _arranged(self, snapshot: Snapshot) -> Stage:
        scene, skeleton = snapshot.arrangement, self.skeleton
        parts = [*self.shapes.parts, *self._attached_parts(scene)]
        # The outermost go first: they collide most often, and a tool that blocks its target is found as such.
        parts.sort(key=lambda part: -self._ancestry[skeleton.segments[part.link]].sum())
        segments = [skeleton.segments[part.link] for part in parts]
        bodies = [body_of(skeleton, part, self.branches_between(skeleton.segments[part.link], ROOT)) for part in parts]

        skipped = {*scene.allowed, *self.shapes.disabled}
        skipped |= {frozenset((name, link)) for name, item in scene.attached.items() for link in item.touch_links}
        pairs = [
            (a, b, branches)
            for a, b in itertools.combinations(range(len(parts)), 2)
            if (branches := self.branches_between(segments[a], segments[b]))
            and frozenset((parts[a].name, parts[b].name)) not in skipped
        ]
        is_checked = np.ones((len(parts), len(scene.rows)), np.uint8)
        for one, other in (order for pair in scene.allowed for order in itertools.permutations(pair, 2)):
            if other in scene.rows:
                is_checked[[part.name == one for part in parts], scene.rows[other]] = 0
        world = World(
            *skeleton.tree,
            np.reshape(bodies, (-1, len(BODY_ROW))),
            np.array(pairs, np.int64).reshape(-1, 3),
            snapshot.obstacles,
            is_checked,
            np.array([scene.margin]),
            *self.shapes.shapes,
            *scene.shapes,
        )
        return Stage(world, [*(part.name for part in parts), *scene.rows], [part.link for part in parts], snapshot)

    def _attached_parts(self, scene: Arrangement) -> list[Part]:
        if len(self.shapes.parts) + len(scene.attached) > MAX_BODIES:
            raise InputError(f"a robot and what it carries may have at most {MAX_BODIES} shapes")
        for name, item in scene.attached.items():
            for link in (item.link, *item.touch_links):
                if link not in self.skeleton.segments:
                    raise InputError(f"object {name!r} names an {unknown_name('link', link, self.skeleton.segments)}")
        return [
            Part(name, item.link, tuple(item.pose), scene.roots[name], True) for name, item in scene.attached.items()
        ]
