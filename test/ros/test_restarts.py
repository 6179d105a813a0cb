"""What a node keeps by default, and what its callers see when it is killed."""

import contextlib
import os
import resource
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from geometry_msgs.msg import TransformStamped
from robokit_msgs import msg

from robokit_ros import InputError, LiveGraph, NodeError
from robokit_ros.examples.inputs import spiral_graph
from robokit_ros.ros import SolverClient
from robokit_ros.ros.convert.graphs import graph_message
from robokit_ros.ros.streams.correction import LATCHED
from test.ros.harness import diagnostics_say, new_peer, running_solver, solver_process
from test.ros.test_live_graphs import operate, step, xs

QUERY = msg.GraphUpdate.QUERY


@contextlib.contextmanager
def killed_afterwards(home, **parameters):
    """Each run has the same name, in a namespace of its own, so that DDS need not forget the last."""
    with new_peer() as peer:
        own = home / "robokit_ros" / f"domain_{os.environ['ROS_DOMAIN_ID']}" / f"{peer.namespace[1:]}.robokit_solver"
        for earlier in own.parent.glob("*"):
            earlier.rename(own)
        with (
            solver_process(peer.namespace, parameters, {"ROS_HOME": home}) as peer.process,
            SolverClient(peer.node) as peer.client,
        ):
            peer.directory = own
            yield peer
            peer.process.kill()


def drive(solver, name="map", **fields):
    for key in range(4):
        update = graph_message(step(key, closure=6 * (key == 3)))
        reply = operate(solver, name, msg.GraphUpdate.UPDATE, number=key + 1, graph=update, solve=True, **fields)
    return reply


def test_a_graph_comes_back_solved_and_map_to_odom_waits_for_odometry(tmp_path):
    with killed_afterwards(tmp_path) as solver:
        before = drive(solver, odometry_pose=[9.0, 0.0, 0.0])
    with killed_afterwards(tmp_path) as solver:
        corrections = solver.listen(TransformStamped, "robokit_solver/map_to_odom", LATCHED)
        assert operate(solver, "map", QUERY).graph.poses == before.graph.poses
        time.sleep(0.2)
        assert corrections.empty()
        update = {"number": 5, "graph": graph_message(step(4)), "odometry_key": 4, "odometry_pose": [0.0, 0.0, 0.0]}
        operate(solver, "map", msg.GraphUpdate.UPDATE, **update)
        assert corrections.get(timeout=10).transform.translation.x == pytest.approx(7)
        with pytest.raises(InputError, match="already applied") as refusal:
            solver.client.update_graph("map", 1, step(0))
        assert (refusal.value.last_number, refusal.value.can_resend) == (5, False)


def test_a_front_end_that_starts_again_gets_a_new_graph(tmp_path):
    with killed_afterwards(tmp_path, max_live_graphs=3) as solver:
        for name in ("oldest", "map", "spoilt"):
            drive(solver, name)
    (solver.directory / "live/spoilt.sqlite").write_bytes(b"not a database" * 100)
    with killed_afterwards(tmp_path, max_live_graphs=3, max_replaced_megabytes=0.006) as solver:
        assert solver.client.update_graph("map", 1, spiral_graph(2, 3)).last_number == 1
        (kept,) = solver.directory.glob("replaced/*")
        assert LiveGraph.load(kept).pose(3)[0] == pytest.approx(6)
        for name in ("spoilt", "another"):  # the second needs the room of `oldest`
            assert drive(solver, name).last_number == 4
        assert [path.name.partition("-")[0] for path in solver.directory.glob("replaced/*")] == ["oldest"]
        assert (solver.directory / "live/spoilt.damaged").exists()


def test_a_named_directory_refuses_a_repeated_number(tmp_path):
    with running_solver({"state_directory": str(tmp_path)}) as solver:
        drive(solver)
    with running_solver({"state_directory": str(tmp_path)}) as solver, pytest.raises(InputError, match="already"):
        drive(solver)


def test_nothing_is_kept_on_request(tmp_path):
    with killed_afterwards(tmp_path, keep_state=False) as solver:
        drive(solver)
    assert not (tmp_path / "robokit_ros").exists()


def test_the_default_directory_never_stops_a_front_end(tmp_path):
    with killed_afterwards(tmp_path) as solver:
        solver.set()
        resource.prlimit(solver.process.pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
        assert xs(drive(solver))[3] == pytest.approx(6)
        assert diagnostics_say(solver, "will not survive a restart").level == DiagnosticStatus.WARN
    (tmp_path / "other").mkdir()
    (tmp_path / "other/robokit_ros").touch()  # permissions do not bind root
    with killed_afterwards(tmp_path / "other") as solver:
        assert drive(solver).last_number == 4
        assert diagnostics_say(solver, "will not survive a restart").level == DiagnosticStatus.WARN


def test_two_nodes_with_one_name_are_reported(tmp_path):
    home = {"ROS_HOME": tmp_path}
    with running_solver(environment=home) as solver, solver_process(solver.namespace, environment=home):
        assert diagnostics_say(solver, "another node is named").level == DiagnosticStatus.ERROR
        diagnostics_say(solver, "another node is using")


def test_a_call_ends_when_the_node_is_killed_and_respawned():
    crawl = {"optimizer": "lbfgs", "preconditioner": "none", "max_iterations": 10**6}
    with running_solver() as solver, ThreadPoolExecutor() as pool:
        call = pool.submit(solver.client.optimize, spiral_graph(3, 2000), **crawl)
        time.sleep(0.5)
        solver.process.kill()
        with solver_process(solver.namespace), contextlib.closing(solver.client):
            with pytest.raises(NodeError, match="send the request again") as loss:
                call.result(60)
            assert loss.value.can_resend and np.all(solver.client.optimize(spiral_graph(2, 5)).summary.converged)
