"""Problems that users define against a loop over SciPy, and the three optimizers against each other."""

import numpy as np
from scipy import optimize

from benchmarks.afresh import solve_afresh
from benchmarks.report import duration, median_time, row, speedup, table, timed
from robokit_ros import Problem
from robokit_ros.examples import hand_eye
from robokit_ros.examples.inputs import spiral_graph
from test.robots import reachable_targets, solver

TIMES = np.linspace(0, 4, 20)
START = np.array([1.0, 1.0, 0.0])


def residual(x, y):
    return x[..., :1] * np.exp(-x[..., 1:2] * TIMES) + x[..., 2:] - y


def jacobian(x, y):
    decay = np.exp(-x[..., 1:2] * TIMES)
    return np.stack([decay, -x[..., :1] * TIMES * decay, np.ones_like(decay)], -1)


def cost(x, y):
    return 0.5 * (residual(x, y) ** 2).sum(-1)


def gradient(x, y):
    return (residual(x, y)[..., None, :] @ jacobian(x, y))[..., 0, :]


def curve_samples(count):
    random = np.random.default_rng(0)
    return residual(random.uniform([0.5, 0.5, -1], [3, 2, 1], (count, 3)), 0) + random.normal(0, 0.02, (count, 20))


def against_scipy():
    table(
        "1,000 curve fits of your own",
        "Optimizer",
        "Derivatives",
        "Ours",
        "SciPy loop",
        "Most cost over SciPy's",
        "Speed-up",
        "Target",
    )
    samples = curve_samples(1000)
    for is_supplied in (True, False):
        slopes, steepness = (jacobian, gradient) if is_supplied else (None, None)
        contests = {
            "lm": (
                Problem({"x": START}, residual, jacobian=slopes, data={"y": samples}),
                # MINPACK through its thinnest wrapper, which takes half the time of `least_squares`.
                lambda y, jac=slopes: cost(optimize.leastsq(residual, START, (y,), jac)[0], y),
            ),
            "lbfgs": (
                Problem({"x": START}, cost=cost, gradient=steepness, data={"y": samples}),
                lambda y, jac=steepness: optimize.minimize(cost, START, (y,), "L-BFGS-B", jac).fun,
            ),
        }
        for name, (problem, fit) in contests.items():
            ours, summary = median_time(problem.solve), problem.solve().summary
            theirs, costs = timed(lambda fit=fit: [fit(y) for y in samples])
            excess = (summary.final_cost / costs - 1).max()
            cells = duration(ours), duration(theirs), f"{excess:.0e}"
            ratio = speedup(ours, theirs, 20, summary.converged.all() and excess < 1e-5)
            row(name, "supplied" if is_supplied else "differences", *cells, *ratio)


def against_each_other():
    ik, targets = solver("panda"), reachable_targets("panda", 2000)
    small, large, samples = spiral_graph(4, 15), spiral_graph(50, 50), curve_samples(1000)
    views = hand_eye.simulate(100, 20, 1e-3)[1:]
    chain = Problem({"x": np.zeros(1000)}, lambda x: np.hstack([np.diff(x), np.sinh(x - 1)]))
    jobs = {
        "2,000 Panda targets": lambda **options: ik.solve(targets, **options),
        "A graph of 60 poses": lambda **options: solve_afresh(small, **options),
        "A graph of 2,500 poses": lambda **options: solve_afresh(large, **options),
        "1,000 curve fits": Problem({"x": START}, residual, jacobian=jacobian, data={"y": samples}).solve,
        "100 hand-eye calibrations": lambda **options: hand_eye.calibrate(*views, **options),
        "One dense problem of 1,000 unknowns": chain.solve,
    }
    methods = [{"optimizer": name} for name in ("lm", "lbfgs", "bfgs")]
    methods += [{"linear_solver": name} for name in ("cg", "torch_cholesky")]
    table(
        "The optimizers against each other", "Job", "`lm`", "`lbfgs`", "`bfgs`", "`lm`, `cg`", "`lm`, `torch_cholesky`"
    )
    for title, job in jobs.items():
        row(title, *(_cell(job, options) for options in methods))


def _cell(job, options):
    try:
        share = np.mean(job(**options).summary.converged)
    except ValueError:
        return "refused"
    return duration(median_time(lambda: job(**options), 0.3, least=1)) + f" ({share:.2%} converged)" * int(share < 1)


if __name__ == "__main__":
    against_scipy()
    against_each_other()
