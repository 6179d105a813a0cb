"""What priors of every kind and rank say about the world, as points and directions in three dimensions."""

from typing import NamedTuple

import numpy as np

from robokit_ros.lanes.jit import Array
from robokit_ros.lie.groups import SE2, Group, rotation_matrices
from robokit_ros.lie.projection import nearest_quaternions
from robokit_ros.pose_graph.factors.kind import Placement
from robokit_ros.pose_graph.model.layout import Layout

# A prior that may be false loses its weight from this many medians of the error, plus this many standard deviations.
_TYPICAL_SPREAD, _PLAUSIBLE = 3.0, 5.0


class WorldPriors(NamedTuple):
    """One row per prior: its edge, the row of its pose, and the columns of `Placement`."""

    edges: Array
    poses: Array
    arms: Array
    points: Array
    point_weights: Array
    world_directions: Array
    body_directions: Array
    direction_weights: Array

    def point_errors(self, rotations: Array, positions: Array) -> Array:
        return positions[self.poses] + np.einsum("pij,pj->pi", rotations[self.poses], self.arms) - self.points

    def direction_errors(self, rotations: Array) -> Array:
        return self.world_directions @ rotations[self.poses] - self.body_directions

    def doubted(self, errors: Array, groups: Array, may_be_false: Array) -> "WorldPriors":
        """With the weight taken from points that are much further off than most in their group."""
        if not may_be_false[self.edges].any():
            return self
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


def nearest_rotations(matrices: Array, group: Group) -> Array:
    return rotation_matrices(nearest_quaternions(np.ascontiguousarray(matrices), group is SE2))


def read_world_priors(layout: Layout) -> WorldPriors:
    edges, placements = [np.zeros(0, int)], [Placement.blank(0)]
    for kind, rows in layout.by_kind:
        if kind.place:
            rows = rows[layout.is_active[rows]]
            measurements = layout.measurements[rows, : kind.form(layout.group).measurement_size]
            edges.append(rows)
            placements.append(kind.place(layout.group, measurements, layout.roots[rows]))
    rows = np.concatenate(edges)
    return WorldPriors(rows, layout.ends[rows, 1], *map(np.concatenate, zip(*placements, strict=True)))
