"""Graphs with no guesses that only partial priors place. The judge is the truth that generated them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from robokit_ros import SE2, SE3, InputError, LiveGraph, PoseGraph, optimize_graphs

both_groups = pytest.mark.parametrize("group", [SE3, SE2], ids=str)
losses = pytest.mark.parametrize("robust", ["none", "cauchy", "gnc"])


def drive(group, count, turn=0.0, heading=np.pi, bias=0.0):
    """Odometry whose heading is off by `bias` per metre, and the true poses in UTM coordinates."""
    forward, yaw = np.eye(group.tangent_size)[[0, -1]]
    truth = group.compose(group.exp(heading * yaw), group.exp(np.outer(range(count), forward + turn * yaw)))
    truth[:, :2] += [5e5, 5e6]
    graph, step = PoseGraph(group is SE2), group.exp(forward + (turn + bias) * yaw)
    graph.add_between(range(count - 1), range(1, count), step, 1e4 * np.eye(group.tangent_size))
    return graph, truth


def assert_placed(result, truth, metres):
    size = result.graph.group.point_size
    assert result.summary.converged
    assert_allclose(result.poses[:, :size], truth[:, :size], atol=metres, rtol=0)


@both_groups
@losses
def test_gnss_with_a_compass(group, robust):
    (graph, truth), size = drive(group, 200, turn=0.02), group.point_size
    headings = truth[::33] * (np.arange(group.size) >= size)
    graph.add_position_priors(graph.keys[::33], truth[::33, :size], 100 * np.eye(size))
    graph.add_priors(graph.keys[::33], headings, np.diag(1e4 * np.eye(group.tangent_size)[-1]))
    assert_placed(graph.optimize(robust=robust), truth, 1e-3)


@both_groups
@pytest.mark.parametrize("rotation_weight", [0.0, 1e-6])
def test_pose_priors_whose_orientation_means_nothing(group, rotation_weight):
    (graph, truth), size = drive(group, 60), group.point_size
    fixes = group.identity(6)
    fixes[:, :size] = truth[::10, :size]
    graph.add_priors(graph.keys[::10], fixes, np.diag([1.0] * size + [rotation_weight] * (group.tangent_size - size)))
    assert_placed(graph.optimize(), truth, 1e-2)


def test_a_sensor_that_is_upside_down():
    graph = drive(SE3, 3)[0]
    graph.add_gravity(graph.keys, [0, 0, 1], 100 * np.eye(3))
    graph.add_priors(0, SE3.identity(), np.diag([1, 1, 1, 0, 0, 0]))
    assert graph.optimize().summary.final_cost < 1e-12


@both_groups
@losses
def test_gnss_uncoils_drifting_odometry(group, robust):
    graph, truth = drive(group, 2000, bias=0.005)
    graph.add_position_priors(graph.keys[::10], truth[::10, : group.point_size], np.eye(group.point_size))
    result = graph.optimize(robust=robust)
    assert_placed(result, truth, 4.0)
    assert not len(result.outliers)


@both_groups
@pytest.mark.parametrize("robust", ["cauchy", "gnc"])
def test_one_fix_at_the_origin(group, robust):
    graph, truth = drive(group, 100, turn=0.02, heading=1.0)
    fixes = truth[:, : group.point_size] * (np.arange(100) != 50)[:, None]
    graph.add_position_priors(graph.keys, fixes, np.eye(group.point_size))
    result = graph.optimize(robust=robust)
    assert_placed(result, truth, 1e-3)
    assert result.outliers.tolist() == [99 + 50]


@both_groups
def test_company_changes_no_answer(group):
    graphs = [drive(group, count, turn=0.05, bias=0.01) for count in (40, 50, 60)]
    for graph, truth in graphs[1:]:
        graph.add_position_priors(graph.keys[::7], truth[::7, : group.point_size], np.eye(group.point_size))
    for (graph, _), result in zip(graphs, optimize_graphs([graph for graph, _ in graphs]), strict=True):
        assert_array_equal(result.poses, graph.optimize().poses)


def test_the_diagnosis_flags_rejected_priors():
    graph = drive(SE2, 20)[0]
    graph.add_position_priors(graph.keys, np.random.default_rng(0).normal(0, 1e3, (20, 2)), np.eye(2))
    diagnosis = graph.optimize(robust="gnc").diagnose()
    assert diagnosis.is_poor_fit and "priors were rejected" in diagnosis.findings[1]


def test_a_fixed_pose_needs_a_value_beside_priors():
    graph, truth = drive(SE2, 2)
    graph.fix(0)
    graph.add_position_priors([0, 1], truth[:, :2], np.eye(2))
    with pytest.raises(InputError, match="fixed but has no value"):
        graph.optimize()


def test_a_live_graph_joins_two_maps_that_are_far_apart():
    live, (_, truth) = LiveGraph(planar=True), drive(SE2, 200, heading=0.0)
    for key in range(200):
        update = PoseGraph(planar=True)
        update.add_poses(key, None if key else truth[0])
        if key % 100:
            update.add_between(key - 1, key, [1, 0, 0], 1e3 * np.eye(3))
        live.update(update)
    update = PoseGraph(planar=True)
    update.add_between([20, 30], [120, 130], [100, 0, 0], 1e3 * np.eye(3))
    live.update(update)
    assert_placed(live.solve(), truth, 1e-3)
