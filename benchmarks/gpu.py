"""The CUDA path against our own CPU path. It needs no ROS, peers or data files."""

import sys

import torch

from benchmarks.afresh import solve_batch_afresh
from benchmarks.generated import city_graph
from benchmarks.report import duration, median_time, row, speedup, table, verdict
from robokit_ros import IKSolver, Robot, optimize_graphs
from robokit_ros.examples.inputs import reachable_targets, spiral_graph

# The Panda's published Denavit-Hartenberg table and limits: a, d, quarter turns of α, lower, upper.
PANDA = [
    (0, 0.333, 0, -2.8973, 2.8973),
    (0, 0, -1, -1.7628, 1.7628),
    (0, 0.316, 1, -2.8973, 2.8973),
    (0.0825, 0, 1, -3.0718, -0.0698),
    (-0.0825, 0.384, -1, -2.8973, 2.8973),
    (0, 0, 1, -0.0175, 3.7525),
    (0.088, 0, 1, -2.8973, 2.8973),
]


def panda(**options):
    joints = "".join(
        f'<link name="{n + 1}"/><joint name="joint{n + 1}" type="revolute"><parent link="{n}"/><child link="{n + 1}"/>'
        f'<origin xyz="{a} {-d * turns} {d * (turns == 0)}" rpy="{turns * torch.pi / 2} 0 0"/><axis xyz="0 0 1"/>'
        f'<limit lower="{lower}" upper="{upper}"/></joint>'
        for n, (a, d, turns, lower, upper) in enumerate(PANDA)
    )
    robot = Robot.from_urdf(f'<robot name="panda"><link name="0"/>{joints}</robot>')
    return IKSolver(robot, "0", "7", tool=[0, 0, 0.2104, 0, 0, 0, 1], **options)


def ik(device):
    table("Panda IK", "Targets", "Precision", "Batch", "Solves per second", "Solved", "Target")
    for dtype in ("float64", "float32"):
        solver = panda(backend="torch", dtype=dtype)
        for count, limit in ((1, None), (1000, 0.5e-3), (1_000_000, 0.05)):
            targets = torch.tensor(reachable_targets(solver, count), device=device, dtype=getattr(torch, dtype))
            solved = float(solver.solve(targets).success.double().mean())
            seconds = median_time(lambda solver=solver, targets=targets: bool(solver.solve(targets).success[-1]))
            target = f"{duration(limit)} {verdict(seconds <= limit and solved >= 0.999)}" if limit else "none"
            row(f"{count:,}", dtype, duration(seconds), f"{count / seconds:,.0f}", f"{solved:.2%}", target)


def graphs(device):
    table("Pose graphs", "Job", "torch", "numpy", "Speed-up", "Target")
    jobs = {
        "10,000 graphs of 30 poses": ([spiral_graph(3, 10, seed=seed) for seed in range(10_000)], 5),
        "A spiral of 2,500 poses": ([spiral_graph(50, 50)], None),
        "A city of 100,000 poses": ([city_graph(100_000)], None),
    }
    for title, (batch, target) in jobs.items():
        is_right = all(result.summary.converged for result in optimize_graphs(batch, backend="torch", device=device))
        ours = median_time(lambda batch=batch: solve_batch_afresh(batch, backend="torch", device=device))
        cpu = median_time(lambda batch=batch: solve_batch_afresh(batch))
        ratio, met = speedup(ours, cpu, target or 0, is_right)
        row(title, duration(ours), duration(cpu), ratio, met if target or not is_right else "none")


if __name__ == "__main__":
    device = sys.argv[1] if sys.argv[1:] else "cuda"  # `cpu` tries this file itself
    print(torch.cuda.get_device_name() if device == "cuda" else device)
    ik(device)
    graphs(device)
