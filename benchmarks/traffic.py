"""Requests for a node that has the demo arm, and ways to time them."""

import itertools
import subprocess
import time

import numpy as np
from geometry_msgs.msg import PoseStamped
from rclpy.action import ActionClient
from robokit_msgs import action, msg, srv
from sensor_msgs.msg import JointState

from benchmarks.report import timed
from robokit_ros.examples.inputs import demo_arm, reachable_targets
from robokit_ros.ros.convert.common import fill_pose, flat
from robokit_ros.ros.convert.graphs import graph_message
from test.ros.conftest import ARM
from test.ros.harness import result_of, running_solver

IK = demo_arm(collisions=False)


def quiet_solver(**parameters):
    return running_solver(ARM | {"ik.collisions": False} | parameters, stderr=subprocess.DEVNULL)


def ik_request(count, seed=0):
    return srv.SolveIK.Request(problem=msg.IKProblem(targets=flat(reachable_targets(IK, count, seed))))


def graph_request(graph):
    return srv.SolvePoseGraph.Request(problem=msg.PoseGraphProblem(graphs=[graph_message(graph)]))


def caller(peer, kind, name, requests):
    client, requests = peer.service(kind, name), itertools.cycle(requests)
    return lambda: result_of(client.call_async(next(requests)))


def single_ik_caller(peer):
    return caller(peer, srv.SolveIK, "solve_ik", [ik_request(1, seed) for seed in range(200)])


def tracking_caller(peer):
    """Each call sends the next pose of a slow circle in joint space, and waits for its command."""
    commands = peer.listen(JointState, "robokit_solver/tracking/command")
    targets, states = (
        peer.publisher(PoseStamped, "robokit_solver/tracking/target"),
        peer.publisher(JointState, "joint_states"),
    )
    path, steps = 0.6 + 0.2 * np.sin(np.linspace(0, 2 * np.pi, 2000)[:, None] + np.arange(7)), itertools.count()
    poses, last_state = IK.forward(path)[:, 0].tolist(), [0.0]

    def call():
        step, target = next(steps) % len(path), PoseStamped()
        if time.perf_counter() - last_state[0] > 0.1:
            last_state[0] = time.perf_counter()
            states.publish(JointState(name=IK.joint_names, position=flat(path[step])))
        fill_pose(target.pose.position, target.pose.orientation, poses[step])
        targets.publish(target)
        return commands.get(timeout=10)

    states.publish(JointState(name=IK.joint_names, position=flat(path[0])))
    time.sleep(0.1)
    return call


class Transports:
    def __init__(self, peer, topic, problem, solution, action_type, action_name):
        self._replies = peer.listen(solution, f"robokit_solver/{topic}/solution")
        self._publisher = peer.publisher(problem, f"robokit_solver/{topic}/problem")
        self._goal, self._action = (
            action_type.Goal,
            ActionClient(peer.node, action_type, f"robokit_solver/{action_name}"),
        )
        assert self._action.wait_for_server(10)

    def by_topic(self, problem):
        self._publisher.publish(problem)
        _check(self._replies.get(timeout=120))

    def by_action(self, problem):
        goal = result_of(self._action.send_goal_async(self._goal(problem=problem)))
        _check(result_of(goal.get_result_async()).result.solution)


def _check(reply):
    if reply.outcome.code != msg.Outcome.HANDLED:
        raise ValueError(reply.outcome.error)


def transports(peer):
    """For IK, and for pose graphs."""
    return (
        Transports(peer, "ik", msg.IKProblem, msg.IKSolution, action.SolveIKBatch, "solve_ik_batch"),
        Transports(
            peer,
            "pose_graph",
            msg.PoseGraphProblem,
            msg.PoseGraphSolution,
            action.OptimizePoseGraph,
            "optimize_pose_graph",
        ),
    )


def paced(call, hertz, seconds):
    """The latency of each call."""
    latencies, started = [], time.perf_counter()
    for tick in range(round(hertz * seconds)):
        time.sleep(max(0.0, started + tick / hertz - time.perf_counter()))
        latencies.append(timed(call)[0])
    return np.array(latencies)
