"""Batched Levenberg-Marquardt, L-BFGS and BFGS on SE(3), for pose graphs and inverse kinematics."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from robokit_ros.collision.scene import Scene
    from robokit_ros.errors import BackendError, InputError, NodeError, OptionError, RobokitError
    from robokit_ros.ik.motion.tracker import Tracker
    from robokit_ros.ik.solver import IKSolver
    from robokit_ros.lie.groups import SE2, SE3, SO3
    from robokit_ros.optimizers.status import Status
    from robokit_ros.pose_graph.graph import PoseGraph
    from robokit_ros.pose_graph.live.graph import LiveGraph
    from robokit_ros.pose_graph.solve import optimize_graphs
    from robokit_ros.problems.problem import Problem
    from robokit_ros.problems.solution import Solution
    from robokit_ros.problems.variables import Variable
    from robokit_ros.robot.model import Robot

# Loaded on first use, so that `robokit-ros --help` does not wait for Numba.
_MODULES = {
    "errors": ("BackendError", "InputError", "NodeError", "OptionError", "RobokitError"),
    "collision.scene": ("Scene",),
    "robot.model": ("Robot",),
    "ik.solver": ("IKSolver",),
    "ik.motion.tracker": ("Tracker",),
    "lie.groups": ("SE2", "SE3", "SO3"),
    "problems.problem": ("Problem",),
    "problems.solution": ("Solution",),
    "problems.variables": ("Variable",),
    "optimizers.status": ("Status",),
    "pose_graph.graph": ("PoseGraph",),
    "pose_graph.live.graph": ("LiveGraph",),
    "pose_graph.solve": ("optimize_graphs",),
}
__all__ = [
    "SE2",
    "SE3",
    "SO3",
    "BackendError",
    "IKSolver",
    "InputError",
    "LiveGraph",
    "NodeError",
    "OptionError",
    "PoseGraph",
    "Problem",
    "RobokitError",
    "Robot",
    "Scene",
    "Solution",
    "Status",
    "Tracker",
    "Variable",
    "optimize_graphs",
]


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
