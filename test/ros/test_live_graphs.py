import resource
import shutil

import numpy as np
import pytest
from geometry_msgs.msg import TransformStamped
from numpy.testing import assert_allclose
from robokit_msgs import msg

from robokit_ros import InputError, NodeError, PoseGraph
from robokit_ros.ros.convert.graphs import graph_message
from robokit_ros.ros.streams.correction import LATCHED
from test.ros.harness import running_solver


def step(key, closure=None):
    update = PoseGraph(planar=True)
    update.add_poses(key)
    if key:
        update.add_between(key - 1, key, [1, 0, 0], np.eye(3))
    if closure:
        update.add_between(0, key, [closure, 0, 0], 1e9 * np.eye(3))
    return update


def operate(solver, name, operation, **fields):
    return solver.client.send_update(msg.GraphUpdate(name=name, operation=operation, **fields))


def xs(reply):
    return np.reshape(reply.graph.poses, (-1, 3))[:, 0]


def test_updates_solves_and_files(solver):
    for key in range(3):
        reply = solver.client.update_graph("map", key + 1, step(key))
        assert xs(reply).tolist() == [key] and not reply.convergence.status  # odometry needs no solve
    assert_allclose(xs(solver.client.update_graph("map", 4, step(3, closure=6))), [0, 2, 4, 6], atol=1e-6)
    with pytest.raises(InputError, match="already applied"):
        solver.client.update_graph("map", 4, step(4))
    operate(solver, "map", msg.GraphUpdate.SAVE, file="tuesday")
    with pytest.raises(InputError, match="letters, digits"):
        operate(solver, "map", msg.GraphUpdate.SAVE, file="../outside")
    operate(solver, "map", msg.GraphUpdate.RESET)
    with pytest.raises(InputError, match="unknown live graph"):
        operate(solver, "map", msg.GraphUpdate.QUERY)
    assert operate(solver, "copy", msg.GraphUpdate.LOAD, file="tuesday").last_number == 4
    assert_allclose(xs(solver.client.update_graph("copy", np.int64(5), remove_edges=[3])), [0, 1, 2, 3], atol=1e-6)


def test_a_refused_save_or_load_changes_nothing(solver):
    solver.client.update_graph("whole", 1, step(0))
    with pytest.raises(InputError, match="NaN"):
        operate(solver, "whole", msg.GraphUpdate.SAVE, file="whole", odometry_pose=[np.nan, 0.0, 0.0])
    operate(solver, "whole", msg.GraphUpdate.SAVE, file="whole")
    solver.client.update_graph("whole", 2, step(1))
    with pytest.raises(InputError, match="no report"):
        operate(solver, "whole", msg.GraphUpdate.LOAD, file="whole", graph=msg.Graph(marginal_keys=[7]))
    assert operate(solver, "whole", msg.GraphUpdate.QUERY).last_number == 2


def test_a_failed_reply_says_whether_its_update_applied(solver):
    for key in range(2):
        solver.client.update_graph("failing", key + 1, step(key))
    with pytest.raises(InputError, match="unknown backend"):
        solver.client.update_graph("failing", 3, step(2, closure=3), backend="none")
    with pytest.raises(NodeError, match="holds update 3, but its solve failed"):
        solver.client.update_graph("failing", 3, step(2, closure=3), backend="raising")
    assert_allclose(xs(solver.client.update_graph("failing", 4)), [0, 1.5, 3], atol=1e-6)


def test_a_burst_loses_no_update_and_the_correction_follows_the_solution(solver):
    corrections = solver.listen(TransformStamped, "robokit_solver/map_to_odom", LATCHED)
    replies = solver.listen(msg.GraphUpdateResult, "robokit_solver/live_graph/result")
    publisher = solver.publisher(msg.GraphUpdate, "robokit_solver/live_graph/update")
    for key in range(60):
        update = msg.GraphUpdate(
            name="burst", number=key + 1, solve=key < 59, graph=graph_message(step(key, 2 * key * (key > 1)))
        )
        update.odometry_key, update.odometry_pose = key, [float(key), 0.0, 0.0] * (key == 59)
        publisher.publish(update)
    assert [replies.get(timeout=30).last_number for _ in range(60)] == list(range(1, 61))
    assert_allclose(xs(operate(solver, "burst", msg.GraphUpdate.QUERY, solve=True)), 2 * np.arange(60), atol=1e-5)
    correction = corrections.get(timeout=10)  # the first, since none may come before the solve
    assert (correction.header.frame_id, correction.child_frame_id) == ("map", "odom")
    assert correction.transform.translation.x == pytest.approx(59)


def test_crashes_full_disks_and_corrupt_files(tmp_path):
    parameters = {"state_directory": str(tmp_path)}
    with running_solver(parameters) as solver:
        for key in range(20):
            solver.client.update_graph("kept", key + 1, step(key))
        solver.client.update_graph("spoilt", 1, step(0))
        solver.process.kill()
    (tmp_path / "live/spoilt.sqlite").write_bytes(b"not a database" * 100)
    (tmp_path / "saved").mkdir()
    (tmp_path / "saved/bad.npz").write_bytes(b"PK broken")

    with running_solver(parameters) as solver:
        assert xs(operate(solver, "kept", msg.GraphUpdate.QUERY)).tolist() == list(range(20))
        with pytest.raises(NodeError, match="unreadable"):
            solver.client.update_graph("spoilt", 1, step(0))
        operate(solver, "spoilt", msg.GraphUpdate.RESET)
        assert (
            solver.client.update_graph("spoilt", 1, step(0)).last_number == 1
            and (tmp_path / "live/spoilt.damaged").exists()
        )
        with pytest.raises(InputError, match="damaged"):
            operate(solver, "kept", msg.GraphUpdate.LOAD, file="bad")

        # To a process that may not grow a file, the disk is full.
        resource.prlimit(solver.process.pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
        with pytest.raises(NodeError, match=r"kept\.sqlite"):
            solver.client.update_graph("kept", 21, step(20))
        resource.prlimit(solver.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        assert solver.client.update_graph("kept", 21, step(20)).last_number == 21

        # Permissions do not bind root, so a file in the folder's place makes it unwritable.
        shutil.rmtree(tmp_path / "live")
        (tmp_path / "live").touch()
        with pytest.raises(NodeError):
            solver.client.update_graph("kept", 22, step(21))
        assert operate(solver, "kept", msg.GraphUpdate.QUERY).last_number == 21
