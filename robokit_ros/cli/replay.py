"""`robokit-ros replay`."""

from pathlib import Path

from robokit_ros.cli.plots import check_plot_path, plot_convergence
from robokit_ros.cli.report import print_table, progress_line
from robokit_ros.requests.recording import replay

_LISTED = 20


def run_replay(recording: Path, plot: Path | None, changes: dict[str, str]) -> bool:
    check_plot_path(plot)
    with progress_line():
        summaries = replay(recording, changes)
    worst_first = sorted(enumerate(summaries), key=lambda item: item[1].converged)[:_LISTED]
    rows = [
        (index, s.status.name, s.iterations, f"{s.initial_cost:.6g}", f"{s.final_cost:.6g}") for index, s in worst_first
    ]
    print_table([("problem", "status", "iterations", "initial cost", "final cost"), *rows])
    solved, first = sum(summary.converged for summary in summaries), summaries[0]
    print(f"{solved} of {len(summaries)} converged, by {first.optimizer} on {first.backend} ({first.device})")
    if plot:
        plot_convergence(plot, summaries, recording.name)
    return solved == len(summaries)
