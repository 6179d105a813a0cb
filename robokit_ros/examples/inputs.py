"""Generated problems."""

from pathlib import Path
from typing import Any

import numpy as np

from robokit_ros.ik.solver import IKSolver
from robokit_ros.lanes.jit import Array
from robokit_ros.lie.groups import SE2, SE3, from_euler
from robokit_ros.pose_graph.graph import PoseGraph
from robokit_ros.robot.model import Robot

ARM_URDF = Path(__file__).with_name("arm.urdf")
SHELF = Path(__file__).with_name("shelf.yaml")
ARM_BASE, ARM_TIP = "base", "tool"


def demo_arm(**keywords: Any) -> IKSolver:
    return IKSolver(Robot.load(ARM_URDF), ARM_BASE, ARM_TIP, **keywords)


def reachable_targets(solver: IKSolver, count: int, seed: int = 0) -> Array:
    """Of configurations that are free, if the solver checks that."""
    rows = np.random.default_rng(seed).uniform(solver.lower, solver.upper, (count, len(solver.lower)))
    if (
        solver.options.collisions
        and not solver.unchecked_because
        and len(blocked := np.flatnonzero(~solver.check(rows).free))
    ):
        targets = solver.forward(rows)
        targets[blocked] = reachable_targets(solver, len(blocked), seed + 1)
        return targets
    return solver.forward(rows)


def spiral_graph(
    laps: int = 20, per_lap: int = 50, planar: bool = False, seed: int = 0, noise: float = 0.02
) -> PoseGraph:
    """Laps around a ball, or a widening circle, each closing loops with the last. The guesses are odometry."""
    count = laps * per_lap
    turn, progress = 2 * np.pi * np.arange(count) / per_lap, np.linspace(-1.2, 1.2, count)
    radius = 10 + 3 * progress if planar else 10 * np.cos(progress)
    columns = [radius * np.cos(turn), radius * np.sin(turn)]
    if planar:
        truth = np.column_stack([*columns, turn + np.pi / 2])
    else:
        truth = np.column_stack(
            [*columns, 10 * np.sin(progress), from_euler(np.column_stack([progress, 0 * turn, turn + np.pi / 2]))]
        )
    starts = np.append(np.arange(count - 1), np.arange(count - per_lap))
    ends = np.append(np.arange(1, count), np.arange(per_lap, count))
    return noisy_graph(truth, starts, ends, seed, noise)


def noisy_graph(truth: Array, starts: Array, ends: Array, seed: int, noise: float) -> PoseGraph:
    """Measure these pairs of poses, the first of which must be the odometry chain."""
    group = SE2 if truth.shape[1] == SE2.size else SE3
    errors = np.random.default_rng(seed).normal(0, noise, (len(starts), group.tangent_size))
    measurements = group.retract(group.between(truth[starts], truth[ends]), errors)
    guesses, span = np.vstack([truth[:1], measurements[: len(truth) - 1]]), 1
    while span < len(truth):  # a running product in log₂ N passes
        guesses[span:], span = group.compose(guesses[:-span], guesses[span:]), 2 * span
    graph = PoseGraph(planar=group is SE2)
    graph.add_poses(np.arange(len(truth)), guesses)
    graph.add_between(starts, ends, measurements, np.eye(group.tangent_size) / noise**2)
    return graph
