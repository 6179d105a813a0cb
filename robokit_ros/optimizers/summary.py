"""How a solve went."""

import dataclasses
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from robokit_ros.optimizers.status import Status

PER_PROBLEM_FIELDS = ("status", "iterations", "initial_cost", "final_cost", "gradient_norm", "damping")
TRACE_COLUMNS = ("cost", "gradient_norm", "damping")


@dataclass(frozen=True)
class Summary:
    """Per-problem fields are NumPy arrays for a batch, and plain values in `summary[i]` and for one graph."""

    status: Any
    iterations: Any
    initial_cost: Any
    final_cost: Any
    gradient_norm: Any  # the largest entry of the projected gradient
    damping: Any  # LM's last λ; zero for the other optimizers
    solve_time: float  # seconds, for the whole batch
    optimizer: str
    linear_solver: str  # empty unless the optimizer is LM
    backend: str
    device: str
    dtype: str
    trace: Any = None  # per problem, an array with TRACE_COLUMNS: the start, then one row per iteration

    @property
    def converged(self) -> Any:
        return (self.status >= Status.CONVERGED_GRADIENT) & (self.status <= Status.CONVERGED_TOLERANCE)

    @property
    def reason(self) -> Any:
        if isinstance(self.status, Status):
            return self.status.reason
        return np.array([status.reason for status in Status], object)[self.status]

    def reshaped(self, shape: tuple[int, ...]) -> "Summary":
        return dataclasses.replace(self, **{name: getattr(self, name).reshape(shape) for name in PER_PROBLEM_FIELDS})

    def __iter__(self) -> Iterator["Summary"]:
        return self._split(slice(None))

    def __getitem__(self, problem: int) -> "Summary":
        index = range(len(self.status))[problem]
        return next(self._split(slice(index, index + 1)))

    def _split(self, problems: slice) -> Iterator["Summary"]:
        common = (self.solve_time, self.optimizer, self.linear_solver, self.backend, self.device, self.dtype)
        columns = [getattr(self, name)[problems].tolist() for name in PER_PROBLEM_FIELDS]
        traces = itertools.repeat(None) if self.trace is None else self.trace[problems]
        for trace, status, iterations, initial, final, gradient, damping in zip(traces, *columns, strict=False):
            yield Summary(Status(status), iterations, initial, final, gradient, damping, *common, trace)
