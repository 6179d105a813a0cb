"""The Gaussian around a solution: marginals, and how well an edge agrees with it. Always on the CPU."""

import functools

import numpy as np

from robokit_ros.backends.registry import select_backend
from robokit_ros.errors import OptionError
from robokit_ros.lanes.jit import Array
from robokit_ros.linear.analysis import analyze
from robokit_ros.linear.inverse import SelectedInverse, projected_inverse
from robokit_ros.linear.sparse_cholesky import SparseCholesky
from robokit_ros.pose_graph.analysis.free_directions import free_directions
from robokit_ros.pose_graph.model.layout import Layout
from robokit_ros.pose_graph.options import GraphOptions
from robokit_ros.pose_graph.solver.cost import EdgeCosts
from robokit_ros.pose_graph.solver.gauge import Gauge, regular
from robokit_ros.pose_graph.solver.linear_solvers import factor_fits
from robokit_ros.pose_graph.solver.system import BlockSystem

_FREE_DAMPING = 1e-10  # of the largest information, on poses with a free direction, so that the rest can be solved
_HELD = 1e50  # times that damping
_WALKS_PER_INVERSE = 100  # marginals from which the selected inverse is cheaper than a walk for each


class Uncertainty:
    def __init__(self, layout: Layout, poses: Array, options: GraphOptions) -> None:
        self.layout, self.poses, self._options = layout, poses, options
        self._backend = select_backend(GraphOptions(threads=options.threads))
        self._edges = EdgeCosts(layout, self._backend)
        self._edges.evaluate(poses, linearize=True)

    @functools.cached_property
    def free_directions(self) -> Array:
        return free_directions(self.layout, self.poses, self._edges.jacobians)

    @functools.cached_property
    def _factor(self) -> SparseCholesky:
        layout, size = self.layout, self.layout.group.tangent_size
        system = BlockSystem(layout, self._backend)
        if not factor_fits(system, size, self._options):
            limit = self._options.max_factor_gigabytes
            raise OptionError(f"covariances need a factor larger than option max_factor_gigabytes = {limit:g}")
        factor = SparseCholesky(analyze(layout.pairs, system.elimination), size, self._backend.threads)
        is_free = self.free_directions[layout.unknown_poses].any(axis=1)
        damping = _FREE_DAMPING * (abs(layout.roots).max(initial=0.0) ** 2 or 1.0)
        diagonal = np.outer(is_free, np.full(size, damping))
        if self._gauge:
            diagonal[layout.unknown_of[self._gauge.roots]] = _HELD * damping
        factor.factor(self._edges.jacobians, diagonal)
        return factor

    @functools.cached_property
    def _gauge(self) -> Gauge | None:
        gauge = Gauge(self.layout) if self.layout.is_weak.any() else None
        return gauge if gauge and len(gauge.roots) else None

    @functools.cached_property
    def _sway(self) -> Array:
        """(U + 1, d, d) blocks S, with Σij = the factor's inverse + Si·Sjᵀ within a component that weak priors hold.

        The factor holds such a component's root. S is how each pose follows the root's own uncertainty.
        """
        gauge, layout, jacobians = self._gauge, self.layout, self._edges.jacobians
        assert gauge is not None
        priors, size = gauge.priors, layout.group.tangent_size
        rigid = jacobians[priors, 1] @ gauge.motions(self.poses, layout.ends[priors, 1])
        pulls, yields = np.zeros((2, len(layout.unknown_poses) + 1, size, size))
        np.add.at(pulls, layout.pairs[priors, 1], jacobians[priors, 1].swapaxes(1, 2) @ rigid)
        for axis in range(size):
            yields[:-1, :, axis] = self._factor.solve(pulls[:-1, :, axis])
        # The root's information is a sum of squares, to which the rigid part adds only at the priors.
        strains = -(jacobians @ yields[layout.pairs]).sum(axis=1)
        strains[priors] += rigid
        edges = np.flatnonzero(gauge.of_edge >= 0)
        information = regular(gauge.summed(edges, strains[edges].swapaxes(1, 2) @ strains[edges]))
        roots = np.linalg.inv(np.linalg.cholesky(information)).swapaxes(1, 2)
        sway, rows = np.zeros(yields.shape), np.flatnonzero(gauge.of_pose >= 0)
        unknowns = layout.unknown_of[rows]
        sway[unknowns] = (gauge.motions(self.poses, rows) - yields[unknowns]) @ roots[gauge.of_pose[rows]]
        return sway

    def _swayed(self, pairs: Array, jacobians: Array) -> Array | float:
        """What `_sway` adds to JΣJᵀ."""
        if not self._gauge:
            return 0.0
        start, end = (jacobians @ self._sway[pairs]).swapaxes(0, 1)
        components = self._gauge.of_pose[self.layout.unknown_poses[pairs]]
        is_joint = (components[:, 0] == components[:, 1])[:, None, None]
        return sum(part @ part.swapaxes(1, 2) for part in (start * ~is_joint, end + start * is_joint))

    @functools.cached_property
    def _inverse(self) -> SelectedInverse:
        return SelectedInverse(self._factor)

    def marginals(self, rows: Array) -> Array:
        unknowns, size = self.layout.unknown_of[rows], self.layout.group.tangent_size
        pairs, identities = np.stack([np.full(len(rows), -1), unknowns], 1), np.eye(size)[None, None]
        if len(rows) >= _WALKS_PER_INVERSE and (unknowns >= 0).any():
            covariances = self._inverse.blocks(np.stack([unknowns, unknowns], 1)) + self._swayed(pairs, identities)
        else:
            covariances = self._project(pairs, np.tile(identities, (len(rows), 2, 1, 1)))
        covariances[self.free_directions[rows].any(axis=1)] = np.inf
        return covariances

    def candidate_chi2(self, candidates: Layout) -> Array:
        """rᵀ(I + JΣJᵀ)⁻¹r of edges that are not in the graph: the χ² that adding each would add."""
        edges, layout = EdgeCosts(candidates, self._backend), self.layout
        edges.evaluate(self.poses, linearize=True)
        pairs, is_binary = layout.unknown_of[candidates.ends], candidates.is_binary
        pairs[~is_binary, 0] = -1
        spread = np.eye(layout.group.tangent_size) + self._project(pairs, edges.jacobians)
        chi2 = (edges.residuals * _solved(spread, edges.residuals)).sum(axis=1)
        # A component that is only anchored can move to wherever a candidate puts it.
        components = layout.components[candidates.ends]
        can_follow = layout.is_anchor[components].any(axis=1) & ((components[:, 0] != components[:, 1]) | ~is_binary)
        return np.where(can_follow, 0.0, chi2)

    def leave_one_out_chi2(self, edges: Array) -> tuple[Array, Array]:
        """For edges of the graph: the total χ² that removing each would remove, and its own χ² afterwards."""
        pairs, jacobians = self.layout.pairs[edges], self._edges.jacobians[edges]
        spread = np.zeros(jacobians[:, 0].shape) + self._swayed(pairs, jacobians)
        for a, b in np.ndindex(2, 2):
            spread += jacobians[:, a] @ self._inverse.blocks(pairs[:, [a, b]]) @ jacobians[:, b].swapaxes(1, 2)
        # An edge that closes no loop has no residual and no redundancy; the margin makes that 0, not 0/0.
        residuals = self._edges.residuals[edges]
        released = _solved((1.0 + 1e-6) * np.eye(jacobians.shape[-1]) - spread, residuals)
        return (residuals * released).sum(axis=1), (released**2).sum(axis=1)

    def _project(self, pairs: Array, jacobians: Array) -> Array:
        if (pairs < 0).all():
            return np.zeros(jacobians[:, 0].shape)
        return projected_inverse(self._factor, pairs, jacobians) + self._swayed(pairs, jacobians)


def _solved(matrices: Array, vectors: Array) -> Array:
    return np.linalg.solve(matrices, vectors[:, :, None])[:, :, 0]
