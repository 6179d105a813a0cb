"""Every phase ends soon after a deadline, a cancel or Ctrl-C. Each job here takes many seconds if nothing stops it."""

import functools
import os
import signal
import threading
import time

import numpy as np
import pytest

from robokit_ros import SE3, PoseGraph, Status, optimize_graphs
from robokit_ros.examples.inputs import demo_arm, reachable_targets, spiral_graph

ARM = demo_arm()
TARGETS = reachable_targets(ARM, 20_000)
IMPOSSIBLE = {"position_tolerance": 1e-17}
LIMIT, SLACK = 0.3, 0.7  # seconds; `make bench` has the real overruns, and this allows for a busy machine


@functools.cache
def _tangled_graph(count):
    """Random closures fill the factor."""
    random, graph = np.random.default_rng(0), PoseGraph()
    starts = np.append(np.arange(count - 1), random.integers(0, count, count))
    ends = (starts + np.append(np.ones(count - 1, int), random.integers(2, count - 1, count))) % count
    graph.add_between(starts, ends, SE3.exp(random.normal(0, 0.3, (len(starts), 6))), np.eye(6))
    return graph


def tangled_graph(count=7000):
    graph = _tangled_graph(count).copy()
    graph.derived = {}  # so that no solve finds the last one's analysis
    return graph


LONG_SEQUENCE = np.tile(TARGETS, (10, 1, 1))[None]
JOBS = {
    "a dense factor": lambda **stop: tangled_graph().optimize(**stop),
    "a large ordering": lambda **stop: tangled_graph(40_000).optimize(**stop),
    "L-BFGS": lambda **stop: tangled_graph().optimize(optimizer="lbfgs", **stop),
    "GNC": lambda **stop: tangled_graph().optimize(robust="gnc", inlier_probability=1 - 1e-12, **stop),
    "many graphs": lambda **stop: optimize_graphs([tangled_graph(1000)] * 40, **stop)[-1],
    "an IK batch": lambda **stop: ARM.solve(TARGETS, **IMPOSSIBLE, **stop),
    "one IK target": lambda **stop: ARM.solve(TARGETS[0], max_attempts=100_000, optimizer="bfgs", **IMPOSSIBLE, **stop),
    "nearest": lambda **stop: ARM.solve_nearest(TARGETS, **IMPOSSIBLE, **stop),
    "distinct": lambda **stop: ARM.solve_distinct(TARGETS[:500], 256, **stop),
    "a long sequence": lambda **stop: ARM.solve_sequences(LONG_SEQUENCE, **stop),
}


def compile_kernels():
    for options in ({"robust": "gnc"}, {"optimizer": "lbfgs"}, {"linear_solver": "cg"}):
        spiral_graph(20, 50).optimize(**options).marginals()
    tangled_graph(300).optimize(robust="gnc").marginals(1)
    for count in (1000, 7000, 40_000):
        tangled_graph(count)
    for optimizer in ("lm", "bfgs"):
        ARM.solve(TARGETS[0], optimizer=optimizer)


@pytest.fixture(scope="module", autouse=True)
def compiled():
    compile_kernels()


def overrun(job, how):
    """The seconds by which the job ended late, and its result."""
    cancel, started = threading.Event(), time.perf_counter()
    if how == "deadline":
        result = job(time_limit=LIMIT)
    elif how == "cancel":
        threading.Timer(LIMIT, cancel.set).start()
        result = job(cancel=cancel)
    else:
        timer = threading.Timer(LIMIT, os.kill, (os.getpid(), signal.SIGINT))
        handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
        with pytest.raises(KeyboardInterrupt) as result:
            timer.start()
            try:
                job()
            finally:
                timer.cancel()
        signal.signal(signal.SIGINT, handler)
    return time.perf_counter() - started - LIMIT, result


@pytest.mark.parametrize("how", ["deadline", "cancel", "Ctrl-C"])
@pytest.mark.parametrize("name", JOBS)
def test_a_solve_stops_when_told(name, how):
    late, result = overrun(JOBS[name], how)
    assert late < SLACK
    if how != "Ctrl-C":
        assert np.ravel(result.summary.status)[-1] == (Status.DEADLINE if how == "deadline" else Status.CANCELLED)
        assert np.isfinite(result.poses if hasattr(result, "poses") else result.positions).all()


@pytest.mark.parametrize("keys", [None, 5])
def test_ctrl_c_stops_marginals(keys):
    result = tangled_graph().optimize(time_limit=1e-9)
    assert overrun(lambda: result.marginals(keys), "Ctrl-C")[0] < SLACK


def test_an_interrupted_graph_reports_the_cost_of_its_poses():
    graph = spiral_graph(60, 60)
    for limit in np.geomspace(1e-3, 0.1, 25):
        for options in ({}, {"optimizer": "lbfgs"}):
            result = graph.optimize(time_limit=limit, **options)
            assert result.summary.final_cost == pytest.approx(0.5 * result.chi2.sum())
            again = graph.copy()
            again.poses[:], guesses = result.poses, graph.poses.copy()
            assert again.optimize(max_iterations=0, initialization="given").chi2 == pytest.approx(result.chi2)
            graph.poses[:] = guesses


def test_a_time_limit_starts_no_thread(monkeypatch):
    monkeypatch.setattr(threading.Thread, "start", lambda _: pytest.fail("a thread was started"))
    assert ARM.solve(TARGETS[0], time_limit=1.0, cancel=threading.Event()).success[0]
