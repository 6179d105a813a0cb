"""The interface that a backend plugin implements."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Protocol

from robokit_ros.backends.options import BackendOptions
from robokit_ros.lanes.jit import Array
from robokit_ros.lanes.threads import CORES
from robokit_ros.linear.analysis import Elimination

Kernel = Callable[..., None]
_NO_CONTEXT = contextlib.nullcontext()


class SparseFactor(Protocol):
    def factor(self, jacobians: Array, diagonal: Array) -> None:
        """Factor JᵀJ + diag(diagonal), for (F, 2, b, b) Jacobians and a (variables, b) diagonal."""

    def solve(self, right_side: Array) -> Array:
        """Solve for a (variables, b) vector. A part of the graph that failed to factor comes out as NaN."""


class Backend(ABC):
    """One instance serves every solve with the same backend options, from any thread."""

    xp: Any  # the module that computes on this backend's arrays
    device: str
    lane_capacity: int  # lanes that start at once at no extra cost; smaller batches race seeds across them

    def __init__(self, options: BackendOptions) -> None:
        """Raise `BackendError` for a device or precision that this backend cannot offer."""
        self.name, self.dtype = options.backend, options.dtype
        self.threads = min(options.threads or CORES, CORES)

    @abstractmethod
    def asarray(self, values: Any, dtype: str | None = None) -> Array:
        """A contiguous array on the device, of the backend's precision unless `dtype` names another."""

    @abstractmethod
    def to_numpy(self, array: Array) -> Array: ...

    @abstractmethod
    def zeros(self, *shape: int, dtype: str | None = None) -> Array: ...

    @abstractmethod
    def empty(self, *shape: int) -> Array: ...

    @abstractmethod
    def for_each(self, kernel: Kernel, count: int, *arrays: Array) -> None:
        """Call the shared function `kernel(item, *arrays)` for each item below `count`, in any order."""

    @abstractmethod
    def run_lanes(self, kernel: Kernel, lanes: int, rows: int, *arrays: Array) -> None:
        """Run `kernel(workspace, *arrays)` on up to `lanes` lanes, each with `rows` zeroed numbers.

        The kernel claims its own work, so any number of lanes gives the same result.
        """

    @abstractmethod
    def sum_runs(self, values: Array, starts: Array) -> Array:
        """The sum of each run `values[starts[i]:starts[i + 1]]`; no run is empty."""

    @abstractmethod
    def solve_dense(self, matrices: Array, vectors: Array) -> Array:
        """Solve (B, n, n) positive definite systems for (B, n) vectors, with NaN for any that is not."""

    @abstractmethod
    def sparse_factors(self, pairs: Array, elimination: Elimination) -> Callable[[int], SparseFactor]:
        """Finish the analysis of a structure, and return a maker of factors for it by block size."""

    def normal_equations(self, jacobians: Array, residuals: Array) -> tuple[Array, Array]:
        """JᵀJ and Jᵀr, for (B, m, n) and (B, m)."""
        return jacobians.swapaxes(1, 2) @ jacobians, (residuals[:, None, :] @ jacobians)[:, 0]

    def add_at(self, target: Array, rows: Array, values: Array) -> None:
        """target[rows] += values, in which a row may repeat."""
        self.xp.add.at(target, rows, values)

    def autograd_jacobian(self, function: Callable[[Array], Array], at: Array) -> Array | None:
        """The (B, m, n) Jacobians of a row-wise map from (B, n) to (B, m), or None to use differences."""
        return None

    def signal(self, counters: Array, index: int, value: int) -> None:
        """Set a counter that a running kernel polls."""
        counters[index] = value

    def synchronize(self) -> None:  # noqa: B027
        """Wait for the work that has been launched."""

    def is_busy(self) -> bool:
        """Whether launched work is still running. Only a device that works beside the host ever says so."""
        return False

    def solving(self) -> AbstractContextManager[object]:
        """A context around each solve, in which running out of device memory raises `BackendError`."""
        return _NO_CONTEXT
