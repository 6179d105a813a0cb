"""Problems of one's own on default settings, in awkward units and from awkward starts."""

import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

from robokit_ros import SE3, InputError, Problem, Status, Variable
from test import nist

optimizers = pytest.mark.parametrize("optimizer", ["lm", "lbfgs", "bfgs"])
needs_nist = pytest.mark.skipif(not nist.FOLDER.exists(), reason="NIST's files are not at hand")
TIMES = np.linspace(0, 4, 40)


def decay(p, y):
    return p[:, :1] * np.exp(-p[:, 1:2] * TIMES) + p[:, 2:] - y


def noisy_decays(count, noise=0.01):
    return decay(np.array([[2.0, 1.3, 0.4]]), 0) + np.random.default_rng(0).normal(0, noise, (count, len(TIMES)))


def solved(problem, **options):
    solution = problem.solve(**options)
    assert solution.summary.converged.all(), solution.summary
    return np.hstack([*solution.values.values()])


@needs_nist
@pytest.mark.parametrize("name", nist.MODELS)
def test_nist_in_any_units(name):
    fit = nist.load(name).rescaled(np.random.default_rng(list(name.encode())))
    solution = Problem({"b": fit.starts}, fit.residual).solve()
    assert solution.summary.converged.all() and fit.is_right(solution.values["b"]).all()
    if name != "Lanczos1":  # whose residuals are only rounding
        assert_allclose(np.sqrt(solution.covariance()[1].diagonal()), fit.deviations, rtol=2e-3)


@needs_nist
@pytest.mark.parametrize("name", ["DanWood", "BoxBOD", "Misra1a", "Hahn1"])
@pytest.mark.parametrize("options", [{}, {"optimizer": "bfgs"}, {"line_search": "armijo"}], ids=str)
def test_nist_as_a_scalar_cost(name, options):
    fit = nist.load(name)
    summary = Problem({"b": fit.starts}, cost=lambda b: 0.5 * (fit.residual(b) ** 2).sum(1)).solve(**options).summary
    assert summary.converged.all()
    assert_allclose(summary.final_cost, fit.cost, rtol=1e-5)


@optimizers
@pytest.mark.parametrize("noise", [0.0, 0.05])
@pytest.mark.parametrize("from_the_origin", [False, True])
def test_ranges_in_utm(optimizer, noise, from_the_origin):
    random, origin = np.random.default_rng(0), np.array([5e5, 5e6, 100])
    anchors = random.uniform(-20, 20, (8, 3))
    ranges = np.linalg.norm(anchors - [3, 4, 1], axis=1) + random.normal(0, noise, 8)
    expected = optimize.least_squares(lambda p: np.linalg.norm(anchors - p, axis=1) - ranges, np.zeros(3)).x
    start = np.zeros(3) if from_the_origin else origin
    problem = Problem({"p": start}, lambda p: np.linalg.norm(anchors + origin - p[:, None], axis=2) - ranges)
    assert_allclose(solved(problem, optimizer=optimizer)[0] - origin, expected, atol=1e-4)


@optimizers
@pytest.mark.parametrize("unit", [1e-12, 1e-6, 1e9])
@pytest.mark.parametrize("start", [0.0, 1e-17, 0.5])
def test_a_start_that_says_nothing_of_the_unit(optimizer, unit, start):
    problem = Problem({"x": [start * unit]}, lambda x: np.exp(x / unit * TIMES / 4) - np.exp(0.7 * TIMES / 4))
    assert solved(problem, optimizer=optimizer)[0, 0] == pytest.approx(0.7 * unit, rel=1e-6, abs=0)


@pytest.mark.parametrize("options", [{}, {"optimizer": "bfgs"}, {"line_search": "armijo"}], ids=str)
@pytest.mark.parametrize(("mean", "sigma"), [(5, 2), (170, 10), (-3e4, 1e3), (1e-3, 1e-4)])
def test_the_likelihood_of_a_normal_sample(options, mean, sigma):
    sample = np.random.default_rng(0).normal(mean, sigma, 200)
    problem = Problem({"m": [0.0], "s": [1.0]}, cost=lambda m, s: -stats.norm.logpdf(sample, m, s).sum(1))
    solution = problem.solve(**options)
    assert solution.summary.converged[0] and solution.summary.iterations[0] < 500
    assert_allclose(np.hstack([*solution.values.values()])[0], [sample.mean(), sample.std()], atol=2e-3 * sigma)
    assert_allclose(solution.covariance()[0].diagonal(), sample.var() / np.array([200, 400]), rtol=1e-2)


@optimizers
def test_a_saddle_is_left(optimizer):
    a, b = solved(Problem({"a": [0.0], "b": [0.0]}, lambda a, b: a * b - 6), optimizer=optimizer)[0]
    assert a * b == pytest.approx(6)


@optimizers
def test_a_plateau_is_no_minimum(optimizer):
    far_peak = Problem({"c": [1e3]}, lambda c: np.exp(-((TIMES - c) ** 2) * 50) - np.exp(-((TIMES - 2) ** 2) * 50))
    solution = far_peak.solve(optimizer=optimizer)
    assert not solution.summary.converged[0] or solution.summary.final_cost[0] < 1e-12


@optimizers
def test_an_unused_variable_and_an_idle_hinge_are_at_a_minimum(optimizer):
    def residual(x, unused, slack):
        return np.hstack([x - 1, x - 2, np.maximum(slack - 1, 0)])

    solution = Problem({"x": [0.0], "unused": [4.0], "slack": [3.0]}, residual).solve(optimizer=optimizer, noise=1.0)
    assert solution.summary.converged[0] and solution.values["unused"] == 4
    assert_allclose(solution.covariance()[0].diagonal()[:2], [0.5, np.inf])


@pytest.mark.parametrize("backend", ["numpy", "torch"])
def test_many_unknowns(backend):
    xp, start = torch if backend == "torch" else np, np.random.default_rng(0).normal(size=60)
    problem = Problem({"x": start}, cost=lambda x: (xp.diff(x) ** 2).sum(1) + xp.cosh(x - 1).sum(1))
    assert_allclose(solved(problem, backend=backend), 1, atol=1e-4)


@pytest.mark.parametrize("backend", ["numpy", "torch"])
def test_data_keeps_its_kind(backend):
    def residual(p, index, is_used, response):
        return is_used * (p[:, index[0]] / (1 + 1j * p[:, 2:]) - response)

    data = {"index": np.array([[0, 1, 1]], np.uint8), "is_used": [[True, True, False]]}
    problem = Problem({"p": np.ones(3)}, residual, data=data | {"response": np.array([[2, 3, 9]]) / (1 + 0.7j)})
    assert_allclose(solved(problem, backend=backend), [[2, 3, 0.7]], rtol=1e-9)


def test_complex_variables_and_costs_are_refused():
    with pytest.raises(InputError, match="real, not complex"):
        Problem({"x": np.array([1j])}, lambda x: x)
    with pytest.raises(InputError, match="real, not complex"):
        Problem({"x": [1.0]}, cost=lambda x: x * 1j).solve()


@pytest.mark.parametrize(
    "residual",
    [
        lambda a, b: torch.hstack([a - 1, b.detach() - 2]),
        lambda a, b: torch.hstack([a - 1, 0 * b + b.detach() ** 2 - 2]),
        lambda a, b: a + b + torch.from_numpy(np.sin(b.detach().numpy())) - 1,
    ],
)
def test_a_partly_detached_residual_is_refused(residual):
    with pytest.raises(InputError, match="depends on 'b'"):
        Problem({"a": torch.zeros(1), "b": torch.zeros(1)}, residual).solve()


def test_kinks_and_float32_are_not_taken_for_detachment():
    problem = Problem({"x": torch.zeros(3)}, lambda x: torch.hstack([x.relu() * 0.1, x.abs() * 0.1, x.float() - 1]))
    assert_allclose(solved(problem), 1 / 1.02, rtol=1e-3)


def test_a_wrong_jacobian_that_descends_does_not_converge():
    problem = Problem({"x": [9.0]}, lambda x: x - [0, 2], jacobian=lambda x: np.tile([[1.0], [0.2]], (len(x), 1, 1)))
    assert problem.solve().summary.status[0] == Status.NO_PROGRESS


def test_the_covariance_is_curve_fits():
    (y,) = noisy_decays(1)
    problem = Problem({"p": np.ones(3)}, decay, data={"y": y[None]})
    for options, peer in [({}, {}), ({"noise": 0.5}, {"sigma": np.full(len(y), 0.5), "absolute_sigma": True})]:
        expected = optimize.curve_fit(lambda _, *p: decay(np.array([p]), 0)[0], TIMES, y, np.ones(3), **peer)[1]
        assert_allclose(problem.solve(**options).covariance()[0], expected, rtol=1e-4)
    with pytest.raises(InputError, match="before pickling"):
        pickle.loads(pickle.dumps(problem.solve())).covariance()


@pytest.mark.parametrize("robust", ["huber", "cauchy"])
def test_the_losses_are_scipys(robust):
    (y,) = noisy_decays(1) + (np.arange(len(TIMES)) % 7 == 3)
    solution = Problem({"p": np.ones(3)}, decay, data={"y": y[None]}).solve(robust=robust, noise=0.01)
    limit = 0.01 * stats.chi2.ppf(0.999, 1) ** 0.5
    expected = optimize.least_squares(lambda p: decay(p[None], y)[0], [2, 1, 0], loss=robust, f_scale=limit, ftol=1e-14)
    assert solution.summary.final_cost[0] == pytest.approx(expected.cost, rel=1e-7)


@pytest.mark.parametrize("robust", ["huber", "cauchy", "gnc"])
@pytest.mark.parametrize("unit", [1e-6, 1e3])
@pytest.mark.parametrize("noise", [0.0, 1e-3])
def test_false_matches_are_found_in_any_unit(robust, unit, noise):
    random = np.random.default_rng(0)
    truth, points = SE3.exp(random.normal(0, 0.5, (5, 6))), random.normal(size=(5, 40, 3))
    is_false = np.arange(40) % 5 == 0
    seen = SE3.apply(truth[:, None], points) + random.normal(size=points.shape) * np.where(is_false, 3, noise)[:, None]

    def register(rows):
        data = {"points": unit * points[rows], "seen": unit * seen[rows]}
        variables = {"pose": Variable(SE3.identity(), SE3)}
        problem = Problem(variables, lambda pose, points, seen: SE3.apply(pose[:, None], points) - seen, data=data)
        return problem.solve(robust=robust)

    solution = register(slice(None))
    assert solution.summary.converged.all() and solution.is_outlier[:, is_false].all()
    assert solution.is_outlier[:, ~is_false].sum() <= 1
    assert_allclose(solution.values["pose"][:, :3] / unit, truth[:, :3], atol=2e-3)
    assert_array_equal(register(slice(2, 3)).values["pose"][0], solution.values["pose"][2])
