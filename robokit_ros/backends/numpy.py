"""The CPU backend: NumPy arrays in and out, with the hot paths compiled by Numba."""

from collections.abc import Callable
from typing import Any

import numpy as np

from robokit_ros.backends import cpu_kernels
from robokit_ros.backends.base import Backend, Kernel, SparseFactor
from robokit_ros.backends.options import BackendOptions
from robokit_ros.errors import BackendError
from robokit_ros.inputs import on_host
from robokit_ros.lanes.jit import Array
from robokit_ros.linear.analysis import Elimination, analyze
from robokit_ros.linear.dense import normal_equations, solve_batch
from robokit_ros.linear.sparse_cholesky import SparseCholesky


class NumpyBackend(Backend):
    xp = np
    device = "cpu"
    lane_capacity = cpu_kernels.WIDTH

    def __init__(self, options: BackendOptions) -> None:
        super().__init__(options)
        if options.device not in ("auto", "cpu"):
            raise BackendError(f"backend {self.name!r} runs on the CPU, not on {options.device!r}; use backend 'torch'")
        if options.dtype != "float64":
            raise BackendError(f"backend {self.name!r} computes in float64; {options.dtype} needs backend 'torch'")

    def asarray(self, values: Any, dtype: str | None = None) -> Array:
        array = np.ascontiguousarray(values if type(values) is np.ndarray else on_host(values), dtype or float)
        # Numba compiles anew for a read-only or misaligned array.
        return array if array.flags.behaved else array.copy()

    def to_numpy(self, array: Array) -> Array:
        return array

    def zeros(self, *shape: int, dtype: str | None = None) -> Array:
        return np.zeros(shape, dtype)

    def empty(self, *shape: int) -> Array:
        return np.empty(shape)

    def for_each(self, kernel: Kernel, count: int, *arrays: Array) -> None:
        cpu_kernels.for_each(kernel, count, arrays, self.threads)

    def run_lanes(self, kernel: Kernel, lanes: int, rows: int, *arrays: Array) -> None:
        cpu_kernels.run_lanes(kernel, lanes, rows, arrays, self.threads)

    def sum_runs(self, values: Array, starts: Array) -> Array:
        return np.add.reduceat(values, starts[:-1])

    def solve_dense(self, matrices: Array, vectors: Array) -> Array:
        return solve_batch(matrices, vectors)

    def normal_equations(self, jacobians: Array, residuals: Array) -> tuple[Array, Array]:
        return normal_equations(jacobians, residuals)

    def sparse_factors(self, pairs: Array, elimination: Elimination) -> Callable[[int], SparseFactor]:
        analysis = analyze(pairs, elimination)
        return lambda block_size: SparseCholesky(analysis, block_size, self.threads)
