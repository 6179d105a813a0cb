"""A batch of pose graphs as a problem in arrays (see `optimizers.interface`)."""

import collections
import dataclasses
import itertools
from typing import Any

import numpy as np

from robokit_ros.lanes.jit import Array, Mask, Value, Vector
from robokit_ros.lanes.primitives import any_of, full_like, where
from robokit_ros.lanes.vectors import dot, largest_magnitude
from robokit_ros.optimizers.driver import ArrayProblem, describe, minimize
from robokit_ros.optimizers.lm import UNDAMPED_SHARE
from robokit_ros.optimizers.state import host_settings
from robokit_ros.optimizers.status import Status
from robokit_ros.optimizers.summary import Summary
from robokit_ros.optimizers.watch import Interrupted, Watch
from robokit_ros.pose_graph.options import GraphOptions
from robokit_ros.pose_graph.solver.cost import EdgeCosts
from robokit_ros.pose_graph.solver.edge_kernel import retract_kernel
from robokit_ros.pose_graph.solver.linear_solvers import make_solver
from robokit_ros.pose_graph.solver.system import BlockSystem

_SETTLING_DROP = 0.5  # after a step that gains a larger share of the cost, the last factor says too little
_STALE_MARGIN = 0.01  # on the tolerance, when the factor is from an earlier iteration of L-BFGS
_EXTENT_SHARE = 1e-5  # of the coordinates, added to a step's scale so that their rounding passes the step test
_USUAL_INFORMATION = (0.1, 1e7)  # the range for which the options' dampings and gradient tolerance are meant
_ROUNDING = 4e-16  # of a coordinate
# LM has settled when this many iterations gain this many times `cost_tolerance` in all.
_WINDOW, _WINDOW_TOLERANCE, _LEAST_MOVES = 10, 1e3, 3
_PRECONDITIONER_DAMPING = 1e-13  # of the largest information, which makes a free direction factorable


class GraphProblem(ArrayProblem):
    def __init__(
        self, system: BlockSystem, edges: EdgeCosts, poses: Array, options: GraphOptions, watch: Watch
    ) -> None:
        layout, backend, block = system.layout, system.backend, system.layout.group.tangent_size
        super().__init__(backend, system.widest * block, system.graph_count)
        self.system, self.edges, self.options, self.poses = system, edges, options, poses
        self._candidate, self._retract = backend.empty(*poses.shape), retract_kernel(layout.group)
        self._unknown_of, self._pose_graphs = system.integers(layout.unknown_of), system.integers(layout.pose_graphs)
        self._diagonal = backend.empty(system.unknown_count, block)
        self._is_linearized = False  # whether `edges` holds the Jacobians of the current poses
        self._cost = self._damping = backend.zeros(self.batch_size)
        self._factor_age: int | None = None  # iterations since the factorization
        mean_extent = backend.sum_runs(abs(poses[:, 0]) + abs(poses[:, 1]), system.integers(layout.pose_starts))
        mean_extent = mean_extent / backend.asarray(np.diff(layout.pose_starts))
        self._step_scale = 1.0 + _EXTENT_SHARE * mean_extent
        total_information = backend.asarray(layout.typical_information * np.diff(layout.edge_starts))
        self._least_drop = total_information * (_ROUNDING * mean_extent) ** 2  # what rounding the poses can cost
        self._recent_costs: collections.deque[Value] = collections.deque(maxlen=_WINDOW)

        self._is_preconditioned = options.optimizer == "lbfgs" and options.preconditioner != "none"
        self.linear_solver = ""
        if options.optimizer == "lm" or self._is_preconditioned:
            asked = options.linear_solver if options.optimizer == "lm" else "cholesky"
            self.linear_solver, self._solver = make_solver(asked, system, block, options, watch)
        if self._is_preconditioned:
            largest = np.maximum.reduceat(abs(layout.roots).max(axis=(1, 2)), layout.edge_starts[:-1])
            self._damping = backend.asarray(_PRECONDITIONER_DAMPING * largest**2 + 1e-100)

    def minimize(self, watch: Watch) -> Summary:
        """Solve, and leave `edges` evaluated at the result."""
        options, typical = self.options, self.system.layout.typical_information
        units, scaled = typical / typical.clip(*_USUAL_INFORMATION), {}
        if (units != 1.0).any():
            settings = host_settings(options)._asdict()
            names = "gradient_tolerance", "initial_damping", "min_damping", "max_damping"
            scaled = {name: settings[name] * units for name in names}
        summary = minimize(self, options, watch, **scaled)
        self.linearized()
        return dataclasses.replace(summary, linear_solver=self.linear_solver if self.options.optimizer == "lm" else "")

    def move(self, direction: Vector, size: Value) -> Mask:
        self.step = size * direction
        steps = self.system.unpadded(self.step)
        self.backend.for_each(self._retract, len(self.poses), self.poses, self._unknown_of, steps, self._candidate)
        return self.nowhere

    def evaluate(self) -> Value:
        self._is_linearized = False
        return self.system.sum_edges(self.edges.evaluate(self._candidate, linearize=True))

    def sample_line(self, direction: Vector, sizes: Any, index: int) -> tuple[Value, Value]:
        self.move(direction, full_like(self._cost, sizes[index]))
        self._is_linearized = False
        return self.system.sum_edges(self.edges.evaluate(self._candidate)), dot(self.gradient, self.step)

    def differentiate(self) -> None:
        self.candidate_gradient = self.system.padded(
            self.system.times_transpose(self.edges.jacobians, self.edges.residuals)
        )

    def accept(self, mask: Mask) -> None:
        # A graph that took no step has itself as its candidate, so usually all candidates can be taken.
        self._is_linearized = not (any_of(~mask) and any_of(~mask & ~(largest_magnitude(self.step) == 0.0)))
        if self._is_linearized:
            self.poses, self._candidate, self.gradient = self._candidate, self.poses, self.candidate_gradient
        else:
            self.poses = where(mask[self._pose_graphs][:, None], self._candidate, self.poses)
            self.gradient = where(mask, self.candidate_gradient, self.gradient)

    def linearized(self) -> EdgeCosts:
        if not self._is_linearized:
            self.edges.evaluate(self.poses, linearize=True)
            self._is_linearized = True
        return self.edges

    def is_solved(self, cost: Value, moved: Mask) -> Mask:
        """Whether the drop that a recent factor predicts is negligible, which saves LM a factorization."""
        is_settling = moved & (cost >= (1.0 - _SETTLING_DROP) * self._cost)
        self._cost = where(moved, cost, self._cost)
        try:
            return self._has_settled(cost, is_settling) | (cost <= self._least_drop) | self._is_crawling(cost)
        except Interrupted:  # the step that was just accepted must still be counted
            return self.nowhere

    def _is_crawling(self, cost: Value) -> Mask:
        """Whether LM gains next to nothing, at the least damping that works.

        Along a weak direction Gauss-Newton's curvature is far off, so an undamped step never gets to say so.
        """
        if len(self._recent_costs) < _WINDOW:
            return self.nowhere
        moves = sum(1.0 * (after < before) for before, after in itertools.pairwise([*self._recent_costs, cost]))
        gains_little = self._recent_costs[0] - cost < _WINDOW_TOLERANCE * self.options.cost_tolerance * cost
        return gains_little & (moves >= _LEAST_MOVES) & (moves < _WINDOW - 1) & self._is_exact()

    def _has_settled(self, cost: Value, is_settling: Mask) -> Mask:
        tolerance = self.options.cost_tolerance
        if self._is_preconditioned:
            tolerance *= 1.0 if self._refresh_preconditioner() else _STALE_MARGIN
        elif self.linear_solver != "cholesky" or self._factor_age is None or not any_of(is_settling):
            return self.nowhere
        step = self._solve(self.gradient)
        drop = 0.5 * dot(step, self.gradient)
        is_undamped = self._damping * dot(step, step) <= UNDAMPED_SHARE * drop
        is_small = (drop <= tolerance * cost + self._least_drop) | (
            largest_magnitude(step) <= self.options.step_tolerance * self._step_scale
        )
        return is_settling & self._is_exact() & is_undamped & is_small

    def solve_damped(self, damping: Value, direction: Vector) -> Mask:
        self._recent_costs.append(self._cost)
        self._factor(damping)
        direction[...] = -self._solve(self.gradient)
        return self._is_exact()

    def squared_image(self) -> Value:
        images = self.system.times_jacobian(self.linearized().jacobians, self.system.unpadded(self.step))
        return self.system.sum_edges(self.backend.xp.einsum("ek,ek->e", images, images))

    def relative_step(self) -> Value:
        return largest_magnitude(self.step) / self._step_scale

    def precondition(self, vector: Vector, gamma: Value) -> None:
        if not self._is_preconditioned:
            return super().precondition(vector, gamma)
        self._refresh_preconditioner()
        vector[...] = self._solve(vector)
        self._factor_age = (self._factor_age or 0) + 1

    def _refresh_preconditioner(self) -> bool:
        """Factor if it is time to, on a schedule that the other graphs of a batch cannot change."""
        if self._factor_age is None or self._factor_age >= self.options.preconditioner_period:
            self._factor(self._damping)
        return self._factor_age == 0

    def _factor(self, damping: Value) -> None:
        self._diagonal[...] = damping[self.system.unknown_graphs][:, None] if self.batch_size > 1 else damping
        self._factor_age = None  # if this is interrupted, there is no factor
        self._solver.factor(self.linearized().jacobians, self._diagonal)
        self._damping, self._factor_age = damping, 0

    def _solve(self, vector: Vector) -> Vector:
        if self.linear_solver == "cg":
            self.linearized()  # it multiplies by the Jacobians themselves
        return self.system.padded(self._solver.solve(self.system.unpadded(vector)))

    def _is_exact(self) -> Mask:
        return getattr(self._solver, "is_exact", ~self.nowhere)


def unmoved_summary(
    system: BlockSystem, edges: EdgeCosts, poses: Array, options: GraphOptions, watch: Watch, reason: Status
) -> Summary:
    """The summary of graphs that stay where they are, because no pose can move or no time is left."""
    count, backend = system.graph_count, system.backend
    costs = backend.to_numpy(system.sum_edges(edges.evaluate(poses))) if len(edges.costs) else np.zeros(count)
    status, zeros = np.full(count, reason, np.uint8), np.zeros(count)
    trace = [np.array([[cost, 0.0, 0.0]]) for cost in costs] if options.trace else None
    return Summary(
        status, zeros.astype(int), costs, costs, zeros, zeros, watch.elapsed, trace=trace, **describe(options, backend)
    )
