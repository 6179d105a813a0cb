"""Solves that choose among solutions, built from launches of the kernel on NumPy arrays."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from robokit_ros.ik.chain_solver import ChainSolver
from robokit_ros.ik.collisions import Surroundings
from robokit_ros.ik.kernel.launcher import Leash
from robokit_ros.ik.kernel.tables import COST, INITIAL_COST, ORIENTATION_ERROR, POSITION_ERROR, POSITIONS, STATUS
from robokit_ros.lanes.jit import Array
from robokit_ros.optimizers.status import CONVERGED_TOLERANCE, NO_PROGRESS, Status
from robokit_ros.optimizers.watch import Watch
from robokit_ros.robot.chains import TURN

_POSTURE_ROUNDS = 16
_NEAREST_SEEDS, _NEAREST_REFINED = 128, 4
_SEEDS_PER_SOLUTION = 32
_SEQUENCE_ROUNDS = 100
_CANDIDATES_AT_ONCE = 1 << 15  # bounds the memory, whatever the batch


def _solved(table: Array) -> Array:
    return table[..., STATUS] == CONVERGED_TOLERANCE


def _distances(table: Array, reference: Array) -> Array:
    with np.errstate(all="ignore"):  # rows that no attempt filled hold anything
        return np.where(_solved(table), np.linalg.norm(table[..., POSITIONS:] - reference, axis=-1), np.inf)


class Search:
    """One call's poses, options and clock. A target is an index into the poses, and seeds have one row for each."""

    def __init__(
        self,
        solver: ChainSolver,
        poses: Array,
        surroundings: Surroundings | None,
        options: Mapping[str, Any],
        watch: Watch | None,
    ) -> None:
        self._poses, self._surroundings = poses, surroundings
        self._solver, self._options, self._watch = solver, {**options, "trace": False}, watch

    def _run(
        self, targets: Array, seeds: Array, max_step: Array | None = None, keeps_all: bool = False, **changes: Any
    ) -> Array:
        poses, surroundings = self._poses[targets], self._surroundings and self._surroundings.take(targets)
        plan = self._solver.plan(self._options | changes, poses, keeps_all)
        leash = None if max_step is None else Leash(self._solver.lower, self._solver.upper, max_step)
        return self._solver.run(plan, poses, seeds, self._watch, leash, surroundings)[0]

    def _interruption(self) -> Status:
        return self._watch.interruption() if self._watch else Status.RUNNING

    def _parts(self, count: int, attempts: int) -> Iterator[slice]:
        """Runs of targets whose candidates fit in memory. An interruption leaves all the rest as one run."""
        size = max(1, _CANDIDATES_AT_ONCE // attempts)
        for first in range(0, max(count, 1), size):
            if self._interruption():
                yield slice(first, None)
                return
            yield slice(first, first + size)

    def any(self, targets: Array, seeds: Array) -> Array:
        return self._run(targets, seeds)

    def with_posture(self, targets: Array, seeds: Array, posture: Array) -> Array:
        return self._slide_towards(self._run(targets, seeds), targets, posture)

    def _slide_towards(self, table: Array, targets: Array, posture: Array) -> Array:
        """Step towards the posture and solve again from there. Only a closer success is ever kept."""
        rows = np.flatnonzero(_solved(table))
        sizes = np.full((len(rows), 1), 0.5)
        for _ in range(_POSTURE_ROUNDS if self._solver.is_redundant else 0):
            if self._interruption():
                break
            current, wanted = table[rows], posture[rows]
            seeds = current[:, POSITIONS:] + sizes * (wanted - current[:, POSITIONS:])
            trial = self._run(targets[rows], seeds, max_attempts=1)
            is_closer = _distances(trial, wanted) < _distances(current, wanted)
            trial[:, INITIAL_COST] = current[:, INITIAL_COST]
            table[rows[is_closer]] = trial[is_closer]
            sizes = np.where(is_closer[:, None], np.minimum(1.5 * sizes, 1.0), 0.4 * sizes)
        return table

    def _candidates(self, targets: Array, seeds: Array, attempts: int) -> Array:
        """(B, attempts + 1, columns), nearest first. Failures come last, as copies of the closest one.

        After an interruption there is only one candidate each.
        """
        ordinary = self._run(targets, seeds)[:, None]
        if self._interruption():
            return ordinary
        others = self._run(targets, seeds, keeps_all=True, max_attempts=attempts).reshape(
            len(targets), attempts, ordinary.shape[2]
        )
        others[..., INITIAL_COST] = ordinary[..., INITIAL_COST]
        table = np.concatenate([ordinary, others], axis=1)
        order = np.argsort(_distances(table, seeds[:, None]), axis=1, kind="stable")
        table = np.take_along_axis(table, order[..., None], axis=1)
        blank = ordinary.copy()
        blank[..., STATUS] = np.where(_solved(ordinary), NO_PROGRESS, ordinary[..., STATUS])
        np.copyto(table, blank, where=~_solved(table)[..., None])
        return table

    def nearest(self, targets: Array, seeds: Array) -> Array:
        parts = []
        for part in self._parts(len(targets), _NEAREST_SEEDS):
            best = self._candidates(targets[part], seeds[part], _NEAREST_SEEDS)[:, :_NEAREST_REFINED]
            repeated = (np.repeat(array[part], best.shape[1], axis=0) for array in (targets, seeds))
            best = self._slide_towards(best.reshape(-1, best.shape[2]), *repeated).reshape(best.shape)
            parts.append(best[np.arange(len(best)), _distances(best, seeds[part, None]).argmin(axis=1)])
        return np.concatenate(parts)

    def distinct(self, targets: Array, seeds: Array, count: int, separation: float) -> Array:
        attempts, parts = max(_NEAREST_SEEDS, _SEEDS_PER_SOLUTION * count), []
        for part in self._parts(len(targets), attempts):
            table = self._candidates(targets[part], seeds[part], attempts)
            parts.append(self._spread_out(table, count, separation))
        return np.concatenate(parts)

    def _spread_out(self, table: Array, count: int, separation: float) -> Array:
        """The first `count` solutions of each target that are apart from each other, then failed rows."""
        is_new, chosen = _solved(table), np.repeat(table[:, :1], count, axis=1)
        chosen[..., STATUS] = np.where(_solved(chosen), NO_PROGRESS, chosen[..., STATUS])
        for index in range(count):
            rows = np.flatnonzero(is_new.any(axis=1))
            if not len(rows) or (index and self._interruption()):
                break
            chosen[rows, index] = table[rows, is_new[rows].argmax(axis=1)]
            gaps = table[..., POSITIONS:] - chosen[:, index, None, POSITIONS:]
            is_new &= abs(gaps - TURN * self._turns(gaps)).max(axis=2) >= separation
        return self._marked(chosen)

    def _marked(self, table: Array) -> Array:
        """After an interruption, no failure is final."""
        if interruption := self._interruption():
            table[..., STATUS] = np.where(table[..., STATUS] == NO_PROGRESS, interruption, table[..., STATUS])
        return table

    def sequences(self, waypoints: Array, seeds: Array, max_step: Array) -> Array:
        """Follow each list from its first solution, and try other first solutions for those that break off."""
        best = self._follow(waypoints, seeds, max_step)
        rows = np.flatnonzero(~_solved(best).all(axis=1) & (not self._interruption()))
        each_alone = self._run(waypoints[rows].ravel(), np.repeat(seeds[rows], waypoints.shape[1], 0))
        rows = rows[_solved(each_alone).reshape(len(rows), waypoints.shape[1]).all(axis=1)]
        random = np.random.default_rng(1)
        for attempt in range(_SEQUENCE_ROUNDS):
            if not len(rows) or self._interruption():
                break
            way = 1 if attempt % 2 else -1  # the most constrained waypoint may well be the last
            start = np.atleast_2d(random.uniform(*self._solver.sampled_ranges))
            trial = self._follow(waypoints[rows, ::way], start, max_step)[:, ::way]
            is_better = _solved(trial).sum(axis=1) > _solved(best[rows]).sum(axis=1)
            best[rows[is_better]] = trial[is_better]
            rows = rows[~_solved(trial).all(axis=1)]

        # Another start may be whole turns from the seed, and those leave every link where it is.
        positions, lower, upper = best[..., POSITIONS:], self._solver.lower, self._solver.upper
        room = np.ceil((lower - positions.min(axis=1)) / TURN), np.floor((upper - positions.max(axis=1)) / TURN)
        turns = np.nan_to_num(self._turns(seeds - positions[:, 0]).clip(*room))
        positions[...] = (positions + TURN * turns[:, None]).clip(lower, upper)
        return self._marked(best)

    def _turns(self, differences: Array) -> Array:
        return np.rint(differences / TURN) * self._solver.is_periodic

    def _follow(self, waypoints: Array, seeds: Array, max_step: Array) -> Array:
        first = self._run(waypoints[:, 0], seeds)
        table = np.empty((*waypoints.shape[:2], first.shape[1]))
        table[:, 0] = first
        for index in range(1, waypoints.shape[1]):
            if self._interruption():  # the waypoints that were not tried keep the last joints
                table[:, index:] = table[:, index - 1 : index]
                table[:, index:, STATUS] = NO_PROGRESS
                table[:, index:, [COST, POSITION_ERROR, ORIENTATION_ERROR]] = np.inf
                break
            table[:, index] = self._run(waypoints[:, index], table[:, index - 1, POSITIONS:], max_step, max_attempts=1)
        return table
