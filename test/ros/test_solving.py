import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from robokit_msgs import msg, srv

from robokit_ros import SE3, InputError, Status
from robokit_ros.examples.inputs import ARM_URDF, demo_arm, reachable_targets, spiral_graph
from robokit_ros.pose_graph import factors as edges
from robokit_ros.pose_graph.model.weights import ORDERS
from robokit_ros.requests import ik as ik_requests
from robokit_ros.requests import live
from robokit_ros.requests.records import Code
from robokit_ros.ros.convert.common import flat
from robokit_ros.ros.convert.graphs import edge_messages, graph_message
from test.ros.harness import result_of

ARM = demo_arm()


def test_the_messages_constants_are_the_librarys():
    assert all(getattr(msg.Convergence, status.name) == status for status in list(Status)[1:])
    assert all(
        getattr(msg.Edges, name) == getattr(edges, name)
        for name in ("BETWEEN", "POSE_PRIOR", "POSITION_PRIOR", "GRAVITY")
    )
    assert all(getattr(msg.Edges, name.upper()) == index for index, name in enumerate(ORDERS))
    assert all(
        getattr(msg.IKProblem, name) == getattr(ik_requests, name)
        for name in ("ANY", "NEAREST", "DISTINCT", "SEQUENCE")
    )


@pytest.mark.parametrize(("name", "optimum"), [("sphere2500", 675.701), ("intel", 22.5021), ("sphere2500.txt", None)])
def test_gtsam_confirms_the_nodes_poses(solver, name, optimum):
    pytest.importorskip("gtsam")
    from test.graphs import GTSAM_DATA, PoseGraph, dataset, gtsam_cost, gtsam_refined_cost

    graph = dataset(name) if optimum else PoseGraph.load(GTSAM_DATA / name)
    result = solver.client.optimize(graph)
    assert result.summary.converged
    assert gtsam_cost(graph, result.poses) == pytest.approx(
        optimum or gtsam_refined_cost(graph, result.poses), rel=1e-6
    )


@pytest.mark.parametrize("name", ["panda", "ur5"])
def test_pinocchio_confirms_the_nodes_joints(solver, name):
    pytest.importorskip("pinocchio")
    from test import robots

    targets, (_, base, tips) = robots.reachable_targets(name, 2000), robots.CHAINS[name]
    assert solver.set(robot_description=robots.urdf_path(name).read_text()).successful
    try:
        result = solver.client.solve_ik(targets, base=base, tips=tips)
    finally:
        solver.set(robot_description=ARM_URDF.read_text())
    accepted = robots.Judge.of(name).accepts(result.joint_names, result.positions, targets)
    assert result.success.mean() >= 0.999 and accepted[result.success].all()


def test_the_client_gives_the_librarys_graph_results(solver):
    graphs = [spiral_graph(3, 9), spiral_graph(2, 30, planar=True)]
    graphs[0].add_poses(2**64 - 1)
    graphs[0].add_poses(77, SE3.identity())
    graphs[0].add_gravity(3, [0, 0, -1], np.eye(3))
    graphs[0].add_between([1, 2, 1], [2**64 - 1, 77, 20], SE3.identity(), 1e3 * np.eye(6))
    graphs[0].fix(0)
    options = {"trace": True, "robust": "cauchy", "step_sizes": (1.0, 0.5), "max_iterations": None}
    for remote, graph in zip(solver.client.optimize_graphs(graphs, **options), graphs, strict=True):
        local = graph.optimize(**options)
        for name in ("keys", "chi2", "outliers", "anchors"):
            assert_allclose(getattr(remote, name), getattr(local, name), atol=1e-6)
        assert_allclose(remote.poses, local.poses, atol=1e-9)
        assert_allclose(remote.summary.trace, local.summary.trace, rtol=1e-6)
        assert (remote.summary.status, remote.summary.backend) == (local.summary.status, "numpy")


def test_reports_on_request(solver):
    graph, candidates = spiral_graph(3, 9), spiral_graph(2, 4)
    request, local = graph_message(graph), graph.optimize()
    request.marginal_keys, request.candidates, request.diagnose = [5, 9], edge_messages(candidates), True
    reply = solver.call(srv.SolvePoseGraph, "solve_pose_graph", problem=msg.PoseGraphProblem(graphs=[request])).solution
    assert_array_equal(reply.graphs[0].covariances, local.marginals([5, 9]).ravel())
    assert_array_equal(reply.graphs[0].candidate_chi2, local.score(candidates))
    assert (
        reply.graphs[0].findings == local.diagnose().findings
        and reply.outcome.solve_time > 0 < reply.outcome.queue_time
    )


def test_the_client_gives_the_librarys_ik_results(solver):
    targets, seed, client = reachable_targets(ARM, 6), ARM.lower / 2, solver.client
    by_name = dict(zip(ARM.joint_names[::-1], seed[::-1], strict=True)) | {"gripper": 0.0}
    goal = {"tool": SE3.exp(np.full(6, 0.1)), "free_axes": "rz", "locked": {"forearm_roll": 0.2}, "free_base": "planar"}
    pairs = [
        (client.solve_ik(targets, by_name, with_quality=True, trace=True), ARM.solve(targets, seed)),
        (client.solve_ik(targets, posture=seed), ARM.solve(targets, posture=seed)),
        (client.solve_ik(targets, seed, mode="nearest"), ARM.solve_nearest(targets, seed)),
        (client.solve_ik(targets, mode="distinct", count=3), ARM.solve_distinct(targets, 3)),
        (
            client.solve_ik(targets.reshape(2, 3, 7), mode="sequence", max_step=3),
            ARM.solve_sequences(targets.reshape(2, 3, 7), 3),
        ),
        (client.solve_ik(targets, base_seed=[1, 0, 0], **goal), demo_arm(**goal).solve(targets, base_seed=[1, 0, 0])),
    ]
    for remote, local in pairs:
        for name in (
            "positions",
            "success",
            "position_error",
            "orientation_error",
            "at_limit",
            "tip_poses",
            "base_poses",
        ):
            assert_array_equal(getattr(remote, name), getattr(local, name))
        assert_array_equal(remote.summary.status, local.summary.status)
    assert_array_equal(pairs[0][0].manipulability, pairs[0][1].manipulability)
    assert_array_equal(client.forward(by_name), ARM.forward(seed))


def test_the_client_refuses_joint_arrays_of_the_wrong_shape(solver):
    with pytest.raises(InputError, match=r"positions must have shape \(3,\)"):
        solver.client.forward(np.zeros((2, 6)), tips="elbow")
    with pytest.raises(InputError, match=r"seed must have shape \(7,\)"):
        solver.client.solve_ik([[0.4, 0.1, 0.2, 0, 1, 0, 0]] * 2, np.zeros((7, 2)))


def test_topics_match_replies_by_id(solver):
    targets, graph = reachable_targets(ARM, 200), spiral_graph(2, 8)
    replies, problems = (
        solver.listen(msg.IKSolution, "robokit_solver/ik/solution"),
        solver.publisher(msg.IKProblem, "robokit_solver/ik/problem"),
    )
    for index, target in enumerate(targets):
        problems.publish(msg.IKProblem(id=str(index), targets=flat(target[:, : 7 - (index == 50)])))
    by_id = {int(reply.id): reply for reply in (replies.get(timeout=30) for _ in targets)}
    assert by_id.pop(50).outcome.code == msg.Outcome.INVALID
    assert_array_equal(
        [by_id[index].positions for index in sorted(by_id)], np.delete(ARM.solve(targets).positions, 50, 0)
    )

    replies = solver.listen(msg.PoseGraphSolution, "robokit_solver/pose_graph/solution")
    problems = solver.publisher(msg.PoseGraphProblem, "robokit_solver/pose_graph/problem")
    problems.publish(msg.PoseGraphProblem(id="mine", graphs=[graph_message(graph)]))
    reply = replies.get(timeout=30)
    assert reply.id == "mine" and reply.convergence.reasons[reply.convergence.status[0]].startswith("converged")
    assert_array_equal(reply.graphs[0].poses, graph.optimize().poses.ravel())


def test_overlapping_callers_each_get_their_own_answer(solver):
    targets, graphs = reachable_targets(ARM, 120), [spiral_graph(2, 6, seed=seed) for seed in range(24)]
    with ThreadPoolExecutor(8) as pool:
        assert_array_equal(
            [r.positions[0] for r in pool.map(solver.client.solve_ik, targets)], ARM.solve(targets).positions
        )
        assert_array_equal(
            [r.poses for r in pool.map(solver.client.optimize, graphs)], [graph.optimize().poses for graph in graphs]
        )


def test_the_client_works_inside_the_callers_callback(solver):
    task = solver.node.executor.create_task(lambda: solver.client.solve_ik(reachable_targets(ARM, 1)))
    assert result_of(task).success.all()


def test_a_frame_is_honoured_or_refused(solver):
    target = reachable_targets(ARM, 1)
    assert_array_equal(solver.client.solve_ik(target, frame="base").positions, ARM.solve(target).positions)
    with pytest.raises(Exception, match="'camera'"):
        solver.client.solve_ik(target, frame="camera")
    with pytest.raises(Exception, match="'elbow' moves relative to 'base', and joint_states has not reported"):
        solver.client.solve_ik(target, frame="elbow")
    with pytest.raises(InputError, match="unknown link 'tol'; nearest: tool"):
        solver.client.solve_ik(target, tips="tol")


def test_the_docs_examples(solver):
    pages = [Path(__file__).parents[2] / page for page in ("README.md", "docs/robot-stack.md")]
    examples = [
        e
        for page in pages
        for e in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
        if "robokit_ros.ros" in e
    ]
    assert examples
    for example in examples:
        subprocess.run(
            [sys.executable, "-c", example, "--ros-args", "-r", f"__ns:={solver.namespace}"], check=True, timeout=120
        )


def test_the_records_and_the_messages_number_things_alike():
    assert all(getattr(msg.Outcome, code.name) == code for code in Code)
    for name in ("UPDATE", "QUERY", "RESET", "SAVE", "LOAD"):
        assert getattr(msg.GraphUpdate, name) == getattr(live, name)
