"""Finds the directions in which poses can move at no cost.

Edges of full rank tie poses into rigid clusters, so only the clusters' motions are tested numerically. Testing
the whole system would mistake a long chain, which is merely soft, for a free one.
"""

import numpy as np

from robokit_ros.lanes.jit import Array
from robokit_ros.linear.analysis import analyze, eliminate
from robokit_ros.linear.sparse_cholesky import SparseCholesky
from robokit_ros.pose_graph.model.layout import Layout, connect
from robokit_ros.pose_graph.solver.cost import measured_dimensions

_SOFTNESS = 1e-12  # of a cluster's stiffness; a direction held less than this is free
_SURVIVING = 1e-4


def free_directions(layout: Layout, poses: Array, jacobians: Array) -> Array:
    """(N, d): per pose a unit tangent along which it is free, or zeros."""
    group, ends, size = layout.group, layout.ends, layout.group.tangent_size
    is_rigid, is_binary = layout.is_active & (measured_dimensions(layout) == size), layout.is_binary
    clusters, _ = connect(ends, is_rigid & is_binary, len(poses))
    can_move = clusters == np.arange(len(poses))
    can_move[clusters[layout.unknown_of < 0]] = can_move[clusters[ends[is_rigid & ~is_binary, 1]]] = False
    directions = np.zeros((len(poses), size))
    if not can_move.any():
        return directions

    variable_of = np.where(can_move, np.cumsum(can_move) - 1, -1)[clusters]
    spreads = group.adjoint(group.between(poses, poses[clusters]))  # a cluster's motion, seen at each pose
    used = np.flatnonzero(layout.is_active & (~is_binary | (clusters[ends[:, 0]] != clusters[ends[:, 1]])))
    pairs = variable_of[ends[used]]
    pairs[~is_binary[used], 0] = -1
    blocks = jacobians[used] @ spreads[ends[used]]
    blocks[pairs < 0] = 0.0
    blocks /= np.sqrt((blocks**2).sum(axis=(1, 3), keepdims=True)) + 1e-300  # only which rows exist matters

    count = int(can_move.sum())
    stiffness = np.zeros((count + 1, size))
    np.add.at(stiffness, pairs, (blocks**2).sum(axis=2))
    damping = _SOFTNESS * (stiffness[:-1] + 1e-6 * (1.0 + stiffness[:-1].max(axis=1, keepdims=True)))
    factor = SparseCholesky(analyze(pairs, eliminate(pairs, np.array([0, count]))), size, threads=1)
    factor.factor(blocks, damping)
    # Inverse iteration: what nothing but the damping resists survives, and all else dies out.
    motion = np.random.default_rng(0).normal(size=(count, size))
    for _ in range(4):
        motion = factor.solve(damping * motion)
    directions = (spreads @ np.vstack([motion, np.zeros(size)])[variable_of, :, None])[:, :, 0]
    lengths = np.linalg.norm(directions, axis=1, keepdims=True)
    return np.where(lengths <= _SURVIVING, 0.0, directions / np.maximum(lengths, _SURVIVING))
