"""Requests for inverse and forward kinematics, and their replies."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from robokit_ros.errors import InputError
from robokit_ros.ik.result import IKResult
from robokit_ros.ik.solver import IKSolver
from robokit_ros.lanes.jit import Array
from robokit_ros.optimizers.summary import Summary
from robokit_ros.requests.fields import rows, shared_or_each
from robokit_ros.requests.records import Flat, Request
from robokit_ros.robot.model import Robot

ANY, NEAREST, DISTINCT, SEQUENCE = range(4)
MAX_TIPS = 32


class ChainKey(NamedTuple):
    """The part of the robot that a request is about, as a value under which its solver is cached."""

    base: str = ""
    tips: tuple[str, ...] = ()
    tools: tuple[float, ...] = ()
    free_axes: tuple[str, ...] = ()
    locked_names: tuple[str, ...] = ()
    locked_values: tuple[float, ...] = ()
    free_base: str = ""
    group: str = ""

    @classmethod
    def of(cls, source: Any) -> "ChainKey":
        """From anything with these fields, such as a message or a recording."""
        lists = (source.tips, source.tools, source.free_axes, source.locked_names, source.locked_values)
        return cls._make((source.base, *map(tuple, lists), source.free_base, source.group))

    def solver(self, robot: Robot, **options: Any) -> IKSolver:
        if self.group:
            base, tips = robot.group(self.group)
            return self._replace(base=self.base or base, tips=self.tips or tips, group="").solver(robot, **options)
        if options.get("collisions"):  # as a keyword it would insist on the meshes
            del options["collisions"]
        if not self.base or not 0 < len(self.tips) <= MAX_TIPS:
            raise InputError(
                f"name a base and 1 to {MAX_TIPS} tips, or a group, in the request or as the parameters ik.base, "
                "ik.tips or ik.group"
            )
        if len(self.locked_names) != len(self.locked_values):
            raise InputError(
                f"there are {len(self.locked_names)} locked_names but {len(self.locked_values)} locked_values"
            )
        if len(self.free_axes) not in (0, 1, len(self.tips)):
            raise InputError(f"there are {len(self.tips)} tips but {len(self.free_axes)} entries in free_axes")
        return IKSolver(
            robot,
            self.base,
            self.tips,
            tool=shared_or_each(self.tools, "tools", 7),
            free_axes=self.free_axes[0]
            if len(self.free_axes) == 1
            else dict(zip(self.tips, self.free_axes, strict=False)),
            locked=dict(zip(self.locked_names, self.locked_values, strict=True)),
            free_base=self.free_base or None,
            **options,
        )


@dataclass
class IKRequest(Request):
    chain: ChainKey = field(default_factory=ChainKey)
    targets: Flat = ()
    joint_names: Sequence[str] = ()
    seeds: Flat = ()
    base_seeds: Flat = ()
    posture: Flat = ()
    mode: int = ANY
    count: int = 0
    max_step: float = 0.0
    with_quality: bool = False
    measured_names: Sequence[str] = ()  # joints off the chains, which the node fills in
    measured_positions: Flat = ()


class IKReply(NamedTuple):
    result: IKResult  # with one axis of rows
    tip_poses: Array
    quality: tuple[Array, Array] | None  # the limit margins and manipulabilities
    colliding: list[str]  # two names per row, unless none collides

    @classmethod
    def of(cls, result: IKResult, with_quality: bool) -> "IKReply":
        quality = (result.limit_margin, result.manipulability) if with_quality else None
        pairs = result.colliding.tolist() if result.collision_checked and not result.success.all() else []
        colliding = [name for pair in pairs for name in pair or ("", "")] if any(pairs) else []
        return cls(result, result.tip_poses, quality, colliding)

    @property
    def summaries(self) -> list[Summary]:
        return [self.result.summary]


@dataclass
class ForwardRequest(Request):
    chain: ChainKey = field(default_factory=ChainKey)
    joint_names: Sequence[str] = ()
    positions: Flat = ()


class ForwardReply(NamedTuple):
    joint_names: Sequence[str]
    tip_poses: Array
    summaries: Sequence[Summary] = ()


def joint_values(solver: IKSolver, names: Sequence[str], flat: Any, field: str) -> Array | None:
    """A field whose columns are `names`, as rows in the solver's order; None if it is empty."""
    if not len(flat):
        return None
    if not len(names) or tuple(names) == solver.joint_names:
        return rows(flat, field, len(solver.joint_names))
    if len(set(names)) < len(names):
        raise InputError(f"joint_names must name each column of {field} once")
    return solver.joint_rows(dict(zip(names, rows(flat, field, len(names)).T, strict=True)), field)


def names_other_joints(solver: IKSolver, request: IKRequest) -> bool:
    return len(request.joint_names) > len(solver.joint_names)


def read_targets(request: IKRequest, tips: int) -> Array:
    targets = rows(request.targets, "targets", tips, 7)
    if not len(targets):
        raise InputError("targets is empty")
    return targets


def solve_ik(
    solver: IKSolver, request: IKRequest, targets: Array, part: slice = slice(None), **options: Any
) -> IKResult:
    """Solve a request, or only the problems in `part`."""
    if request.mode > SEQUENCE:
        raise InputError(f"mode {request.mode} is not one of the message's constants")
    if request.mode == SEQUENCE:
        targets = rows(targets, "targets", int(request.count), *targets.shape[1:])

    def own(values: Array | None, name: str) -> Array | None:
        if values is not None and len(values) not in (1, len(targets)):
            raise InputError(f"{name} has {len(values)} rows for {len(targets)} problems; give one, or one each")
        return None if values is None else values[0] if len(values) == 1 else values[part]

    posture = own(joint_values(solver, request.joint_names, request.posture, "posture"), "posture")
    seed = own(joint_values(solver, request.joint_names, request.seeds, "seeds"), "seeds")
    options["joint_state"] = dict(zip(request.measured_names, request.measured_positions, strict=True))
    if len(request.seeds) and names_other_joints(solver, request):
        seeds = own(rows(request.seeds, "seeds", len(request.joint_names)), "seeds")
        options["joint_state"] |= dict(zip(request.joint_names, np.transpose(seeds), strict=True))  # type: ignore[arg-type]
    if len(request.base_seeds):
        size = 3 if solver.free_base and solver.free_base.is_planar else 7
        options["base_seed"] = own(rows(request.base_seeds, "base_seeds", size), "base_seeds")
    if request.mode == ANY:
        return solver.solve(targets[part], seed, posture=posture, **options)
    if posture is not None:
        raise InputError("posture goes with mode ANY only")
    if request.mode == NEAREST:
        return solver.solve_nearest(targets[part], seed, **options)
    if request.mode == DISTINCT:
        return solver.solve_distinct(targets[part], int(request.count), seed, **options)
    return solver.solve_sequences(targets[part], request.max_step, seed, **options)
