"""What an IK solve returns."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from robokit_ros.ik import schedule
from robokit_ros.ik.problem import ROTATION_WEIGHT
from robokit_ros.lanes.jit import Array
from robokit_ros.lanes.primitives import namespace
from robokit_ros.optimizers.status import CONVERGED_TOLERANCE
from robokit_ros.optimizers.summary import Summary


def to_host(array: Array) -> Array:
    return array if isinstance(array, np.ndarray) else array.cpu().numpy()


@dataclass
class IKResult:
    """One row per target. A failed row holds the closest configuration found, which must not be executed.

    The fields are views of one table, made when asked for, because a solve can take less time than slicing it.
    """

    joint_names: tuple[str, ...]
    table: Array  # the columns of `schedule`
    solve_time: float
    description: dict[str, str]
    traces: Any = None

    @property
    def positions(self) -> Array:
        """(B, dof), in the order of `joint_names`, always within the limits."""
        return self.table[:, schedule.POSITIONS :]

    @property
    def success(self) -> Array:
        """(B,) whether forward kinematics of `positions` is within the tolerances."""
        return self.table[:, schedule.STATUS] == CONVERGED_TOLERANCE

    @property
    def position_error(self) -> Array:
        """(B,) metres, of the worst tip."""
        return self.table[:, schedule.POSITION_ERROR] ** 0.5

    @property
    def orientation_error(self) -> Array:
        """(B,) radians, of the worst tip."""
        sine = self.table[:, schedule.ORIENTATION_ERROR] ** 0.5 / (2.0 * ROTATION_WEIGHT)
        return 2.0 * namespace(sine).arcsin(sine.clip(max=1.0))

    @property
    def out_of_reach(self) -> Array:
        """(B,) whether the target is provably farther away than the links are long."""
        return self.table[:, schedule.OUT_OF_REACH] > 0

    @property
    def attempt(self) -> Array:
        """(B,) which seed led to the result; 0 is the caller's."""
        return to_host(self.table[:, schedule.ATTEMPT]).astype(np.int64)

    @functools.cached_property
    def summary(self) -> Summary:
        """In NumPy arrays. Iterations and trace are those of the descent that gave the result."""
        table = to_host(self.table[:, : schedule.POSITIONS]).astype(float, copy=False)
        iterations = table[:, schedule.ITERATIONS].astype(np.int64)
        trace = None
        if self.traces is not None:
            trace = [to_host(rows[: count + 1]) for rows, count in zip(self.traces, iterations, strict=True)]
        columns = (schedule.INITIAL_COST, schedule.COST, schedule.GRADIENT_NORM, schedule.DAMPING)
        initial_cost, final_cost, gradient_norm, damping = (table[:, column] for column in columns)
        status = table[:, schedule.STATUS].astype(np.uint8)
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
