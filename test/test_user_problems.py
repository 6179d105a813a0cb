import threading

import numpy as np
import pytest
import scipy.optimize
import torch
from numpy.testing import assert_allclose, assert_array_equal

from robokit_ros import SE2, SE3, SO3, InputError, OptionError, Problem, Status, Variable
from robokit_ros.examples import hand_eye
from test.mgh import CASES

optimizers = pytest.mark.parametrize("optimizer", ["lm", "lbfgs", "bfgs"])
rosenbrock = CASES["rosenbrock"].residual


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", CASES)
def test_more_garbow_hillstrom(name):
    case = CASES[name]

    def is_minimum(cost):
        return any(abs(2 * cost - minimum) <= 1e-4 * minimum + 1e-8 for minimum in case.minima)

    for optimizer, peer in {"lm": None, "lbfgs": "L-BFGS-B", "bfgs": "BFGS"}.items():
        if peer is None or is_minimum(
            scipy.optimize.minimize(lambda x: 0.5 * (case.residual(x[None]) ** 2).sum(), case.start, method=peer).fun
        ):
            problem = Problem({"x": case.start}, case.residual)
            summary = problem.solve(optimizer=optimizer).summary[0]
            assert summary.converged and is_minimum(summary.final_cost), summary


@optimizers
def test_a_batch_equals_its_problems_alone_even_beside_a_nan(optimizer):
    starts = np.random.default_rng(0).normal(size=(12, 2))
    starts[4, 0] = np.nan
    batch = Problem({"x": starts}, rosenbrock).solve(optimizer=optimizer, trace=True)
    assert batch.summary.status[4] == Status.NUMERICAL_FAILURE
    assert np.delete(batch.summary.converged, 4).all()
    for index, start in enumerate(starts):
        alone = Problem({"x": start}, rosenbrock).solve(optimizer=optimizer, trace=True)
        assert_array_equal(alone.values["x"][0], batch.values["x"][index])
        assert_array_equal(alone.summary.trace[0], batch.summary.trace[index])


@optimizers
@pytest.mark.parametrize("backend", ["numpy", "torch"])
def test_mixed_and_bounded_variables(optimizer, backend):
    goals = {"pose": SE3.exp([1, 2, 3, 0.5, -1, 2]), "turn": SO3.exp([0, 2.5, 1]), "flat": np.array([1, -2, 3.0])}

    def residual(pose, turn, flat, vector):
        errors = [
            g.log(g.between(goals[n], v)) for n, g, v in (("pose", SE3, pose), ("turn", SO3, turn), ("flat", SE2, flat))
        ]
        assert (vector[:, 0] <= 1).all()  # not even a finite difference crosses a bound
        return (torch if backend == "torch" else np).hstack([*errors, vector - 2])

    variables = {name: Variable(g.identity(), g) for name, g in (("pose", SE3), ("turn", SO3), ("flat", SE2))}
    solution = Problem(variables | {"vector": Variable([5.0, 0], upper=[1, 9])}, residual).solve(
        optimizer=optimizer, backend=backend
    )
    assert solution.summary.converged.all()
    for name, goal in (goals | {"vector": [1, 2]}).items():
        assert_allclose(solution.values[name][0], goal, atol=1e-4)


def test_tensors_in_give_tensors_out():
    centres = torch.arange(6.0, dtype=torch.float64).reshape(3, 2)
    solution = Problem({"x": torch.zeros(2)}, cost=lambda x, c: ((x - c) ** 2).sum(1), data={"c": centres}).solve()
    assert (solution.summary.backend, solution.summary.optimizer) == ("torch", "lbfgs")
    assert torch.allclose(solution.values["x"], centres, atol=1e-6)


def test_hand_eye_example():
    mounts, *observations = hand_eye.simulate(robots=5, views=12, noise=1e-4)
    assert_allclose(hand_eye.calibrate(*observations).values["T_hand_camera"], mounts, atol=1e-3)


@optimizers
def test_a_wrong_derivative_stalls_and_the_checker_names_it(optimizer):
    def jacobian(x, sign):
        return sign * np.array([[[-20 * a, 10], [-1, 0]] for a, _ in x])

    assert Problem({"x": [-1.2, 1]}, rosenbrock, jacobian=lambda x: jacobian(x, 1)).check_derivatives() < 1e-6
    wrong = Problem({"x": [-1.2, 1]}, rosenbrock, jacobian=lambda x: jacobian(x, -1))
    summary = wrong.solve(optimizer=optimizer).summary[0]
    assert (summary.status, summary.final_cost) == (Status.NO_PROGRESS, summary.initial_cost)
    with pytest.raises(InputError, match=r"output \d by tangent entry \d of 'x'"):
        wrong.check_derivatives()


@pytest.mark.parametrize(
    ("scale", "options"), [(1, {"initial_damping": 1e15}), (1e-4, {}), (1, {"gain_epsilon": 100.0})]
)
def test_tiny_steps_are_not_convergence(scale, options):
    solution = Problem({"x": [-1.2, 1]}, lambda x: scale * rosenbrock(x)).solve(**options)
    assert not solution.summary.converged[0] or np.allclose(solution.values["x"], 1, atol=0.03)


@optimizers
def test_a_large_cost_does_not_excuse_a_stall(optimizer):
    wrong = Problem({"x": [0.0]}, lambda x: x - 1e5, jacobian=lambda x: -np.ones((len(x), 1, 1)))
    assert wrong.solve(optimizer=optimizer).summary.status[0] == Status.NO_PROGRESS


def test_a_cost_with_no_minimum_does_not_converge():
    assert not Problem({"x": [0.0]}, cost=lambda x: -x[:, 0]).solve().summary.converged[0]


@optimizers
def test_a_weak_direction_is_followed_to_its_end(optimizer):
    solution = Problem({"x": [0.0, 0.0]}, lambda x: (x - [1, 1e3]) * [1, 1e-6]).solve(optimizer=optimizer)
    assert solution.summary.converged[0] and np.allclose(solution.values["x"], [1, 1e3])


def test_a_scale_sets_the_step_of_differences():
    times = np.linspace(0, 5e-6, 30)
    decay = Problem({"tau": Variable([3e-6], scale=1e-6)}, lambda tau: np.exp(-times / tau) - np.exp(-times / 1e-6))
    assert decay.solve().values["tau"][0, 0] == pytest.approx(1e-6, rel=1e-4)


@optimizers
def test_interruptions_return_the_best_point_so_far(optimizer):
    problem, cancel = Problem({"x": [-1.2, 1]}, rosenbrock), threading.Event()
    stopped = problem.solve(
        optimizer=optimizer, cancel=cancel, progress=lambda iteration, _: iteration == 9 and cancel.set()
    )
    capped = problem.solve(optimizer=optimizer, max_iterations=9)
    assert (stopped.summary.status[0], capped.summary.status[0]) == (Status.CANCELLED, Status.MAX_ITERATIONS)
    assert_array_equal(stopped.values["x"], capped.values["x"])
    assert stopped.summary.final_cost < stopped.summary.initial_cost
    assert problem.solve(optimizer=optimizer, time_limit=1e-9).summary.status[0] == Status.DEADLINE


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"damping_factor": 1}, r"damping_factor = 1 must be a number in \(1, inf\)"),
        ({"history_size": 2.5}, r"history_size = 2.5 must be an integer in \[1, 1000\]"),
        ({"optimizer": "adam"}, "'adam' must be one of lm, lbfgs, bfgs"),
        ({"c1": 0.95}, "c2 = 0.9 must be"),
        ({"gamma": np.nan}, "gamma = nan"),
        ({"max_iteration": 3}, "unknown option 'max_iteration'; nearest: max_iterations"),
        ({"dtype": "float32"}, "IK only"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(OptionError, match=message):
        Problem({"x": [0, 0]}, rosenbrock).solve(**options)


def test_dense_methods_refuse_a_huge_problem():
    with pytest.raises(OptionError, match="use optimizer='lbfgs'"):
        Problem({"x": np.zeros(50_000)}, lambda x: x).solve(optimizer="bfgs")
