import importlib.util
import signal
import subprocess
import sys
import time
from collections import Counter

import numpy as np
import pytest
import yaml
from action_msgs.msg import GoalStatus
from diagnostic_msgs.msg import DiagnosticStatus
from lifecycle_msgs.msg import State, Transition
from lifecycle_msgs.srv import ChangeState, GetState
from nav_msgs.msg import Path
from rcl_interfaces.srv import DescribeParameters, SetParameters
from rclpy.action import ActionClient
from rclpy.parameter import parameter_dict_from_yaml_file
from robokit_msgs import action, msg, srv
from std_msgs.msg import String
from visualization_msgs.msg import MarkerArray

from robokit_ros import InputError, NodeError, Status
from robokit_ros.examples.inputs import ARM_URDF, demo_arm, reachable_targets, spiral_graph
from robokit_ros.requests.recording import replay
from robokit_ros.ros.convert.common import flat
from robokit_ros.ros.convert.graphs import graph_message
from robokit_ros.ros.settings import NodeSettings
from robokit_ros.ros.streams.correction import LATCHED
from test.ros.conftest import ARM
from test.ros.harness import diagnostics_say, result_of, running_solver, wait_for

TARGET = reachable_targets(demo_arm(), 1)
CRAWL = {"optimizer": "lbfgs", "preconditioner": "none", "initialization": "given", "max_iterations": "1000000"}


def long_problem(**fields):
    """Plain L-BFGS needs minutes for this."""
    options = [msg.Option(name=name, value=value) for name, value in CRAWL.items()]
    return msg.PoseGraphProblem(graphs=[graph_message(spiral_graph(3, 2000))], options=options, **fields)


def start(solver, problem):
    return solver.service(srv.SolvePoseGraph, "solve_pose_graph").call_async(
        srv.SolvePoseGraph.Request(problem=problem)
    )


def transition(solver, number):
    return solver.call(ChangeState, "change_state", transition=Transition(id=number)).success


def test_parameters_are_described_and_checked_as_a_whole(solver):
    names = [name for name, *_ in NodeSettings().parameters()]
    for descriptor in solver.call(DescribeParameters, "describe_parameters", names=names).descriptors:
        assert descriptor.description and descriptor.additional_constraints
    for change, reason in [
        ({"ik__optimizer": "adam"}, "ik.optimizer = 'adam' must be one of"),
        ({"ik__optimizer": "bfgs", "graph__min_damping": 1.0}, "graph.initial_damping"),
        ({"ik__backend": "jax"}, "known: "),
        ({"ik__backend": "broken"}, "failed to load"),
        ({"robot_description": "<robot"}, "not well-formed"),
        ({"state_directory": "/"}, "read-only"),
    ]:
        result = solver.set(**change)
        assert not result.successful and reason in result.reason
    assert solver.client.solve_ik(TARGET).summary.optimizer == "lm"
    assert solver.set(graph__min_damping=1, graph__initial_damping="1e1").successful
    assert solver.client.optimize(spiral_graph(2, 5), max_iterations=0).summary.damping == 10
    assert solver.set(graph__min_damping=1e-15, graph__initial_damping=1e-10).successful


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--ros-args", "-p", "graph.optimiser:=lm"], "'graph.optimiser'; nearest: graph.optimizer"),
        (["--ros-args", "-p", "use_sim_time:=1"], "use_sim_time"),
        (["--params-file", "solver.yaml"], "go after --ros-args"),
        (["--ros-args", "-p", "state_directory:=STATE"], "another node is using"),
        (["--ros-args", "-p", f"state_directory:={ARM_URDF}"], "cannot use state_directory"),
    ],
)
def test_a_mistake_at_the_start_stops_the_node(solver, state_directory, arguments, message):
    command = [
        sys.executable,
        "-m",
        "robokit_ros",
        "node",
        *(a.replace("STATE", str(state_directory)) for a in arguments),
    ]
    process = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert process.returncode == 1 and message in process.stderr and "Traceback" not in process.stderr


def test_a_plugin_is_selected_by_parameter_and_fails_only_its_own_requests(solver):
    running = start(solver, long_problem(deadline=1.0))
    time.sleep(0.3)
    assert solver.set(graph__backend="tiny", ik__backend="raising").successful
    with pytest.raises(NodeError, match="the device fell off"):
        solver.client.solve_ik(TARGET)
    assert solver.client.solve_ik(TARGET, backend="numpy").success.all()
    assert solver.client.optimize(spiral_graph(2, 5)).summary.backend == "tiny"
    assert result_of(running).solution.convergence.backend == "numpy"  # a solve keeps the settings that it began with
    status = diagnostics_say(solver, "")
    assert status.level == DiagnosticStatus.ERROR and "fell off" in status.message
    assert {"ik latency p99 (ms)", "bulk queue depth", "backend", "total failed"} <= {
        value.key for value in status.values
    }
    assert solver.set(graph__backend="numpy", ik__backend="numpy").successful


def test_a_new_default_chain_changes_no_request_that_names_its_own(solver):
    def ask(targets, **fields):
        request = srv.SolveIK.Request(problem=msg.IKProblem(targets=flat(targets), **fields))
        return solver.service(srv.SolveIK, "solve_ik").call_async(request)

    for _ in range(30):  # these fail slowly, and their deadline keeps them from merging
        ask([[0, 0, -0.55, 0, 0, 0, 1]] * 64, deadline=30.0)
    ask(TARGET)
    named = ask(TARGET, chain=msg.Chain(base="base", tips=["tool"]))
    time.sleep(0.1)
    assert solver.set(ik__tips=["flange"]).successful
    positions = np.array(result_of(named).solution.positions)
    assert solver.set(ik__tips=["tool"]).successful
    assert demo_arm().forward(positions)[0, 0, :3] == pytest.approx(TARGET[0, 0, :3], abs=1e-5)


def test_small_ik_overtakes_a_long_graph_and_deadlines_hold(solver):
    running = start(solver, long_problem(deadline=3.0))
    time.sleep(0.3)
    assert all(solver.client.solve_ik(TARGET).success[0] for _ in range(20))
    with pytest.raises(NodeError, match="deadline passed in the queue"):
        solver.client.optimize(spiral_graph(2, 5), deadline=0.05)
    assert not running.done()
    report = result_of(running).solution.convergence
    assert report.status[0] == Status.DEADLINE and report.final_cost[0] < report.initial_cost[0]


@pytest.mark.parametrize("kind", ["graph", "ik"])
def test_actions_give_feedback_and_cancel(solver, kind):
    goal_type, name, problem = action.OptimizePoseGraph, "optimize_pose_graph", long_problem()
    if kind == "ik":
        impossible = [msg.Option(name="position_tolerance", value="1e-17")]
        goal_type, name, problem = (
            action.SolveIKBatch,
            "solve_ik_batch",
            msg.IKProblem(targets=flat(np.tile(TARGET, 50_000)), options=impossible),
        )
    client, feedback = ActionClient(solver.node, goal_type, f"robokit_solver/{name}"), []
    assert client.wait_for_server(30)
    time.sleep(0.3)
    goal = result_of(client.send_goal_async(goal_type.Goal(problem=problem), feedback.append))
    wait_for(lambda: feedback)
    assert result_of(goal.cancel_goal_async()).goals_canceling
    answer = result_of(goal.get_result_async())
    assert (answer.status, answer.result.solution.convergence.status[-1]) == (
        GoalStatus.STATUS_CANCELED,
        Status.CANCELLED,
    )


def test_a_client_that_dies_mid_call(solver):
    code = "from robokit_ros.ros import SolverClient; from robokit_ros.examples.inputs import spiral_graph\n"
    code += (
        f"c = SolverClient(solver='{solver.namespace}/robokit_solver'); g = spiral_graph(3, 2000); print(flush=True)\n"
    )
    code += "c.optimize(g, deadline=1.5, optimizer='lbfgs', preconditioner='none')"
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as caller:
        caller.stdout.readline()
        time.sleep(0.7)
        caller.kill()
    assert solver.client.optimize(spiral_graph(2, 5)).summary.converged


def test_graphs_are_drawn_for_subscribers(solver):
    paths, markers = (
        solver.listen(Path, "robokit_solver/graph/path"),
        solver.listen(MarkerArray, "robokit_solver/graph/markers"),
    )
    result = solver.client.optimize(spiral_graph(3, 10, planar=True))
    path = paths.get(timeout=10)
    assert (
        path.header.frame_id == "map" and [pose.pose.position.x for pose in path.poses] == result.poses[:, 0].tolist()
    )
    assert sum(len(markers.get(timeout=10).markers[0].points) for _ in range(4)) == 2 * len(result.chi2)


def test_failed_requests_are_recorded_and_replay_the_same(solver, state_directory, tmp_path):
    assert solver.set(record=True).successful
    solver.client.solve_ik(TARGET)
    remote = [
        solver.client.solve_ik([9, 0, 0, 0, 0, 0, 1]).summary[0],
        solver.client.optimize(spiral_graph(3, 9), max_iterations=1).summary,
    ]
    files = wait_for(lambda: len(found := sorted(state_directory.glob("recordings/*.npz"))) == 2 and found)
    assert solver.set(record=False).successful
    for file, expected in zip(files, remote, strict=True):
        for backend in ("numpy", "torch")[: 1 + bool(importlib.util.find_spec("torch"))]:
            (summary,) = replay(file, {"backend": backend, "device": "cpu"})
            assert (summary.status, summary.final_cost) == (expected.status, pytest.approx(expected.final_cost))
    code = "import sys; sys.modules['rclpy'] = sys.modules['robokit_msgs'] = None; import robokit_ros.__main__"
    assert (
        subprocess.run(
            [sys.executable, "-c", code, "replay", files[1], "--max-iterations", "9", "--plot", tmp_path / "c.png"]
        ).returncode
        == 0
    )
    assert (tmp_path / "c.png").exists()


def test_lifecycle_overload_and_a_robot_that_comes_late():
    with running_solver({"autostart": False, "max_queued_requests": 3, "use_sim_time": True}) as solver:
        assert solver.call(GetState, "get_state").current_state.id == State.PRIMARY_STATE_UNCONFIGURED
        assert diagnostics_say(solver, "").level == DiagnosticStatus.WARN  # although no /clock ticks
        with pytest.raises(NodeError, match="not active"):
            solver.client.optimize(spiral_graph(2, 5))
        assert transition(solver, Transition.TRANSITION_CONFIGURE) and transition(
            solver, Transition.TRANSITION_ACTIVATE
        )

        assert not transition(solver, Transition.TRANSITION_CONFIGURE) and not transition(solver, 99)
        calls = [start(solver, long_problem())]
        time.sleep(0.5)
        calls += [start(solver, msg.PoseGraphProblem(graphs=[graph_message(spiral_graph(2, 5))])) for _ in range(5)]
        result_of(calls[-1])
        assert transition(solver, Transition.TRANSITION_DEACTIVATE)
        replies = [result_of(call).solution for call in calls]
        assert replies[0].convergence.status[0] == Status.CANCELLED
        assert Counter(reply.outcome.code for reply in replies[1:]) == {msg.Outcome.UNAVAILABLE: 3, msg.Outcome.BUSY: 2}
        assert transition(solver, Transition.TRANSITION_ACTIVATE)

        def height():
            try:
                return solver.client.forward(np.zeros(7), base="base", tips="tool")[0, 0, 2].round(6)
            except (NodeError, InputError):
                return None

        assert height() is None
        publisher = solver.node.create_publisher(String, "robot_description", LATCHED)
        for urdf, expected in [
            (ARM_URDF.read_text(), 1.23),
            (ARM_URDF.read_text().replace("0 0 0.08", "0 0 1.08"), 2.23),
            ("<robot", None),
        ]:
            publisher.publish(String(data=urdf))
            wait_for(lambda expected=expected: height() == expected)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_node_cleanly_mid_solve(number):
    with running_solver(ARM, stderr=subprocess.PIPE, text=True) as solver:
        running = start(solver, long_problem())
        time.sleep(0.5)
        while solver.process.poll() is None:  # as an impatient user does
            solver.process.send_signal(number)
            time.sleep(0.002)
        errors = solver.process.communicate(timeout=10)[1]
        assert solver.process.returncode == 0 and "Traceback" not in errors
        assert result_of(running, 5).solution.convergence.status[0] == Status.CANCELLED


def test_the_nodes_own_dump_loads(solver, tmp_path):
    """`ros2 param load` reads the file with this function."""
    values = {name: value for name, _, value, is_fixed in NodeSettings().parameters() if not is_fixed}
    lists = {name: list(value) for name, value in values.items() if name.endswith("step_sizes")}
    (path := tmp_path / "dump.yaml").write_text(yaml.dump({"/**": {"ros__parameters": lists}}))
    parameters = list(parameter_dict_from_yaml_file(str(path), use_wildcard=True).values())
    assert all(
        result.successful for result in solver.call(SetParameters, "set_parameters", parameters=parameters).results
    )
