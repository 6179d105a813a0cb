"""Follows a moving target, for teleoperation."""

import enum
import math
import time
from dataclasses import dataclass
from typing import Any

import numpy as np

from robokit_ros.errors import InputError
from robokit_ros.ik.core import Plan
from robokit_ros.ik.goals import shaped_targets
from robokit_ros.ik.result import IKResult
from robokit_ros.ik.schedule import COST, INITIAL_COST, POSITIONS, STATUS
from robokit_ros.ik.solver import IKSolver
from robokit_ros.inputs import as_floats
from robokit_ros.lanes.jit import Array
from robokit_ros.optimizers.status import Status

DEFAULT_VELOCITY = 1.0  # rad/s or m/s, for a joint whose URDF gives none
MAX_LEAD = 0.2  # radians or metres by which a command may run ahead of its measured joint
_SLACK_SHARE, _SLACK_RANGE = 0.01, (0.002, 0.02)  # of a joint's range: how far outside it a start is clamped
_NUDGE = 0.1  # of a step
_REAL_GAIN = 1e-7  # of the cost
# The damping's floor keeps a singular direction from being chased at full speed for a vanishing gain.
_TRACKING_OPTIONS = {"max_attempts": 1, "max_iterations": 30, "min_damping": 1e-6, "trace": False}


class TrackingState(enum.Enum):
    REACHED = "the target is reached"
    LAGGING = "moving towards the target at a velocity limit, or as fast as the measured joints follow"
    BLOCKED = "holding the closest pose: the target is beyond reach or behind a joint limit"
    INVALID = "holding still: the target has a NaN or a zero quaternion"


@dataclass(frozen=True)
class TrackingStep:
    positions: Array  # (dof,) the command, which is safe to send whatever the state
    state: TrackingState
    result: IKResult


class Tracker:
    """Never restarts, and moves no joint faster than its velocity limit, so commands never jump."""

    def __init__(self, solver: IKSolver, positions: Any) -> None:
        if solver.free_base:
            raise InputError("tracking needs a fixed base")
        self.solver = solver
        self._velocities = np.where(np.isfinite(solver.velocity_limits), solver.velocity_limits, DEFAULT_VELOCITY)
        self.reset(positions)

    def reset(self, positions: Any) -> None:
        """Go on from these joint positions, such as the measured ones."""
        self.positions = self._within_limits(positions)

    def _within_limits(self, positions: Any) -> Array:
        rows = as_floats(self.solver.joint_rows(positions, "positions", 1), "positions")
        if not np.isfinite(rows).all():
            raise InputError("positions has a NaN or an infinity")
        lower, upper = self.solver.lower, self.solver.upper
        inside, slack = rows[0].clip(lower, upper), (_SLACK_SHARE * (upper - lower)).clip(*_SLACK_RANGE)
        for joint in np.flatnonzero(abs(inside - rows[0]) > slack):
            raise InputError(
                f"joint {self.solver.joint_names[joint]!r} is at {rows[0, joint]:.4g}, outside its limits "
                f"[{lower[joint]:.4g}, {upper[joint]:.4g}], so a command would jump; units are radians and metres"
            )
        return inside

    def step(self, target: Any, dt: float, measured: Any = None, **options: Any) -> TrackingStep:
        """Move towards a (7,) or (tips, 7) target for `dt` seconds, to at most `MAX_LEAD` from `measured` joints."""
        started, solver = time.perf_counter(), self.solver
        targets = shaped_targets(as_floats(target, "target"), len(solver.tips))
        if len(targets) != 1 or not 0 <= dt < math.inf:
            raise InputError(f"a step takes one target and a finite dt of 0 or more, got {len(targets)} and {dt}")
        plan = solver.core.plan(_TRACKING_OPTIONS | options | {"max_attempts": 1}, targets)
        seed, max_step = self.positions, self._velocities * dt
        if measured is not None:  # the velocity limits win, so a command that is too far ahead comes back gradually
            behind = self._within_limits(measured) - seed
            low, high = (behind - MAX_LEAD).clip(-max_step, max_step), (behind + MAX_LEAD).clip(-max_step, max_step)
            seed, max_step = seed + (low + high) / 2, (high - low) / 2
        table = self._move(plan, targets, seed, max_step)
        result = IKResult(solver.joint_names, table, time.perf_counter() - started, plan.description, solver)
        if result.success[0]:
            state = TrackingState.REACHED
        elif table[0, STATUS] == Status.INVALID_INPUT:
            state = TrackingState.INVALID
        else:
            is_capped = (abs(result.positions[0] - seed) >= (1 - 2 * _NUDGE) * max_step).any()
            state = TrackingState.LAGGING if is_capped and not result.out_of_reach[0] else TrackingState.BLOCKED
        self.positions = result.positions[0].copy()
        return TrackingStep(self.positions.copy(), state, result)

    def _move(self, plan: Plan, targets: Array, seed: Array, max_step: Array) -> Array:
        core = self.solver.core
        table, _ = core.run(plan, targets, seed[None], None, max_step)
        status, cost, initial_cost = table[0, [STATUS, COST, INITIAL_COST]]
        if status == Status.INVALID_INPUT:
            table[0, POSITIONS:] = self.positions  # the other tips' branches hold still too
        elif status != Status.CONVERGED_TOLERANCE and cost >= (1 - _REAL_GAIN) * initial_cost:
            # At an exact singularity, such as a straight arm, the gradient is zero although a way is open.
            nudged = seed + _NUDGE * max_step * np.sin(np.arange(1, len(max_step) + 1))
            other, _ = core.run(plan, targets, nudged[None], None, (1 - _NUDGE) * max_step)
            return other if other[0, COST] < (1 - _REAL_GAIN) * cost else table
        return table
