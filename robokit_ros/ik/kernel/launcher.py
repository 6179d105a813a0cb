"""Prepares the kernel's tables for one group of tips, and launches it."""

import math
import time
from typing import Any, NamedTuple

import numpy as np

from robokit_ros.backends.base import Backend
from robokit_ros.errors import OptionError
from robokit_ros.ik.goals.pose import ROTATION_WEIGHT, tip_table
from robokit_ros.ik.kernel import tables
from robokit_ros.ik.kernel.guard import guarded_kernel
from robokit_ros.ik.kernel.loop import ik_kernel, memory_rows
from robokit_ros.ik.options import IKOptions
from robokit_ros.lanes.jit import Array
from robokit_ros.optimizers.state import Settings, host_settings, pack_settings
from robokit_ros.optimizers.status import DEADLINE
from robokit_ros.optimizers.summary import TRACE_COLUMNS
from robokit_ros.optimizers.watch import Interrupted, Watch
from robokit_ros.robot.chains import TURN, Chains
from robokit_ros.robot.kinematics import build_tree

MAX_TRACE_NUMBERS = 10**8
_MAX_LAUNCH = 1 << 22  # targets; float32 lanes count exactly to 2²⁴
_MAX_RACERS = 64
_DEVICE_POLL_SECONDS = 1e-4
_FLOAT32_MIN_DAMPING = 1e-6  # less vanishes beside JJᵀ
# When an attempt is given up: this many steps in a row that each leave more than this share of the cost.
_PATIENCE = {"lm": (2, 0.85), "lbfgs": (6, 0.9), "bfgs": (6, 0.9)}
_HEAD_START = 3
_SEED_PATIENCE_FACTOR = 4  # the caller's seed is worth more than a random one


class Leash(NamedTuple):
    """Bounds for one launch, in which no joint takes another turn."""

    lower: Array  # (dof,) in place of the limits
    upper: Array
    max_step: Array  # from each seed


class Launcher:
    def __init__(self, chains: Chains, weights: Array, options: IKOptions, backend: Backend, keeps_all: bool) -> None:
        """`weights` is (tips, 6), zero for a free axis. With `keeps_all`, every attempt gets a row of results."""
        self.backend, self.options, self.kernel = backend, options, ik_kernel(options.optimizer)
        self.keeps_all, self.joints = keeps_all, _joint_table(chains, backend.dtype)
        (tree, ends), dof = build_tree(chains), len(chains.variables)
        tips = tip_table(chains, ends, weights)
        self.rows = memory_rows(options.optimizer, host_settings(options), tree, tips, dof)
        self.columns = tables.POSITIONS + dof
        self.max_racers = 1 if options.trace else min(options.max_attempts, _MAX_RACERS)

        ranges = np.array([variable.sampled_range for variable in chains.variables.values()])
        restarts = np.random.default_rng(0).uniform(ranges[:, 0], ranges[:, 1], (options.max_attempts - 1, dof))
        settings = pack_settings(options)
        if backend.dtype == "float32":
            floor = Settings._fields.index("min_damping")
            settings[floor] = max(settings[floor], _FLOAT32_MIN_DAMPING)
        self.default_seed = backend.asarray(ranges.mean(axis=1)[None])
        self.no_traces = backend.empty(0, 0, 0)
        self.constants = {
            is_seeded: (
                backend.asarray(self.joints),
                backend.asarray(tree.geometry),
                backend.asarray(tree.structure, "int32"),
                backend.asarray(tips),
                backend.asarray(restarts),
                backend.asarray(np.append(_policy(chains, options, backend.dtype, is_seeded, keeps_all), settings)),
            )
            for is_seeded in (False, True)
        }

    def launch(
        self,
        targets: Array,
        seeds: Array | None,
        watch: Watch | None = None,
        leash: Leash | None = None,
        guard: tuple[Array, ...] = (),
    ) -> tuple[Array, Array | None]:
        """The rows of results for (B, tips, 7) targets, and their traces if the options ask for them.

        `guard` holds the tables of a `CollisionGuard`, flat.
        """
        backend, count = self.backend, len(targets)
        racers = (
            self.options.max_attempts
            if self.keeps_all
            else min(backend.lane_capacity // (count or 1), self.max_racers) or 1
        )
        results = backend.empty(count * racers, self.columns)
        traces = self._traces(count) if self.options.trace else self.no_traces
        constants = self.constants[seeds is not None]
        if leash is not None:
            joints, limits = self.joints.copy(), _rounded_inward(leash.lower, leash.upper, backend.dtype)
            joints[:, tables.LOWER], joints[:, tables.UPPER] = limits
            joints[:, tables.SOLVE_LOWER], joints[:, tables.SOLVE_UPPER] = limits
            joints[:, tables.PERIOD], joints[:, tables.MAX_STEP] = 0.0, leash.max_step
            constants = (backend.asarray(joints), *constants[1:])
        seeds = self.default_seed if seeds is None else seeds
        if 0 < count <= _MAX_LAUNCH:
            self._run(targets, seeds, results, traces, constants, guard, watch)
        else:
            for first in range(0, count, _MAX_LAUNCH):
                part = slice(first, first + _MAX_LAUNCH)
                self._run(
                    targets[part],
                    seeds[part] if len(seeds) > 1 else seeds,
                    results[part],
                    traces[part],
                    constants,
                    (guard[0][part], *guard[1:]) if guard and len(guard[0]) > 1 else guard,
                    watch,
                )
        return results if self.keeps_all else results[::racers], traces if self.options.trace else None

    def _run(
        self,
        targets: Array,
        seeds: Array,
        results: Array,
        traces: Array,
        constants: tuple[Array, ...],
        guard: tuple[Array, ...],
        watch: Watch | None,
    ) -> None:
        backend, strands = self.backend, len(results)
        counters = backend.zeros(tables.COUNTER_COUNT + 2 * len(targets) * (strands > len(targets)), dtype="int32")
        arguments: tuple[Any, ...] = (
            guarded_kernel(self.options.optimizer) if guard else self.kernel,
            strands,
            self.rows,
            targets,
            seeds,
            results,
            counters,
            traces,
            *constants,
            *guard,
        )
        if watch is None:
            backend.run_lanes(*arguments)
            return
        if interruption := watch.interruption():
            counters[tables.INTERRUPTION] = int(interruption)
        backend.synchronize()  # the counters must be set before a signal can be left in them
        try:
            with watch:
                backend.run_lanes(*arguments)
        except Interrupted as stop:  # the kernel has filled every row, but does not know why it had to stop
            statuses = results[:, tables.STATUS]
            statuses[statuses == DEADLINE] = int(stop.status)
        while backend.is_busy():
            time.sleep(_DEVICE_POLL_SECONDS)
            if interruption := watch.interruption():
                backend.signal(counters, tables.INTERRUPTION, int(interruption))
                break

    def _traces(self, count: int) -> Array:
        shape = (count, self.options.iteration_cap + 1, len(TRACE_COLUMNS))
        if math.prod(shape) > MAX_TRACE_NUMBERS:
            raise OptionError(
                f"option trace needs {math.prod(shape)} numbers, over {MAX_TRACE_NUMBERS}; trace fewer targets"
            )
        return self.backend.zeros(*shape)


def _joint_table(chains: Chains, dtype: str) -> Array:
    table = np.empty((len(chains.variables), tables.JOINT_COLUMNS))
    for row, variable in zip(table, chains.variables.values(), strict=True):
        lower, upper = _rounded_inward(np.array(variable.lower), np.array(variable.upper), dtype)
        # A joint with a full turn of room is solved without limits, and then turned back inside them.
        turns_freely = variable.is_periodic and upper - lower >= TURN
        row[tables.SOLVE_LOWER], row[tables.SOLVE_UPPER] = (-math.inf, math.inf) if turns_freely else (lower, upper)
        row[tables.LOWER], row[tables.UPPER], row[tables.PERIOD] = lower, upper, TURN * turns_freely
        row[tables.MAX_STEP], row[tables.IS_LENGTH] = math.inf, not variable.is_angle
    return table


def _rounded_inward(lower: Array, upper: Array, dtype: str) -> tuple[Array, Array]:
    if dtype == "float64":
        return lower, upper
    low, high = lower.astype(dtype), upper.astype(dtype)
    return np.where(low < lower, np.nextafter(low, high), low), np.where(high > upper, np.nextafter(high, low), high)


def _policy(chains: Chains, options: IKOptions, dtype: str, is_seeded: bool, keeps_all: bool) -> tables.Policy:
    patience, slow_ratio = _PATIENCE[options.optimizer]
    seed_patience = math.inf if options.max_attempts == 1 else patience * (_SEED_PATIENCE_FACTOR if is_seeded else 1)
    lever = max(sum(math.hypot(*segment.origin[:3]) for segment in chain) for chain in chains.segments)
    return tables.Policy(
        position_tolerance=options.position_tolerance,
        orientation_tolerance=2.0 * ROTATION_WEIGHT * math.sin(options.orientation_tolerance / 2),
        rounding=float(np.finfo(dtype).eps) / 2,
        lever=max(lever, 1.0),
        damping_per_cost=options.damping_per_cost or math.inf,
        slow_ratio=slow_ratio,
        seed_patience=seed_patience,
        restart_patience=patience,
        head_start=_HEAD_START if is_seeded and not keeps_all else 0,
        keeps_all=keeps_all,
    )
