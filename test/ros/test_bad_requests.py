"""Seeded damage to every field that matters, over every way in."""

import array
import copy
import math

import numpy as np
import pytest
from rclpy.action import ActionClient
from robokit_msgs import action, msg, srv

from robokit_ros.examples.inputs import demo_arm, reachable_targets, spiral_graph
from robokit_ros.ros.convert.common import flat
from robokit_ros.ros.convert.graphs import graph_message
from test.ros.harness import result_of

ARM = demo_arm()


def cut(values, random):
    return values[: -int(random.integers(1, 3))]


def spoil(values, random):
    values[int(random.integers(len(values)))] = random.choice([math.nan, math.inf])
    return values


def oversize(values, random):
    return array.array("d", bytes(9_100_000))


def option(name, value):
    return [msg.Option(name=name, value=value)]


COMMON = [
    ("deadline", math.nan, "deadline"),
    ("options", option("optimiser", "lm"), "optimiser"),
    ("options", option("threads", "-1"), "threads"),
]
GRAPH = [
    ("poses", cut, "poses"),
    ("poses", spoil, "NaN"),
    ("poses", oversize, "max_request_megabytes"),
    ("keys", cut, "keys"),
    ("keys", lambda keys, _: [keys[1], *keys[1:]], "key"),
    ("fixed_keys", [99], "99"),
    ("marginal_keys", [98], "98"),
    ("edges.0.kind", 9, "kind"),
    ("edges.0.to_keys", cut, "to_keys"),
    ("edges.0.measurements", cut, "measurements"),
    ("edges.0.measurements", spoil, "NaN"),
    ("edges.0.information", spoil, "NaN"),
    ("edges.0.information", [], "information"),
    ("edges.0.trusted", cut, "trusted"),
]
CHAIN = [
    ("chain.base", "bass", "bass"),
    ("chain.tips", ["tool", "tool"], "tips"),
    ("chain.tools", [0.0] * 7, "tool"),
    ("joint_names", ["x"] * 7, "joint_names"),
]
KINDS = {
    "graph": (
        msg.PoseGraphProblem(graphs=[graph_message(spiral_graph(2, 5))]),
        [(f"graphs.0.{path}", *rest) for path, *rest in GRAPH]
        + [
            ("graphs", [], "empty"),
            ("graphs.0.edges.0.to_keys", [97] * 14, "97"),
            ("options", option("max_factor_gigabytes", "999"), "parameter"),
            *COMMON,
        ],
    ),
    "ik": (
        msg.IKProblem(
            targets=flat(reachable_targets(ARM, 3)), joint_names=ARM.joint_names, seeds=flat(np.zeros((3, 7)))
        ),
        [
            ("targets", cut, "targets"),
            ("targets", [], "empty"),
            ("targets", lambda *_: array.array("d", bytes(56 * 100_001)), "max_batch"),
            ("seeds", cut, "seeds"),
            ("seeds", [0.0] * 14, "seed"),
            ("mode", 7, "mode"),
            ("mode", msg.IKProblem.SEQUENCE, "multiple of 0"),
            ("mode", msg.IKProblem.DISTINCT, "count"),
            ("base_seeds", [0.0] * 7, "free_base"),
            ("chain.free_axes", ["roll"], "roll"),
            ("chain.locked_names", ["elbow_bend"], "locked_values"),
            ("chain.free_base", "flying", "flying"),
            ("options", option("backend", "os:system"), "unknown backend"),
            *CHAIN,
            *COMMON,
        ],
    ),
    "forward": (
        srv.ForwardKinematics.Request(joint_names=ARM.joint_names, positions=[0.1] * 14),
        [
            ("positions", cut, "positions"),
            ("positions", spoil, "finite"),
            ("positions", [], "empty"),
            ("positions", oversize, "max_"),
            *CHAIN,
        ],
    ),
    "live": (
        msg.GraphUpdate(number=1, solve=True, graph=graph_message(spiral_graph(2, 5))),
        [(f"graph.{path}", *rest) for path, *rest in GRAPH]
        + [
            ("name", "../../x", "name"),
            ("number", 5, "number 1"),
            ("operation", 9, "UPDATE"),
            ("remove_keys", [96], "96"),
            ("odometry_pose", [1.0], "odometry_pose"),
            *COMMON,
        ],
    ),
}


def way_in(solver, kind, transport):
    service, name, request_field, reply_field, topics, reply_type = {
        "graph": (srv.SolvePoseGraph, "solve_pose_graph", "problem", "solution", "pose_graph", msg.PoseGraphSolution),
        "ik": (srv.SolveIK, "solve_ik", "problem", "solution", "ik", msg.IKSolution),
        "live": (srv.UpdateGraph, "update_graph", "update", "result", "live_graph", msg.GraphUpdateResult),
        "forward": (srv.ForwardKinematics, "forward_kinematics", None, None, None, None),
    }[kind]
    if kind == "forward":
        return lambda request: result_of(solver.service(service, name).call_async(request))
    if transport == "service":
        return lambda request: getattr(solver.call(service, name, **{request_field: request}), reply_field)
    if transport == "topic":
        replies = solver.listen(reply_type, f"robokit_solver/{topics}/{reply_field}")
        publisher = solver.publisher(type(KINDS[kind][0]), f"robokit_solver/{topics}/{request_field}")
        return lambda request: publisher.publish(request) or replies.get(timeout=60)
    goal_type, name = (
        (action.SolveIKBatch, "solve_ik_batch") if kind == "ik" else (action.OptimizePoseGraph, "optimize_pose_graph")
    )
    client = ActionClient(solver.node, goal_type, f"robokit_solver/{name}")
    assert client.wait_for_server(30)
    return lambda request: (
        result_of(result_of(client.send_goal_async(goal_type.Goal(problem=request))).get_result_async()).result.solution
    )


@pytest.mark.parametrize(
    ("kind", "transport"),
    [
        *((k, t) for k in ("graph", "ik") for t in ("service", "topic", "action")),
        ("live", "service"),
        ("live", "topic"),
        ("forward", "service"),
    ],
)
def test_a_bad_request_is_named_and_the_next_is_solved(solver, kind, transport):
    (good, damages), send = KINDS[kind], way_in(solver, kind, transport)
    random = np.random.default_rng(list(transport.encode()))
    for index in random.permutation(len(damages)):
        path, value, cause = damages[index]
        if kind == "live":
            good.name = f"{transport}{index}"
        owner = bad = copy.deepcopy(good)
        *parents, field = path.split(".")
        for parent in parents:
            owner = owner[int(parent)] if parent.isdigit() else getattr(owner, parent)
        setattr(owner, field, value(getattr(owner, field), random) if callable(value) else value)
        outcome = send(bad).outcome
        assert outcome.code == msg.Outcome.INVALID and cause in outcome.error, (path, outcome)
        reply = send(good)
        assert reply.outcome.code == msg.Outcome.HANDLED, (path, reply.outcome)
        assert kind == "forward" or set(reply.convergence.status) == {msg.Convergence.CONVERGED_TOLERANCE}
