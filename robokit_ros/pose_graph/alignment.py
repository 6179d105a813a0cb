"""Moves a component as a whole onto its position priors and gravity directions."""

import numpy as np

from robokit_ros.lanes.jit import Array
from robokit_ros.lie.groups import SE3
from robokit_ros.linear.analysis import group_by
from robokit_ros.pose_graph.edges import GRAVITY, POSITION_PRIOR
from robokit_ros.pose_graph.layout import Layout

_STAY = 1e-9  # of the data's weight: a preference for not turning, which settles what the data leaves free


def align_loose_components(layout: Layout, poses: Array) -> Array:
    pose_starts, members = group_by(layout.components, len(poses))
    is_used = layout.is_active & (layout.kinds >= POSITION_PRIOR)
    edge_starts, edges = group_by(np.where(is_used, layout.components[layout.ends[:, 1]], -1), len(poses))
    for root in layout.loose_roots.tolist():
        rows = members[pose_starts[root] : pose_starts[root + 1]]
        motion = _best_motion(layout, poses, root, edges[edge_starts[root] : edge_starts[root + 1]])
        poses[rows] = layout.group.compose(motion, poses[rows])
    return poses


def _best_motion(layout: Layout, poses: Array, root: int, edges: Array) -> Array:
    """Weighted Procrustes over the points, about their centres, and the directions."""
    from scipy.spatial.transform import Rotation

    group, size = layout.group, layout.group.point_size
    weights = (layout.roots[edges] ** 2).sum(axis=(1, 2))
    at, measured = poses[layout.ends[edges, 1]], layout.measurements[edges]
    is_direction = layout.kinds[edges] == GRAVITY
    sources, targets = group.apply(at, measured[:, size : 2 * size]), measured[:, :size].copy()
    source_centre = target_centre = poses[root, :size]
    if not is_direction.all():
        point_weights = weights * ~is_direction
        source_centre, target_centre = (np.average(points, 0, point_weights) for points in (sources, targets))
    sources, targets = sources - source_centre, targets - target_centre
    if is_direction.any():
        seen, down = (v / np.linalg.norm(v, axis=1)[:, None] for v in np.split(measured[is_direction, :6], 2, axis=1))
        sources[is_direction], targets[is_direction] = Rotation.from_quat(at[is_direction, 3:]).apply(seen), down

    correlation = (targets * weights[:, None]).T @ sources
    left, _, right = np.linalg.svd(correlation + (_STAY * np.linalg.norm(correlation) + 1e-300) * np.eye(size))
    left[:, -1] *= np.linalg.det(left @ right)
    matrix = left @ right
    rotation = Rotation.from_matrix(matrix).as_quat() if group is SE3 else np.arctan2(matrix[1, 0], matrix[0, 0])
    return np.append(target_centre - matrix @ source_centre, rotation)
