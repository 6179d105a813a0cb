"""`make test-gpu` runs these on a machine with nothing but PyTorch, Numba and pytest."""

import threading

import numpy as np
import pytest

from robokit_ros import BackendError, Status, optimize_graphs
from robokit_ros.conformance import CHECKS
from robokit_ros.examples.inputs import demo_arm, reachable_targets, spiral_graph

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
CUDA = {"backend": "torch", "device": "cuda"}


@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.__name__)
def test_conformance(check):
    check(**CUDA)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_tensors_stay_on_their_device_and_stream(dtype):
    ik = demo_arm(backend="torch", dtype=dtype, collisions=False)
    targets = reachable_targets(ik, 100_000)
    with torch.cuda.stream(torch.cuda.Stream()):
        result = ik.solve(torch.tensor(targets, device="cuda"))
        assert result.positions.is_cuda
        positions, solved = result.positions.double().cpu().numpy(), result.success.cpu().numpy()
    assert solved.mean() >= 0.999 and ((ik.lower <= positions) & (positions <= ik.upper)).all()
    assert np.linalg.norm((ik.forward(positions) - targets)[solved, 0, :3], axis=1).max() <= 1e-5


def test_a_cancel_reaches_a_running_kernel():
    ik, cancel = demo_arm(**CUDA, collisions=False, max_attempts=100_000, position_tolerance=1e-17), threading.Event()
    targets = reachable_targets(ik, 200_000)
    ik.solve(targets[:1], max_attempts=2)
    threading.Timer(0.5, cancel.set).start()
    assert ik.solve(targets, cancel=cancel).summary.status[-1] == Status.CANCELLED


def test_large_and_many_graphs():
    for graphs in (
        [spiral_graph(60, 60)],
        [spiral_graph(3, 3000, planar=True)],
        [spiral_graph(3, 10, seed=s) for s in range(500)],
    ):
        for ours, expected in zip(optimize_graphs(graphs, **CUDA), optimize_graphs(graphs), strict=True):
            assert ours.summary.converged and ours.summary.final_cost == pytest.approx(
                expected.summary.final_cost, rel=1e-5
            )


def test_repeated_solves_reserve_no_more_memory():
    graph, reserved = spiral_graph(20, 20), []
    for _ in range(12):
        assert graph.optimize(optimizer="lbfgs", preconditioner_period=1, **CUDA).summary.converged
        reserved.append(torch.cuda.memory_reserved())
    assert reserved[-1] == reserved[3]


def test_running_out_of_memory_is_survived():
    ik = demo_arm(**CUDA, collisions=False)
    targets = reachable_targets(ik, 4_000_000)
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(2e8 / torch.cuda.get_device_properties(0).total_memory)
    try:
        with pytest.raises(BackendError, match="out of memory"):
            ik.solve(targets)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert ik.solve(targets[:10]).success.all()
