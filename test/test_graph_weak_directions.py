"""Graphs whose weights leave some directions nearly free, or come in odd units."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from robokit_ros import SE2, SE3, PoseGraph
from robokit_ros.examples.inputs import spiral_graph
from test.graphs import dataset, gtsam_refined_cost, with_poses


def drive(count, seed=0, rotation_noise=0.004):
    """Noisy odometry along a winding road, and the true poses."""
    random, sigmas, rate = np.random.default_rng(seed), np.repeat([0.02, rotation_noise], 3), 0.0
    truth = [SE3.exp([350, -120, 0, 0, 0, seed])]
    for _ in range(count - 1):
        rate = 0.9 * rate + random.normal(0, 0.024)
        truth.append(SE3.compose(truth[-1], SE3.exp([1, 0, 0, 0, 0, rate])))
    graph, truth = PoseGraph(), np.array(truth)
    steps = SE3.retract(SE3.between(truth[:-1], truth[1:]), sigmas * random.normal(size=(count - 1, 6)))
    graph.add_between(range(count - 1), range(1, count), steps, np.diag(sigmas**-2))
    return graph, truth


def add_gnss(graph, truth, every, weights):
    fixes = truth[::every, :3] + np.random.default_rng(0).normal(0, 0.5, truth[::every, :3].shape)
    graph.add_position_priors(graph.keys[::every], fixes, np.diag(weights))


@pytest.mark.parametrize("weight", [0.0, 1e-4])
def test_tags_whose_rotation_has_no_weight(weight):
    (graph, truth), random = drive(60), np.random.default_rng(0)
    seen = SE3.identity(15)
    seen[:, :3] = SE3.between(truth[::4], truth[30])[:, :3] + random.normal(0, 0.03, (15, 3))
    graph.add_between(range(0, 60, 4), [500] * 15, seen, np.diag([1e3] * 3 + [weight] * 3))
    result = graph.optimize()
    assert result.summary.converged and result.summary.iterations < 60
    longer = graph.optimize(cost_tolerance=0.0, max_iterations=1000).summary.final_cost
    assert result.summary.final_cost == pytest.approx(longer, rel=1e-3)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("weight", [0.0, 1e-4])
def test_gnss_without_altitude(seed, weight):
    graph, truth = drive(200, seed)
    add_gnss(graph, truth, 10, [4, 4, weight])
    result = graph.optimize()
    longer = with_poses(graph, result.poses).optimize(initialization="given", cost_tolerance=0.0).summary.final_cost
    assert result.summary.converged and result.summary.final_cost == pytest.approx(longer, rel=5e-3)


@pytest.mark.parametrize("variance", [1e8, 1e10, 1e14])
@pytest.mark.parametrize("has_loops", [False, True])
def test_a_first_prior_that_hardly_holds_the_position(variance, has_loops):
    _, truth = drive(2000)
    graph, starts = PoseGraph(), np.append(range(1999), range(0, 1000, 100)[: 10 * has_loops]).astype(int)
    ends = starts + np.where(np.arange(len(starts)) < 1999, 1, 900)
    noise = np.random.default_rng(0).normal(0, 1e-3 * has_loops, (len(starts), 6))
    steps = SE3.retract(SE3.between(truth[starts], truth[ends]), noise)
    graph.add_between(starts, ends, steps, covariance=np.diag([1e-4] * 3 + [1e-6] * 3))
    relative, prior = graph.optimize(), np.diag([variance] * 3 + [1e-2, 1e-2, np.pi**2])
    graph.add_priors(0, truth[0], covariance=prior)
    result = graph.optimize()
    assert result.summary.converged
    assert_allclose(result.poses[:, :3], SE3.compose(truth[0], relative.poses)[:, :3], atol=0.02)
    carried = SE3.adjoint(SE3.inverse(relative.poses[[0, 1500]]))
    expected = carried @ prior @ carried.swapaxes(1, 2) + relative.marginals([0, 1500])
    for found in (result.marginals([0, 1500]), result.marginals()[[0, 1500]]):
        assert_allclose(found.diagonal(0, 1, 2), expected.diagonal(0, 1, 2), rtol=1e-3)
    candidate = PoseGraph()
    candidate.add_between(5, 60, SE3.retract(SE3.between(truth[5], truth[60]), np.full(6, 0.01)), 1e4 * np.eye(6))
    assert_allclose(result.score(candidate), relative.score(candidate), rtol=1e-2)


def test_a_weak_prior_beside_gnss_gives_the_altitude():
    graph, truth = drive(300)
    add_gnss(graph, truth, 10, [4, 4, 0])
    graph.add_gravity(graph.keys[::10], [0, 0, -1], 1e4 * np.eye(3))
    graph.add_priors(0, truth[0], covariance=np.diag([1e10] * 3 + [1e-2, 1e-2, 10]))
    result = graph.optimize()
    variances = result.marginals(0, parent_axes=True)[0].diagonal()
    assert result.summary.converged and abs(result.poses[0, 2]) < 0.05
    assert variances[2] == pytest.approx(1e10, rel=1e-3) and variances[:2].max() < 1


@pytest.mark.parametrize("optimizer", ["lm", "lbfgs"])
@pytest.mark.parametrize("unit", [1e-20, 1e20])
def test_the_unit_of_the_weights_changes_nothing(unit, optimizer):
    graph, scaled = spiral_graph(4, 15), PoseGraph()
    scaled.extend(graph.edges._replace(roots=graph.edges.roots * unit**0.5))
    summary = scaled.optimize(optimizer=optimizer).summary
    assert summary.converged and summary.final_cost / unit == pytest.approx(graph.optimize().summary.final_cost)


@pytest.mark.parametrize("group", [SE2, SE3], ids=str)
@pytest.mark.parametrize("optimizer", ["lm", "lbfgs", "bfgs"])
def test_a_graph_of_zero_cost_in_utm(group, optimizer):
    truth, graph = group.exp(np.random.default_rng(0).normal(size=(30, group.tangent_size))), PoseGraph(group is SE2)
    steps = group.between(truth[:-1], truth[1:])
    truth[:, :2] += [5e5, 5e6]
    graph.add_between(range(29), range(1, 30), steps, 1e6 * np.eye(group.tangent_size))
    graph.add_priors([0, 29], truth[[0, 29]], 1e2 * np.eye(group.tangent_size))
    assert graph.optimize(optimizer=optimizer).summary.converged


def test_a_chain_that_can_buckle_in_several_ways():
    graph = dataset("kimera_robot_b")
    result = graph.optimize()
    assert result.summary.converged and result.summary.final_cost < 10.19
    assert gtsam_refined_cost(graph, result.poses) == pytest.approx(result.summary.final_cost, rel=1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_gnss_leaves_no_twist_in_noisy_odometry(seed):
    graph, truth = drive(1000, seed, rotation_noise=0.1)
    add_gnss(graph, truth, 10, [4, 4, 4])
    from_the_truth = with_poses(graph, truth).optimize(initialization="given").summary.final_cost
    assert graph.optimize().summary.final_cost < 1.1 * from_the_truth
