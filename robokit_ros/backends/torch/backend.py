"""Tensors on the CPU or a CUDA device. CPU tensors run the CPU kernels and factorization in place."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from robokit_ros.backends import cpu_kernels
from robokit_ros.backends.base import Backend, Kernel, SparseFactor
from robokit_ros.backends.options import BackendOptions
from robokit_ros.backends.torch.level_cholesky import LevelCholesky, plan_levels
from robokit_ros.errors import BackendError
from robokit_ros.linear.analysis import Elimination, analyze
from robokit_ros.linear.sparse_cholesky import SparseCholesky


class TorchBackend(Backend):
    xp = torch

    def __init__(self, options: BackendOptions) -> None:
        super().__init__(options)
        self.device = _checked_device(options.device)
        self.cuda: Any = None
        self.lane_capacity = cpu_kernels.WIDTH
        if self.device != "cpu":
            from robokit_ros.backends.torch.cuda_kernels import CudaKernels

            self.cuda = CudaKernels(torch.device(self.device))
            self.lane_capacity = self.cuda.lane_capacity

    def asarray(self, values: Any, dtype: str | None = None) -> Tensor:
        if not torch.is_tensor(values):
            values = torch.from_numpy(np.require(values, requirements=["C", "W"]))
        return values.detach().to(self.device, getattr(torch, dtype or self.dtype)).contiguous()

    def to_numpy(self, array: Tensor) -> Tensor:
        return array.cpu().numpy()

    def zeros(self, *shape: int, dtype: str | None = None) -> Tensor:
        return torch.zeros(shape, dtype=getattr(torch, dtype or self.dtype), device=self.device)

    def empty(self, *shape: int) -> Tensor:
        return torch.empty(shape, dtype=getattr(torch, self.dtype), device=self.device)

    def for_each(self, kernel: Kernel, count: int, *arrays: Tensor) -> None:
        if self.cuda:
            self.cuda.for_each(kernel, count, arrays)
        else:
            cpu_kernels.for_each(kernel, count, tuple(array.numpy() for array in arrays), self.threads)

    def run_lanes(self, kernel: Kernel, lanes: int, rows: int, *arrays: Tensor) -> None:
        if self.cuda:
            self.cuda.run_lanes(kernel, lanes, rows, arrays)
        else:
            cpu_kernels.run_lanes(kernel, lanes, rows, tuple(array.numpy() for array in arrays), self.threads)

    def sum_runs(self, values: Tensor, starts: Tensor) -> Tensor:
        # The checks that `unsafe` skips would read the device.
        return torch.segment_reduce(values, "sum", offsets=starts, unsafe=True)

    def solve_dense(self, matrices: Tensor, vectors: Tensor) -> Tensor:
        factors, failures = torch.linalg.cholesky_ex(matrices)
        halfway = torch.linalg.solve_triangular(factors, vectors[..., None], upper=False)
        solutions = torch.linalg.solve_triangular(factors.mT, halfway, upper=True)[..., 0]
        return torch.where(failures[:, None] == 0, solutions, torch.nan)

    def sparse_factors(self, pairs: Tensor, elimination: Elimination) -> Callable[[int], SparseFactor]:
        if self.cuda:
            return functools.partial(LevelCholesky, plan_levels(pairs, elimination, torch.device(self.device)))
        analysis = analyze(pairs, elimination)
        return lambda block_size: _OnTensors(SparseCholesky(analysis, block_size, self.threads))

    def add_at(self, target: Tensor, rows: Tensor, values: Tensor) -> None:
        target.index_add_(0, rows, values)

    def autograd_jacobian(self, function: Callable[[Tensor], Tensor], at: Tensor) -> Tensor:
        with torch.enable_grad():
            at = at.detach().requires_grad_()
            outputs = function(at)
            if not outputs.requires_grad:
                raise BackendError("autograd cannot follow the function to its variables; use torch operations only")
            if outputs.shape[1] <= 2 * at.shape[1]:
                rows = [_gradient(column.sum(), at) for column in outputs.unbind(1)]
                return torch.stack(rows, 1)
            # With many residuals, differentiate vᵀJ in v instead: one pass per variable.
            weights = torch.zeros_like(outputs, requires_grad=True)
            (pulled,) = torch.autograd.grad(outputs, at, weights, create_graph=True)
            return torch.stack([_gradient(column.sum(), weights) for column in pulled.unbind(1)], 2)

    def signal(self, counters: Tensor, index: int, value: int) -> None:
        # The current stream would wait for the very kernel that is to be stopped, and `fill_` for its processors.
        with torch.cuda.stream(self.cuda.side_stream) if counters.is_cuda else contextlib.nullcontext():
            counters[index : index + 1].copy_(torch.tensor([value], dtype=counters.dtype))

    def synchronize(self) -> None:
        if self.device != "cpu":
            torch.cuda.current_stream(self.device).synchronize()

    def is_busy(self) -> bool:
        return self.device != "cpu" and not torch.cuda.current_stream(self.device).query()

    @contextlib.contextmanager
    def solving(self) -> Iterator[None]:
        try:
            yield
        except torch.cuda.OutOfMemoryError as error:
            torch.cuda.empty_cache()
            raise BackendError(f"{self.device} ran out of memory; send a smaller batch, or use the CPU") from error


def _gradient(scalar: Tensor, variable: Tensor) -> Tensor:
    return torch.autograd.grad(scalar, variable, retain_graph=True, materialize_grads=True)[0]


class _OnTensors:
    def __init__(self, factor: SparseCholesky) -> None:
        self._factor = factor

    def factor(self, jacobians: Tensor, diagonal: Tensor) -> None:
        self._factor.factor(jacobians.numpy(), diagonal.numpy())

    def solve(self, right_side: Tensor) -> Tensor:
        return torch.from_numpy(self._factor.solve(right_side.numpy()))


def _checked_device(name: str) -> str:
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return "cpu"
    kind, _, index = ("cuda" if name == "auto" else name).partition(":")
    if kind != "cuda" or not (index.isdigit() or not index):
        raise BackendError(f"device {name!r} must be auto, cpu, cuda or cuda:N")
    if not torch.cuda.is_available():
        why = "PyTorch finds no GPU or no driver" if torch.version.cuda else "this PyTorch was built without CUDA"
        raise BackendError(f"device {name!r} is not available: {why} (torch {torch.__version__})")
    if index and int(index) >= torch.cuda.device_count():
        raise BackendError(f"device {name!r} is not available: there are {torch.cuda.device_count()} CUDA devices")
    return f"cuda:{index or torch.cuda.current_device()}"
