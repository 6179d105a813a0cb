"""What priors of every kind and rank say about the world, as points and directions in three dimensions."""

from typing import NamedTuple

import numpy as np

from robokit_ros.lanes.jit import Array
from robokit_ros.lie.groups import SO3, spatial
from robokit_ros.pose_graph.model.edges import BETWEEN, GRAVITY, POSE_PRIOR, POSITION_PRIOR
from robokit_ros.pose_graph.model.layout import Layout

_UNWEIGHTED_TILT = 1e-4  # the share of a heading's weight for which the prior's tilt is believed too
# A prior that may be false loses its weight from this many medians of the error, plus this many standard deviations.
_TYPICAL_SPREAD, _PLAUSIBLE = 3.0, 5.0


class WorldPriors(NamedTuple):
    """One row per prior. Weights are information, by world axis, and zero for what is not measured."""

    edges: Array
    poses: Array  # the row of the pose that each is on
    arms: Array  # (P, 3) a point in the pose's frame
    points: Array  # (P, 3) where it is in the world
    point_weights: Array
    world_directions: Array  # (P, 3, 3) three unit vectors
    body_directions: Array  # (P, 3, 3) the same in the pose's frame
    direction_weights: Array

    def point_errors(self, rotations: Array, positions: Array) -> Array:
        return positions[self.poses] + np.einsum("pij,pj->pi", rotations[self.poses], self.arms) - self.points

    def direction_errors(self, rotations: Array) -> Array:
        return self.world_directions @ rotations[self.poses] - self.body_directions

    def doubted(self, errors: Array, groups: Array, may_be_false: Array) -> "WorldPriors":
        """With the weight taken from points that are much further off than most in their group."""
        distances = np.linalg.norm(errors * np.sqrt(self.point_weights), axis=1)
        has_point = self.point_weights.any(axis=1)
        typical = _TYPICAL_SPREAD * medians(distances, np.where(has_point, groups, -1)) + _PLAUSIBLE
        kept = np.where(may_be_false[self.edges], 1.0 / (1.0 + (distances / typical) ** 4), 1.0)
        return self._replace(point_weights=self.point_weights * kept[:, None])


def medians(values: Array, groups: Array) -> Array:
    """For each value the median of its group."""
    order = np.lexsort((values, groups))
    first, end = (np.searchsorted(groups[order], groups, side) for side in ("left", "right"))
    return values[order[(first + end) // 2]]


def rotations_and_positions(poses: Array) -> tuple[Array, Array]:
    poses = spatial(poses)
    return SO3.adjoint(SO3.normalize(poses[:, 3:])), poses[:, :3].copy()


def nearest_rotations(matrices: Array, size: int) -> Array:
    """Of the first `size` axes."""
    left, _, right = np.linalg.svd(matrices[:, :size, :size])
    left[:, :, -1] *= np.linalg.det(left @ right)[:, None]
    rotations = np.tile(np.eye(3), (len(matrices), 1, 1))
    rotations[:, :size, :size] = left @ right
    return rotations


def read_world_priors(layout: Layout) -> WorldPriors:
    edges, group = np.flatnonzero(layout.is_active & (layout.kinds != BETWEEN)), layout.group
    kinds, measured, roots, size = (
        layout.kinds[edges],
        layout.measurements[edges],
        layout.roots[edges],
        group.point_size,
    )
    arms, points, point_weights, direction_weights = np.zeros((4, len(edges), 3))
    world, body = np.tile(np.eye(3), (2, len(edges), 1, 1))
    points[:, :size] = measured[:, :size]

    rows = kinds == POSITION_PRIOR
    arms[rows, :size] = measured[rows, size : 2 * size]
    point_weights[rows, :size] = (roots[rows, :, :size] ** 2).sum(axis=1)

    rows = kinds == POSE_PRIOR
    body[rows] = rotations_and_positions(measured[rows, : group.size])[0]
    to_world = body[rows].swapaxes(1, 2)
    point_weights[rows] = ((roots[rows, :, :size] @ to_world[:, :size]) ** 2).sum(axis=1)
    turning = ((roots[rows, :, size:] @ to_world[:, size - group.tangent_size :]) ** 2).sum(axis=1)
    across = np.stack([np.roll(turning, 1, axis=1), np.roll(turning, 2, axis=1)])  # what turns each world axis
    direction_weights[rows] = np.maximum(
        across.min(axis=0), across.max(axis=0) * (_UNWEIGHTED_TILT if size == 3 else 1)
    )

    if (rows := kinds == GRAVITY).any():
        vectors = measured[rows, :6].reshape(-1, 2, 1, 3)
        body[rows], world[rows] = (vectors / np.linalg.norm(vectors, axis=3, keepdims=True)).swapaxes(0, 1)
        direction_weights[rows] = (roots[rows] ** 2).sum(axis=(1, 2))[:, None] / 3 * world[rows, 0] ** 2
    return WorldPriors(edges, layout.ends[edges, 1], arms, points, point_weights, world, body, direction_weights)
