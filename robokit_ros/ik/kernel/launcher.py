"""Prepares the kernel's tables for one group of tips, and launches it."""

import math
import time
from typing import Any, NamedTuple

import numpy as np

from robokit_ros.backends.base import Backend
from robokit_ros.errors import OptionError
from robokit_ros.ik.kernel import schedule
from robokit_ros.ik.kernel.loop import ik_kernel, memory_rows
from robokit_ros.ik.kernel.problem import ROTATION_WEIGHT
from robokit_ros.ik.options import IKOptions
from robokit_ros.lanes.jit import Array
from robokit_ros.optimizers.state import Settings, pack_settings
from robokit_ros.optimizers.status import DEADLINE
from robokit_ros.optimizers.summary import TRACE_COLUMNS
from robokit_ros.optimizers.watch import Interrupted, Watch
from robokit_ros.robot.chains import TURN, Chains

MAX_TRACE_NUMBERS = 10**8
_MAX_LAUNCH = 1 << 22  # targets; float32 lanes count exactly to 2²⁴
_MAX_RACERS = 64
_DEVICE_POLL_SECONDS = 1e-4
_FLOAT32_MIN_DAMPING = 1e-6  # less vanishes beside JJᵀ
# When an attempt is given up: this many steps in a row that each leave more than this share of the cost.
_PATIENCE = {"lm": (2, 0.85), "lbfgs": (6, 0.9), "bfgs": (6, 0.9)}
_HEAD_START = 3  # iterations for which a close seed of the caller's runs alone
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
        geometry, structure = chains.tables()
        dof, tips = len(chains.variables), len(chains.segments)
        self.rows = memory_rows(options.optimizer, options.history_size, dof, tips, len(structure))
        self.columns = schedule.POSITIONS + dof
        self.max_racers = 1 if options.trace else min(options.max_attempts, _MAX_RACERS)

        ranges = np.array([variable.sampled_range for variable in chains.variables.values()])
        restarts = np.random.default_rng(0).uniform(ranges[:, 0], ranges[:, 1], (options.max_attempts - 1, dof))
        settings = pack_settings(options)
        if backend.dtype == "float32":
            floor = Settings._fields.index("min_damping")
            settings[floor] = max(settings[floor], _FLOAT32_MIN_DAMPING)
        self.default_seed = backend.asarray(ranges.mean(axis=1)[None])
        self.no_traces = backend.empty(0, 0, 0)
        self.tables = {
            is_seeded: (
                backend.asarray(self.joints),
                backend.asarray(geometry),
                backend.asarray(structure, "int32"),
                backend.asarray(_goal_table(chains, weights)),
                backend.asarray(restarts),
                backend.asarray(np.append(_policy(chains, options, backend.dtype, is_seeded, keeps_all), settings)),
            )
            for is_seeded in (False, True)
        }

    def launch(
        self, targets: Array, seeds: Array | None, watch: Watch | None = None, leash: Leash | None = None
    ) -> tuple[Array, Array | None]:
        """The rows of results for (B, tips, 7) targets, and their traces if the options ask for them."""
        backend, count = self.backend, len(targets)
        racers = (
            self.options.max_attempts
            if self.keeps_all
            else min(backend.lane_capacity // (count or 1), self.max_racers) or 1
        )
        results = backend.empty(count * racers, self.columns)
        traces = self._traces(count) if self.options.trace else self.no_traces
        tables = self.tables[seeds is not None]
        if leash is not None:
            joints, limits = self.joints.copy(), _rounded_inward(leash.lower, leash.upper, backend.dtype)
            joints[:, schedule.LOWER], joints[:, schedule.UPPER] = limits
            joints[:, schedule.SOLVE_LOWER], joints[:, schedule.SOLVE_UPPER] = limits
            joints[:, schedule.PERIOD], joints[:, schedule.MAX_STEP] = 0.0, leash.max_step
            tables = (backend.asarray(joints), *tables[1:])
        seeds = self.default_seed if seeds is None else seeds
        if 0 < count <= _MAX_LAUNCH:
            self._run(targets, seeds, results, traces, tables, watch)
        else:
            for first in range(0, count, _MAX_LAUNCH):
                part = slice(first, first + _MAX_LAUNCH)
                self._run(
                    targets[part], seeds[part] if len(seeds) > 1 else seeds, results[part], traces[part], tables, watch
                )
        return results if self.keeps_all else results[::racers], traces if self.options.trace else None

    def _run(
        self,
        targets: Array,
        seeds: Array,
        results: Array,
        traces: Array,
        tables: tuple[Array, ...],
        watch: Watch | None,
    ) -> None:
        backend, strands = self.backend, len(results)
        counters = backend.zeros(schedule.COUNTER_COUNT + 2 * len(targets) * (strands > len(targets)), dtype="int32")
        arguments: tuple[Any, ...] = (
            self.kernel,
            strands,
            self.rows,
            targets,
            seeds,
            results,
            counters,
            traces,
            *tables,
        )
        if watch is None:
            backend.run_lanes(*arguments)
            return
        if interruption := watch.interruption():
            counters[schedule.INTERRUPTION] = int(interruption)
        backend.synchronize()  # the counters must be set before a signal can be left in them
        try:
            with watch:
                backend.run_lanes(*arguments)
        except Interrupted as stop:  # the kernel has filled every row, but does not know why it had to stop
            statuses = results[:, schedule.STATUS]
            statuses[statuses == DEADLINE] = int(stop.status)
        while backend.is_busy():
            time.sleep(_DEVICE_POLL_SECONDS)
            if interruption := watch.interruption():
                backend.signal(counters, schedule.INTERRUPTION, int(interruption))
                break

    def _traces(self, count: int) -> Array:
        shape = (count, self.options.iteration_cap + 1, len(TRACE_COLUMNS))
        if math.prod(shape) > MAX_TRACE_NUMBERS:
            raise OptionError(
                f"option trace needs {math.prod(shape)} numbers, over {MAX_TRACE_NUMBERS}; trace fewer targets"
            )
        return self.backend.zeros(*shape)


def _joint_table(chains: Chains, dtype: str) -> Array:
    rows = []
    for variable in chains.variables.values():
        lower, upper = _rounded_inward(np.array(variable.lower), np.array(variable.upper), dtype)
        # A joint with a full turn of room is solved without limits, and then turned back inside them.
        turns_freely = variable.is_periodic and upper - lower >= TURN
        solve_bounds = (-math.inf, math.inf) if turns_freely else (lower, upper)
        rows.append((*solve_bounds, lower, upper, TURN * turns_freely, math.inf, not variable.is_angle))
    return np.array(rows, float)


def _rounded_inward(lower: Array, upper: Array, dtype: str) -> tuple[Array, Array]:
    if dtype == "float64":
        return lower, upper
    low, high = lower.astype(dtype), upper.astype(dtype)
    return np.where(low < lower, np.nextafter(low, high), low), np.where(high > upper, np.nextafter(high, low), high)


def _goal_table(chains: Chains, weights: Array) -> Array:
    rows = []
    for tip, tip_weights in enumerate(weights):
        centre, radius = chains.reach(tip)
        scaled = tip_weights * np.repeat([1.0, ROTATION_WEIGHT], 3)
        rows.append((*scaled, *centre, radius * (1 + 1e-6) if tip_weights[:3].all() else math.inf))
    return np.array(rows)


def _policy(chains: Chains, options: IKOptions, dtype: str, is_seeded: bool, keeps_all: bool) -> Array:
    patience, slow_ratio = _PATIENCE[options.optimizer]
    seed_patience = math.inf if options.max_attempts == 1 else patience * (_SEED_PATIENCE_FACTOR if is_seeded else 1)
    chord = 2.0 * ROTATION_WEIGHT * math.sin(options.orientation_tolerance / 2)
    lever = max(sum(math.hypot(*segment.origin[:3]) for segment in chain) for chain in chains.segments)
    rounding = float(np.finfo(dtype).eps) / 2
    tolerances = [options.position_tolerance, chord, rounding, max(lever, 1.0)]
    racing = [slow_ratio, seed_patience, patience, _HEAD_START * (is_seeded and not keeps_all), keeps_all]
    return np.array([*tolerances, options.damping_per_cost or math.inf, *racing])
