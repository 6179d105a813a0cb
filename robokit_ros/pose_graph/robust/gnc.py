"""Graduated non-convexity with a truncated quadratic loss (Yang, Antonante, Tzoumas and Carlone, 2020)."""

import dataclasses

import numpy as np

from robokit_ros.lanes.jit import Array
from robokit_ros.optimizers.losses import SQUARED
from robokit_ros.optimizers.status import Status
from robokit_ros.optimizers.summary import Summary
from robokit_ros.optimizers.watch import Interrupted, Watch
from robokit_ros.pose_graph.analysis.uncertainty import Uncertainty
from robokit_ros.pose_graph.options import GraphOptions
from robokit_ros.pose_graph.solver.cost import EdgeCosts
from robokit_ros.pose_graph.solver.linear_solvers import factor_fits
from robokit_ros.pose_graph.solver.problem import GraphProblem, unmoved_summary
from robokit_ros.pose_graph.solver.system import BlockSystem

_GROWTH = 2.0  # of μ, which takes the loss from nearly convex to truncated
_MAX_ROUNDS = 200
_MAX_REVIEWS = 100
_NOISE_MARGIN = 10.0  # on the variance that the median closure shows, since real errors have heavy tails
_NOISE_SAMPLES = 30
_LEAST_NOISE = 1e-3


class GraduatedSolve:
    """Solves one graph. Afterwards `poses` is the result and `is_outlier` marks the edges left out of it."""

    def __init__(
        self,
        system: BlockSystem,
        edges: EdgeCosts,
        thresholds: Array,
        poses: Array,
        options: GraphOptions,
        watch: Watch,
    ) -> None:
        self._system, self._edges, self._thresholds = system, edges, thresholds
        self._options, self._watch, self.poses = options, watch, poses
        self._iterations = 0
        self._noise = 1.0  # the variance that the closures show, as a share of what their weights claim
        self._limits = thresholds
        self.is_outlier = np.zeros(len(thresholds), bool)
        edges.set_loss(SQUARED, np.zeros(0))

    def run(self, is_confirmed: Array) -> Summary:
        try:
            summary, is_settled = self._sort_out(is_confirmed)
        except Interrupted as stop:
            summary = unmoved_summary(self._system, self._edges, self.poses, self._options, self._watch, stop.status)
            self.is_outlier, is_settled = self._chi2(self.poses) > self._thresholds, False
        status = summary.status
        if summary.converged[0] and not is_settled:
            status = np.array([self._watch.interruption() or Status.MAX_ITERATIONS], np.uint8)
        cost = np.array([self.truncated_cost(self.poses)])
        return dataclasses.replace(summary, status=status, final_cost=cost, iterations=np.array([self._iterations]))

    def _sort_out(self, is_confirmed: Array) -> tuple[Summary, bool]:
        """The confirmed closures go first. They stiffen the map, so that the rest cannot bend it."""
        self._graduate(is_confirmed, np.zeros(len(is_confirmed), bool))
        outcome = self._review(is_confirmed)
        if is_confirmed.all():
            return outcome
        self._limits = np.where(is_confirmed, self._thresholds, self._noise * self._thresholds)
        self._graduate(~is_confirmed, is_confirmed & ~self.is_outlier)
        return self._review(np.ones(len(is_confirmed), bool))

    def truncated_cost(self, poses: Array) -> float:
        return float(0.5 * np.minimum(self._chi2(poses), self._thresholds).sum())

    def _chi2(self, poses: Array) -> Array:
        self._edges.evaluate(poses)
        return np.array(self._system.backend.to_numpy(self._edges.chi2s))

    def _graduate(self, is_on_trial: Array, is_accepted: Array) -> None:
        ratios = self._chi2(self.poses) / self._limits
        mu = 1.0 / max(2.0 * ratios.max(initial=0.0, where=is_on_trial) - 1.0, 1e-3)
        rough = self._options.updated(
            {
                "optimizer": "lm",
                "max_iterations": 12,
                "cost_tolerance": 1e-2,
                "cg_tolerance": 1e-2,
                "cg_max_iterations": 30,
                "trace": False,
            }
        )
        for _ in range(_MAX_ROUNDS):
            weights = (np.sqrt(mu * (mu + 1.0) / np.maximum(ratios, 1e-300)) - mu).clip(0.0, 1.0)
            weights = np.where(is_on_trial & (ratios > 0), weights, is_accepted | (ratios == 0))
            if ((weights == 0) | (weights == 1)).all() or mu > 1e3:
                break
            self._solve(weights, rough, ratios)
            ratios, mu = self._chi2(self.poses) / self._limits, mu * _GROWTH
        self.is_outlier = (ratios > 1.0) | ~(is_on_trial | is_accepted)

    def _review(self, is_eligible: Array) -> tuple[Summary, bool]:
        """Solve on the inliers until they stay the same.

        A false edge can bend a soft graph until its own residual is small, so each is also judged by what
        leaving it out would change.
        """
        for _ in range(_MAX_REVIEWS):
            summary, system = self._solve(~self.is_outlier, self._options)
            if not summary.converged[0] or self._watch.interruption():
                return summary, False
            is_outlier = (self._chi2(self.poses) > self._limits) | ~is_eligible
            if (is_outlier == self.is_outlier).all():
                suspects = self._suspects(system)
                if not len(suspects):
                    return summary, True
                is_outlier[suspects] = True
            self.is_outlier = is_outlier
        return summary, False

    def _suspects(self, system: BlockSystem) -> Array:
        """The worst inliers that the other edges would reject, and that cost them more than noise explains."""
        layout, size = system.layout, system.layout.group.tangent_size
        edges = np.flatnonzero(layout.is_active & ~layout.is_trusted)
        if not (len(edges) and system.unknown_count and factor_fits(system, size, self._options)):
            return edges[:0]
        uncertainty = Uncertainty(layout, system.backend.to_numpy(self.poses), self._options)
        strain, own_chi2 = map(np.nan_to_num, uncertainty.leave_one_out_chi2(edges))
        # Weights are often far too modest, and then the noise that the closures really show is the better measure.
        if len(edges) >= _NOISE_SAMPLES:
            self._noise = float(np.clip(_NOISE_MARGIN * np.median(strain) / size, _LEAST_NOISE, 1.0))
        ratios = np.where(own_chi2 > self._limits[edges], strain / (self._noise * self._thresholds[edges]), 0.0)
        return edges[ratios > max(1.0, 0.5 * ratios.max())]

    def _solve(self, weights: Array, options: GraphOptions, ratios: Array | None = None) -> tuple[Summary, BlockSystem]:
        self._watch.check()
        system = BlockSystem(self._system.layout.weighted(weights), self._system.backend)
        edges = EdgeCosts(system.layout, system.backend)
        if not system.unknown_count:
            return unmoved_summary(system, edges, self.poses, options, self._watch, Status.CONVERGED_GRADIENT), system
        if ratios is not None and not system.is_cheap_to_factor:
            # False closures join poses at random, which fills the factor. They are weak by now, and a
            # preconditioner loses little by keeping only their diagonal.
            system.couple_best(ratios)
            options = options.updated({"linear_solver": "cg"})
        problem = GraphProblem(system, edges, self.poses + 0.0, options, self._watch)
        summary = problem.minimize(self._watch)
        self.poses, self._iterations = problem.poses, self._iterations + int(summary.iterations[0])
        return summary, system
