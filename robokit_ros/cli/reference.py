"""Writes docs/parameters.md from the option classes: `make docs`."""

from robokit_ros.optimizers.options import SolverOptions
from robokit_ros.options import Options, as_text
from robokit_ros.pose_graph.options import GraphOptions
from robokit_ros.problems.options import ProblemOptions
from robokit_ros.ros.settings import NodeSettings

_INTRODUCTION = """# Parameters and options

`make docs` generates this page. A solver option has the same name everywhere:

| Where | Form |
| --- | --- |
| Python | `graph.optimize(max_iterations=50)` |
| Command line | `--max-iterations 50` |
| ROS parameter | `graph.max_iterations` or `ik.max_iterations` |
| One request | `options: [{name: max_iterations, value: "50"}]` |

`auto` is `None` in Python and `-1` as a ROS parameter. For `max_iterations` it means, for LM
(and for the others), {caps}.
For `gradient_tolerance`, see [the optimizers](optimizers.md#statuses).
"""


def _table(title: str, columns: dict[str, Options], names: list[str]) -> str:
    specs = next(iter(columns.values())).specs()
    lines = [
        f"## {title}",
        "",
        f"| Name | {' | '.join(columns)} | Allowed | Meaning |",
        "|" + " --- |" * (3 + len(columns)),
    ]
    for name in names:
        defaults = " | ".join(
            f"`{text}`" if (text := as_text(getattr(options, name))) else "empty" for options in columns.values()
        )
        meaning = specs[name].description.replace("|", "\\|")
        lines.append(f"| `{name}` | {defaults} | {specs[name].allowed} | {meaning} |")
    return "\n".join(lines) + "\n"


def reference_page() -> str:
    settings, common = NodeSettings(), list(SolverOptions.specs())
    tasks: dict[str, Options] = {
        "Graphs": settings.graph,
        "IK": settings.ik,
        "Own problems": ProblemOptions(),
    }
    kinds = {"graphs": settings.graph, "IK": settings.ik, "own problems": ProblemOptions()}
    caps = ", ".join(
        f"{options.iteration_cap} ({options.updated({'optimizer': 'bfgs'}).iteration_cap}) for {task}"
        for task, options in kinds.items()
    )
    own: dict[str, Options] = {
        "Pose graphs only": GraphOptions(),
        "IK only": settings.ik,
        "Own problems only": ProblemOptions(),
        "The node's chain, under `ik.`": settings.chain,
        "The node": settings.node,
        "The node, at start only": settings.startup,
    }
    tables = [
        _table(title, {"Default": options}, [n for n in options.specs() if n not in common])
        for title, options in own.items()
    ]
    return "\n".join([_INTRODUCTION.replace("{caps}", caps), _table("Every task", tasks, common), *tables])


if __name__ == "__main__":
    print(reference_page(), end="")
