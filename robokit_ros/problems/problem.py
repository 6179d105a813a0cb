"""Problems that users define."""

import contextlib
import dataclasses
import itertools
import threading
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from robokit_ros.backends.registry import select_float64_backend
from robokit_ros.errors import InputError, OptionError
from robokit_ros.inputs import as_floats, is_complex
from robokit_ros.lanes.jit import Array
from robokit_ros.lanes.libraries import is_tensor
from robokit_ros.optimizers.driver import check_dense_size
from robokit_ros.optimizers.watch import Progress, Watch
from robokit_ros.problems.derivative_checks import compare_with_differences, refuse_detached
from robokit_ros.problems.objective import Objective
from robokit_ros.problems.options import ProblemOptions
from robokit_ros.problems.robust import solve_robustly
from robokit_ros.problems.rounds import Rounds
from robokit_ros.problems.scales import MAX_PROBED_UNKNOWNS
from robokit_ros.problems.solution import Solution
from robokit_ros.problems.user_function import UserFunction
from robokit_ros.problems.variables import Manifold, Variable, batch_first

Function = Callable[..., Any]
_DEFAULT_OPTIONS = ProblemOptions()
_LARGE_DAMPING = 1e-5  # λ0 for many unknowns, whose weak directions any more would hold back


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
        self.data = {name: _as_data(values, name) for name, values in (data or {}).items()}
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
        self._width = sum(start.shape[1] for start in starts)
        self._tensor_sample = next(filter(is_tensor, arrays), None)

    @np.errstate(all="ignore")  # a NaN is one problem's status, not a warning
    def solve(
        self, *, cancel: threading.Event | None = None, progress: Progress | None = None, **options: Any
    ) -> Solution:
        """Keywords are `ProblemOptions`. The optimizer defaults to LM for a residual and to L-BFGS for a cost."""
        chosen, passes = self._options(options), itertools.count(1)
        watch = Watch(chosen.time_limit, cancel, progress and (lambda _, cost: progress(next(passes), cost)))
        objective, is_outlier = self._objective(chosen), None
        backend, start = objective.backend, objective.manifold.start
        check_dense_size(chosen, objective.manifold.size, self.batch_size, is_sparse=False)
        with backend.solving():
            if not (objective.uses_differences or self._derivative):
                refuse_detached(objective, self.batch_size)
            rounds = Rounds(start, chosen, watch)
            if chosen.robust == "none":
                rounds.solve(objective, np.arange(self.batch_size))
            else:
                objective, is_outlier = solve_robustly(objective, rounds, chosen)
                rounds.summary.initial_cost[:] = backend.to_numpy(objective.costs(objective.function(start)))
        values, summary = rounds.values, dataclasses.replace(rounds.summary, solve_time=watch.elapsed)
        if self._tensor_sample is None:
            values = {name: backend.to_numpy(value) for name, value in values.items()}
        return Solution(values, summary, is_outlier, objective, chosen.noise)

    @np.errstate(all="ignore")
    def check_derivatives(self, tolerance: float = 1e-5, **options: Any) -> float:
        """Compare the derivatives at the start with finite differences, and return the worst relative error.

        Raises `InputError`, naming the entry, if that is over `tolerance`.
        """
        return compare_with_differences(self._objective(self._options(options)), tolerance)

    def _options(self, given: dict[str, Any]) -> ProblemOptions:
        defaults: dict[str, Any] = {"optimizer": "lbfgs"} if self._is_scalar else {}
        if self._width > MAX_PROBED_UNKNOWNS:
            defaults["initial_damping"] = max(_LARGE_DAMPING, given.get("min_damping", 0.0))
        if given.get("optimizer", defaults.get("optimizer")) == "lbfgs" and "step_sizes" not in given:
            defaults["line_search"] = "wolfe"  # it never drops a pair, so γ cannot go stale
        options = _DEFAULT_OPTIONS.updated(defaults | given)
        if self._is_scalar and options.optimizer == "lm":
            raise OptionError("option optimizer = 'lm' needs a residual; for a scalar cost use 'lbfgs' or 'bfgs'")
        if self._is_scalar and options.robust != "none":
            raise OptionError(f"option robust = {options.robust!r} needs a residual, not a scalar cost")
        return options

    def _objective(self, options: ProblemOptions) -> Objective:
        backend = select_float64_backend(options, self._tensor_sample)
        manifold = Manifold(self.variables, backend, self.batch_size)
        data = {name: backend.asarray(array, _widest_type(array)) for name, array in self.data.items()}
        function = UserFunction(self._function, self._derivative, self._is_scalar, data, manifold)
        return Objective(function, is_dense=options.optimizer == "lm" and options.linear_solver != "cg")


def _as_data(values: Any, name: str) -> Array:
    if is_tensor(values):
        return values
    with contextlib.suppress(ValueError):  # `as_floats` names what is wrong
        if (array := np.asarray(values)).dtype.kind in "biuc":
            return array
    return as_floats(values, f"data {name!r}")


def _widest_type(array: Array) -> str:
    """Of the same kind. Narrow and unsigned integers would wrap round in a subtraction."""
    name = str(array.dtype)
    return "complex128" if is_complex(array) else "int64" if "int" in name else "bool" if "bool" in name else "float64"
