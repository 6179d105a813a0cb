"""Reads `Chain` and `IKProblem` messages."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from robokit_ros.errors import InputError
from robokit_ros.ik.result import IKResult
from robokit_ros.ik.solver import IKSolver
from robokit_ros.lanes.jit import Array
from robokit_ros.requests.fields import rows, shared_or_each
from robokit_ros.robot.model import Robot

ANY, NEAREST, DISTINCT, SEQUENCE = range(4)
MAX_TIPS = 32


class ChainKey(NamedTuple):
    """A `Chain` as a value, under which its solver is cached."""

    base: str
    tips: tuple[str, ...]
    tools: tuple[float, ...] = ()
    free_axes: tuple[str, ...] = ()
    locked_names: tuple[str, ...] = ()
    locked_values: tuple[float, ...] = ()
    free_base: str = ""

    @classmethod
    def of(cls, chain: Any, default_base: str = "", default_tips: Sequence[str] = ()) -> "ChainKey":
        lists = (chain.tools, chain.free_axes, chain.locked_names, chain.locked_values)
        return cls._make(
            (chain.base or default_base, tuple(chain.tips or default_tips), *map(tuple, lists), chain.free_base)
        )

    def solver(self, robot: Robot, **options: Any) -> IKSolver:
        if not self.base or not 0 < len(self.tips) <= MAX_TIPS:
            raise InputError(
                f"name a base and 1 to {MAX_TIPS} tips, in the request or as the parameters ik.base and ik.tips"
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


def joint_values(solver: IKSolver, names: Sequence[str], flat: Any, field: str) -> Array | None:
    """A field whose columns are `names`, as rows in the solver's order; None if it is empty."""
    if not len(flat):
        return None
    if not len(names) or tuple(names) == solver.joint_names:
        return rows(flat, field, len(solver.joint_names))
    if len(set(names)) < len(names):
        raise InputError(f"joint_names must name each column of {field} once")
    return solver.joint_rows(dict(zip(names, rows(flat, field, len(names)).T, strict=True)), field)


def read_targets(problem: Any, tips: int) -> Array:
    targets = rows(problem.targets, "targets", tips, 7)
    if not len(targets):
        raise InputError("targets is empty")
    return targets


def solve_ik(solver: IKSolver, problem: Any, targets: Array, part: slice = slice(None), **options: Any) -> IKResult:
    """Solve a request, or only the problems in `part`."""
    if problem.mode > SEQUENCE:
        raise InputError(f"mode {problem.mode} is not one of the message's constants")
    if problem.mode == SEQUENCE:
        targets = rows(targets, "targets", int(problem.count), *targets.shape[1:])

    def own(values: Array | None, name: str) -> Array | None:
        if values is not None and len(values) not in (1, len(targets)):
            raise InputError(f"{name} has {len(values)} rows for {len(targets)} problems; give one, or one each")
        return None if values is None else values[0] if len(values) == 1 else values[part]

    posture = own(joint_values(solver, problem.joint_names, problem.posture, "posture"), "posture")
    seed = own(joint_values(solver, problem.joint_names, problem.seeds, "seeds"), "seeds")
    if len(problem.base_seeds):
        size = 3 if solver.free_base and solver.free_base.is_planar else 7
        options["base_seed"] = own(rows(problem.base_seeds, "base_seeds", size), "base_seeds")
    if problem.mode == ANY:
        return solver.solve(targets[part], seed, posture=posture, **options)
    if posture is not None:
        raise InputError("posture goes with mode ANY only")
    if problem.mode == NEAREST:
        return solver.solve_nearest(targets[part], seed, **options)
    if problem.mode == DISTINCT:
        return solver.solve_distinct(targets[part], int(problem.count), seed, **options)
    return solver.solve_sequences(targets[part], problem.max_step, seed, **options)
