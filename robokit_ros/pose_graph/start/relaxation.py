"""A linear relaxation of a whole graph: row k of [R | p] obeys equations of its own, for edges and priors alike."""

import numpy as np

from robokit_ros.backends.base import SparseFactor
from robokit_ros.lanes.jit import Array
from robokit_ros.lie.groups import rotations_and_positions
from robokit_ros.pose_graph.solver.system import BlockSystem
from robokit_ros.pose_graph.start.world_priors import WorldPriors, nearest_rotations

BLOCK_SIZE = 4
# Dampings, as shares of the stiffness. The weak ones settle what the data leaves free.
_FREE_ROTATION, _HELD_ROTATION, _FREE_POSITION = 1e-9, 1e9, 1e-13
_TRAVEL_TRUST = 100.0  # positions pin down a relaxed rotation along the direction of travel only


class Relaxation:
    def __init__(self, system: BlockSystem, solver: SparseFactor) -> None:
        """`solver` is for blocks of `BLOCK_SIZE`."""
        self._system, self._solver, layout = system, solver, system.layout
        self._links = links = np.flatnonzero(layout.is_link)
        turns, offsets = rotations_and_positions(layout.measurements[links, : layout.group.size])
        moving, turning = (
            part.mean(axis=1)[:, None, None]
            for part in np.split(np.linalg.norm(layout.roots[links], axis=1), [layout.group.point_size], axis=1)
        )
        self._blocks = blocks = np.zeros((len(links), 2, 4, 4))
        blocks[:, 0, :3, :3], blocks[:, 0, 3, :3], blocks[:, 0, 3, 3] = -turns.swapaxes(1, 2), -offsets, -1.0
        blocks[:, 1] = np.eye(4)
        blocks[:, :, :3] *= turning[:, None]
        blocks[:, :, 3] *= moving
        travel = moving * np.stack([offsets, np.einsum("eji,ej->ei", turns, offsets)], 1)  # as each end sees it
        trusts = turning[:, None] ** 2 * np.eye(3) + _TRAVEL_TRUST * travel[..., None] * travel[..., None, :]
        self._trust = np.tile(1e-100 * np.eye(3), (len(layout.guesses), 1, 1))
        np.add.at(self._trust, layout.ends[links], trusts)

    def fitted(self, priors: WorldPriors, rotations: Array, positions: Array) -> tuple[Array, Array]:
        """The positions are fitted a second time, to true rotations."""
        relaxed, positions = self._solve(priors, rotations, positions, _FREE_ROTATION)
        rotations = nearest_rotations(relaxed @ self._trust, self._system.layout.group)
        return rotations, self._solve(priors, rotations, positions, _HELD_ROTATION)[1]

    def _solve(self, priors: WorldPriors, rotations: Array, positions: Array, damping: float) -> tuple[Array, Array]:
        system, layout, backend, links = self._system, self._system.layout, self._system.backend, self._links
        rows = np.concatenate([rotations, positions[:, :, None]], axis=2)
        point_errors, direction_errors = (
            priors.point_errors(rotations, positions),
            priors.direction_errors(rotations),
        )
        count = system.unknown_count + 1
        residuals = np.zeros((len(layout.kinds), BLOCK_SIZE))
        jacobians = np.zeros((len(layout.kinds), 2, BLOCK_SIZE, BLOCK_SIZE))
        jacobians[links] = self._blocks
        weights, factored = np.hstack([priors.direction_weights, priors.point_weights]).T, None
        for axis in range(layout.group.point_size):
            residuals[links] = np.einsum("esij,esj->ei", self._blocks, rows[layout.ends[links], axis])
            turning, moving = (np.sqrt(w[:, axis, None]) for w in (priors.direction_weights, priors.point_weights))
            jacobians[priors.edges, 1, :3, :3] = turning[:, :, None] * np.eye(3)
            jacobians[priors.edges, 1, 3] = moving * np.hstack([priors.arms, np.ones_like(moving)])
            share = priors.world_directions[:, axis, axis, None]  # this row's part in turning the direction
            residuals[priors.edges, :3] = turning * share * direction_errors[:, axis]
            residuals[priors.edges, 3] = moving[:, 0] * point_errors[:, axis]
            if factored is None or not np.array_equal(weights[axis::3], factored):  # axes often weigh alike
                squares = np.einsum("eski,eski->esi", jacobians, jacobians).reshape(-1, BLOCK_SIZE)
                stiffness = np.transpose([np.bincount(layout.pairs.ravel() + 1, column, count) for column in squares.T])
                diagonal = stiffness[1:] * [damping, damping, damping, _FREE_POSITION] + 1e-100
                self._solver.factor(on_device := backend.asarray(jacobians), backend.asarray(diagonal))
                factored = weights[axis::3]
            steps = backend.to_numpy(self._solver.solve(system.times_transpose(on_device, backend.asarray(residuals))))
            rows[layout.unknown_poses, axis] -= np.nan_to_num(steps, posinf=0.0, neginf=0.0)
        return rows[:, :, :3], rows[:, :, 3]
