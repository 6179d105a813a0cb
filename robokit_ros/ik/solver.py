"""The public IK solver."""

import threading
import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from robokit_ros.backends.base import Backend
from robokit_ros.backends.registry import select_backend
from robokit_ros.errors import InputError
from robokit_ros.ik import schedule
from robokit_ros.ik.chains import build_chains
from robokit_ros.ik.goals import FreeAxes, axis_weights, tool_points
from robokit_ros.ik.kinematics import forward_kernel
from robokit_ros.ik.launcher import Launcher
from robokit_ros.ik.options import IKOptions
from robokit_ros.ik.result import IKResult
from robokit_ros.ik.robot import Robot
from robokit_ros.inputs import as_floats
from robokit_ros.lanes.jit import Array
from robokit_ros.lanes.primitives import namespace
from robokit_ros.optimizers.driver import describe
from robokit_ros.optimizers.watch import Watch

_GPU_BATCH = 2048  # targets from which `auto` prefers a GPU
_MAX_PLANS = 32


class _Plan(NamedTuple):
    """Everything that follows from a set of options."""

    options: IKOptions
    backend: Backend
    description: dict[str, str]
    branches: list[tuple[list[int], list[int], Launcher]]  # tips, joints, and their launcher


class IKSolver:
    """Solves for the joints between `base` and one or more `tips`. Safe to call from several threads.

    `tool` is the pose of the tool point in its tip's frame, (7,) or (tips, 7). `free_axes` names the axes of
    the target's frame that are left free (`x y z rx ry rz`), for all tips or by tip. `locked` holds joints
    at given positions. Other keywords are `IKOptions`.
    """

    def __init__(
        self,
        robot: Robot,
        base: str,
        tips: str | Sequence[str],
        *,
        tool: Any = None,
        free_axes: FreeAxes = (),
        locked: Mapping[str, float] | None = None,
        **options: Any,
    ) -> None:
        self.robot, self.base, self.tips = robot, base, (tips,) if isinstance(tips, str) else tuple(tips)
        self.options = IKOptions().updated(options)
        self._chains = build_chains(robot, base, tool_points(self.tips, tool), locked or {}, [])
        self._weights = axis_weights(self.tips, free_axes)
        self.joint_names = tuple(self._chains.variables)
        limits = np.array([(v.lower, v.upper, v.velocity) for v in self._chains.variables.values()])
        self.lower, self.upper, self.velocity_limits = limits.reshape(-1, 3).T
        self._tables = self._chains.tables()
        self._plans: dict[Any, _Plan] = {}

    def solve(
        self, targets: Any, seed: Any = None, *, cancel: threading.Event | None = None, **options: Any
    ) -> IKResult:
        """Solve (B, tips, 7) poses in the base frame; with one tip also (B, 7) or (7,).

        `seed` is (dof,), (B, dof) or a mapping from joint names; by default the middle of the limits.
        Keywords override the solver's options for this call.
        """
        started = time.perf_counter()
        is_tensor = type(targets) is not np.ndarray and namespace(targets) is not np
        targets = self._shaped_targets(targets if is_tensor else as_floats(targets, "targets"))
        plan = self._plan(options, targets, is_tensor)
        backend, time_limit = plan.backend, plan.options.time_limit
        watch = Watch(time_limit, cancel) if time_limit or cancel else None
        with backend.solving():
            seeds = None if seed is None else backend.asarray(self.joint_rows(seed, "seed", len(targets)))
            if len(plan.branches) == 1:
                table, traces = plan.branches[0][2].launch(backend.asarray(targets), seeds, watch)
            else:
                table, traces = self._solve_branches(plan, backend.asarray(targets), seeds, watch)
            if not is_tensor and backend.xp is not np:
                table = self._on_host(backend, table)
        return IKResult(self.joint_names, table, time.perf_counter() - started, plan.description, traces)

    def forward(self, positions: Any) -> Array:
        """The (B, tips, 7) poses of the tool points in the base frame, for (dof,) or (B, dof) positions."""
        return self._kinematics(positions, with_jacobians=False)[0]

    def jacobian(self, positions: Any) -> Array:
        """(B, tips, 6, dof): each tool point's linear and angular velocity in the base frame, per joint speed."""
        return self._kinematics(positions, with_jacobians=True)[1].swapaxes(-1, -2)

    def joint_rows(self, values: Any, name: str, count: int | None = None) -> Array:
        """Joint values as (1, dof) or (count, dof). A mapping may be in any order and name other joints too."""
        if type(values) is not np.ndarray:
            if isinstance(values, Mapping):
                if missing := [joint for joint in self.joint_names if joint not in values]:
                    raise InputError(f"{name} lacks joint {', '.join(map(repr, missing))}")
                values = as_floats([values[joint] for joint in self.joint_names], name).T
            elif namespace(values) is np:
                values = as_floats(values, name)
        rows, dof = values[None] if values.ndim == 1 else values, len(self.joint_names)
        if rows.ndim != 2 or rows.shape[1] != dof or (count is not None and len(rows) not in (1, count)):
            raise InputError(f"{name} must have shape ({dof},) or ({count or 'B'}, {dof}), got {tuple(values.shape)}")
        return rows

    def _shaped_targets(self, targets: Array) -> Array:
        shape, tips = targets.shape, len(self.tips)
        if shape[-2:] == (tips, 7) and len(shape) <= 3 or (tips == 1 and shape[-1:] == (7,) and len(shape) <= 2):
            return targets.reshape(-1, tips, 7)
        raise InputError(f"targets must have shape (B, {tips}, 7), as x y z qx qy qz qw, got {tuple(shape)}")

    def _plan(self, changes: Mapping[str, Any], targets: Array, is_tensor: bool) -> _Plan:
        suits_gpu = len(targets) >= _GPU_BATCH
        key = (repr(changes) if changes else "", targets.device if is_tensor else None, suits_gpu)
        plan = self._plans.get(key)
        if plan is None:
            options = self.options.updated(changes)
            plan = self._make_plan(options, select_backend(options, targets, suits_gpu))
            if len(self._plans) >= _MAX_PLANS:
                self._plans.clear()
            self._plans[key] = plan
        return plan

    def _make_plan(self, options: IKOptions, backend: Backend) -> _Plan:
        branches = []
        for tips in self._chains.independent_tips():
            chains = self._chains.subset(tips)
            if not chains.variables:
                raise InputError(f"no joint moves link {self.tips[tips[0]]!r} relative to {self.base!r}")
            joints = [self.joint_names.index(name) for name in chains.variables]
            branches.append((tips, joints, Launcher(chains, self._weights[tips], options, backend)))
        return _Plan(options, backend, describe(options, backend), branches)

    def _solve_branches(
        self, plan: _Plan, targets: Array, seeds: Array | None, watch: Watch | None
    ) -> tuple[Array, Any]:
        """Branches that share no joint restart on their own, and their rows are merged."""
        backend = plan.backend
        table = backend.zeros(len(targets), schedule.POSITIONS + len(self.joint_names))
        costs, histories = [schedule.COST, schedule.INITIAL_COST], []
        for tips, joints, launcher in plan.branches:
            own_seeds = None if seeds is None else backend.asarray(seeds[:, joints])
            rows, traces = launcher.launch(backend.asarray(targets[:, tips]), own_seeds, watch)
            total_costs = table[:, costs] + rows[:, costs]
            # Every failure's status is above success's, so the worst of each column is its largest.
            head = slice(schedule.POSITIONS)
            table[:, head] = backend.xp.maximum(table[:, head], rows[:, head])
            table[:, costs] = total_costs
            table[:, [schedule.POSITIONS + joint for joint in joints]] = rows[:, schedule.POSITIONS :]
            if traces is not None:
                last = backend.to_numpy(rows[:, schedule.ITERATIONS]).astype(int)
                held = np.minimum(np.arange(traces.shape[1]), last[:, None])
                histories.append(np.take_along_axis(backend.to_numpy(traces), held[..., None], 1))
        if not histories:
            return table, None
        return table, np.concatenate([np.sum(histories, 0)[..., :1], np.max(histories, 0)[..., 1:]], -1)

    def _on_host(self, backend: Backend, table: Array) -> Array:
        table = backend.to_numpy(table).astype(float, copy=False)
        # float32 has no number between limits that are equal.
        np.clip(table[:, schedule.POSITIONS :], self.lower, self.upper, out=table[:, schedule.POSITIONS :])
        return table

    def _kinematics(self, positions: Any, with_jacobians: bool) -> tuple[Array, Array]:
        rows = self.joint_rows(positions, "positions")
        backend = select_backend(_KINEMATICS_OPTIONS, rows)
        poses = backend.empty(len(rows), len(self.tips), 7)
        jacobians = backend.zeros(len(rows) * with_jacobians, len(self.tips), len(self.joint_names), 6)
        geometry, structure = backend.asarray(self._tables[0]), backend.asarray(self._tables[1], "int32")
        backend.for_each(forward_kernel, len(rows), backend.asarray(rows), geometry, structure, poses, jacobians)
        return poses, jacobians


_KINEMATICS_OPTIONS = IKOptions(backend="auto")
