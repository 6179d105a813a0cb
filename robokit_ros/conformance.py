"""The checks that every backend must pass: `robokit-ros check-backend NAME`.

Primitives are compared with NumPy's own results, and whole solves with the `numpy` backend.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from robokit_ros.backends.options import BackendOptions
from robokit_ros.backends.registry import select_backend
from robokit_ros.examples import hand_eye
from robokit_ros.examples.inputs import demo_arm, reachable_targets, spiral_graph
from robokit_ros.linear.analysis import eliminate
from robokit_ros.optimizers.driver import OPTIMIZERS
from robokit_ros.pose_graph.solve import optimize_graphs


def arrays_round_trip(**choice: Any) -> None:
    backend, values = select_backend(BackendOptions(**choice)), np.arange(12.0).reshape(3, 4)
    assert_array_equal(backend.to_numpy(backend.asarray(values.T)), values.T)
    assert backend.to_numpy(backend.asarray(values.T)).flags.c_contiguous
    assert backend.to_numpy(backend.zeros(2, dtype="int32")).dtype == np.int32
    sums = backend.sum_runs(backend.asarray(values.ravel()), backend.asarray([0, 1, 12], "int64"))
    assert_array_equal(backend.to_numpy(sums), [0, 66])


def dense_solves_isolate_failures(**choice: Any) -> None:
    backend, random = select_backend(BackendOptions(**choice)), np.random.default_rng(0)
    for size in (5, 60):
        roots, vectors = random.normal(size=(3, size + 2, size)), random.normal(size=(3, size))
        matrices = roots.swapaxes(1, 2) @ roots * np.reshape([1, -1, 1], (3, 1, 1))
        solved = backend.to_numpy(backend.solve_dense(backend.asarray(matrices), backend.asarray(vectors)))
        assert not np.isfinite(solved[1]).all()
        assert_allclose(solved[::2], np.linalg.solve(matrices, vectors[..., None])[::2, :, 0], rtol=1e-6)


def sparse_solves_isolate_failures(**choice: Any) -> None:
    backend, random, count = select_backend(BackendOptions(**choice)), np.random.default_rng(0), 60
    own = np.unique(random.integers(-1, count, (200, 2)), axis=0)
    own = own[own[:, 0] != own[:, 1]]
    pairs = np.vstack([own, np.where(own < 0, -1, own + count)])  # the second graph will fail
    make_factor = backend.sparse_factors(pairs, eliminate(pairs, np.array([0, count, 2 * count])))
    for size in (3, 6):
        factor = make_factor(size)
        for _ in range(3):  # a factor is reused
            jacobians, right_side = (
                random.normal(size=(len(pairs), 2, size, size)),
                random.normal(size=(2 * count, size)),
            )
            blocks = np.zeros((len(own), size, count + 1, size))
            blocks[np.arange(len(own))[:, None], :, own] = jacobians[: len(own)]
            dense = blocks[:, :, :count].reshape(-1, count * size)
            diagonal = np.repeat([0.1, -1e3], count * size).reshape(-1, size)
            factor.factor(backend.asarray(jacobians), backend.asarray(diagonal))
            solved = backend.to_numpy(factor.solve(backend.asarray(right_side)))
            expected = np.linalg.solve(dense.T @ dense + 0.1 * np.eye(count * size), right_side[:count].ravel())
            assert_allclose(solved[:count].ravel(), expected, atol=1e-9)
            assert not np.isfinite(solved[count:]).all()


def graphs_reach_the_same_cost(**choice: Any) -> None:
    graphs = [spiral_graph(2, size, planar, seed=size) for planar in (False, True) for size in (8, 11)]
    expected = [result.summary.final_cost for result in optimize_graphs(graphs, backend="numpy")]
    for options in [*({"optimizer": name} for name in OPTIMIZERS), {"linear_solver": "cg"}]:
        summaries = [result.summary for result in optimize_graphs(graphs, **options, **choice)]  # type: ignore[arg-type]
        assert all(summary.converged for summary in summaries), (options, summaries)
        assert_allclose([summary.final_cost for summary in summaries], expected, rtol=1e-5)


def ik_succeeds_truthfully_in_any_order(**choice: Any) -> None:
    solver = demo_arm(**choice)
    targets = reachable_targets(solver, 200)
    targets[3, 0, 0], targets[5, 0, 0] = np.nan, 9.0
    for optimizer in OPTIMIZERS:
        result = solver.solve(targets, optimizer=optimizer)
        assert_array_equal(np.flatnonzero(~result.success), [3, 5])
        errors = np.linalg.norm((solver.forward(result.positions) - targets)[result.success, 0, :3], axis=1)
        assert errors.max() <= solver.options.position_tolerance
        assert_array_equal(solver.solve(targets[::-1], optimizer=optimizer).positions[::-1], result.positions)
        assert_array_equal(solver.solve(targets[7], optimizer=optimizer).positions[0], result.positions[7])


def user_problems_reach_the_same_cost(**choice: Any) -> None:
    _, *observations = hand_eye.simulate(robots=3, views=6, noise=1e-2)
    expected = hand_eye.calibrate(*observations, backend="numpy").summary.final_cost
    for optimizer in OPTIMIZERS:
        summary = hand_eye.calibrate(*observations, optimizer=optimizer, **choice).summary
        assert summary.converged.all(), summary
        assert_allclose(summary.final_cost, expected, rtol=1e-5)


CHECKS: list[Callable[..., None]] = [
    arrays_round_trip,
    dense_solves_isolate_failures,
    sparse_solves_isolate_failures,
    graphs_reach_the_same_cost,
    ik_succeeds_truthfully_in_any_order,
    user_problems_reach_the_same_cost,
]
