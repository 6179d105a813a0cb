import pickle

import gtsam
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from robokit_ros import SE2, SE3, SO3, InputError, OptionError, PoseGraph, Status, optimize_graphs
from robokit_ros.backends.registry import select_backend
from robokit_ros.examples.inputs import spiral_graph
from robokit_ros.pose_graph.model.layout import Layout
from robokit_ros.pose_graph.options import GraphOptions
from robokit_ros.pose_graph.solver.cost import EdgeCosts
from test.graphs import (
    GTSAM_DATA,
    OPTIMA,
    dataset,
    gtsam_cost,
    gtsam_refined_cost,
    map_error,
    with_false_closures,
    with_poses,
)

both_groups = pytest.mark.parametrize("planar", [False, True], ids=["SE3", "SE2"])


@pytest.mark.parametrize("name", [*OPTIMA, "kimera_ordered"])
def test_datasets_reach_their_optimum(name):
    graph = dataset(name)
    result = graph.optimize()
    optimum = OPTIMA.get(name) or gtsam_refined_cost(graph, graph.group.normalize(graph.poses))
    assert gtsam_cost(graph, result.poses) == pytest.approx(optimum, rel=1e-5)
    assert len(result.repaired_edges) == 5021 * (name == "cubicle")
    for other in (result, with_poses(graph, graph.group.identity()).optimize(), graph.optimize(optimizer="lbfgs")):
        assert other.summary.converged and other.summary.final_cost == pytest.approx(optimum, rel=1e-5)


@pytest.mark.parametrize(
    "name", ["pose3example-grid.txt", "noisyToyGraph.txt", "sphere2500.txt", "w100.graph", "sphere_smallnoise.graph"]
)
def test_gtsam_cannot_improve_on_its_own_samples(name):
    graph = PoseGraph.load(GTSAM_DATA / name, ignore_tags=["EQUIV"])
    result = graph.optimize()
    assert result.summary.converged
    assert result.summary.final_cost == pytest.approx(gtsam_cost(graph, result.poses), rel=1e-8)
    assert result.summary.final_cost == pytest.approx(gtsam_refined_cost(graph, result.poses), rel=1e-5)


@pytest.mark.parametrize("source", ["smallGrid3D", "generated"])
@pytest.mark.parametrize(
    "options",
    [
        {"optimizer": "bfgs"},
        {"optimizer": "lbfgs", "preconditioner": "none"},
        {"linear_solver": "cg"},
        {"linear_solver": "torch_cholesky"},
    ],
    ids=str,
)
def test_every_method_reaches_the_optimum(source, options):
    graph = spiral_graph(4, 12) if source == "generated" else dataset(source)
    summary = graph.optimize(**options).summary
    assert summary.converged and summary.final_cost == pytest.approx(graph.optimize().summary.final_cost, rel=1e-4)


@both_groups
@pytest.mark.parametrize("angle", [0.0, 0.7, np.pi - 1e-3])
def test_every_factors_jacobian_matches_finite_differences(planar, angle):
    graph, random = PoseGraph(planar), np.random.default_rng(1)
    group, size, point = graph.group, graph.group.tangent_size, graph.group.point_size
    poses, root = group.exp(random.normal(size=(2, size))), random.normal(size=(size, size))
    error = group.exp(np.append(random.normal(size=size - 1) * (np.arange(size - 1) < point), angle))
    graph.add_poses([0, 1], poses)
    graph.add_between(0, 1, group.compose(group.between(*poses), error), root @ root.T)
    graph.add_priors(1, group.compose(poses[1], error), root @ root.T)
    graph.add_position_priors(
        1, random.normal(size=point), (root @ root.T)[:point, :point], lever_arm=random.normal(size=point)
    )
    if not planar:
        graph.add_gravity(1, [0.1, 0.3, -9], (root @ root.T)[:3, :3])
    edges = EdgeCosts(Layout([graph]), select_backend(GraphOptions()))

    def residuals(step):
        edges.evaluate(group.retract(poses, step.reshape(2, size)), linearize=True)
        return edges.residuals.copy()

    numeric = np.stack([residuals(step) - residuals(-step) for step in 1e-6 * np.eye(2 * size)], -1) / 2e-6
    residuals(np.zeros(2 * size))
    assert_allclose(edges.jacobians[:, 1], numeric[..., size:], atol=1e-6)
    assert_allclose(edges.jacobians[0, 0], numeric[0, :, :size], atol=1e-6)


@pytest.mark.parametrize("optimizer", ["lm", "lbfgs"])
def test_a_graph_gives_the_same_bits_alone_in_a_batch_and_on_any_threads(optimizer):
    graphs = [spiral_graph(2 + seed % 3, 5 + seed, seed % 4 == 0, seed, noise=0.02 + 0.03 * seed) for seed in range(12)]
    graphs.append(spiral_graph(30, 30))
    options = {"optimizer": optimizer, "initialization": "given"}  # from odometry, some steps are rejected
    for graph, together in zip(graphs, optimize_graphs(graphs, **options), strict=True):
        alone = graph.optimize(threads=1, **options)
        assert_array_equal(alone.poses, together.poses)
        assert (alone.summary.iterations, alone.summary.status) == (
            together.summary.iterations,
            together.summary.status,
        )


def test_good_guesses_are_kept_and_the_graph_is_unchanged():
    graph = spiral_graph(5, 20)
    before, result = graph.poses.copy(), graph.optimize()
    again = with_poses(graph, result.poses).optimize()
    assert (result.initialization, again.initialization) == ("chordal", "given")
    assert result.summary.initial_cost == pytest.approx(gtsam_cost(graph, before))
    assert again.summary.converged and again.summary.final_cost <= again.summary.initial_cost
    assert_array_equal(graph.poses, before)


@both_groups
def test_only_components_that_float_are_anchored(planar):
    graph = PoseGraph(planar)
    group, weight, big = graph.group, np.eye(graph.group.tangent_size), 2**64 - 2
    step, far = group.exp(np.linspace(0.1, 0.6, group.tangent_size)), group.exp(np.ones(group.tangent_size))
    graph.add_poses([0, 1, 10, 11, big, big + 1, 50], group.identity())
    graph.add_between([0, 10, big], [1, 11, big + 1], step, weight)
    graph.add_priors(11, far, weight)
    graph.fix(big + 1)
    result = graph.optimize()
    assert result.summary.converged and result.anchors.tolist() == [0, 50]
    back = group.inverse(step)
    assert_allclose(
        result.poses,
        [group.identity(), step, group.compose(far, back), far, back, group.identity(), group.identity()],
        atol=1e-8,
    )
    assert [len(keys) for keys in result.diagnose().components] == [2, 2, 2, 1]


@both_groups
@pytest.mark.parametrize("optimizer", ["lm", "lbfgs"])
def test_gnss_alone_places_a_graph_in_utm(planar, optimizer):
    graph = spiral_graph(3, 15, planar, noise=1e-3)
    group, size = graph.group, graph.group.point_size
    world = group.exp(np.append(np.zeros(group.tangent_size - 1), 3.0))
    world[:2] = 500_000, 5_400_000
    truth, arm = group.compose(world, graph.optimize().poses), np.full(size, 0.4)
    graph.add_position_priors(
        graph.keys[::4], group.apply(truth[::4], arm), covariance=0.01 * np.eye(size), lever_arm=arm
    )
    result = graph.optimize(optimizer=optimizer)
    assert result.summary.converged and not len(result.anchors) and not result.diagnose().free_directions
    assert map_error(result.poses, truth) < 1e-4


def test_gravity_levels_a_graph_even_upside_down_and_leaves_yaw_and_position_free():
    graph = spiral_graph(3, 10, noise=1e-3)
    truth = SE3.compose(SE3.exp([0, 0, 0, np.pi, 0, 0]), graph.optimize().poses)
    seen = SO3.apply(SO3.inverse(truth[:, 3:]), [0, 0, -9.81])
    graph.add_gravity(graph.keys, seen, 1e4 * np.eye(3))
    result = graph.optimize()
    assert result.summary.converged and len(result.diagnose().free_directions) == 30
    assert_allclose(SO3.apply(result.poses[:, 3:], seen), np.tile([0, 0, -9.81], (30, 1)), atol=1e-5)


def test_half_turns_repeats_reversals_and_rounded_quaternions():
    graph, turn = PoseGraph(), np.array([1, 0, 0, 0, 0, 1, 0.0])
    rounded = -SE3.exp([1, 0, 0, 0.3, 0.2, 0.1]).round(3) * [-1, -1, -1, 1, 1, 1, 1]
    graph.add_between([0, 1, 0, 1], [1, 0, 1, 2], [turn, SE3.inverse(turn), turn, rounded], np.eye(6))
    result = graph.optimize()
    assert result.summary.converged and result.summary.final_cost < 1e-20
    assert_allclose(SE3.log(SE3.between(SE3.compose(turn, SE3.normalize(rounded)), result.poses[2])), 0, atol=1e-9)


def test_a_graph_of_one_pose():
    graph = PoseGraph(planar=True)
    graph.add_poses(7, [1, 2, 3])
    result = graph.optimize()
    assert result.summary.converged and result.poses.tolist() == [[1, 2, 3]] and not result.marginals().any()
    graph.add_priors(7, [4, 5, -1], np.eye(3))
    assert_allclose(graph.optimize().poses, [[4, 5, -1]])


def test_an_axis_without_information_is_named_as_free():
    graph = PoseGraph()
    graph.add_between([0, 2], [1, 3], SE3.exp([1, 0, 0, 0, 0, 0.1]), np.eye(6))
    graph.add_between(1, 2, SE3.exp([1, 0, 0, 0, 0, 0]), np.diag([1, 1, 0, 1, 1, 1.0]))
    result = graph.optimize()
    diagnosis = result.diagnose()
    assert result.summary.converged and list(diagnosis.free_directions) == [2, 3]
    assert "pose 2 is free to move, mostly along its z" in diagnosis.findings
    assert_allclose(result.marginals([1])[0], np.eye(6), atol=1e-6)
    assert np.isinf(result.marginals([3])).all()


def test_weight_forms_agree():
    root, pose = np.random.default_rng(0).normal(size=(6, 6)), SE3.exp([1, 2, 3, 0.4, 0.5, 0.6])
    covariance, turn = root @ root.T, np.kron(np.eye(2), gtsam.Rot3.Quaternion(pose[6], *pose[3:6]).matrix())
    graph = PoseGraph()
    graph.add_priors(0, pose, np.linalg.inv(covariance))
    graph.add_priors(1, pose, covariance=np.roll(covariance, 3, (0, 1)), order="rotation_first")
    graph.add_priors(2, pose, covariance=turn @ covariance @ turn.T, order="parent_axes")
    result = graph.optimize()
    assert_allclose(result.marginals(), [covariance] * 3, rtol=1e-6)
    assert_allclose(result.marginals([0], parent_axes=True)[0], turn @ covariance @ turn.T, rtol=1e-6)


def test_indefinite_information_is_clamped_or_cut_to_its_diagonal():
    graph = PoseGraph(planar=True)
    graph.add_between([0, 1], [1, 2], [1, 0, 0], [[[1, c, 0], [c, 1, 0], [0, 0, 1]] for c in (1.00001, 2)])
    used = graph.edges.roots.swapaxes(1, 2) @ graph.edges.roots
    assert_allclose(used, [[[1, 1, 0], [1, 1, 0], [0, 0, 1]], np.eye(3)], atol=1e-4)
    assert graph.optimize().repaired_edges.tolist() == [1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"measurements": [np.nan, 0, 0, 0, 0, 0, 1]}, r"edge 1 \(1 → 2\): it has a NaN"),
        ({"measurements": np.zeros(7)}, "quaternion is zero"),
        ({"information": -np.eye(6)}, "negative diagonal"),
        ({"information": np.triu(np.ones((6, 6)))}, "not symmetric"),
        ({"information": None, "covariance": np.zeros((6, 6))}, "covariance is zero, singular"),
        ({"information": None, "covariance": np.ones((6, 6))}, "covariance is zero, singular"),
        ({"to_keys": 1}, "joins a pose to itself"),
        ({"to_keys": 2.0}, "must be integers"),
        ({"to_keys": -2}, "must be integers"),
    ],
)
def test_a_bad_edge_is_named_and_changes_nothing(arguments, message):
    graph = PoseGraph()
    graph.add_between(0, 1, SE3.identity(), np.eye(6))
    with pytest.raises(InputError, match=message):
        graph.add_between(
            **{"from_keys": 1, "to_keys": 2, "measurements": SE3.identity(), "information": np.eye(6)} | arguments
        )
    assert len(graph.edges.kinds) == 1


def test_an_unknown_key_names_its_graph_and_edge():
    bad = spiral_graph(2, 5, planar=True)
    bad.add_between(3, 99, SE2.identity(), np.eye(3))
    with pytest.raises(InputError, match=r"graph 1: edge 14 \(3 → 99\): there is no pose with key 99"):
        optimize_graphs([spiral_graph(2, 5, planar=True), bad])


def test_what_would_not_fit_is_refused_or_goes_to_cg():
    with pytest.raises(OptionError, match="use optimizer='lbfgs'"):
        spiral_graph(50, 50).optimize(optimizer="bfgs")
    with pytest.raises(OptionError, match="use linear_solver='cholesky'"):
        spiral_graph(50, 50).optimize(linear_solver="torch_cholesky")
    graph = spiral_graph(6, 12)
    summary = graph.optimize(max_factor_gigabytes=1e-6).summary
    assert summary.linear_solver == "cg" and summary.final_cost == pytest.approx(graph.optimize().summary.final_cost)


def test_a_capped_cg_is_not_convergence():
    summary = (
        spiral_graph(10, 20)
        .optimize(linear_solver="cg", cg_max_iterations=1, max_iterations=30, cost_tolerance=0.1)
        .summary
    )
    assert summary.status == Status.MAX_ITERATIONS


def test_tensor_poses_come_back_as_a_tensor():
    graph = spiral_graph(3, 10)
    poses = with_poses(graph, torch.tensor(graph.poses)).optimize(backend="torch").poses
    assert torch.allclose(poses, torch.tensor(graph.optimize().poses))


@pytest.mark.parametrize("share", [0.1, 0.5])
@pytest.mark.parametrize("source", ["intel", "sphere2500", "planar", "spatial"])
def test_gnc_rejects_false_closures(source, share):
    graph = dataset(source) if source in OPTIMA else spiral_graph(8, 30, source == "planar")
    clean, real = graph.optimize(), len(graph.edges.kinds)
    result = with_false_closures(graph, share).optimize(robust="gnc")
    chi2_on_clean_map = with_poses(result.graph, clean.poses).optimize(max_iterations=0, initialization="given").chi2
    assert result.summary.converged and map_error(result.poses, clean.poses) < 0.05
    assert set(np.flatnonzero(chi2_on_clean_map > 100)) <= set(result.outliers)
    assert (result.outliers < real).sum() <= 2


@pytest.mark.parametrize("loss", ["huber", "cauchy"])
def test_robust_losses_are_gtsams(loss):
    graph = with_false_closures(spiral_graph(6, 20, planar=True), 0.05)
    result = graph.optimize(robust=loss)
    kernel = getattr(gtsam.noiseModel.mEstimator, loss.title())(np.sqrt(16.266236196))
    costs = [
        chi2 / 2 if trusted else kernel.loss(chi2**0.5)
        for chi2, trusted in zip(result.chi2, graph.edges.is_trusted, strict=True)
    ]
    assert result.summary.converged and result.summary.final_cost == pytest.approx(sum(costs))
    assert set(range(219, len(costs))) <= set(result.outliers)


def test_a_poor_fit_is_flagged_with_its_worst_edge():
    graph = spiral_graph(6, 20)
    assert not graph.optimize().diagnose().is_poor_fit
    graph.add_between(3, 70, SE3.identity(), 2500 * np.eye(6))
    diagnosis = graph.optimize().diagnose()
    assert diagnosis.is_poor_fit and diagnosis.worst_edges[0] == 219


def test_a_solved_graph_and_its_result_can_be_pickled():
    graph = spiral_graph(3, 10)
    result = graph.optimize()
    graph, restored = pickle.loads(pickle.dumps((graph, result)))
    assert graph.group is SE3
    assert_array_equal(graph.optimize().poses, restored.poses)
    assert_array_equal(restored.marginals(), result.marginals())


def test_batches_side_by_side_give_the_same_answers():
    graphs = [spiral_graph(3, 10 + seed % 5, seed=seed) for seed in range(250)]
    for together, alone in zip(optimize_graphs(graphs), optimize_graphs(graphs, threads=1), strict=True):
        assert together.summary.converged
        assert_array_equal(together.poses, alone.poses)
