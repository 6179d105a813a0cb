"""`robokit-ros graph`."""

import json
import math
from pathlib import Path
from typing import Any

from robokit_ros.cli.plots import check_plot_path, plot_graph
from robokit_ros.cli.report import print_table, progress_line
from robokit_ros.errors import InputError
from robokit_ros.pose_graph.graph import PoseGraph
from robokit_ros.pose_graph.result import GraphResult

_LISTED = 10


def run_graph(
    source: Path,
    output: Path | None,
    as_json: bool,
    rotation_information: str,
    ignore_tags: tuple[str, ...],
    plot: Path | None,
    options: dict[str, Any],
) -> bool:
    check_plot_path(plot)
    if output and output.suffix.lower() not in (".g2o", ".tum"):
        raise InputError(f"{output}: the output's name must end in .g2o or .tum")
    with progress_line() as progress:
        graph = PoseGraph.load(source, rotation_information, ignore_tags)
        result = graph.optimize(progress=progress, **{"trace": bool(plot)} | options)
        facts = _facts(result)
    if output:
        graph.save(output, result.poses)
    if plot:
        plot_graph(plot, result, source.name)

    if as_json:
        print(
            json.dumps(
                {name: None if isinstance(v, float) and not math.isfinite(v) else v for name, v in facts.items()}
            )
        )
    else:
        findings = facts.pop("findings")
        print_table([(name.replace("_", " "), _brief(value)) for name, value in facts.items() if name != "trace"])
        print("", *findings[: 3 * _LISTED], sep="\n")
    return bool(result.summary.converged)


def _facts(result: GraphResult) -> dict[str, Any]:
    summary, graph = result.summary, result.graph
    facts = {"poses": len(result.keys), "edges": len(result.chi2), "group": graph.group.name}
    if not graph.planar:
        facts["rotation_information"] = graph.rotation_information
    facts |= {"converged": summary.converged, "reason": summary.reason, **vars(summary), "status": summary.status.name}
    facts["trace"] = None if summary.trace is None else summary.trace.tolist()
    lists = {"anchors": result.anchors, "outliers": result.outliers, "repaired_edges": result.repaired_edges}
    facts |= {"initialization": result.initialization, **{name: array.tolist() for name, array in lists.items()}}
    return facts | {"findings": result.diagnose().findings}


def _brief(value: Any) -> str:
    if isinstance(value, list):
        return (
            f"{len(value)}" + f": {' '.join(map(str, value[:_LISTED]))}" * bool(value) + " ..." * (len(value) > _LISTED)
        )
    return f"{value:.8g}" if isinstance(value, float) else str(value)
