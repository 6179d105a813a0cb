"""What an IK solve returns."""

import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from robokit_ros.ik.collisions import Check, Surroundings, no_pairs
from robokit_ros.ik.goals.pose import ROTATION_WEIGHT
from robokit_ros.ik.kernel import tables
from robokit_ros.inputs import on_host
from robokit_ros.lanes.jit import Array
from robokit_ros.lanes.primitives import namespace
from robokit_ros.lie.groups import SE3, spatial
from robokit_ros.optimizers.status import COLLISION, CONVERGED_TOLERANCE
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
    table: Array  # the columns of `kernel.tables`
    solve_time: float
    description: dict[str, str]
    solver: Any  # for the fields that need the robot; None in a result from a node, which comes with those
    traces: Any = None
    base_poses: Array | None = None  # with a free base: (B, 7), or (B, 3) if it is planar
    surroundings: Surroundings | None = None  # if collisions were checked

    @classmethod
    def from_fields(
        cls, joint_names: Sequence[str], summary: Summary, positions: Array, out_of_reach: Array, **others: Any
    ) -> "IKResult":
        """A result that was solved elsewhere. `others` are the fields that are otherwise worked out when asked for."""
        table = np.full((*positions.shape[:-1], tables.POSITIONS + positions.shape[-1]), -1.0)
        table[..., tables.STATUS], table[..., tables.OUT_OF_REACH] = summary.status, out_of_reach
        table[..., tables.POSITIONS :] = positions
        result = cls(tuple(joint_names), table, summary.solve_time, {}, None)
        vars(result).update(others, summary=summary)
        return result

    def flat(self) -> "IKResult":
        """The same rows along one axis."""
        if self.table.ndim == 2:
            return self
        base_poses = None if self.base_poses is None else self.base_poses.reshape(-1, self.base_poses.shape[-1])
        flat = dataclasses.replace(self, table=self.table.reshape(-1, self.table.shape[-1]), base_poses=base_poses)
        for name in vars(self).keys() - vars(flat).keys():  # those that have been worked out
            value = getattr(self, name)
            if isinstance(value, Summary):
                value = value.reshaped((-1,))
            setattr(flat, name, value.reshape(-1, *value.shape[2:]) if hasattr(value, "shape") else value)
        return flat

    @property
    def positions(self) -> Array:
        """(B, dof), in the order of `joint_names`, always within the limits."""
        return self.table[..., tables.POSITIONS :]

    @property
    def success(self) -> Array:
        """(B,) whether forward kinematics of `positions` is within the tolerances, and free if `collision_checked`."""
        return self.table[..., tables.STATUS] == (_SOLVED if type(self.table) is np.ndarray else CONVERGED_TOLERANCE)

    @functools.cached_property
    def collision_checked(self) -> bool:
        return self.surroundings is not None

    @functools.cached_property
    def colliding(self) -> Array:
        """(B,) NumPy: for a row that failed by a collision the two links or objects, as a tuple, and else ()."""
        table = on_host(self.table).reshape(-1, self.table.shape[-1])
        found, rows = no_pairs(len(table)), np.flatnonzero(table[:, tables.STATUS] >= COLLISION)
        if self.surroundings and len(rows):
            stage, states, columns, _ = self.surroundings
            states = states[rows * len(states) // len(table)]
            states[:, columns[-len(self.joint_names) :]] = table[rows, tables.POSITIONS :]
            if self.base_poses is not None:  # the offsets that led to them are zero in the states
                states[:, : SE3.size] = spatial(on_host(self.base_poses)).reshape(-1, SE3.size)[rows]
            found[rows] = Check.of(stage, states, threads=1).colliding
        return found.reshape(self.table.shape[:-1])

    @functools.cached_property
    def position_error(self) -> Array:
        """(B,) metres, of the worst tip."""
        return self.table[..., tables.POSITION_ERROR] ** 0.5

    @functools.cached_property
    def orientation_error(self) -> Array:
        """(B,) radians, of the worst tip."""
        sine = self.table[..., tables.ORIENTATION_ERROR] ** 0.5 / (2.0 * ROTATION_WEIGHT)
        return 2.0 * namespace(sine).arcsin(sine.clip(max=1.0))

    @property
    def out_of_reach(self) -> Array:
        """(B,) whether the target is provably farther away than the links are long."""
        return self.table[..., tables.OUT_OF_REACH] > 0

    @property
    def attempt(self) -> Array:
        """(B,) which seed led to the result; 0 is the caller's. A node does not tell, and gives −1."""
        return on_host(self.table[..., tables.ATTEMPT]).astype(np.int64)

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
        table = on_host(self.table[..., : tables.POSITIONS]).astype(float, copy=False)
        iterations = table[..., tables.ITERATIONS].astype(np.int64)
        trace = None
        if self.traces is not None:
            trace = [on_host(rows[: count + 1]) for rows, count in zip(self.traces, iterations, strict=True)]
        columns = (tables.INITIAL_COST, tables.COST, tables.GRADIENT_NORM, tables.DAMPING)
        initial_cost, final_cost, gradient_norm, damping = (table[..., column] for column in columns)
        status = table[..., tables.STATUS].astype(np.uint8)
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
    result = dataclasses.replace(parts[0], solve_time=sum(part.solve_time for part in parts), **joined)
    result.colliding = np.concatenate([part.colliding for part in parts])
    return result
