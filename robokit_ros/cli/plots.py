"""Pictures of graphs, convergence and reachability."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from robokit_ros.errors import InputError
from robokit_ros.files import replacing
from robokit_ros.lanes.jit import Array
from robokit_ros.optimizers.summary import Summary
from robokit_ros.pose_graph.factors.registry import IS_BINARY
from robokit_ros.pose_graph.result import GraphResult

_FORMATS = (".png", ".svg", ".pdf")
_MAX_CURVES = 200
_MAX_POINTS = 100_000


def check_plot_path(path: Path | None) -> None:
    if path and path.suffix.lower() not in _FORMATS:
        raise InputError(f"{path}: a picture's name must end in one of {', '.join(_FORMATS)}")


@contextlib.contextmanager
def _figure(path: Path, panels: int, title: str) -> Iterator[Any]:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(4.0 * panels, 3.9), layout="constrained")
    figure.suptitle(title, parse_math=False)  # a file's name may hold dollar signs
    yield figure
    with replacing(path, binary=True) as file:
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=90)


def plot_graph(path: Path, result: GraphResult, title: str, draw_more: Callable[[Any], None] | None = None) -> None:
    graph, panels = result.graph, 4 if draw_more else 3
    ends, is_between = graph.indexes(graph.edges.keys, str), IS_BINARY[graph.edges.kinds]
    with _figure(path, panels, title) as figure:
        for panel, (name, poses) in enumerate({"before": graph.poses, "after": result.poses}.items(), 1):
            axes = figure.add_subplot(
                1, panels, panel, projection=None if graph.planar else "3d", title=name, xlabel="x (m)", ylabel="y (m)"
            )
            for is_shown, colour in ((result.is_outlier, "tab:red"), (~result.is_outlier, "tab:blue")):
                lines = poses[ends[is_between & is_shown], : graph.group.point_size]
                broken = np.concatenate([lines, np.full_like(lines[:, :1], np.nan)], axis=1)  # one artist draws faster
                axes.plot(*broken.reshape(-1, lines.shape[2]).T, color=colour, linewidth=0.4)
            axes.set_aspect("equal", adjustable="datalim")
        _draw_convergence(figure.add_subplot(1, panels, 3), [result.summary])
        if draw_more:
            draw_more(figure.add_subplot(1, panels, 4))


def plot_convergence(path: Path, summaries: Sequence[Summary], title: str) -> None:
    with _figure(path, 2, title) as figure:
        _draw_convergence(figure.add_subplot(), summaries)


def _draw_convergence(axes: Any, summaries: Sequence[Summary]) -> None:
    traced = [summary for summary in summaries if summary.trace is not None]
    for summary in sorted(traced, key=lambda summary: summary.converged)[:_MAX_CURVES]:
        costs, colour = np.maximum(summary.trace[:, 0], 1e-30), "tab:blue" if summary.converged else "tab:red"
        axes.semilogy(costs, color=colour, marker=".", linewidth=1)
        if len(summaries) == 1 and summary.initial_cost > costs[0]:
            axes.semilogy([-1, 0], [summary.initial_cost, costs[0]], "k:.", label="initialization")
            axes.legend()
    axes.set(title="convergence", xlabel="iteration", ylabel="cost")
    axes.xaxis.get_major_locator().set_params(integer=True)


def plot_reachability(path: Path, targets: Array, success: Array, title: str) -> None:
    stride = -(-len(targets) // _MAX_POINTS)
    with _figure(path, 2, title) as figure:
        for panel, (name, axis) in enumerate({"from above": 1, "from the side": 2}.items(), 1):
            axes = figure.add_subplot(1, 2, panel, title=name, xlabel="x (m)", ylabel=f"{'xyz'[axis]} (m)")
            for label, is_shown, style in (("not solved", ~success, "xr"), ("solved", success, ".b")):
                points = targets[is_shown][::stride].reshape(-1, 7)
                axes.plot(points[:, 0], points[:, axis], style, markersize=3, label=f"{label} ({is_shown.sum()})")
            axes.set_aspect("equal", adjustable="datalim")
        axes.legend()
