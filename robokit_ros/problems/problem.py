"""Problems that users define."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from robokit_ros.backends.registry import select_float64_backend
from robokit_ros.errors import InputError, OptionError
from robokit_ros.inputs import as_floats
from robokit_ros.lanes.jit import Array
from robokit_ros.lanes.libraries import is_tensor
from robokit_ros.optimizers.driver import check_dense_size, minimize
from robokit_ros.optimizers.options import SolverOptions
from robokit_ros.optimizers.summary import Summary
from robokit_ros.optimizers.watch import Progress, Watch
from robokit_ros.problems.dense_problem import DenseProblem
from robokit_ros.problems.user_function import UserFunction
from robokit_ros.problems.variables import Manifold, Values, Variable, batch_first

Function = Callable[..., Any]
_DEFAULT_OPTIONS = SolverOptions(backend="auto")


@dataclass(frozen=True)
class Solution:
    values: Values  # by name, (B, size) each
    summary: Summary


class Problem:
    """A batch of independent problems: minimize ½‖residual‖², or a scalar `cost`.

    The function takes the variables and the `data` as keywords, each with one row per problem, and returns
    one row per problem. Trial points are stacked and finished problems dropped, so everything that differs from
    problem to problem must come through `data`. It gets arrays or tensors, as the backend has them.

    `jacobian` gives (B, m, n) and `gradient` (B, n), over the tangents of the variables in their order.
    Without them, derivatives come from autograd on torch and from finite differences on NumPy.
    """

    def __init__(
        self,
        variables: Mapping[str, Any],
        residual: Function | None = None,
        *,
        cost: Function | None = None,
        jacobian: Function | None = None,
        gradient: Function | None = None,
        data: Mapping[str, Any] | None = None,
    ) -> None:
        function = residual or cost
        if function is None or (residual and (cost or gradient)) or (cost and jacobian):
            raise InputError("give either a residual (and its jacobian) or a cost (and its gradient)")
        self._function, self._derivative, self._is_scalar = function, jacobian or gradient, cost is not None
        self.variables = {name: v if isinstance(v, Variable) else Variable(v) for name, v in variables.items()}
        self.data = {name: v if is_tensor(v) else as_floats(v, f"data {name!r}") for name, v in (data or {}).items()}
        if not self.variables or self.variables.keys() & self.data.keys():
            raise InputError("a problem needs at least one variable, and names that differ from those of its data")
        starts = [batch_first(variable.start, f"variable {name!r}") for name, variable in self.variables.items()]
        arrays = [*starts, *self.data.values()]
        self.batch_size = max(len(array) if array.ndim else 1 for array in arrays)
        for name, array in self.data.items():
            if array.shape[:1] != (self.batch_size,):
                raise InputError(
                    f"data {name!r} must have one row for each of {self.batch_size} problems, got {tuple(array.shape)}"
                )
        self._tensor_sample = next(filter(is_tensor, arrays), None)

    def solve(
        self, *, cancel: threading.Event | None = None, progress: Progress | None = None, **options: Any
    ) -> Solution:
        """Keywords are `SolverOptions`. The optimizer defaults to LM for a residual and to L-BFGS for a cost."""
        chosen = _DEFAULT_OPTIONS.updated({"optimizer": "lbfgs"} | options if self._is_scalar else options)
        if self._is_scalar and chosen.optimizer == "lm":
            raise OptionError("option optimizer = 'lm' needs a residual; for a scalar cost use 'lbfgs' or 'bfgs'")
        watch = Watch(chosen.time_limit, cancel, progress)
        function, manifold = self._prepare(chosen)
        check_dense_size(chosen, manifold.size, self.batch_size, is_sparse=False)
        backend = manifold.backend
        with backend.solving():
            problem = DenseProblem(function, manifold, self.batch_size, chosen, watch)
            summary = minimize(problem, chosen, watch)
        if self._tensor_sample is None:
            return Solution({name: backend.to_numpy(value) for name, value in problem.all_values().items()}, summary)
        return Solution(problem.all_values(), summary)

    def check_derivatives(self, tolerance: float = 1e-5, **options: Any) -> float:
        """Compare the derivatives at the start with finite differences, and return the worst relative error.

        Raises `InputError`, naming the entry, if that is over `tolerance`.
        """
        function, manifold = self._prepare(_DEFAULT_OPTIONS.updated(options))
        outputs, to_numpy = function(manifold.start), manifold.backend.to_numpy
        given = to_numpy(function.jacobian(manifold.start, outputs))
        expected = to_numpy(function.differences(manifold.start, outputs))
        scales = np.maximum(abs(expected), 1e-3 * abs(expected).max(axis=(1, 2), keepdims=True)) + 1e-300
        errors = np.nan_to_num(abs(given - expected) / scales, nan=np.inf)
        worst = problem, row, column = np.unravel_index(errors.argmax(), errors.shape)
        if errors[worst] > tolerance:
            name, part = next((name, part) for name, part in manifold.slices.items() if column < part.stop)
            raise InputError(
                f"problem {problem}: the derivative of output {row} by tangent entry {column - part.start} of "
                f"{name!r} is {given[worst]:.6g}, but finite differences give {expected[worst]:.6g}"
            )
        return float(errors[worst])

    @np.errstate(all="ignore")
    def _prepare(self, options: SolverOptions) -> tuple[UserFunction, Manifold]:
        backend = select_float64_backend(options, self._tensor_sample)
        manifold = Manifold(self.variables, backend, self.batch_size)
        data: dict[str, Array] = {name: backend.asarray(array) for name, array in self.data.items()}
        return UserFunction(self._function, self._derivative, self._is_scalar, data, manifold), manifold
