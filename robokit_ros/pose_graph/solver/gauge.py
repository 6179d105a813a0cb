"""The rigid motion of a component that weak priors hold.

Binary edges do not resist it, yet their rounding in the normal equations outweighs such priors. So it is handled apart.
"""

import numpy as np

from robokit_ros.lanes.jit import Array
from robokit_ros.linear.dense import solve_batch
from robokit_ros.pose_graph.model.layout import Layout
from robokit_ros.pose_graph.solver.cost import EdgeCosts

_LEAST_STIFFNESS = 1e-13  # on a unit diagonal, so that a free motion can be solved for


class Gauge:
    """`roots` holds a pose of each such component, and `of_pose` each pose's index in it, or −1."""

    def __init__(self, layout: Layout) -> None:
        self._layout, components = layout, layout.components
        weak = layout.ends[layout.is_weak & layout.is_active, 1]
        weak = weak[~np.isin(components[weak], components[layout.unknown_of < 0])]
        labels, first = np.unique(components[weak], return_index=True)
        self.roots, numbers = weak[first], np.full(len(components), -1)
        numbers[labels] = np.arange(len(labels))
        self.of_pose = numbers[components]
        self.of_edge = np.where(layout.is_active, self.of_pose[layout.ends[:, 1]], -1)
        self.priors = np.flatnonzero((self.of_edge >= 0) & ~layout.is_binary)

    def motions(self, poses: Array, rows: Array) -> Array:
        """(R, d, d): the tangents of these poses when their component's root moves along its own."""
        group = self._layout.group
        return group.adjoint(group.between(poses[rows], poses[self.roots[self.of_pose[rows]]]))

    def summed(self, edges: Array, values: Array) -> Array:
        totals = np.zeros((len(self.roots), *values.shape[1:]))
        np.add.at(totals, self.of_edge[edges], values)
        return totals

    def settled(self, edges: EdgeCosts, poses: Array, may_move: Array) -> tuple[Array, Array]:
        """Host poses with each component where its priors cost least, and the gain of each graph that `may_move`."""
        layout, backend, priors = self._layout, edges.backend, self.priors
        group, graphs, gains = layout.group, layout.pose_graphs[self.roots], np.zeros(len(may_move))

        def costs_at(at: Array) -> Array:
            return self.summed(priors, backend.to_numpy(edges.evaluate(backend.asarray(at), linearize=True))[priors])

        # A turn that the priors hardly resist can overshoot, so the last step only shifts.
        for size in (group.tangent_size, group.tangent_size, group.point_size):
            costs = costs_at(poses)
            jacobians = backend.to_numpy(edges.jacobians)[priors, 1] @ self.motions(poses, layout.ends[priors, 1])
            transposed, steps = jacobians[:, :, :size].swapaxes(1, 2), np.zeros((len(costs), group.tangent_size))
            gradients = self.summed(priors, transposed @ backend.to_numpy(edges.residuals)[priors, :, None])
            normals = regular(self.summed(priors, transposed @ transposed.swapaxes(1, 2)))
            steps[:, :size] = -solve_batch(normals, gradients[:, :, 0])
            moved = self._moved(poses, steps)
            gain = costs - costs_at(moved)
            is_better = np.append((gain > 0.0) & may_move[graphs], False)
            poses = np.where(is_better[self.of_pose, None], moved, poses)
            np.add.at(gains, graphs, np.where(is_better[:-1], gain, 0.0))
        return poses, gains

    def _moved(self, poses: Array, steps: Array) -> Array:
        group, roots = self._layout.group, poses[self.roots]
        relative = group.between(roots[self.of_pose], poses)
        return group.normalize(group.compose(group.retract(roots, steps)[self.of_pose], relative))


def regular(matrices: Array) -> Array:
    diagonals = np.einsum("nii->ni", matrices)
    return matrices + (_LEAST_STIFFNESS * diagonals + 1e-100)[:, :, None] * np.eye(matrices.shape[1])
