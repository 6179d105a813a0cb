"""Runs a node in a process of its own, away from any robot's network. For the demo, tests and benchmarks."""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from robokit_ros.ros.runtime.fast_dds import profile_variables

_DOMAINS = range(215, 233)  # the upper range whose ports Linux does not hand out at random


def confine_to_loopback() -> None:
    """Keep this process and its children on 127.0.0.1, in a domain of their own. Call it before ROS starts."""
    for name in ("ROS_DISCOVERY_SERVER", "ROS_STATIC_PEERS", "ROS_LOCALHOST_ONLY", *profile_variables()):
        os.environ.pop(name, None)
    os.environ.update(
        ROS_DOMAIN_ID=str(_DOMAINS[os.getpid() % len(_DOMAINS)]),
        RMW_IMPLEMENTATION="rmw_fastrtps_cpp",
        ROS_AUTOMATIC_DISCOVERY_RANGE="SYSTEM_DEFAULT",  # LOCALHOST would still listen on every address
    )
    os.environ[profile_variables()[0]] = str(Path(__file__).with_name("loopback.xml"))


@contextlib.contextmanager
def node_process(ros_arguments: Sequence[str] = (), **popen: Any) -> Iterator["subprocess.Popen[Any]"]:
    process = subprocess.Popen([sys.executable, "-m", "robokit_ros", "node", "--ros-args", *ros_arguments], **popen)
    try:
        yield process
    finally:
        process.send_signal(signal.SIGINT)
        try:
            process.wait(10)
        except subprocess.TimeoutExpired:
            process.kill()
            raise
