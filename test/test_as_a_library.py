"""What a host program may expect: forking, pickling, its own settings, and a cache that cannot harm it."""

import multiprocessing
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from robokit_ros import LiveGraph, Problem, Tracker
from robokit_ros.examples.inputs import demo_arm, reachable_targets, spiral_graph
from test.processes import megabytes


def python(code, **environment):
    return subprocess.check_output([sys.executable, "-c", code], env=os.environ | environment, text=True)


def growth_over_solves(ik, targets):
    ik.solve(targets)
    before = megabytes()
    for _ in range(20):
        ik.solve(targets)
    return megabytes() - before


def test_a_forked_child_takes_a_used_solver_and_leaks_nothing():
    ik = demo_arm()
    targets = reachable_targets(ik, 50_000)
    expected = ik.solve(targets)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.map(ik.solve, [targets])[0].tip_poses, expected.tip_poses)
        assert pool.apply(growth_over_solves, (ik, targets)) < 40  # each result has 7 MB


@pytest.mark.parametrize("backend", ["numpy", "torch"])
def test_what_has_been_used_can_be_pickled(backend):
    def copied(value):
        return pickle.loads(pickle.dumps(value))

    ik, graph, live = demo_arm(backend=backend), spiral_graph(3, 9), LiveGraph()
    tracker, target = Tracker(ik, np.full(7, 0.5)), reachable_targets(ik, 1)[0]
    step = tracker.step(target, 0.01)
    assert_array_equal(copied(step).result.manipulability, step.result.manipulability)
    assert_array_equal(copied(tracker).step(target, 0.01).positions, tracker.step(target, 0.01).positions)
    live.update(graph)
    for result in (graph.optimize(backend=backend), live.solve(backend=backend)):
        expected = result.marginals()
        assert_array_equal(copied(result).marginals(), expected)
    assert_array_equal(copied(live).pose(5), live.pose(5))
    assert copied(Problem({"x": [0.0]}, lambda x: x - 1).solve(backend=backend)).summary.converged.all()


def test_the_host_keeps_its_malloc_and_its_warning_filters():
    code = """
import warnings, numpy as np, numba, scipy.linalg, torch, numba.cuda
from test.processes import megabytes
filters = list(warnings.filters)
import robokit_ros.backends.numpy, robokit_ros.backends.torch.cuda_kernels
assert warnings.filters == filters
before = megabytes()
blocks = [np.ones(1 << 19) for _ in range(100)]
del blocks[:-1]
print(megabytes() - before)
"""
    assert float(python(code)) < 50


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-500], lambda data: data[:2000] + bytes(2000) + data[4000:]],
    ids=["empty", "truncated", "partly zeroed"],
)
def test_a_damaged_kernel_cache_is_compiled_again(damage, tmp_path):
    code = """
import numpy as np
from robokit_ros.lanes.vectors import dot, _dot_each
print(dot(np.ones((3, 1)), np.ones((3, 1))), len(_dot_each.stats.cache_hits))
"""
    assert python(code, NUMBA_CACHE_DIR=str(tmp_path)) == "[3.] 0\n"
    for path in tmp_path.rglob("*.nb?"):
        path.write_bytes(damage(path.read_bytes()))
    assert [python(code, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2)] == ["[3.] 0\n", "[3.] 1\n"]
