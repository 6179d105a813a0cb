"""Solves a tiny problem of each kind, so that the kernels are compiled or loaded before they are needed."""

import threading
from collections.abc import Callable

from robokit_ros.examples.inputs import demo_arm, reachable_targets, spiral_graph
from robokit_ros.ik.options import IKOptions
from robokit_ros.pose_graph.options import GraphOptions

_QUIET_SECONDS = 1.5  # a step that ends sooner came from the cache, and is not worth a line
_UNCHECKED = {"time_limit": 0.0, "max_iterations": 3}


def warm_up(ik: IKOptions, graph: GraphOptions, report: Callable[[str], object]) -> None:
    def solve_ik() -> None:
        solver = demo_arm(**vars(ik) | _UNCHECKED)
        solver.solve(reachable_targets(solver, 1))

    def solve_graph(planar: bool) -> None:
        spiral_graph(3, 40, planar).optimize(**vars(graph) | _UNCHECKED | {"initialization": "auto"})

    def find_covariances() -> None:
        for planar in (False, True):
            spiral = spiral_graph(12, 40, planar)  # large enough for threads, and for the selected inverse
            result = spiral.optimize(robust="huber", threads=graph.threads, **_UNCHECKED)
            result.marginals()
            result.marginals(1)

    steps: dict[str, Callable[[], None]] = {
        "IK": solve_ik,
        "spatial pose graphs": lambda: solve_graph(False),
        "planar pose graphs": lambda: solve_graph(True),
        "covariances": find_covariances,
    }
    for number, (name, step) in enumerate(steps.items(), 1):
        notice = threading.Timer(
            _QUIET_SECONDS, report, [f"[{number}/{len(steps)}] compiling {name}; later starts skip this"]
        )
        notice.daemon = True
        notice.start()
        try:
            step()
        finally:
            notice.cancel()
