"""`robokit-ros demo`."""

from pathlib import Path

import numpy as np

from robokit_ros.cli.plots import check_plot_path, plot_graph
from robokit_ros.cli.report import print_table
from robokit_ros.examples.demo_client import exchange


def run_demo(plot: Path) -> bool:
    check_plot_path(plot)
    summaries, graph_result = exchange()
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
    plot_graph(plot, graph_result, "A pose graph, solved through the node")
    print(f"saved {plot}")
    return all(np.all(summary.converged) for summary in summaries.values())
