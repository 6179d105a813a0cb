"""Problems that users define against a loop over SciPy, and the three optimizers against each other."""

import functools

import numpy as np
from scipy import optimize

from benchmarks.afresh import solve_afresh
from benchmarks.report import duration, median_time, row, speedup, table, timed, verdict
from robokit_ros import Problem
from robokit_ros.examples import hand_eye
from robokit_ros.examples.inputs import spiral_graph
from test import nist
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
    table("1,000 curve fits of your own", "Optimizer", "Derivatives", "Ours", "SciPy", "Loop", "Speed-up", "Target")
    samples = curve_samples(1000)
    for derivatives, slopes, steepness in (("supplied", jacobian, gradient), ("differences", None, None)):
        fit = Problem({"x": START}, residual, jacobian=slopes, data={"y": samples})
        descent = Problem({"x": START}, cost=cost, gradient=steepness, data={"y": samples})
        contests = {
            "least_squares": (fit, lambda y, jac=slopes: _least_squares(jac or "2-point", y)),
            # MINPACK through its thinnest wrapper.
            "leastsq": (fit, lambda y, jac=slopes: cost(optimize.leastsq(residual, START, (y,), jac)[0], y)),
            "L-BFGS-B": (descent, lambda y, jac=steepness: optimize.minimize(cost, START, (y,), "L-BFGS-B", jac).fun),
        }
        for name, (problem, peer) in contests.items():
            ours, summary = median_time(problem.solve), problem.solve().summary
            theirs, costs = timed(lambda peer=peer: [peer(y) for y in samples])
            is_right = summary.converged.all() and (summary.final_cost / costs).max() < 1 + 1e-5
            cells = summary.optimizer, derivatives, duration(ours), f"`{name}`", duration(theirs)
            row(*cells, *speedup(ours, theirs, 20, is_right))


def _least_squares(jac, y):
    return optimize.least_squares(residual, START, jac, method="lm", args=(y,)).cost


def chain(x):
    return np.concatenate([np.diff(x), np.sinh(x - 1)], -1)


def _chain_cost(x):
    return 0.5 * (chain(x) ** 2).sum()


def one_large_problem():
    table("One problem of 1,000 unknowns", "Residual", "Ours", "SciPy's best", "Time", "Speed-up", "Target")
    random = np.random.default_rng(0)
    mixing, start = random.normal(size=(1000, 2000)) / 1000**0.5, np.zeros(1000)
    seen = np.tanh(random.normal(0, 0.5, 1000) @ mixing) + random.normal(0, 0.01, 2000)
    for title, function in {"a chain": chain, "fully coupled": lambda x: np.tanh(x @ mixing) - seen}.items():
        problem = Problem({"x": start}, function)
        ours, summary = median_time(problem.solve, least=1), problem.solve().summary[0]
        peers = {
            f"`{method}`, `{solver}`": lambda f=function, method=method, solver=solver: (
                optimize.least_squares(f, start, method=method, tr_solver=solver).cost
            )
            for method, solver in (("trf", "lsmr"), ("dogbox", "lsmr"))
        }
        if function is chain:  # on the other, this and the exact solvers take many times as long
            peers["`L-BFGS-B`"] = lambda: optimize.minimize(_chain_cost, start, method="L-BFGS-B").fun
        runs, enough = {name: timed(peer) for name, peer in peers.items()}, 1.00001 * summary.final_cost + 1e-8
        theirs, name = min((seconds, name) for name, (seconds, found) in runs.items() if found < enough)
        row(title, duration(ours), name, duration(theirs), *speedup(ours, theirs, 1, summary.converged))


@np.errstate(all="ignore")
def nist_counts():
    table("NIST's 54 fits", "Solver", "Right", "In random units", "False convergences", "Target")
    random, fits = np.random.default_rng(0), [nist.load(name) for name in nist.MODELS]
    rescaled = [[fit.rescaled(random) for fit in fits] for _ in range(3)]
    tight = {"ftol": 1e-15, "xtol": 1e-15, "gtol": 1e-15, "max_nfev": 5000, "jac": "3-point"}
    solvers = {f"`{name}`": functools.partial(_our_fit, optimizer=name) for name in ("lm", "lbfgs", "bfgs")}
    solvers |= {"SciPy": _scipy_fit, "SciPy, tuned": functools.partial(_scipy_fit, **tight)}
    for name, solve in solvers.items():
        rights, falses = zip(*(_tally(solve, group) for group in (fits, *rescaled)), strict=True)
        is_met = not sum(falses) and (name != "`lm`" or (rights[0] >= 53 and min(rights[1:]) >= 52))
        row(name, rights[0], min(rights[1:]), sum(falses), "none" if "SciPy" in name else verdict(is_met))


def _our_fit(fit, start, **options):
    solution = Problem({"b": start}, fit.residual).solve(**options)
    return solution.values["b"][0], solution.summary.final_cost[0], solution.summary.converged[0]


def _scipy_fit(fit, start, **options):
    try:
        result = optimize.least_squares(lambda b: fit.residual(b[None])[0], start, **options)
    except ValueError:  # it met a NaN
        return start, np.inf, False
    return result.x, result.cost, result.success


def _tally(solve, fits):
    rights = falses = 0
    for fit in fits:
        for start in fit.starts:
            found, reached, is_converged = solve(fit, start)
            rights += is_converged and fit.is_right(found)
            if is_converged and not fit.is_right(found):
                falses += min(_our_fit(fit, found)[1], _scipy_fit(fit, found, x_scale="jac")[1]) < 0.99 * reached
    return rights, falses


def against_each_other():
    ik, targets = solver("panda"), reachable_targets("panda", 2000)
    small, large, samples = spiral_graph(4, 15), spiral_graph(50, 50), curve_samples(1000)
    views = hand_eye.simulate(100, 20, 1e-3)[1:]
    jobs = {
        "2,000 Panda targets": lambda **options: ik.solve(targets, **options),
        "A graph of 60 poses": lambda **options: solve_afresh(small, **options),
        "A graph of 2,500 poses": lambda **options: solve_afresh(large, **options),
        "1,000 curve fits": Problem({"x": START}, residual, jacobian=jacobian, data={"y": samples}).solve,
        "100 hand-eye calibrations": lambda **options: hand_eye.calibrate(*views, **options),
        "One dense problem of 1,000 unknowns": Problem({"x": np.zeros(1000)}, chain).solve,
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
    if nist.FOLDER.exists():
        nist_counts()
    against_scipy()
    one_large_problem()
    against_each_other()
