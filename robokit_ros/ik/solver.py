"""The public IK solver."""

import math
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from robokit_ros.collision.robot_shapes import robot_shapes
from robokit_ros.collision.scene import Scene, Snapshot
from robokit_ros.errors import InputError
from robokit_ros.ik.chain_solver import ChainSolver
from robokit_ros.ik.collisions import ChainCollisions, Check, Surroundings
from robokit_ros.ik.free_base import FreeBase
from robokit_ros.ik.goals.arguments import FreeAxes, axis_weights, shaped_targets, tool_points
from robokit_ros.ik.kernel.tables import POSITIONS
from robokit_ros.ik.modes import Search
from robokit_ros.ik.options import IKOptions
from robokit_ros.ik.result import IKResult
from robokit_ros.inputs import as_floats, on_host
from robokit_ros.lanes.jit import Array
from robokit_ros.lanes.libraries import is_tensor, library_of
from robokit_ros.lanes.threads import CORES
from robokit_ros.lie.groups import SE3
from robokit_ros.optimizers.watch import Watch
from robokit_ros.options import Spec
from robokit_ros.robot.chains import build_chains
from robokit_ros.robot.mesh_files import MissingGeometry
from robokit_ros.robot.model import Robot

_COUNT = Spec(int, "", minimum=1, maximum=256)
_SEPARATION = Spec(float, "", minimum=0, exclusive=True)


class IKSolver:
    """Solves for the joints between `base` and one or more `tips`. Safe to call from several threads.

    `tool` is the pose of the tool point in its tip's frame, (7,) or (tips, 7). `free_axes` names the axes of
    the target's frame that are left free (`x y z rx ry rz`), for all tips or by tip. `locked` holds joints
    at given positions. With `free_base` ("planar" or "spatial") targets are in the world, and the pose of
    `base` is solved for too. A `group` of the SRDF stands for a base and its tips.

    Solutions are free of collisions, of the robot with itself and with the `scene`. Joints off the chains are where
    `locked`, a seed by name or a call's `joint_state` puts them, and else at `rest_pose`.
    Other keywords are `IKOptions`; each solve takes them as well, and `cancel`, `scene` and `joint_state`.
    """

    def __init__(
        self,
        robot: Robot,
        base: str = "",
        tips: str | Sequence[str] = (),
        *,
        group: str = "",
        scene: Scene | None = None,
        tool: Any = None,
        free_axes: FreeAxes = (),
        locked: Mapping[str, float] | None = None,
        free_base: str | None = None,
        **options: Any,
    ) -> None:
        if not isinstance(robot, Robot):
            raise InputError(f"robot must be a Robot, got {type(robot).__name__}; `Robot.load` reads a URDF")
        if not isinstance(scene, Scene | None):
            raise InputError(f"scene must be a Scene, got {type(scene).__name__}; `Scene.load` reads a file")
        if group:
            group_base, group_tips = robot.group(group)
            base, tips = base or group_base, tips or group_tips
        self.scene, self._locked = scene, dict(locked or {})
        self.robot, self.base, self.tips = robot, base, (tips,) if isinstance(tips, str) else tuple(tips)
        self.options = IKOptions().updated(options)
        self.free_base = FreeBase(free_base) if free_base else None
        base_joints = self.free_base.joints if self.free_base else []
        chains = build_chains(robot, base, tool_points(self.tips, tool), self._locked, base_joints)
        self.core = ChainSolver(chains, self.tips, axis_weights(self.tips, free_axes), self.options)
        self._joints = joints = slice(len(base_joints), None)
        self.joint_names = tuple(chains.variables)[joints]
        self.lower, self.upper = self.core.lower[joints], self.core.upper[joints]
        self.velocity_limits, self.default_seed = self.core.velocity_limits[joints], self.core.middle[joints]
        self._collisions: ChainCollisions | None = None
        self.unchecked_because = ""  # why the robot's geometry could not be loaded
        if scene is not None:
            scene.serve(robot)
        if self.options.collisions:
            self._load_collisions(is_required=scene is not None or "collisions" in options)

    def solve(
        self,
        targets: Any,
        seed: Any = None,
        *,
        posture: Any = None,
        base_seed: Any = None,
        cancel: threading.Event | None = None,
        scene: Scene | Snapshot | None = None,
        joint_state: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> IKResult:
        """Find any solution for (B, tips, 7) poses in the base frame; with one tip also (B, 7) or (7,).

        `seed` is (dof,), (B, dof) or a mapping from joint names; by default the middle of the limits.
        `posture`, in the same forms, is approached as far as the goal leaves room.
        """
        if posture is not None or self.free_base or base_seed is not None:
            options |= {"base_seed": base_seed, "cancel": cancel, "scene": scene, "joint_state": joint_state}
            if posture is None:
                return self._search(Search.any, targets, seed, **options)

            def approach(search: Search, targets: Array, seeds: Array) -> Array:
                return search.with_posture(targets, seeds, self._variable_rows(posture, "posture", len(seeds)))

            self.joint_rows(posture, "posture")  # so that its error is not taken for the seed's
            return self._search(approach, targets, posture if seed is None else seed, **options)
        started = time.perf_counter()
        targets = shaped_targets(targets, len(self.tips))
        watch = self._watch(options, cancel) if options or cancel or self.options.time_limit else None
        plan = self.core.plan(options, targets)
        seeds = None if seed is None else self.joint_rows(seed, "seed", len(targets))
        around = self.surroundings(scene, len(targets), (joint_state, seed)) if plan.options.collisions else None
        table, traces = self.core.run(plan, targets, seeds, watch, None, around)
        seconds = time.perf_counter() - started
        return IKResult(self.joint_names, table, seconds, plan.description, self, traces, None, around)

    def solve_nearest(self, targets: Any, seed: Any = None, **options: Any) -> IKResult:
        """Of the solutions from many starts, the one nearest the seed."""
        return self._search(Search.nearest, targets, seed, **options)

    def solve_distinct(
        self, targets: Any, count: int, seed: Any = None, separation: float = 0.1, **options: Any
    ) -> IKResult:
        """Up to `count` solutions per target, nearest first, as (B, count) rows of which `success` marks the real.

        Any two differ by at least `separation` in some joint, whole turns aside.
        """
        limits = _COUNT.checked("count", count), _SEPARATION.checked("separation", separation)
        return self._search(lambda search, *batch: search.distinct(*batch, *limits), targets, seed, **options)

    def solve_sequences(self, waypoints: Any, max_step: Any = 0.5, seed: Any = None, **options: Any) -> IKResult:
        """Solve (B, W, tips, 7) or (B, W, 7) waypoints so that no joint moves more than `max_step` between two.

        The rows are (B, W). A sequence can be executed if `success.all(axis=1)`.
        """
        shape, steps = np.shape(waypoints), as_floats(max_step, "max_step")
        if not (shape[2:] == (len(self.tips), 7) or (shape[2:] == (7,) and len(self.tips) == 1)) or not shape[1]:
            raise InputError(f"waypoints must have shape (B, W, {len(self.tips)}, 7), got {tuple(shape)}")
        if steps.shape not in [(), self.lower.shape] or not (steps > 0).all():
            raise InputError(f"max_step must be a positive number, or one for each of {len(self.lower)} joints")
        all_steps = np.full(len(self.core.lower), steps.max())
        all_steps[self._joints] = steps

        def follow(search: Search, targets: Array, seeds: Array) -> Array:
            return search.sequences(targets.reshape(shape[:2]), seeds, all_steps)

        return self._search(follow, waypoints, seed, is_sequence=True, **options)

    def check(
        self,
        positions: Any,
        *,
        base_poses: Any = None,
        scene: Scene | Snapshot | None = None,
        joint_state: Mapping[str, Any] | None = None,
    ) -> Check:
        """Which of these configurations are free. They take the forms of a seed; a free base stands at `base_poses`."""
        self._load_collisions(is_required=True)
        rows = as_floats(self.joint_rows(positions, "positions"), "positions")
        frames = None
        if base_poses is not None:
            if not self.free_base:
                raise InputError("base_poses needs a solver with a free_base")
            frames = self.free_base.given_poses(base_poses, "base_poses", len(rows))
        around = self.surroundings(scene, len(rows), (joint_state, positions), frames)
        assert around is not None
        return Check.of(around.stage, around.states_at(self._kinematic_rows(rows)), self.options.threads or CORES)

    @property
    def disabled_pairs(self) -> dict[tuple[str, ...], str]:
        """The pairs of links that can move against each other yet are never checked, each with the reason."""
        collisions = self._load_collisions(is_required=True)
        assert collisions is not None
        return {tuple(sorted(pair)): reason for pair, reason in collisions.checker.shapes.disabled.items()}

    @property
    def rest_pose(self) -> dict[str, float]:
        """Where a check takes the joints off the chains to be, unless it is told."""
        return {name: robot_shapes(self.robot, self.base).rest[name] for name in self.held_names}

    @property
    def held_names(self) -> tuple[str, ...]:
        """The joints off the chains whose positions a check takes from a seed or `joint_state`."""
        return self._collisions.held_names if self._collisions else ()

    def surroundings(
        self, scene: Scene | Snapshot | None, count: int, sources: Sequence[Any], base_poses: Array | None = None
    ) -> Surroundings | None:
        """What one call checks against, or None if there is no geometry and nothing asks for it."""
        scene = self.scene if scene is None else scene
        collisions = self._collisions or self._load_collisions(is_required=scene is not None)
        return collisions.surroundings(scene, count, sources, base_poses) if collisions else None

    def _load_collisions(self, is_required: bool) -> ChainCollisions | None:
        if self._collisions is None and (is_required or not self.unchecked_because):
            whole_tips = [tip for tip, weights in zip(self.tips, self.core.weights, strict=True) if weights.all()]
            base_joints = self.free_base.joints if self.free_base else []
            try:
                self._collisions = ChainCollisions(
                    self.robot, self.base, base_joints, self.core.chains, whole_tips, self._locked
                )
            except MissingGeometry as error:
                if is_required or (self.robot.needs_meshes and self.robot.collisions):
                    raise
                self.unchecked_because = str(error)
        return self._collisions

    def forward(self, positions: Any) -> Array:
        """The (B, tips, 7) poses of the tool points in the base frame, for (dof,) or (B, dof) positions."""
        return self.core.kinematics(self._kinematic_rows(positions))[0]

    def jacobian(self, positions: Any) -> Array:
        """(B, tips, 6, dof): each tool point's linear and angular velocity in the base frame, per joint speed."""
        return self.core.kinematics(self._kinematic_rows(positions), True)[1].swapaxes(-1, -2)[..., self._joints]

    def joint_rows(self, values: Any, name: str, count: int | None = None) -> Array:
        """Joint values as (1, dof) or (count, dof). A mapping may be in any order and name other joints too."""
        if type(values) is not np.ndarray:
            if isinstance(values, Mapping):
                if missing := [joint for joint in self.joint_names if joint not in values]:
                    raise InputError(f"{name} lacks joint {', '.join(map(repr, missing))}")
                values = as_floats([on_host(values[joint]) for joint in self.joint_names], name).T
            elif not is_tensor(values):
                values = as_floats(values, name)
        rows, dof = values[None] if values.ndim == 1 else values, len(self.joint_names)
        if rows.ndim != 2 or rows.shape[1] != dof or (count is not None and len(rows) not in (1, count)):
            raise InputError(f"{name} must have shape ({dof},) or ({count or 'B'}, {dof}), got {tuple(values.shape)}")
        return rows

    def _watch(self, options: dict[str, Any], cancel: threading.Event | None) -> Watch | None:
        """Take the time limit out of the options: it differs from call to call, and needs no plan of its own."""
        limit = options.pop("time_limit", self.options.time_limit)
        if type(limit) is not float or not 0.0 <= limit < math.inf:  # the full check takes a tenth of a solve
            limit = IKOptions.spec("time_limit").checked("time_limit", limit)
        return Watch(limit, cancel) if limit or cancel else None

    def _kinematic_rows(self, positions: Any) -> Array:
        rows = self.joint_rows(positions, "positions")
        return self._variable_rows(rows, "positions", len(rows)) if self.free_base else rows

    def _variable_rows(self, joints: Any, name: str, count: int) -> Array:
        rows = np.tile(self.core.middle, (count, 1))
        if joints is not None:
            rows[:, self._joints] = as_floats(self.joint_rows(joints, name, count), name)
        return rows

    @np.errstate(all="ignore")  # a bad target is its own row's status
    def _search(
        self,
        method: Callable[..., Array],
        given: Any,
        seed: Any,
        *,
        is_sequence: bool = False,
        base_seed: Any = None,
        cancel: threading.Event | None = None,
        scene: Scene | Snapshot | None = None,
        joint_state: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> IKResult:
        """Run one of the searches, on the host and relative to the base's seed."""
        started, tips = time.perf_counter(), len(self.tips)
        targets = as_floats(given, "targets")
        waypoint_count = targets.shape[1] if is_sequence else 1
        targets = shaped_targets(targets.reshape(-1, tips, 7) if is_sequence else targets, tips)
        watch = self._watch(options, cancel)
        count, plan = len(targets) // waypoint_count, self.core.plan(options, targets)
        if self.free_base:
            frames = self.free_base.seed_poses(
                base_seed, targets[::waypoint_count], self.core.kinematics(self.core.middle[None])[0]
            )
            targets = SE3.between(np.repeat(frames, waypoint_count, axis=0)[:, None], targets)
        elif base_seed is not None:
            raise InputError("base_seed needs a solver with a free_base")
        seeds, around = self._variable_rows(seed, "seed", count), None
        if plan.options.collisions:
            around = self.surroundings(scene, count, (joint_state, seed), frames if self.free_base else None)
        of_each_pose = around and around.take(np.arange(count).repeat(waypoint_count))
        table = method(Search(self.core, targets, of_each_pose, options, watch), np.arange(len(targets)), seeds)

        base_poses = None
        if self.free_base:
            offsets = slice(POSITIONS, POSITIONS + self._joints.start)
            base_poses = self.free_base.poses(frames if table.ndim == 2 else frames[:, None], table[..., offsets])
            table = np.delete(table, offsets, axis=-1)
        library = library_of(given)
        table, base_poses = (
            library.converted(table, given),
            None if base_poses is None else library.converted(base_poses, given),
        )
        return IKResult(
            self.joint_names, table, time.perf_counter() - started, plan.description, self, None, base_poses, around
        )
