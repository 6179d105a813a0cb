import gtsam
import numpy as np
import pytest
from numpy.testing import assert_allclose

from robokit_ros import PoseGraph
from robokit_ros.examples.inputs import spiral_graph
from test.graphs import dataset, gtsam_factors, gtsam_order, gtsam_values


@pytest.mark.parametrize("source", ["planar", "spatial", "sphere2500"])
def test_marginals_are_gtsams(source):
    graph = dataset(source) if source == "sphere2500" else spiral_graph(8, 20, source == "planar")
    result = graph.optimize()
    peer = gtsam.Marginals(gtsam_factors(graph, result.poses[0], sigma=1e-9), gtsam_values(result.keys, result.poses))
    stride = len(result.keys) // 20
    expected = gtsam_order(np.array([peer.marginalCovariance(key) for key in result.keys[1::stride].tolist()]))
    for ours in (result.marginals()[1::stride], result.marginals(result.keys[1::stride])):
        assert (np.linalg.norm(ours - expected, axis=(1, 2)) <= 1e-6 * np.linalg.norm(expected, axis=(1, 2))).all()


@pytest.mark.parametrize("planar", [False, True])
def test_a_candidates_score_is_the_chi2_that_it_would_add(planar):
    graph, random = spiral_graph(6, 15, planar, noise=1e-3), np.random.default_rng(0)
    result, group = graph.optimize(cost_tolerance=1e-12), graph.group
    starts, ends = np.array([0, 5, 80, 33]), np.array([77, 60, 2, 34])
    seen = group.retract(
        group.between(result.poses[starts], result.poses[ends]), random.normal(0, 3e-3, (4, group.tangent_size))
    )
    candidates = PoseGraph(planar)
    candidates.add_between(starts, ends, seen, 1e6 * np.eye(group.tangent_size))
    added = []
    for index in range(4):
        larger = graph.copy()
        larger.extend(candidates.edges.take([index]))
        added.append(2 * (larger.optimize(cost_tolerance=1e-12).summary.final_cost - result.summary.final_cost))
    assert_allclose(result.score(candidates), added, rtol=0.02)
    assert len(graph.edges.kinds) == len(result.chi2)
