"""A kind of factor that the package does not know: the distance between two poses."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import least_squares

from robokit_ros import SE2, InputError, PoseGraph
from robokit_ros.lanes.jit import shared
from robokit_ros.lanes.primitives import sqrt
from robokit_ros.lie import se2
from robokit_ros.pose_graph.factors import registry
from robokit_ros.pose_graph.factors.kind import FactorKind, Form
from robokit_ros.pose_graph.files.formats import LineFormat
from robokit_ros.pose_graph.model.variables import POSE


@shared
def error(start, end, measurement):
    return (sqrt((end[0] - start[0]) ** 2 + (end[1] - start[1]) ** 2) - measurement[0], 0.0, 0.0)


@shared
def linearize(start, end, measurement, error):
    return se2.between(start, end), se2.between(end, start), error[0] + measurement[0]


@shared
def rows(weights, linearization):
    ahead, behind, distance = linearization
    factor = -weights[0] / distance
    return (factor * ahead[0], factor * ahead[1], 0.0), (factor * behind[0], factor * behind[1], 0.0)


KIND = FactorKind(
    200, "distance", (POSE, POSE), Form(1, 1, error, linearize, rows), None, tags={"DISTANCE": LineFormat(True, 1, 1)}
)
STEP = np.array([1.0, 0.0, 0.5])


@pytest.fixture
def graph():
    graph, number = PoseGraph(planar=True), registry.register(KIND)
    graph.add_between(range(5), range(1, 6), STEP, 100 * np.eye(3))
    graph.add_edges(number, np.array([[0, 5], [1, 4]], np.uint64), [[3.6], [2.7]], [[400.0]])
    yield graph
    del registry.KINDS[number]


def test_it_is_solved_as_scipy_solves_it(graph):
    def residual(flat):
        poses = np.vstack([np.zeros(3), flat.reshape(-1, 3)])
        odometry = SE2.log(SE2.between(STEP, SE2.between(poses[:-1], poses[1:])))
        return np.append(10 * odometry, 20 * (np.hypot(*(poses[[5, 4]] - poses[[0, 1]]).T[:2]) - [3.6, 2.7]))

    result, expected = graph.optimize(), least_squares(residual, SE2.exp(np.outer(range(1, 6), STEP)).ravel())
    assert result.summary.converged and result.diagnose().degrees_of_freedom == 2
    assert_allclose(result.summary.final_cost, expected.cost, rtol=1e-6)
    assert_allclose(result.poses[1:].ravel(), expected.x, atol=1e-4)
    assert np.isfinite(result.marginals()).all()


@pytest.mark.parametrize("robust", ["cauchy", "gnc"])
def test_a_false_one_is_rejected(graph, robust):
    graph.add_edges(KIND.number, np.array([[0, 2]], np.uint64), [[30.0]], [[400.0]])
    assert graph.optimize(robust=robust).outliers.tolist() == [7]


def test_it_is_saved_and_loaded(graph, tmp_path):
    graph.save(tmp_path / "graph.g2o")
    assert_array_equal(PoseGraph.load(tmp_path / "graph.g2o").optimize().poses, graph.optimize().poses)


def test_a_graph_for_which_it_has_no_form_refuses_it(graph):
    with pytest.raises(InputError, match="a spatial graph has no edges of kind 200"):
        PoseGraph().add_edges(KIND.number, np.array([[0, 1]], np.uint64), [[1.0]], [[1.0]])
