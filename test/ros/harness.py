"""Real nodes in their own processes, reached over DDS on loopback."""

import contextlib
import itertools
import json
import multiprocessing
import os
import queue
import tempfile
import threading
import time
from pathlib import Path

import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rcl_interfaces.srv import SetParametersAtomically
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter
from rclpy.qos import QoSProfile

from robokit_ros.ros import SolverClient
from robokit_ros.ros.loopback import confine_to_loopback, node_process

DEEP = QoSProfile(depth=2000)
_numbers = itertools.count()


def wait_for(condition, timeout=30.0):
    give_up = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < give_up, "timed out"
        time.sleep(0.005)
    return value


def result_of(future, timeout=120.0):
    done = threading.Event()
    future.add_done_callback(lambda _: done.set())
    assert future.done() or done.wait(timeout), "no answer"
    return future.result()


def diagnostics_say(peer, text):
    """The first status of the peer's solver that has this in its message."""
    messages, give_up = peer.listen(DiagnosticArray, "/diagnostics"), time.monotonic() + 30
    while True:
        status = messages.get(timeout=10).status[0]
        if status.name.startswith(peer.namespace + "/") and text in status.message:
            return status
        assert time.monotonic() < give_up, status.message


class Peer:
    """A spinning node in the solver's namespace."""

    def __init__(self, namespace):
        if not rclpy.ok():
            if not multiprocessing.parent_process():  # a child stays in its parent's domain
                confine_to_loopback()
            rclpy.init(args=[], signal_handler_options=rclpy.SignalHandlerOptions.NO)
        self.node, self.namespace = rclpy.create_node(f"peer{next(_numbers)}", namespace=namespace), namespace
        self._services, self._is_open = {}, True
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(self.node)
        self._thread = threading.Thread(target=self._spin, daemon=True)
        self._thread.start()

    def _spin(self):
        while self._is_open:
            self._executor.spin_once()

    def close(self):
        self._is_open = False
        self._executor.create_task(lambda: None)
        self._thread.join()
        self.node.destroy_node()

    def service(self, kind, name):
        if name not in self._services:
            self._services[name] = self.node.create_client(kind, f"robokit_solver/{name}", qos_profile=DEEP)
            assert self._services[name].wait_for_service(60)
        return self._services[name]

    def call(self, kind, name, **fields):
        return result_of(self.service(kind, name).call_async(kind.Request(**fields)))

    def set(self, **values):
        """Double underscores stand for dots."""
        parameters = [
            Parameter(name.replace("__", "."), value=value).to_parameter_msg() for name, value in values.items()
        ]
        return self.call(SetParametersAtomically, "set_parameters_atomically", parameters=parameters).result

    def listen(self, kind, topic, qos=DEEP):
        messages = queue.SimpleQueue()
        self.node.create_subscription(kind, topic, messages.put, qos)
        wait_for(lambda: self.node.count_publishers(self.node.resolve_topic_name(topic)))
        time.sleep(0.3)  # until the publisher knows of us too
        return messages

    def publisher(self, kind, topic, qos=DEEP):
        publisher = self.node.create_publisher(kind, topic, qos)
        wait_for(publisher.get_subscription_count)
        time.sleep(0.3)
        return publisher


@contextlib.contextmanager
def solver_process(namespace, parameters=None, environment=None, **popen):
    """Unless `environment` says otherwise, it has a ROS_HOME of its own."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "parameters.yaml")
        file.write_text(json.dumps({"/**": {"ros__parameters": {"use_sim_time": False} | (parameters or {})}}))
        popen["env"] = os.environ | {"ROS_HOME": folder} | {name: str(v) for name, v in (environment or {}).items()}
        with node_process(["-r", f"__ns:={namespace}", "--params-file", str(file)], **popen) as process:
            yield process


def new_peer():
    return contextlib.closing(Peer(f"/test_{os.getpid()}_{next(_numbers)}"))


@contextlib.contextmanager
def running_solver(parameters=None, python_path=None, environment=None, **popen):
    """A `Peer` with the solver's `process` and a `client`."""
    if python_path:
        environment = {"PYTHONPATH": os.pathsep.join([str(python_path), os.environ.get("PYTHONPATH", "")])}
    with (
        new_peer() as peer,
        solver_process(peer.namespace, parameters, environment, **popen) as peer.process,
        SolverClient(peer.node) as peer.client,
    ):
        peer.set()  # answered once the node has configured itself
        yield peer
