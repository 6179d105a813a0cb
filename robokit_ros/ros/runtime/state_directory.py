"""Finds and locks the directory in which a node keeps its files."""

import fcntl
import os
from pathlib import Path

from robokit_ros.errors import NodeError
from robokit_ros.files import make_directory
from robokit_ros.ros.settings import StartupOptions


def claim_state_directory(options: StartupOptions, domain: int, node: str, warnings: dict[str, str]) -> Path | None:
    """None if nothing is kept. Only a directory that the user named is worth stopping the node for."""
    if not options.keep_state:
        return None
    if options.state_directory:
        return _claim(Path(options.state_directory))
    home = os.environ.get("ROS_HOME") or "~/.ros"
    try:  # no name in ROS has a dot, so no node's directory lies inside another's
        return _claim(Path(home, "robokit_ros", f"domain_{domain}", node.strip("/").replace("/", ".")))
    except NodeError as error:
        warnings["state"] = f"live graphs will not survive a restart: {error}"
        return None


def _claim(directory: Path) -> Path:
    """Lock it until this process ends. Two nodes would interleave their updates in one journal."""
    try:
        directory = directory.expanduser()
        make_directory(directory)
        fcntl.flock(os.open(directory, os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise NodeError(f"another node is using state_directory {str(directory)!r}; give each its own") from None
    except (OSError, RuntimeError) as error:  # the second if the user has no home
        raise NodeError(f"cannot use state_directory as a directory: {error}") from None
    return directory
