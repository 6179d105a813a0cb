"""Runs the node until Ctrl-C or SIGTERM."""

import gc
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Sequence

import rclpy
from rclpy.exceptions import ParameterException
from rclpy.executors import SingleThreadedExecutor
from rclpy.signals import SignalHandlerOptions
from rclpy.utilities import remove_ros_args

from robokit_ros.errors import NodeError
from robokit_ros.ros.node import SolverNode
from robokit_ros.ros.runtime.fast_dds import freeing_buffers
from robokit_ros.ros.runtime.internals import GroupExecutor

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_GIL_SWITCH_SECONDS = 2e-4  # Python's 5 ms would be the least latency beside any busy thread


def run_node(arguments: Sequence[str]) -> None:
    stop, errors = threading.Event(), []
    for number in _SIGNALS:
        signal.signal(number, lambda *_: stop.set())
    sys.setswitchinterval(_GIL_SWITCH_SECONDS)
    try:
        rclpy.init(args=["robokit-ros", *arguments], signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        raise NodeError(f"ROS refused its arguments: {error}") from None
    if stray := remove_ros_args(["robokit-ros", *arguments])[1:]:
        raise NodeError(f"unexpected argument {stray[0]!r}; the node's arguments go after --ros-args")
    try:
        with freeing_buffers():
            node = SolverNode()
    except ParameterException as error:  # such as use_sim_time:=1, which rclpy declares itself
        raise NodeError(f"ROS refused a parameter: {error}") from None
    general, quick = GroupExecutor(node, node.is_general), GroupExecutor(node, node.is_quick)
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

    def start_node() -> None:
        node.start()
        gc.freeze()  # a full collection over Numba's objects would stall every thread for a tenth of a second
        gc.collect()  # Python would go on counting the frozen objects, and so put off full collections for long
        general.wake()

    threads = [start(start_node), start(lambda: _spin(quick, stop)), start(lambda: _spin(general, stop))]
    while not stop.wait(0.1):  # a signal may land on a DDS thread, which wakes nobody
        pass
    for number in _SIGNALS:  # Python drops its own handlers as it ends, and a second signal would kill it
        signal.signal(number, signal.SIG_IGN)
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
