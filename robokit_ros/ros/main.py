"""Runs the node until Ctrl-C or SIGTERM."""

import gc
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from typing import Any

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.lifecycle import TransitionCallbackReturn
from rclpy.signals import SignalHandlerOptions
from rclpy.utilities import remove_ros_args

from robokit_ros.errors import NodeError
from robokit_ros.ros.fast_dds import freeing_buffers
from robokit_ros.ros.node import SolverNode

_GIL_SWITCH_SECONDS = 2e-4  # Python's 5 ms would be the least latency beside any busy thread


class _GroupExecutor(SingleThreadedExecutor):
    """Serves either the node's quick callbacks or its others.

    An rclpy executor pays for every entity on every turn, and one that reads a large graph keeps all waiting.
    """

    def __init__(self, node: SolverNode, is_quick: bool) -> None:
        super().__init__()
        self._node, self._is_quick = node, is_quick

    def get_nodes(self) -> list[SolverNode]:
        return [self._node]

    def can_execute(self, entity: Any) -> bool:
        return (entity.callback_group is self._node.quick_group) == self._is_quick and super().can_execute(entity)


def run_node(arguments: Sequence[str]) -> None:
    stop, errors = threading.Event(), []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    sys.setswitchinterval(_GIL_SWITCH_SECONDS)
    try:
        rclpy.init(args=["robokit-ros", *arguments], signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        raise NodeError(f"ROS refused its arguments: {error}") from None
    if stray := remove_ros_args(["robokit-ros", *arguments])[1:]:
        raise NodeError(f"unexpected argument {stray[0]!r}; the node's arguments go after --ros-args")
    with freeing_buffers():
        node = SolverNode()
    general, quick = _GroupExecutor(node, is_quick=False), _GroupExecutor(node, is_quick=True)
    general.add_node(node)

    def start(work: Callable[[], None]) -> threading.Thread:
        def guarded() -> None:
            try:
                work()
            except Exception as error:
                errors.append(error)
            stop.set()

        thread = threading.Thread(target=guarded, daemon=True)
        thread.start()
        return thread

    def serve() -> None:
        # Until this is done, requests wait in DDS, so a client that starts early needs no retry.
        if node.bench.startup.autostart:
            if node.trigger_configure() != TransitionCallbackReturn.SUCCESS:
                raise NodeError("the node could not configure itself")
            node.trigger_activate()
        gc.freeze()  # a full collection over Numba's objects would stall every thread for a tenth of a second
        gc.collect()  # Python would go on counting the frozen objects, and so put off full collections for long
        threads.append(start(lambda: _spin(quick, stop)))
        _spin(general, stop)

    threads: list[threading.Thread] = []
    threads.append(start(serve))
    while not stop.wait(0.1):  # a signal may land on a DDS thread, which wakes nobody
        pass
    is_idle = node.stop_work()
    for executor in (general, quick):
        executor.create_task(lambda: None)  # a wake alone does not end a turn
    for thread in threads:
        thread.join(0.5)
    if not is_idle or any(thread.is_alive() for thread in threads):
        # A compilation cannot be interrupted, and Python cannot end in good order around one.
        for failure in errors:
            traceback.print_exception(failure)
        os._exit(bool(errors))
    node.destroy_node()
    rclpy.shutdown()
    if errors:
        raise errors[0]


def _spin(executor: SingleThreadedExecutor, stop: threading.Event) -> None:
    while not stop.is_set():
        executor.spin_once()
