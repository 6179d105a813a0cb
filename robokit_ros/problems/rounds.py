"""Runs an optimizer until it is at a minimum. Where it stops short, it starts again in units that suit that point."""

import dataclasses

import numpy as np

from robokit_ros.lanes.jit import Array
from robokit_ros.optimizers.driver import minimize
from robokit_ros.optimizers.status import Status
from robokit_ros.optimizers.summary import Summary
from robokit_ros.optimizers.watch import Watch
from robokit_ros.problems.objective import Objective, Point
from robokit_ros.problems.options import ProblemOptions
from robokit_ros.problems.scaled_problem import ScaledProblem
from robokit_ros.problems.variables import Values, take
from robokit_ros.problems.verdict import Judge, negligible_share

_ROUND_ITERATIONS, _ITERATIONS_PER_UNKNOWN = 100, 20  # after which the units are out of date
_MAX_ROUNDS = 100
_NEAR_ROUNDS = 3  # in a row that end near a minimum, after which it is taken for one
_FINAL = (Status.DEADLINE, Status.CANCELLED, Status.NUMERICAL_FAILURE)


class Rounds:
    """`values` and `summary` hold the outcome so far, over any number of calls to `solve`."""

    def __init__(self, start: Values, options: ProblemOptions, watch: Watch) -> None:
        self.values, self._options, self._watch = {name: value + 0.0 for name, value in start.items()}, options, watch
        self.summary: Summary
        self._has_run = False

    @property
    def can_go_on(self) -> Array:
        return ~np.isin(self.summary.status, (*_FINAL, Status.MAX_ITERATIONS))

    def solve(self, objective: Objective, rows: Array) -> None:
        """Go on with these problems of the batch. The first call has them all."""
        options, backend = self._options, objective.backend
        moved, travel = np.zeros((2, len(rows), objective.manifold.size))
        near_rounds = np.zeros(len(rows), int)
        for number in range(1, _MAX_ROUNDS + 1):
            own = objective.subset(backend.asarray(rows, "int64"))
            own = own.roughly() if number == 1 and options.auto_scale else own
            point, steps, furthest, summary = self._run(own, rows)
            if not options.auto_scale:
                return
            moved, travel = moved + steps, np.maximum(travel, abs(moved) + furthest)
            is_stopped = np.isin(summary.status, _FINAL)
            if is_stopped.all():
                return
            verdict = Judge(own, point, moved, travel, options, self._watch).verdict()

            has_gained = summary.initial_cost - summary.final_cost > negligible_share(options) * abs(summary.final_cost)
            is_stuck = ~(has_gained | verdict.step.any(1) | own.is_rough)
            near_rounds = np.where(verdict.is_near_minimum, near_rounds + 1, 0)
            is_minimum = verdict.is_minimum | (verdict.is_near_minimum & is_stuck) | (near_rounds == _NEAR_ROUNDS)
            is_spent = self.summary.iterations[rows] >= options.iteration_cap
            self.summary.status[rows] = status = np.select(
                [is_stopped, verdict.is_misled, is_minimum & summary.converged, is_minimum, is_spent, is_stuck],
                [
                    summary.status,
                    Status.NO_PROGRESS,
                    summary.status,
                    Status.CONVERGED_TOLERANCE,
                    Status.MAX_ITERATIONS,
                    Status.NO_PROGRESS,
                ],
                self._watch.interruption() or (Status.RUNNING if number < _MAX_ROUNDS else Status.NO_PROGRESS),
            )
            goes_on = status == Status.RUNNING
            if not goes_on.any():
                return
            values, taken = own.manifold.move(point.values, backend.asarray(verdict.step * goes_on[:, None]))
            self._keep(backend.asarray(rows[goes_on], "int64"), take(values, backend.asarray(goes_on, "bool")))
            moved += backend.to_numpy(taken)
            rows, moved, travel, near_rounds = (column[goes_on] for column in (rows, moved, travel, near_rounds))

    def _run(self, objective: Objective, rows: Array) -> tuple[Point, Array, Array, Summary]:
        options, backend = self._options, objective.backend
        caps = options.iteration_cap - (self.summary.iterations[rows] if self._has_run else 0 * rows)
        if options.auto_scale:
            caps = caps.clip(max=_ROUND_ITERATIONS + _ITERATIONS_PER_UNKNOWN * objective.manifold.size)
        on_device = backend.asarray(rows, "int64")
        problem = ScaledProblem(objective, take(self.values, on_device), options, self._watch)
        summary = minimize(problem, options, self._watch, max_iterations=caps)
        point, moved, travel = problem.ends()
        self._keep(on_device, point.values)
        self._record(rows, summary)
        return point, backend.to_numpy(moved), backend.to_numpy(travel), summary

    def _keep(self, rows: Array, values: Values) -> None:
        for name, value in values.items():
            self.values[name][rows] = value

    def _record(self, rows: Array, part: Summary) -> None:
        if not self._has_run:
            self.summary, self._has_run = dataclasses.replace(part, status=part.status.copy()), True
            return
        whole = self.summary = dataclasses.replace(self.summary, solve_time=part.solve_time)
        whole.iterations[rows] += part.iterations
        for name in ("status", "final_cost", "gradient_norm", "damping"):
            getattr(whole, name)[rows] = getattr(part, name)
        for row, trace in zip(rows, part.trace or (), strict=False):
            whole.trace[row] = np.vstack([whole.trace[row][:-1], trace])
