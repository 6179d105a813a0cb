"""Brings an estimate onto priors that each tell only part of a pose, such as GNSS, gravity or a compass.

Components are first moved as a whole. Drift can leave them far off even so, and they are then bent to fit.
"""

import numpy as np

from robokit_ros.backends.base import SparseFactor
from robokit_ros.lanes.jit import Array
from robokit_ros.lie.groups import SE3, Group, rotations_and_positions
from robokit_ros.lie.projection import nearest_quaternions
from robokit_ros.pose_graph.model.layout import Layout
from robokit_ros.pose_graph.solver.system import BlockSystem
from robokit_ros.pose_graph.start.relaxation import Relaxation
from robokit_ros.pose_graph.start.world_priors import (
    WorldPriors,
    medians,
    nearest_rotations,
    read_world_priors,
)

_STAY = 1e-9  # of the data's weight: a preference for not moving, which settles what the data leaves free
_ROBUST_ROUNDS = 3
_BEND, _PLAUSIBLE = 0.5, 3.0  # radians, beyond this many standard deviations


def needs_alignment(layout: Layout) -> Array:
    """Per graph, whether it has more than the one pose prior that the chordal estimate meets exactly."""
    counts = np.where(layout.measures_pose, 1, 2) * (layout.is_active & ~layout.is_binary)
    return np.add.reduceat(counts, layout.edge_starts[:-1]) > 1


class Alignment:
    """Works on NumPy arrays, from an estimate that the binary edges give."""

    def __init__(self, system: BlockSystem, poses: Array, is_robust: bool) -> None:
        layout = system.layout
        self._system, self._held, self._priors = system, poses, read_world_priors(layout)
        self._poses = np.where(np.isfinite(poses), poses, layout.group.identity())
        self._components, self._may_be_false = layout.components[self._priors.poses], ~layout.is_trusted & is_robust
        self._rounds = _ROBUST_ROUNDS if is_robust else 1

    def moved(self) -> Array:
        """With each component that has no fixed pose moved as a whole."""
        layout, priors, components = self._system.layout, self._priors, self._components
        labels, of_prior = np.unique(components, return_inverse=True)
        own = priors._replace(poses=np.arange(len(components)))
        rotations, positions = rotations_and_positions(self._poses[priors.poses])
        errors = own.point_errors(rotations, positions)
        if self._rounds > 1:
            placing = np.where(priors.point_weights.any(1), components, -1)
            errors -= np.transpose([medians(axis, placing) for axis in errors.T])
        for _ in range(self._rounds):
            believed = own.doubted(errors, components, self._may_be_false)
            turns, shifts = _procrustes(layout.group, believed, of_prior, rotations, positions)
            errors = own.point_errors(turns[of_prior] @ rotations, _applied(turns, shifts, of_prior, positions))
        motions = np.tile(layout.group.identity(), (len(self._poses), 1))
        motions[labels] = _as_poses(layout.group, turns, shifts)
        motions[layout.components[layout.unknown_of < 0]] = layout.group.identity()
        self._poses = layout.group.compose(motions[layout.components], self._poses)
        return self._with_held(self._poses)

    def is_bent(self) -> Array:
        """Per graph, whether the moved estimate is turned so far from some priors that a solve could coil up."""
        layout, priors = self._system.layout, self._priors
        order = np.lexsort((priors.poses, self._components))
        own = WorldPriors._make(column[order] for column in priors)._replace(poses=np.arange(len(order)))
        rotations, positions = rotations_and_positions(self._poses[priors.poses[order]])
        is_weighed = (own.direction_weights > 1.0 / _BEND**2)[:, :, None]
        is_off = (abs(own.direction_errors(rotations)) * is_weighed).max(axis=(1, 2), initial=0.0) > _BEND

        rows = np.flatnonzero(own.point_weights.any(axis=1))
        errors, weights, points = (
            own.point_errors(rotations, positions)[rows],
            own.point_weights[rows],
            own.points[rows],
        )
        components, noise = self._components[order][rows], _PLAUSIBLE / np.sqrt(weights)
        for gap in 4 ** np.arange(len(rows).bit_length() // 2 + 1):  # dense fixes show a bend only over many
            strays = (abs(errors[gap:] - errors[:-gap]) - noise[gap:] - noise[:-gap]).clip(min=0.0)
            chords = (points[gap:] - points[:-gap]) * (np.minimum(weights[gap:], weights[:-gap]) > 0.0)
            is_turned = np.einsum("pi,pi->p", strays, strays) > _BEND**2 * np.einsum("pi,pi->p", chords, chords)
            is_off[rows[gap:]] |= is_turned & (components[gap:] == components[:-gap])
        is_held = np.isin(self._components[order], layout.components[layout.unknown_of < 0])  # so it was not moved
        graphs = layout.pose_graphs[priors.poses[order][is_off | is_held]]
        return np.bincount(graphs, minlength=self._system.graph_count) > 0

    def bent(self, solver: SparseFactor) -> Array:
        layout, priors, relaxation = self._system.layout, self._priors, Relaxation(self._system, solver)
        rotations, positions = rotations_and_positions(self._poses)
        for _ in range(self._rounds):
            believed = priors.doubted(priors.point_errors(rotations, positions), self._components, self._may_be_false)
            rotations, positions = relaxation.fitted(believed, rotations, positions)
        return self._with_held(_as_poses(layout.group, rotations, positions))

    def _with_held(self, poses: Array) -> Array:
        return np.where((self._system.layout.unknown_of < 0)[:, None], self._held, poses)


def _applied(turns: Array, shifts: Array, rows: Array, points: Array) -> Array:
    return np.einsum("nij,nj->ni", turns[rows], points) + shifts[rows]


def _procrustes(
    group: Group, priors: WorldPriors, of_prior: Array, rotations: Array, positions: Array
) -> tuple[Array, Array]:
    """The turn and the shift of each component that best meet its priors, whose poses are given one each."""
    order = np.argsort(of_prior, kind="stable")
    starts = np.flatnonzero(np.diff(of_prior[order], prepend=-1))

    def summed(values: Array) -> Array:
        return np.add.reduceat(values[order], starts)

    weights, sources = priors.point_weights, priors.point_errors(rotations, positions) + priors.points
    totals, evenly = summed(weights), weights.sum(axis=1, keepdims=True)
    pivots = np.where(summed(evenly) > 0, summed(evenly * sources) / summed(evenly), positions[order[starts]])
    spreads, centres = sources - pivots[of_prior], summed(weights * priors.points) / totals
    wanted = np.where(weights > 0, priors.points - centres[of_prior], 0.0)
    seen = priors.body_directions @ rotations.swapaxes(1, 2)
    correlations = summed(
        (weights * wanted)[:, :, None] * spreads[:, None]
        + (priors.world_directions * priors.direction_weights[:, :, None]).swapaxes(1, 2) @ seen
    )
    correlations += (_STAY * np.linalg.norm(correlations, axis=(1, 2), keepdims=True) + 1e-300) * np.eye(3)
    turns = nearest_rotations(correlations, group)
    shifts = pivots - np.einsum("nij,nj->ni", turns, pivots)
    errors = _applied(turns, shifts, of_prior, sources) - priors.points
    return turns, shifts - np.where(totals > 0, summed(weights * errors) / totals, 0.0)


def _as_poses(group: Group, rotations: Array, positions: Array) -> Array:
    if group is SE3:
        return np.hstack([positions, nearest_quaternions(np.ascontiguousarray(rotations), False)])
    return np.column_stack([positions[:, :2], np.arctan2(rotations[:, 1, 0], rotations[:, 0, 0])])
