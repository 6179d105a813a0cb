"""Runs checks on CPU tensors that are held to CUDA's rules. It is no GPU run: the CPU's kernels do the work.

Such a tensor says that it is on cuda:0, cannot become an array or meet a host tensor, and cannot be read while a
CUDA graph is captured. This is a program, because it changes PyTorch for its whole process.
"""

import contextlib
import sys
import types

import numpy as np
import torch
from numpy.testing import assert_allclose
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from robokit_ros import SE3, PoseGraph, Problem, Tracker, conformance
from robokit_ros.backends import cpu_kernels
from robokit_ros.backends.torch import cuda_kernels, level_cholesky
from robokit_ros.examples.inputs import demo_arm, reachable_targets, spiral_graph

DEVICE = torch.device("cuda:0")
READS = {"item", "tolist", "cpu", "nonzero", "__bool__", "__float__", "__int__", "__index__"}
TRANSFERS = {"copy_", "new_tensor", "to", "grad"}


class DeviceTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl


def placed(value):
    for tensor in value if isinstance(value, tuple | list) else [value]:
        if type(tensor) is torch.Tensor:
            tensor.__class__ = DeviceTensor
    return value


def names_device(value, kind):
    return isinstance(value, str | torch.device) and str(value).startswith(kind)


class CudaRules(TorchFunctionMode):
    is_capturing = False

    def __torch_function__(self, function, _, arguments=(), keywords=None):
        keywords, name = keywords or {}, getattr(function, "__name__", "")
        tensors = [leaf for leaf in tree_leaves((arguments, keywords)) if isinstance(leaf, torch.Tensor)]
        is_on_device = any(type(tensor) is DeviceTensor for tensor in tensors)
        if is_on_device and name == "__get__" and function.__self__.__name__ in ("is_cuda", "device"):
            return DEVICE if function.__self__.__name__ == "device" else True
        if is_on_device:
            self._check(name, arguments, tensors)

        destinations = (*arguments[1:], keywords.get("device"))
        if any(names_device(value, "cuda") for value in destinations):
            arguments = ["cpu" if names_device(value, "cuda") else value for value in arguments]
            result = function(*arguments, **keywords | ({"device": "cpu"} if "device" in keywords else {}))
            return placed(result if is_on_device else result.clone())
        result = function(*arguments, **keywords)
        if name == "cpu" or any(names_device(value, "cpu") for value in destinations):
            return result.clone() if type(result) is DeviceTensor else result
        return placed(result) if is_on_device and name != "copy_" else result

    def _check(self, name, arguments, tensors):
        if name in ("numpy", "__array__"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        if name in READS and self.is_capturing:
            raise RuntimeError(f"{name} is not permitted while a stream is capturing")
        if name in ("__getitem__", "__setitem__") and type(arguments[0]) is DeviceTensor:
            indexes = arguments[1] if type(arguments[1]) is tuple else (arguments[1],)
            is_fancy = any(isinstance(index, torch.Tensor | list | np.ndarray) for index in indexes)
            tensors = [value for value in arguments[2:] if isinstance(value, torch.Tensor) and is_fancy]
        if name not in TRANSFERS and any(type(tensor) is not DeviceTensor and tensor.ndim for tensor in tensors):
            raise RuntimeError(f"{name} got tensors on both cuda:0 and the CPU")


class KernelsOnTheCpu:
    side_stream, lane_capacity = None, 132 * 256

    def __init__(self, device):
        pass

    def for_each(self, kernel, count, arrays):
        cpu_kernels.for_each(kernel, count, self._memory(arrays), 1)

    def run_lanes(self, kernel, lanes, rows, arrays):
        cpu_kernels.run_lanes(kernel, lanes, rows, self._memory(arrays), 1)

    def _memory(self, arrays):
        assert all(type(array) is DeviceTensor and array.is_contiguous() for array in arrays)
        with torch._C.DisableTorchFunction():
            return tuple(array.numpy() for array in arrays)


def impose_rules():
    rules = CudaRules().__enter__()

    def as_if_captured(function, device):
        def replay():
            rules.is_capturing = True
            function()
            rules.is_capturing = False

        return replay

    stream = types.SimpleNamespace(synchronize=lambda: None, query=lambda: True)
    torch.cuda.is_available, torch.cuda.device_count, torch.cuda.current_device = lambda: True, lambda: 1, lambda: 0
    torch.cuda.current_stream, torch.cuda.stream = lambda _=None: stream, lambda _: contextlib.nullcontext()
    cuda_kernels.CudaKernels, level_cholesky._captures.replayed = KernelsOnTheCpu, as_if_captured


def on_device(values):
    return torch.as_tensor(values, device="cuda")


def conformance_suite():
    for check in conformance.CHECKS:
        check(backend="torch", device="cuda")


def mixed_inputs():
    """Each argument may be on either side."""
    ik = demo_arm(backend="auto")
    targets, seed = reachable_targets(ik, 3), np.full(7, 0.3)
    expected = ik.solve(targets, seed).positions
    for place_targets, place_seed in ((np.array, on_device), (on_device, np.array), (on_device, on_device)):
        given, start = place_targets(targets), place_seed(seed)
        for backend in ("auto", "numpy", "torch") if place_targets is np.array else ("auto", "torch"):
            result = ik.solve(given, start, backend=backend, time_limit=60.0)
            assert_allclose(torch.as_tensor(result.positions).cpu(), expected, atol=1e-9)
            assert result.summary.converged.all() and result.manipulability.all() and len(result.tip_poses)
        assert ik.solve(given, dict(zip(ik.joint_names, start, strict=True))).success.all()
        assert ik.solve_nearest(given, start).success.all() and ik.solve(given, posture=start).success.all()
        assert ik.solve_sequences(given[None], place_seed(np.full(7, 9.0)), start).success.all()
        assert len(demo_arm(free_base="planar").solve(given, base_seed=start[:3]).tip_poses) == 3
        Tracker(ik, start).step(given[0], 0.01, measured=start)

    source, graph = spiral_graph(3, 8), PoseGraph()
    keys, edges = on_device(source.keys.astype(int)), source.edges
    graph.add_poses(keys, on_device(source.poses))
    graph.add_between(*on_device(edges.keys.astype(int)).T, *map(on_device, (edges.measurements, edges.information)))
    graph.add_position_priors(keys[:3], on_device(source.poses[:3, :3]), on_device(np.eye(3)))
    for robust in ("none", "cauchy", "gnc"):
        result = graph.optimize(backend="auto", robust=robust)
        assert result.summary.converged and result.poses.is_cuda and np.isfinite(result.marginals(keys[:2])).all()
    assert SE3.compose(result.poses, SE3.identity()).is_cuda

    for options in ({}, {"linear_solver": "cg"}, {"linear_solver": "torch_cholesky"}):
        solution = Problem({"x": on_device([[0.0], [3.0]])}, lambda x: x.exp() - 2).solve(**options)
        assert_allclose(solution.values["x"].cpu(), np.log(2), atol=1e-4)


if __name__ == "__main__":
    impose_rules()
    globals()[sys.argv[1]]()
