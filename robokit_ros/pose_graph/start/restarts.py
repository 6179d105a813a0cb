"""Other starts for a graph that ended, after a hard solve, with a fit too poor for chance: maybe in a local minimum."""

import numpy as np

from robokit_ros.inputs import on_host
from robokit_ros.lanes.jit import Array
from robokit_ros.lie.groups import SE3, SO3, rotation_matrices
from robokit_ros.optimizers.losses import chi2_quantile
from robokit_ros.optimizers.status import Status
from robokit_ros.optimizers.summary import Summary
from robokit_ros.optimizers.watch import Watch
from robokit_ros.pose_graph.model.layout import Layout
from robokit_ros.pose_graph.options import GraphOptions
from robokit_ros.pose_graph.result import GraphResult
from robokit_ros.pose_graph.solver.cost import degrees_of_freedom
from robokit_ros.pose_graph.solver.linear_solvers import make_solver
from robokit_ros.pose_graph.solver.system import BlockSystem

_HARD_ITERATIONS = {"lm": 10, "lbfgs": 30, "bfgs": 1000}  # fewer mean that the start was near the end
_TWISTED_QUANTILE, _BUCKLED_QUANTILE = 0.8, 0.99  # of χ²
_RANDOM_STARTS, _RANDOM_POSES = 24, 2000  # the second is for all the starts together
_ROLLS = (0.0, 2.1, -2.1)  # of the whole, which the odometry leaves open
_HELD = 1e30


def was_hard(summary: Summary, options: GraphOptions) -> Array:
    """Per graph. A solve that the user has capped, or given its start, gets no other."""
    is_open = options.robust == "none" and options.initialization != "given"
    has_ended = summary.converged | ((summary.status == Status.MAX_ITERATIONS) & (options.max_iterations is None))
    return is_open & has_ended & (summary.iterations >= _HARD_ITERATIONS[options.optimizer])


def other_starts(system: BlockSystem, result: GraphResult, watch: Watch) -> list[Array]:
    layout, poses, starts = system.layout, on_host(result.poses), []
    freedom, chi2 = max(degrees_of_freedom(layout), 1), 2.0 * result.summary.final_cost
    if layout.group is SE3 and layout.is_link.any() and chi2 > chi2_quantile(freedom, _TWISTED_QUANTILE):
        starts += _untwisted(system, poses, result.options, watch)
    if chi2 > chi2_quantile(freedom, _BUCKLED_QUANTILE):
        random = np.random.default_rng(0)
        starts += [_turned(layout, poses, random) for _ in range(min(_RANDOM_STARTS, _RANDOM_POSES // len(poses)))]
    return starts


def _turned(layout: Layout, poses: Array, random: np.random.Generator) -> Array:
    """A closure that a chain can meet only by curling up leaves the way that it curls to chance."""
    poses, rows, size = poses.copy(), layout.unknown_poses, layout.group.point_size
    spread = 1.0 if layout.group is SE3 else np.pi
    poses[rows, size:] = random.normal(0.0, spread, poses[rows, size:].shape)
    return poses


def _untwisted(system: BlockSystem, poses: Array, options: GraphOptions, watch: Watch) -> list[Array]:
    """Rolls the poses about the direction of travel until they agree with the odometry.

    Positions say nothing of that angle on a straight stretch, so a whole turn can be trapped between two bends.
    """
    layout, backend, links = system.layout, system.backend, system.layout.is_link
    measured, (start, end) = SE3.normalize(layout.measurements[links]), poses[layout.ends[links].T, 3:]
    forward = np.linalg.eigh(measured[:, :3].T @ measured[:, :3])[1][:, -1]
    twists = SO3.log(SO3.between(measured[:, 3:], SO3.between(start, end))) @ forward
    # Each roll is relaxed to a vector in the plane, which starts as (1, 0) and turns by −twist along an edge.
    jacobians, diagonal = np.zeros((len(links), 2, 3, 3)), np.zeros((system.unknown_count + 1, 3))
    jacobians[links, 0], jacobians[links, 1] = -rotation_matrices(SO3.exp(np.outer(-twists, [0, 0, 1]))), np.eye(3)
    diagonal[layout.unknown_of[layout.components]] = _HELD
    residuals, on_device = backend.asarray(jacobians[..., 0].sum(axis=1)), backend.asarray(jacobians)
    solver = make_solver("cholesky", system, 3, options, watch)[1]
    solver.factor(on_device, backend.asarray(diagonal[:-1] + 1.0 / _HELD))
    x, y, _ = -backend.to_numpy(solver.solve(system.times_transpose(on_device, residuals))).T
    starts, rows, rolls = [poses.copy() for _ in _ROLLS], layout.unknown_poses, np.nan_to_num(np.arctan2(y, 1.0 + x))
    for rolled, offset in zip(starts, _ROLLS, strict=True):
        rolled[rows, 3:] = SO3.retract(poses[rows, 3:], np.outer(rolls + offset, forward))
    return starts
