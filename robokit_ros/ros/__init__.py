"""The ROS 2 node and its client. Nothing outside this package and the examples imports ROS."""

import importlib.util
from typing import TYPE_CHECKING, Any

from robokit_ros.errors import NodeError

if TYPE_CHECKING:
    from robokit_ros.ros.client import SolverClient

__all__ = ["SolverClient", "require_ros"]


def require_ros() -> None:
    if importlib.util.find_spec("rclpy") is None:
        raise NodeError(
            "rclpy is missing: source your ROS 2, or on x86-64 Linux install robokit_ros with the `ros` extra"
        )
    # The source folder of the same name imports as an empty namespace, so ask for a part of the built package.
    if (
        importlib.util.find_spec("robokit_msgs") is None
        or importlib.util.find_spec("robokit_msgs.msg._outcome") is None
    ):
        raise NodeError("robokit_msgs is not built: build robokit_ros with colcon and source the workspace")


def __getattr__(name: str) -> Any:
    if name != "SolverClient":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    require_ros()
    from robokit_ros.ros.client import SolverClient

    return SolverClient
