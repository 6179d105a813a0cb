"""An objective as a problem in arrays (see `optimizers.interface`), in units that suit it.

The optimizer sees each variable in units of its `length`, and the cost in units of about its value at the start.
"""

from typing import Any

import numpy as np

from robokit_ros.backends.registry import dense_backend
from robokit_ros.lanes.jit import Array, Mask, Value, Vector
from robokit_ros.lanes.primitives import any_of, maximum, sqrt, where
from robokit_ros.lanes.vectors import dot, largest_magnitude
from robokit_ros.linear.conjugate_gradient import conjugate_gradient
from robokit_ros.optimizers.driver import ArrayProblem
from robokit_ros.optimizers.state import State
from robokit_ros.optimizers.watch import Watch
from robokit_ros.problems import scales
from robokit_ros.problems.differences import EPSILON, magnitudes
from robokit_ros.problems.objective import Objective, Point
from robokit_ros.problems.options import ProblemOptions
from robokit_ros.problems.variables import Values


class ScaledProblem(ArrayProblem):
    can_narrow = True

    def __init__(self, objective: Objective, start: Values, options: ProblemOptions, watch: Watch) -> None:
        backend = objective.backend
        self._point, sizes = objective.start(start)
        super().__init__(backend, objective.manifold.size, len(sizes))
        self._objective, self._options, self._watch = objective, options, watch
        self._candidate, self._is_starting = self._point, True
        self._start_sizes, self._extents = backend.asarray(sizes), objective.manifold.extents(start)
        # The sum of the steps, and the largest that it has been.
        self._moved, self._travel = backend.zeros(*sizes.shape), backend.zeros(*sizes.shape)
        self._unit, self._lengths = backend.zeros(len(sizes)) + 1.0, backend.zeros(*sizes.shape) + 1.0
        if options.auto_scale:
            self._unit, self._lengths = scales.initial(objective, self._point, self._extents)
        self._rows = backend.asarray(np.arange(len(sizes)), "int64")
        self._ends: tuple[Point, Array, Array] | None = None

    def ends(self) -> tuple[Point, Array, Array]:
        """The current points, steps and travels, including those of the problems that were dropped."""
        if self._ends is None:
            self._ends = self._point.take(self._rows), self._moved + 0.0, self._travel + 0.0
        else:
            self._ends[0].put(self._rows, self._point)
            self._ends[1][self._rows], self._ends[2][self._rows] = self._moved, self._travel
        return self._ends

    def narrow(self, rows: Array) -> None:
        self.ends()
        super().narrow(rows)
        self._objective, self._point = self._objective.subset(rows), self._point.take(rows)
        for name in ("_rows", "_start_sizes", "_extents", "_moved", "_travel", "_unit", "_lengths"):
            setattr(self, name, getattr(self, name)[rows])

    def in_own_units(self, state: State) -> State:
        gradient_norm = largest_magnitude(self._point.gradient.T * self.free)
        return state._replace(cost=self._point.cost, gradient_norm=gradient_norm)

    def _columns(self, rows: Array) -> Vector:
        return self.backend.asarray(rows.T)

    def move(self, direction: Vector, size: Value) -> Mask:
        self.step, manifold = size * direction, self._objective.manifold
        if self._is_starting:
            self._taken = self._moved
            return self.nowhere
        wanted = self.step.T * self._lengths
        self._trial, self._taken = manifold.move(self._point.values, wanted + 0.0)
        if not manifold.bounds:
            return self.nowhere
        is_cut = (self._taken != wanted).T
        self.step = where(is_cut, self._columns(self._taken / self._lengths), self.step)
        return is_cut.any(0)

    def evaluate(self) -> Value:
        if self._is_starting:
            return self._point.cost / self._unit
        self._outputs = self._objective.function(self._trial)
        return self._objective.costs(self._outputs) / self._unit

    def sample_line(self, direction: Vector, sizes: Any, index: int) -> tuple[Value, Value]:
        """All sizes are tried at once, or in a large batch as many as one call holds."""
        objective = self._objective
        row = index % objective.function.stack_size
        if row == 0:
            stack = self.backend.asarray(sizes[index : index + objective.function.stack_size])
            wanted = stack[:, None, None] * direction.T * self._lengths
            candidates, steps = objective.manifold.move(self._point.values, wanted)
            self._line = objective.costs(objective.function(candidates)) / self._unit, steps / self._lengths
        costs, steps = self._line
        return costs[row], dot(self.gradient, steps[row].T)

    def differentiate(self) -> None:
        if not self._is_starting:
            sizes = self._difference_sizes() if self._objective.uses_differences else None
            self._candidate = self._objective.linearize(self._trial, self._outputs, sizes)
        self.candidate_gradient = self._scaled_gradient(self._candidate)

    def _difference_sizes(self) -> Array:
        """The variable's own size, or more if the output's rounding asks for it, up to a size that it has had."""
        manifold, point = self._objective.manifold, self._point
        levels = abs(point.cost) if self._objective.is_scalar else sqrt(2.0 * point.cost)
        needed = magnitudes(levels[:, None], point.slopes, self._extents) / point.slopes
        known = maximum(self._start_sizes, maximum(self._travel, abs(self._moved + self._taken)))
        sizes = np.fmin(*map(self.backend.to_numpy, (known, maximum(manifold.extents(self._trial), needed))))
        return np.where(manifold.given_scales > 0, manifold.given_scales, sizes)

    def _scaled_gradient(self, point: Point) -> Vector:
        return self._columns(point.gradient * self._lengths / self._unit[:, None])

    def accept(self, mask: Mask) -> None:
        manifold, is_for_all = self._objective.manifold, not any_of(~mask)
        point = self._point = self._candidate if is_for_all else self._candidate.where(mask, self._point)
        if not self._is_starting:
            self._moved = self._moved + where(mask[:, None], self._taken, 0.0)
            self._travel, self._extents = maximum(self._travel, abs(self._moved)), manifold.extents(point.values)
            if self._options.auto_scale and self._options.optimizer == "lm":  # it keeps no history in the old units
                self._lengths = scales.from_slopes(self._unit, point.slopes, self._extents, self._travel)
        self._is_starting, self.gradient = False, self._scaled_gradient(point)
        if manifold.bounds:
            self.free = self._columns(manifold.freedom(point.values, point.gradient))

    def solve_damped(self, damping: Value, direction: Vector) -> Mask:
        options, point, descent = self._options, self._point, -self.gradient * self.free
        factors = self._lengths * self.free.T / sqrt(self._unit)[:, None]
        if options.linear_solver == "cg":
            diagonal = ((factors * point.slopes) ** 2).T + damping

            def multiply(vector: Vector) -> Vector:
                product = self._objective.normal_product(point.matrix, factors * vector.T)
                return self._columns(factors * product) + damping * vector

            limits = (options.cg_tolerance, options.cg_max_iterations, self._watch.interruption)
            direction[...], is_exact = conjugate_gradient(multiply, lambda vector: vector / diagonal, descent, *limits)
            return is_exact
        solver = dense_backend(options.linear_solver, self.backend)
        normal = solver.asarray(point.matrix * factors[:, :, None] * factors[:, None, :])
        normal.reshape(self.batch_size, -1)[:, :: self.size + 1] += solver.asarray(damping)[:, None]
        direction[...] = self.backend.asarray(solver.solve_dense(normal, solver.asarray(descent.T))).T
        return ~self.nowhere

    def squared_image(self) -> Value:
        return dot(self._taken.T, self._objective.normal_product(self._point.matrix, self._taken).T) / self._unit

    def relative_step(self) -> Value:
        """Relative to how far each variable has come, which depends on neither its unit nor its origin."""
        beyond_rounding = maximum(abs(self._taken) - EPSILON * self._extents, 0.0)
        return largest_magnitude(where(beyond_rounding == 0.0, 0.0, beyond_rounding / self._travel).T)
