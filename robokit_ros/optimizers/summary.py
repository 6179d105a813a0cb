"""How a solve went."""

import dataclasses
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

    def __getitem__(self, problem: int) -> "Summary":
        fields = {name: getattr(self, name)[problem].item() for name in PER_PROBLEM_FIELDS}
        fields["status"] = Status(fields["status"])
        return dataclasses.replace(self, **fields, trace=None if self.trace is None else self.trace[problem])
