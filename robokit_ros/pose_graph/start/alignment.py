"""Brings an estimate onto priors that each tell only part of a pose, such as GNSS, gravity or a compass.

Components are first moved as a whole. Drift can leave them far off even so, and they are then bent to fit.
"""

from collections.abc import Iterator

import numpy as np

from robokit_ros.backends.base import SparseFactor
from robokit_ros.lanes.jit import Array
from robokit_ros.lie.groups import SE3, rotations_and_positions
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


def needs_alignment(layout: Layout) -> Array:
    """Per graph, whether it has more than the one pose prior that the chordal estimate meets exactly."""
    counts = np.where(layout.measures_pose, 1, 2) * (layout.is_active & ~layout.is_binary)
    return np.add.reduceat(counts, layout.edge_starts[:-1]) > 1


def aligned_poses(system: BlockSystem, solver: SparseFactor, poses: Array, is_robust: bool) -> Iterator[Array]:
    """The moved estimate, then the bent one, as NumPy arrays."""
    layout, priors = system.layout, read_world_priors(system.layout)
    components, may_be_false = layout.components[priors.poses], ~layout.is_trusted & is_robust
    rounds = _ROBUST_ROUNDS if is_robust else 1
    rotations, positions = rotations_and_positions(np.where(np.isfinite(poses), poses, layout.group.identity()))
    errors = priors.point_errors(rotations, positions)
    errors -= np.transpose([medians(axis, np.where(priors.point_weights.any(1), components, -1)) for axis in errors.T])
    for _ in range(rounds):
        rotations, positions = _moved(layout, priors.doubted(errors, components, may_be_false), rotations, positions)
        errors = priors.point_errors(rotations, positions)
    yield _as_poses(layout, rotations, positions, poses)

    relaxation = Relaxation(system, solver)
    for _ in range(rounds):
        believed = priors.doubted(priors.point_errors(rotations, positions), components, may_be_false)
        rotations, positions = relaxation.fitted(believed, rotations, positions)
    yield _as_poses(layout, rotations, positions, poses)


def _moved(layout: Layout, priors: WorldPriors, rotations: Array, positions: Array) -> tuple[Array, Array]:
    """Weighted Procrustes for each component that has no fixed pose."""
    labels, of_pose = np.unique(layout.components, return_inverse=True)
    of_prior = of_pose[priors.poses]

    def summed(values: Array) -> Array:
        totals = np.zeros((len(labels), *values.shape[1:]))
        np.add.at(totals, of_prior, values)
        return totals

    weights, sources = priors.point_weights, priors.point_errors(rotations, positions) + priors.points
    totals = summed(weights)
    evenly = weights.sum(axis=1, keepdims=True)
    pivots = np.where(summed(evenly) > 0, summed(evenly * sources) / summed(evenly), positions[labels])
    spreads = sources - pivots[of_prior]
    wanted = np.where(weights > 0, priors.points - (summed(weights * priors.points) / totals)[of_prior], 0.0)
    seen = priors.body_directions @ rotations[priors.poses].swapaxes(1, 2)
    correlations = summed(
        (weights * wanted)[:, :, None] * spreads[:, None]
        + (priors.world_directions * priors.direction_weights[:, :, None]).swapaxes(1, 2) @ seen
    )
    correlations += (_STAY * np.linalg.norm(correlations, axis=(1, 2), keepdims=True) + 1e-300) * np.eye(3)
    turns = nearest_rotations(correlations, layout.group)
    turned = pivots[of_pose] + np.einsum("nij,nj->ni", turns[of_pose], positions - pivots[of_pose])
    errors = priors.point_errors(turns[of_pose] @ rotations, turned)
    shifts = np.where(totals > 0, -summed(weights * errors) / totals, 0.0)
    is_held = np.isin(of_pose, of_pose[layout.unknown_of < 0])[:, None]
    return (
        np.where(is_held[:, None], rotations, turns[of_pose] @ rotations),
        np.where(is_held, positions, turned + shifts[of_pose]),
    )


def _as_poses(layout: Layout, rotations: Array, positions: Array, held: Array) -> Array:
    if layout.group is SE3:
        poses = np.hstack([positions, nearest_quaternions(np.ascontiguousarray(rotations), False)])
    else:
        poses = np.column_stack([positions[:, :2], np.arctan2(rotations[:, 1, 0], rotations[:, 0, 0])])
    return np.where((layout.unknown_of < 0)[:, None], held, poses)
