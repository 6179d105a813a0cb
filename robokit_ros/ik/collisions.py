"""What a solver checks its solutions against, and the answer of `IKSolver.check`."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from robokit_ros.collision.batches import nearest_pairs
from robokit_ros.collision.checker import Checker, Stage
from robokit_ros.collision.scene import Scene, Snapshot
from robokit_ros.collision.world import NO_PAIR
from robokit_ros.errors import InputError
from robokit_ros.inputs import as_floats
from robokit_ros.lanes.jit import Array
from robokit_ros.robot.chains import Chains
from robokit_ros.robot.kinematics import POSE_SIZE, ROOT
from robokit_ros.robot.model import Robot
from robokit_ros.robot.urdf import Joint


class Surroundings(NamedTuple):
    """Those of one call."""

    stage: Stage
    states: Array  # per target or one for all: the base's pose in the scene, and every joint
    columns: Array  # of the solver's variables in a state
    is_pinned: Array  # per body, whether the targets alone decide where it is

    def take(self, rows: Array) -> "Surroundings":
        return self if len(self.states) == 1 else self._replace(states=self.states[rows])

    def states_at(self, variables: Array) -> Array:
        """For rows of the variables, of which each target has the same number."""
        states = self.states.repeat(len(variables) // max(len(self.states), 1), axis=0)
        states[:, self.columns] = variables
        return states


@dataclass(frozen=True, repr=False)
class Check:
    """One row per configuration, in NumPy arrays. One with a NaN is not free."""

    stage: Stage
    states: Array
    threads: int
    pairs: Array

    @classmethod
    def of(cls, stage: Stage, states: Array, threads: int) -> "Check":
        return cls(stage, states, threads, nearest_pairs(stage.world, states, False, threads)[0])

    @property
    def free(self) -> Array:
        return self.pairs[:, 0] == NO_PAIR

    @functools.cached_property
    def colliding(self) -> Array:
        """The names of one pair of links or objects that collides, as a tuple, or else ()."""
        names, found = self.stage.names, no_pairs(len(self.pairs))
        rows = np.flatnonzero(self.pairs[:, 0] >= 0)
        for row, (first, second) in zip(rows.tolist(), self.pairs[rows].tolist(), strict=True):
            found[row] = names[first], names[second]
        return found

    @functools.cached_property
    def clearance(self) -> Array:
        """Metres between the nearest pair that is checked, whatever the margin. It is 0 where they touch."""
        return nearest_pairs(self.stage.world, self.states, True, self.threads)[1]


def no_pairs(count: int) -> Array:
    pairs = np.empty(count, object)
    pairs.fill(())
    return pairs


class ChainCollisions:
    """`whole_tips` are those whose targets leave no axis free. `locked` may name joints off the chains."""

    def __init__(
        self,
        robot: Robot,
        base: str,
        base_joints: Sequence[Joint],
        chains: Chains,
        whole_tips: Sequence[str],
        locked: Mapping[str, float],
    ) -> None:
        branches = {
            name: number
            for number, tips in enumerate(chains.independent_tips())
            for name, variable in chains.subset(tips).variables.items()
            if variable.lower < variable.upper
        }
        self.checker = checker = Checker(robot, base, base_joints, branches)
        self._columns = np.array([checker.columns[name] for name in chains.variables], np.int64)
        self._rest = checker.skeleton.rest[None].copy()
        for name, position in {**checker.shapes.rest, **locked}.items():
            if name in checker.columns:
                self._rest[0, checker.columns[name]] = position
        self.held_names = tuple(name for name in checker.columns if name not in chains.variables and name not in locked)
        segments = checker.skeleton.segments
        targets_are_in_the_scene = bool(base_joints) or not checker.branches_between(segments[base], ROOT)
        self._anchors = [ROOT, *(segments[tip] for tip in whole_tips if targets_are_in_the_scene)]
        self._last = self._at_rest(checker.stage(None), None)

    def surroundings(
        self, scene: Scene | Snapshot | None, count: int, sources: Sequence[Any], base_poses: Array | None = None
    ) -> Surroundings:
        """Joints off the chains take their values from the last of the `sources` that is a mapping and names them."""
        last, stage = self._last, self.checker.stage(scene)
        if stage is not last.stage:
            last = self._last = self._at_rest(stage, last)
        if base_poses is None and all(source is None or type(source) is np.ndarray for source in sources):
            return last
        named = {
            name: source[name]
            for source in sources
            if isinstance(source, Mapping)
            for name in self.held_names
            if name in source
        }
        values = {name: as_floats(value, f"joint {name!r}").reshape(-1) for name, value in named.items()}
        is_shared = base_poses is None and all(len(value) == 1 for value in values.values())
        states = self._rest.repeat(1 if is_shared else count, axis=0)
        for name, value in values.items():
            if len(value) not in (1, count) or not np.isfinite(value).all():
                raise InputError(f"joint {name!r} needs one finite position, or one for each of {count} rows")
            states[:, self.checker.columns[name]] = value
        if base_poses is not None:
            states[:, :POSE_SIZE] = base_poses
        return last._replace(states=states)

    def _at_rest(self, stage: Stage, last: Surroundings | None) -> Surroundings:
        if last and last.stage.links is stage.links:
            return last._replace(stage=stage)
        between, segments = self.checker.branches_between, self.checker.skeleton.segments
        is_pinned = [any(not between(segments[link], anchor) for anchor in self._anchors) for link in stage.links]
        return Surroundings(stage, self._rest, self._columns, np.array(is_pinned, np.uint8))
