"""What an IK solve returns."""

import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from robokit_ros.ik.kernel import schedule
from robokit_ros.ik.kernel.problem import ROTATION_WEIGHT
from robokit_ros.inputs import on_host
from robokit_ros.lanes.jit import Array
from robokit_ros.lanes.primitives import namespace
from robokit_ros.lie.groups import SE3, spatial
from robokit_ros.optimizers.status import CONVERGED_TOLERANCE
from robokit_ros.optimizers.summary import Summary

_AT_LIMIT = 1e-6
_SOLVED = np.array(CONVERGED_TOLERANCE)  # NumPy compares with this in half the time that a float takes


@dataclass(repr=False)
class IKResult:
    """One row per target; `solve_distinct` and `solve_sequences` add an axis.

    A failed row holds the closest configuration found, which must not be executed.
    The fields are views of one table, made when asked for, because a solve can take less time than slicing it.
    """

    joint_names: tuple[str, ...]
    table: Array  # the columns of `schedule`
    solve_time: float
    description: dict[str, str]
    solver: Any  # for the fields that need the robot; a client fills those in from the node's reply instead
    traces: Any = None
    base_poses: Array = None  # with a free base: (B, 7), or (B, 3) if it is planar

    def flat(self) -> "IKResult":
        """The same rows along one axis."""
        if self.table.ndim == 2:
            return self
        base_poses = None if self.base_poses is None else self.base_poses.reshape(-1, self.base_poses.shape[-1])
        return dataclasses.replace(self, table=self.table.reshape(-1, self.table.shape[-1]), base_poses=base_poses)

    @property
    def positions(self) -> Array:
        """(B, dof), in the order of `joint_names`, always within the limits."""
        return self.table[..., schedule.POSITIONS :]

    @property
    def success(self) -> Array:
        """(B,) whether forward kinematics of `positions` is within the tolerances."""
        return self.table[..., schedule.STATUS] == (_SOLVED if type(self.table) is np.ndarray else CONVERGED_TOLERANCE)

    @property
    def position_error(self) -> Array:
        """(B,) metres, of the worst tip."""
        return self.table[..., schedule.POSITION_ERROR] ** 0.5

    @property
    def orientation_error(self) -> Array:
        """(B,) radians, of the worst tip."""
        sine = self.table[..., schedule.ORIENTATION_ERROR] ** 0.5 / (2.0 * ROTATION_WEIGHT)
        return 2.0 * namespace(sine).arcsin(sine.clip(max=1.0))

    @property
    def out_of_reach(self) -> Array:
        """(B,) whether the target is provably farther away than the links are long."""
        return self.table[..., schedule.OUT_OF_REACH] > 0

    @property
    def attempt(self) -> Array:
        """(B,) which seed led to the result; 0 is the caller's."""
        return on_host(self.table[..., schedule.ATTEMPT]).astype(np.int64)

    @functools.cached_property
    def at_limit(self) -> Array:
        """(B, dof) NumPy: the joints that rest on a limit, which is often why a target failed."""
        return self._margins() <= _AT_LIMIT

    @functools.cached_property
    def limit_margin(self) -> Array:
        """(B,) NumPy: the least distance of a joint that is not locked from its limits."""
        return self._margins().min(axis=-1, where=self.solver.lower < self.solver.upper, initial=np.inf)

    def _margins(self) -> Array:
        positions = on_host(self.positions)
        return np.minimum(positions - self.solver.lower, self.solver.upper - positions)

    @functools.cached_property
    def tip_poses(self) -> Array:
        """(B, tips, 7) where the tool points really are, in the frame of the targets."""
        poses = self.solver.forward(self.positions.reshape(-1, len(self.joint_names)))
        poses = poses.reshape(*self.table.shape[:-1], *poses.shape[1:])
        return poses if self.base_poses is None else SE3.compose(spatial(on_host(self.base_poses))[..., None, :], poses)

    @functools.cached_property
    def manipulability(self) -> Array:
        """(B,) NumPy: the product of the singular values of the Jacobian over the joints that can move."""
        positions = np.nan_to_num(on_host(self.positions)).reshape(-1, len(self.joint_names))
        jacobians = self.solver.jacobian(positions)[..., self.solver.lower < self.solver.upper]
        stacked = jacobians.reshape(len(positions), 6 * jacobians.shape[1], jacobians.shape[-1])
        return np.linalg.svd(stacked, compute_uv=False).prod(axis=-1).reshape(self.table.shape[:-1])

    @functools.cached_property
    def summary(self) -> Summary:
        """In NumPy arrays. Iterations and trace are those of the descent that gave the result."""
        table = on_host(self.table[..., : schedule.POSITIONS]).astype(float, copy=False)
        iterations = table[..., schedule.ITERATIONS].astype(np.int64)
        trace = None
        if self.traces is not None:
            trace = [on_host(rows[: count + 1]) for rows, count in zip(self.traces, iterations, strict=True)]
        columns = (schedule.INITIAL_COST, schedule.COST, schedule.GRADIENT_NORM, schedule.DAMPING)
        initial_cost, final_cost, gradient_norm, damping = (table[..., column] for column in columns)
        status = table[..., schedule.STATUS].astype(np.uint8)
        return Summary(
            status,
            iterations,
            initial_cost,
            final_cost,
            gradient_norm,
            damping,
            self.solve_time,
            trace=trace,
            **self.description,
        )


def concatenate(parts: Sequence[IKResult]) -> IKResult:
    """Join NumPy results of one solver."""
    joined: dict[str, Any] = {
        name: None if getattr(parts[0], name) is None else np.concatenate([getattr(part, name) for part in parts])
        for name in ("table", "traces", "base_poses")
    }
    return dataclasses.replace(parts[0], solve_time=sum(part.solve_time for part in parts), **joined)
