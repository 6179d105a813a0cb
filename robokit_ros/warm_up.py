"""Solves a tiny problem of each kind, so that the kernels are compiled or loaded before they are needed."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from robokit_ros.ik.options import IKOptions
from robokit_ros.ik.solver import IKSolver
from robokit_ros.pose_graph.graph import PoseGraph
from robokit_ros.pose_graph.options import GraphOptions
from robokit_ros.robot.model import Robot
from robokit_ros.robot.urdf import Collision, Joint

_QUIET_SECONDS = 1.5  # a step that ends sooner came from the cache, and is not worth a line
_UNCHECKED: dict[str, Any] = {"time_limit": 0.0, "max_iterations": 3}
_LAP = 40  # poses


def _laps(count: int, planar: bool) -> PoseGraph:
    """Laps of a circle, each closing loops with the last."""
    graph, keys = PoseGraph(planar), np.arange(count * _LAP)
    group, weight = graph.group, np.eye(graph.group.tangent_size)
    step = group.exp(weight[0] + 0.15 * weight[-1])
    graph.add_between(keys[:-1], keys[1:], step, weight)
    graph.add_between(keys[:-_LAP], keys[_LAP:], group.identity(), weight)
    return graph


def _with_priors(graph: PoseGraph) -> PoseGraph:
    group = graph.group
    graph.add_priors(0, group.identity(), np.eye(group.tangent_size))
    graph.add_position_priors(_LAP, np.full(group.point_size, 99.0), np.eye(group.point_size))
    if not graph.planar:
        graph.add_gravity(1, [0, 0, -1], np.eye(3))
    return graph


def warm_up(ik: IKOptions, graph: GraphOptions, report: Callable[[str], object]) -> None:
    hinge, ball = Joint("hinge", "base", "tip", "continuous"), Collision("tip", "sphere", sizes=(0.1,))
    robot = Robot("hinge", ("base", "tip"), (hinge,), collisions=(ball,))

    def solve_ik(collisions: bool) -> None:
        options: dict[str, Any] = vars(ik) | _UNCHECKED | {"collisions": collisions}
        solver = IKSolver(robot, "base", "tip", **options)
        solver.solve(solver.forward([1.0]))
        if collisions:
            solver.check([0.0])

    def solve_graph(planar: bool) -> None:
        _with_priors(_laps(3, planar)).optimize(**vars(graph) | _UNCHECKED | {"initialization": "auto"})

    def find_covariances() -> None:
        for planar in (False, True):
            laps = _laps(12, planar)  # large enough for threads, and for the selected inverse
            result = laps.optimize(robust="huber", threads=graph.threads, **_UNCHECKED)
            result.marginals()
            result.marginals(1)

    steps: dict[str, Callable[[], None]] = {
        "IK": lambda: solve_ik(False),
        **({"collision checks": lambda: solve_ik(True)} if ik.collisions else {}),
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
