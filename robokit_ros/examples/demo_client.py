"""Sends a pose graph and an IK batch to a real node, by service and by topic."""

import json
import os
import subprocess
import tempfile
import threading
from pathlib import Path
from typing import Any

import rclpy
from robokit_msgs import msg

from robokit_ros.collision.scene import Scene
from robokit_ros.errors import NodeError
from robokit_ros.examples.inputs import ARM_BASE, ARM_TIP, ARM_URDF, SHELF, demo_arm, reachable_targets, spiral_graph
from robokit_ros.examples.topic_call import call_by_topic
from robokit_ros.lanes.jit import Array
from robokit_ros.optimizers.summary import Summary
from robokit_ros.pose_graph.result import GraphResult
from robokit_ros.ros.client import SolverClient
from robokit_ros.ros.convert.common import flat, read_convergence
from robokit_ros.ros.convert.graphs import graph_message
from robokit_ros.ros.loopback import confine_to_loopback, node_process
from robokit_ros.ros.settings import NODE_NAME

_TARGETS = 2000
_BEFORE_THE_CAN = [0.69, 0, 0.33, 0, 1, 0, 1]


def exchange() -> tuple[dict[tuple[str, str], Summary], GraphResult, Array]:
    """The summaries by problem and transport, the solved graph, and the joints that reach into the shelf."""
    confine_to_loopback()
    namespace = f"/demo_{os.getpid()}"
    with tempfile.TemporaryDirectory() as directory:
        parameters = Path(directory, "parameters.yaml")
        values = {"robot_description": ARM_URDF.read_text(), "scene_file": str(SHELF), "keep_state": False}
        parameters.write_text(json.dumps({"/**": {"ros__parameters": values}}))
        with node_process(["-r", f"__ns:={namespace}", "--params-file", str(parameters)]) as process:
            rclpy.init(args=[], signal_handler_options=rclpy.SignalHandlerOptions.NO)
            try:
                threading.Thread(target=_stop_with, args=[process], daemon=True).start()
                return _send(rclpy.create_node("demo", namespace=namespace))
            finally:
                rclpy.try_shutdown()


def _stop_with(process: "subprocess.Popen[Any]") -> None:
    process.wait()
    rclpy.try_shutdown()


def _send(node: Any) -> tuple[dict[tuple[str, str], Summary], GraphResult, Array]:
    graph, chain = spiral_graph(), msg.Chain(base=ARM_BASE, tips=[ARM_TIP])
    graph_name, ik_name = f"pose graph, {len(graph.keys)} poses", f"collision-free IK, {_TARGETS} targets"
    with SolverClient(node) as client:
        result = client.optimize(graph, trace=True)
        targets = reachable_targets(demo_arm(scene=Scene.load(SHELF)), _TARGETS)
        grasp = client.solve_ik(_BEFORE_THE_CAN, base=ARM_BASE, tips=ARM_TIP)
        summaries = {(graph_name, "service"): result.summary}
        summaries[ik_name, "service"] = client.solve_ik(targets, base=ARM_BASE, tips=ARM_TIP).summary
    requests = [
        (graph_name, "pose_graph", msg.PoseGraphProblem(graphs=[graph_message(graph)]), msg.PoseGraphSolution),
        (ik_name, "ik", msg.IKProblem(chain=chain, targets=flat(targets)), msg.IKSolution),
    ]
    for name, topic, request, reply_type in requests:
        reply = call_by_topic(
            node, request, f"{NODE_NAME}/{topic}/problem", reply_type, f"{NODE_NAME}/{topic}/solution"
        )
        if reply.outcome.code != msg.Outcome.HANDLED:
            raise NodeError(reply.outcome.error)
        summaries[name, "topic"] = read_convergence(reply.convergence, reply.outcome.solve_time)
    if not grasp.success[0]:
        raise NodeError(f"the grasp in the shelf failed: {grasp.summary.reason[0]}")
    return summaries, result, grasp.positions[0]
