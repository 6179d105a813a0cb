"""`robokit-ros demo`."""

import functools
from pathlib import Path
from typing import Any

import numpy as np

from robokit_ros.cli.plots import check_plot_path, plot_graph
from robokit_ros.cli.report import print_table
from robokit_ros.collision.scene import Scene
from robokit_ros.examples.demo_client import exchange
from robokit_ros.examples.inputs import ARM_BASE, ARM_URDF, SHELF
from robokit_ros.ik.solver import IKSolver
from robokit_ros.lanes.jit import Array
from robokit_ros.lie.groups import SE3
from robokit_ros.robot.model import Robot


def run_demo(plot: Path) -> bool:
    check_plot_path(plot)
    summaries, graph_result, grasp = exchange()
    rows = [
        (
            *names,
            f"{np.sum(summary.converged)} of {np.size(summary.converged)}",
            f"{np.mean(summary.initial_cost):.3g} → {np.mean(summary.final_cost):.3g}",
            f"{1e3 * summary.solve_time:.1f} ms",
        )
        for names, summary in sorted(summaries.items())
    ]
    print_table([("problem", "sent by", "solved", "mean cost", "time in the node"), *rows])
    draw_grasp = functools.partial(_draw_grasp, grasp)
    plot_graph(plot, graph_result, "A pose graph and a collision-free grasp, solved through the node", draw_grasp)
    print(f"saved {plot}")
    return all(np.all(summary.converged) for summary in summaries.values())


def _draw_grasp(positions: Array, axes: Any) -> None:
    """From the side. The arm is all cylinders, and the shelf is not turned."""
    from scipy.spatial import ConvexHull

    robot, scene = Robot.load(ARM_URDF), Scene.load(SHELF)
    for item in map(scene.item, scene.names):
        width, height = item.source[0][::2] if item.kind == "box" else item.source[0] * [2, 1]
        axes.bar(
            item.pose[0], height, width, item.pose[2] - height / 2, color="tan" if item.kind == "box" else "tomato"
        )
    turns, links = np.linspace(0, 2 * np.pi, 24), [shape.link for shape in robot.collisions]
    frames = IKSolver(robot, ARM_BASE, links, collisions=False).forward(positions)[0]
    for shape, frame in zip(robot.collisions, frames, strict=True):
        radius, length = shape.sizes
        rims = [(radius * np.cos(a), radius * np.sin(a), z) for a in turns for z in (-length / 2, length / 2)]
        outline = SE3.apply(SE3.compose(frame, np.array(shape.origin)), np.array(rims))[:, ::2]
        axes.fill(*outline[ConvexHull(outline).vertices].T, facecolor="tab:blue", edgecolor="white", linewidth=0.5)
    axes.set(title="reaching into a shelf", xlabel="x (m)", ylabel="z (m)", aspect="equal", xlim=(-0.2, 0.9))
