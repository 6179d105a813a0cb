"""Each optimizer against its dense reference, iterate by iterate."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from robokit_ros import SE3, Problem, Status, Variable
from robokit_ros.examples.inputs import demo_arm
from robokit_ros.ik.goals.pose import ROTATION_WEIGHT
from robokit_ros.lanes.memory import workspace_rows
from robokit_ros.optimizers import bfgs, lbfgs
from robokit_ros.optimizers.options import SolverOptions
from robokit_ros.optimizers.state import Settings, pack_settings
from test.reference import Reference

START = [-1.2, 1.0, -0.5]
BOUNDS = {"lower": np.array([-2, -2, -0.6]), "upper": np.array([0.6, 2, 0.1])}
NEVER_STOP = {"gradient_tolerance": 0.0, "cost_tolerance": 0.0, "step_tolerance": 0.0, "stall_tolerance": 0.0}
PLAIN = {"auto_scale": False, "gain_epsilon": 1e-8}


def residual(x):
    return np.array([10 * (x[1] - x[0] ** 2), 1 - x[0], 10 * (x[2] - x[1] ** 2), 1 - x[1], np.sin(3 * x[2])])


def jacobian(x):
    return np.array([[-20 * x[0], 10, 0], [-1, 0, 0], [0, -20 * x[1], 10], [0, -1, 0], [0, 0, 3 * np.cos(3 * x[2])]])


def rowwise(function):
    return lambda x: np.array([function(row) for row in x])


def compare(iterates, count, bounds, **options):
    expected = list(itertools.islice(iterates, count))
    problem = Problem({"x": Variable(START, **bounds)}, rowwise(residual), jacobian=rowwise(jacobian))
    for iteration, (x, cost, damping) in enumerate(expected, 1):
        solution = problem.solve(max_iterations=iteration, **NEVER_STOP | PLAIN | options)
        assert solution.summary.iterations[0] == iteration
        assert_allclose(solution.values["x"][0], x, rtol=1e-6, atol=1e-8)
        assert_allclose([solution.summary.final_cost[0], solution.summary.damping[0]], [cost, damping], rtol=1e-6)
    return solution.summary[0]


@pytest.mark.parametrize("linear_solver", ["cholesky", "cg", "torch_cholesky"])
@pytest.mark.parametrize("bounds", [{}, BOUNDS], ids=["free", "bounded"])
def test_lm(linear_solver, bounds):
    options = {
        "initial_damping": 0.03,
        "damping_factor": 7.0,
        "min_damping": 0.02,
        "max_damping": 1e3,
        "min_gain_ratio": 0.3,
    }
    reference = Reference(residual, jacobian, START, **bounds)
    compare(reference.lm(**options), 14, bounds, linear_solver=linear_solver, cg_tolerance=1e-14, **options)
    assert reference.events["rejected"] and reference.events["clipped"]
    assert bool(reference.events["held"]) == bool(bounds)


def test_lm_stops_without_progress_when_its_damping_is_clipped_from_above():
    options = {
        "initial_damping": 1.0,
        "damping_factor": 7.0,
        "min_damping": 0.1,
        "max_damping": 100.0,
        "gain_epsilon": 1e9,
    }
    summary = compare(Reference(residual, jacobian, START).lm(**options), 3, {}, **options)
    assert (summary.status, summary.damping) == (Status.NO_PROGRESS, 100.0)


@pytest.mark.parametrize(
    ("options", "step_sizes", "bounds", "event"),
    [
        ({"scaling": "adaptive", "history_size": 3}, (1.0, 0.3, 0.01, 1e-3, 1e-4), {}, None),
        ({"scaling": "fixed", "history_size": 2, "gamma": 0.5}, (1.0, 0.1, 1e-3), {}, "dropped pair"),
        (
            {"scaling": "adaptive", "normalize_direction": True, "history_size": 4},
            (0.5, 0.1, 0.02),
            {},
            "failed search",
        ),
        ({"scaling": "adaptive", "history_size": 5}, (8.0, 1.0, 0.1, 1e-3), BOUNDS, "held"),
    ],
)
def test_lbfgs(options, step_sizes, bounds, event):
    reference = Reference(residual, jacobian, START, **bounds)
    iterates = reference.quasi_newton(lambda direction, _: reference.armijo(direction, step_sizes), **options)
    compare(iterates, 16 if bounds else 30, bounds, optimizer="lbfgs", step_sizes=step_sizes, **options)
    assert event is None or reference.events[event]


@pytest.mark.parametrize("trials", [30, 1])
@pytest.mark.parametrize(
    "options",
    [{"optimizer": "bfgs"}, {"optimizer": "lbfgs", "line_search": "wolfe", "scaling": "fixed", "history_size": 50}],
)
def test_bfgs_and_lbfgs_with_a_full_history_take_the_same_steps(options, trials):
    reference = Reference(residual, jacobian, START)
    iterates = reference.quasi_newton(lambda direction, has_history: reference.wolfe(direction, has_history, trials))
    compare(iterates, 20, {}, max_line_search_steps=trials, **options)
    assert bool(reference.events["failed search"]) == (trials == 1)


@pytest.mark.parametrize("optimizer", ["lm", "lbfgs"])
def test_the_ik_kernel_follows_the_same_rules(optimizer):
    ik = demo_arm(optimizer=optimizer, max_attempts=1, damping_per_cost=0.0, initial_damping=1e-3, min_damping=1e-4)
    target = ik.forward([2.8, 1.9, -2.0, 2.3, 1.0, -1.9, 0.3])[0, 0]

    def error(q):
        pose = SE3.between(target, ik.forward(q)[0, 0])
        return np.append(pose[:3], 2 * ROTATION_WEIGHT * np.sign(pose[6]) * pose[3:6])

    def numeric(q):
        return np.array([error(q + step) - error(q - step) for step in 1e-6 * np.eye(7)]).T / 2e-6

    reference = Reference(error, numeric, np.array([2.0, 1.0, 2.8, -0.3, 0.5, 1.9, 0.1]), ik.lower, ik.upper)
    trace = ik.solve(target, reference.x, trace=True).summary.trace[0][1:13]
    if optimizer == "lm":
        iterates = reference.lm(1e-3, 3.0, 1e-4, 1e6, gain_epsilon=0.0)
    else:
        iterates = reference.quasi_newton(
            lambda d, _: reference.armijo(d, ik.options.step_sizes), 10, scaling="adaptive"
        )
    assert_allclose(
        trace[:, [0, 2]], [row[1:] for row in itertools.islice(iterates, len(trace))], rtol=1e-4, atol=1e-10
    )
    assert len(trace) > 5 and reference.events["held"]


class Pair:
    def __init__(self, step):
        self.step = step

    def precondition(self, vector, gamma):
        vector *= gamma


@given(st.integers(0, 2**32), st.integers(1, 6), st.integers(1, 8))
def test_secant_equation_positive_definiteness_and_two_loop(seed, size, updates):
    random, options = np.random.default_rng(seed), SolverOptions(scaling="fixed", history_size=8)
    settings = Settings(*pack_settings(options)[: len(Settings._fields) - 1], ())
    dense, limited = (
        m.create(np.zeros((workspace_rows(m.create, size, settings), 1)), size, settings) for m in (bfgs, lbfgs)
    )
    everywhere = np.ones(1, bool)
    dense.forget(everywhere)
    for _ in range(updates):
        root, s = random.normal(size=(size, size)), random.normal(size=(size, 1))
        y, probe = (root @ root.T + np.eye(size)) @ s, random.normal(size=(size, 1))
        for optimizer in (dense, limited):
            optimizer.change[:], optimizer.direction[:] = y, probe
            optimizer.remember(Pair(s), 1 / (y * s).sum(0), everywhere)
            optimizer.apply_inverse_hessian(Pair(s), settings)
        A = dense.inverse_hessian[:, :, 0]
        assert_allclose(A @ y, s, atol=1e-9)
        assert_allclose(A, A.T, atol=1e-14)
        assert np.linalg.eigvalsh(A)[0] > 0
        assert_allclose(limited.direction, A @ probe, atol=1e-9)
