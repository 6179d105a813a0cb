"""Follows a moving target, for teleoperation."""

import enum
import math
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from robokit_ros.collision.scene import Scene, Snapshot
from robokit_ros.errors import InputError
from robokit_ros.ik.chain_solver import Plan
from robokit_ros.ik.collisions import Check, Surroundings
from robokit_ros.ik.goals.arguments import shaped_targets
from robokit_ros.ik.kernel.launcher import Leash
from robokit_ros.ik.kernel.tables import COST, INITIAL_COST, POSITIONS, STATUS
from robokit_ros.ik.result import IKResult
from robokit_ros.ik.solver import IKSolver
from robokit_ros.inputs import as_floats
from robokit_ros.lanes.jit import Array
from robokit_ros.optimizers.status import COLLISION, CONVERGED_TOLERANCE, INVALID_INPUT, NO_PROGRESS
from robokit_ros.robot.chains import TURN

DEFAULT_VELOCITY = 1.0  # rad/s or m/s, for a joint whose URDF gives none
MAX_LEAD = 0.2  # radians or metres by which a command may run ahead of its measured joint
_SLACK_SHARE, _SLACK_RANGE = 0.01, (0.002, 0.02)  # of a joint's range: how far outside it a start is clamped
_NUDGE = 0.1  # of a step
_CHECKED_STEP, _MAX_CHECKS = 0.005, 1000  # radians or metres between the points of a step that are checked
_REAL_GAIN = 1e-7  # of the cost
# The damping's floor keeps a singular direction from being chased at full speed for a vanishing gain.
_TRACKING_OPTIONS = {"max_attempts": 1, "max_iterations": 30, "min_damping": 1e-6, "trace": False}


class TrackingState(enum.Enum):
    REACHED = "the target is reached"
    LAGGING = "moving towards the target at a velocity limit, or as fast as the measured joints follow"
    BLOCKED = "holding the closest pose: the target is beyond reach or behind a joint limit"
    COLLIDING = "holding still, since the next step would collide; or leaving a contact"
    INVALID = "holding still: the target has a NaN or a zero quaternion"


@dataclass(frozen=True)
class TrackingStep:
    positions: Array  # (dof,) the command, which is safe to send whatever the state
    state: TrackingState
    result: IKResult


class Tracker:
    """Never restarts, and moves no joint faster than its velocity limit, so commands never jump. It stops short of
    a collision.

    A joint that starts outside its soft limits moves inside them first.
    """

    def __init__(self, solver: IKSolver, positions: Any) -> None:
        if solver.free_base:
            raise InputError("tracking needs a fixed base")
        self.solver = solver
        self._velocities = np.where(np.isfinite(solver.velocity_limits), solver.velocity_limits, DEFAULT_VELOCITY)
        self._turns_freely = solver.core.is_periodic & (solver.upper - solver.lower >= TURN)
        self._slack = (_SLACK_SHARE * (solver.core.hard_upper - solver.core.hard_lower)).clip(*_SLACK_RANGE)
        self._unbounded = np.full(len(solver.lower), math.inf)
        self.reset(positions)

    def reset(self, positions: Any) -> None:
        """Go on from these joint positions, such as the measured ones."""
        self.positions = self._within_hard_limits(self._row(positions))

    def _row(self, positions: Any) -> Array:
        row = as_floats(self.solver.joint_rows(positions, "positions", 1), "positions")[0]
        if not np.isfinite(row).all():
            raise InputError("positions has a NaN or an infinity")
        return row

    def _within_hard_limits(self, row: Array) -> Array:
        lower, upper = self.solver.core.hard_lower, self.solver.core.hard_upper
        inside = row.clip(lower, upper)
        for joint in np.flatnonzero(abs(inside - row) > self._slack):
            raise InputError(
                f"joint {self.solver.joint_names[joint]!r} is at {row[joint]:.4g}, outside its limits "
                f"[{lower[joint]:.4g}, {upper[joint]:.4g}], so a command would jump; units are radians and metres"
            )
        return inside

    def step(
        self,
        target: Any,
        dt: float,
        measured: Any = None,
        *,
        scene: Scene | Snapshot | None = None,
        joint_state: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> TrackingStep:
        """Move towards a (7,) or (tips, 7) target for `dt` seconds, to at most `MAX_LEAD` from `measured` joints."""
        started, solver = time.perf_counter(), self.solver
        targets = shaped_targets(as_floats(target, "target"), len(solver.tips))
        if len(targets) != 1 or not 0 <= dt < math.inf:
            raise InputError(f"a step takes one target and a finite dt of 0 or more, got {len(targets)} and {dt}")
        plan = solver.core.plan(_TRACKING_OPTIONS | options | {"max_attempts": 1}, targets)
        lowest, highest = self._reach(dt, measured)
        leash = Leash(solver.lower.clip(lowest, highest), solver.upper.clip(lowest, highest), self._unbounded)
        table = self._move(plan, targets, (lowest + highest) / 2, (highest - lowest) / 2, leash)
        is_outside = np.count_nonzero((highest < solver.lower) | (lowest > solver.upper)) > 0
        if is_outside and table[0, STATUS] == CONVERGED_TOLERANCE:
            table[0, STATUS] = NO_PROGRESS
        around, positions = None, table[0, POSITIONS:].copy()
        if plan.options.collisions and (around := solver.surroundings(scene, 1, (joint_state, measured))):
            positions = self._without_collision(plan, around, targets, table)
        seconds = time.perf_counter() - started
        result = IKResult(solver.joint_names, table, seconds, plan.description, solver, None, None, around)
        if (status := table[0, STATUS]) == CONVERGED_TOLERANCE:
            state = TrackingState.REACHED
        elif status == COLLISION:
            state = TrackingState.COLLIDING
        elif status == INVALID_INPUT:
            state = TrackingState.INVALID
        else:
            margins = np.minimum(result.positions[0] - lowest, highest - result.positions[0])
            is_lagging = is_outside or ((margins <= _NUDGE * (highest - lowest)).any() and not result.out_of_reach[0])
            state = TrackingState.LAGGING if is_lagging else TrackingState.BLOCKED
        self.positions = positions
        return TrackingStep(positions.copy(), state, result)

    def _without_collision(self, plan: Plan, around: Surroundings, targets: Array, table: Array) -> Array:
        """The command. If the way to the table's row is not free, that row becomes the first point that collides."""
        wanted = table[0, POSITIONS:].copy()
        count = min(math.ceil(abs(wanted - self.positions).max() / _CHECKED_STEP), _MAX_CHECKS) + 1
        way = self.positions + (np.arange(1, count + 1) / count)[:, None] * (wanted - self.positions)
        is_free = Check.of(around.stage, around.states_at(np.vstack([self.positions, way])), threads=1).free
        if is_free[1:].all() or table[0, STATUS] == INVALID_INPUT:
            return wanted
        table[0, STATUS], table[0, POSITIONS:] = COLLISION, way[is_free[1:].argmin()]
        if is_free[0]:
            return self.positions
        # From a contact it moves only towards a target that is free on its branch.
        ahead, _ = self.solver.core.run(plan, targets, self.positions[None], None, None, around)
        is_leaving = ahead[0, STATUS] == CONVERGED_TOLERANCE and (is_free[1:] >= is_free[:-1]).all()
        return wanted if is_leaving else self.positions

    def _reach(self, dt: float, measured: Any) -> tuple[Array, Array]:
        """The lowest and highest positions that this step can command."""
        max_step = self._velocities * dt
        if measured is None:
            return self.positions - max_step, self.positions + max_step
        row = self._row(measured)
        if self._turns_freely.any():  # drivers report such joints within one turn
            row = row + TURN * np.rint((self.positions - row) / TURN) * self._turns_freely
        behind = self._within_hard_limits(row) - self.positions
        # The velocity limits win, so a command that is too far ahead comes back gradually.
        low, high = (behind - MAX_LEAD).clip(-max_step, max_step), (behind + MAX_LEAD).clip(-max_step, max_step)
        return self.positions + low, self.positions + high

    def _move(self, plan: Plan, targets: Array, seed: Array, max_step: Array, leash: Leash) -> Array:
        core = self.solver.core
        table, _ = core.run(plan, targets, seed[None], None, leash)
        status, cost, initial_cost = table[0, STATUS], table[0, COST], table[0, INITIAL_COST]
        if status == INVALID_INPUT:
            table[0, POSITIONS:] = self.positions  # the other tips' branches hold still too
        elif status != CONVERGED_TOLERANCE and cost >= (1 - _REAL_GAIN) * initial_cost:
            # At an exact singularity, such as a straight arm, the gradient is zero although a way is open.
            nudged = seed + _NUDGE * max_step * np.sin(np.arange(1, len(max_step) + 1))
            other, _ = core.run(plan, targets, nudged[None], None, leash)
            return other if other[0, COST] < (1 - _REAL_GAIN) * cost else table
        return table
