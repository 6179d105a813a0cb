"""Run as a program, because Numba picks its simulator, or a compute capability, once per process."""

import re
import sys
import types
from unittest import mock

import numpy as np
import torch
from numba import cuda, typeof
from numpy.testing import assert_allclose, assert_array_equal

from robokit_ros import SE3, conformance, optimize_graphs
from robokit_ros.backends import cpu_kernels, registry
from robokit_ros.backends.options import BackendOptions
from robokit_ros.backends.torch.backend import TorchBackend
from robokit_ros.backends.torch.cuda_kernels import CudaKernels
from robokit_ros.examples.inputs import demo_arm, reachable_targets, spiral_graph


def use_cuda_path(launch, lanes):
    """The backend as it runs on a GPU, but on CPU tensors and with this in place of the launch."""
    load = registry._load

    def load_with_cuda(name, device, dtype, threads):
        if name != "torch":
            return load(name, device, dtype, threads)
        backend = TorchBackend(BackendOptions(name, "cpu", dtype))
        backend.cuda = CudaKernels.__new__(CudaKernels)
        backend.cuda.launch = lambda entry, count, arrays: launch(entry, count, tuple(a.numpy() for a in arrays))
        backend.cuda.lane_capacity = backend.lane_capacity = lanes
        return backend

    registry._load = load_with_cuda


def simulate(optimizer, dtype):
    use_cuda_path(lambda entry, count, arrays: entry[-(-count // 8), 8](count, arrays), lanes=4)
    solver = demo_arm(optimizer=optimizer, max_attempts=3, max_iterations=60, collisions=False)
    targets = reachable_targets(solver, 6)
    targets[4, 0, 0], targets[5, 0, 0] = np.nan, 4.0
    expected = solver.solve(targets)
    for rows in (slice(None), slice(1), slice(4, 6)):  # lanes that refill, and seeds that race
        result = solver.solve(torch.tensor(targets[rows]), backend="torch", dtype=dtype)
        assert result.positions.dtype == getattr(torch, dtype)
        assert_array_equal(result.success, expected.success[rows])
        solved = result.success.numpy()
        assert_allclose(
            result.positions[solved], expected.positions[rows][solved], atol=1e-6 if dtype == "float64" else 1e-2
        )
    assert expected.success.sum() >= 3


def simulate_graphs():
    use_cuda_path(lambda entry, count, arrays: entry[-(-count // 8), 8](count, arrays), lanes=4)
    conformance.sparse_solves_isolate_failures(backend="torch")
    graphs = small_graphs()
    for ours, expected in zip(optimize_graphs(graphs, backend="torch"), optimize_graphs(graphs), strict=True):
        assert ours.summary.converged
        assert_allclose(ours.poses, expected.poses, atol=1e-7)


def small_graphs():
    graphs = [spiral_graph(2, size, planar) for planar in (False, True) for size in (4, 5)]
    graphs[0].add_gravity(1, [0, 0.1, -1], np.eye(3))
    graphs[0].add_priors(0, SE3.identity(), np.eye(6))
    return graphs


def compile_to_ptx(what):
    compiled = {}

    def launch(entry, count, arrays):
        for major, minor in ((8, 7), (9, 0)):
            if (entry, major) not in compiled:
                ptx, _ = cuda.compile_ptx(entry.py_func, (typeof(count), typeof(arrays)), cc=(major, minor))
                assert f".target sm_{major}{minor}" in ptx and ".entry" in ptx
                compiled[entry, major] = ptx
        is_per_item = entry.py_func.__code__.co_name == "for_each_entry"
        if is_per_item:  # a graph's later kernels are reached only with real numbers
            cpu_kernels.for_each(entry.py_func.__globals__["kernel"], count, arrays, 1)

    use_cuda_path(launch, lanes=4)
    with mock.patch(
        "numba.cuda.dispatcher.get_current_device", lambda: types.SimpleNamespace(compute_capability=(8, 7))
    ):
        if what == "graphs":
            optimize_graphs(small_graphs(), backend="torch")
            demo_arm().jacobian(torch.zeros(7, dtype=torch.float64))
            assert len(compiled) > 10
        else:
            optimizer, dtype = what.split("-")
            demo_arm(collisions=False).solve(
                torch.tensor(SE3.identity()), backend="torch", optimizer=optimizer, dtype=dtype
            )
    for ptx in compiled.values():
        if what.endswith("float32"):
            assert "fma.rn.f32" in ptx and not re.findall(r".*\.f64.*", ptx), re.findall(r".*\.f64.*", ptx)[:20]
    assert compiled


if __name__ == "__main__":
    with np.errstate(all="ignore"):
        globals()[sys.argv[1]](*sys.argv[2:])
