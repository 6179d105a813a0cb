"""Time and peak memory as the input grows, each size in a process of its own."""

import multiprocessing
from pathlib import Path

import numpy as np

from benchmarks.generated import city_graph
from benchmarks.report import duration, rounded, row, slowdown, table, timed, verdict
from robokit_ros.examples.inputs import demo_arm, reachable_targets
from test.processes import megabytes


def graph_run(count):
    city_graph(1000).optimize()
    graph = city_graph(count)
    seconds, result = timed(graph.optimize)
    fit = 2 * result.summary.final_cost / (6 * (len(result.chi2) - count + 1))  # 1 at the true optimum
    return seconds, megabytes("VmHWM"), len(result.chi2), result.summary, fit


def ik_run(count):
    ik = demo_arm(collisions=False)
    targets = np.concatenate([reachable_targets(ik, min(count, 10_000), seed) for seed in range(-(-count // 10_000))])
    ik.solve(targets[:1000])
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = megabytes()
    seconds = np.median([timed(lambda: len(ik.solve(targets).table))[0] for _ in range(max(1, 100_000 // count))])
    return seconds / count, max(0.0, megabytes("VmHWM") - before), 1e-6 * count * ik.solve(targets[0]).table.nbytes


def in_new_process(function, count):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, [count])


if __name__ == "__main__":
    table(
        "A 3D city of growing size", "Poses", "Edges", "Time", "Iterations", "χ² per freedom", "Peak memory", "Target"
    )
    for count in (10**4, 10**5, 10**6):
        seconds, memory, edges, summary, fit = in_new_process(graph_run, count)
        cells = f"{count:,}", f"{edges:,}", duration(seconds), summary.iterations, f"{fit:.3f}", f"{rounded(memory)} MB"
        row(*cells, f"8 GB {verdict(summary.converged and fit < 1.1 and memory < 8000)}")
    table("IK batches of growing size", "Targets", "Memory added", "Size of the output", "Per solve", "Ratio", "Target")
    runs = {count: in_new_process(ik_run, count) for count in (10**3, 10**5, 10**7)}
    for count, (seconds, memory, output) in runs.items():
        cells = f"{count:,}", f"{memory:,.1f} MB", f"{output:,.1f} MB", duration(seconds)
        row(*cells, *slowdown(seconds, runs[1000][0], 1.2))
