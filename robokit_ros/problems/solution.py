"""What a solve of a user's problem returns."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from robokit_ros.errors import InputError
from robokit_ros.lanes.jit import Array
from robokit_ros.optimizers.driver import MAX_DENSE_NUMBERS
from robokit_ros.optimizers.summary import Summary
from robokit_ros.problems.curvature import hessian
from robokit_ros.problems.objective import Objective
from robokit_ros.problems.variables import Values

# The least eigenvalue, with a unit diagonal, that is more than rounding.
_FREE_IN_A_RESIDUAL, _FREE_IN_A_COST = 1e-14, 1e-7
_FREE_SHARE = 1e-6  # of a variable that may lie in the free directions


@dataclass(frozen=True)
class Solution:
    values: Values  # by name, (B, size) each
    summary: Summary
    is_outlier: Array | None = None  # (B, measurements), after a robust solve
    _objective: Objective | None = field(default=None, repr=False, compare=False)
    _noise: float | None = field(default=None, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_objective": None}  # the user's function may not pickle

    @np.errstate(all="ignore")
    def covariance(self) -> Array:
        """(B, n, n) over the tangents, as a NumPy array. Bounds are ignored, and a free entry has infinities.

        For a residual it is σ²(JᵀJ)⁻¹ without the outliers, where σ is the option `noise` or else what the fit
        shows. For a cost, taken as a negative log-likelihood, it is the inverse Hessian.
        """
        objective = self._objective
        if objective is None:
            raise InputError("a pickled solution has no function; call `covariance` before pickling it")
        backend, size = objective.backend, objective.manifold.size
        if len(self.summary.status) * size * size > MAX_DENSE_NUMBERS:
            raise InputError(f"the covariances would hold over {MAX_DENSE_NUMBERS:.0e} numbers")
        values = {name: backend.asarray(value) for name, value in self.values.items()}
        if objective.is_scalar:
            return _inverse(hessian(objective, objective.start(values)[0])[0], _FREE_IN_A_COST, self._noise or 1.0)

        residuals, jacobian = map(backend.to_numpy, (objective.function(values), objective.jacobian(values)))
        is_used = np.ones(residuals.shape, bool)
        if self.is_outlier is not None:
            is_used = ~self.is_outlier.repeat(objective.function.measurement_size, axis=1)
        jacobian, noise = jacobian * is_used[:, :, None], self._noise
        if noise is None and residuals.shape[1] <= size:
            raise InputError(f"{residuals.shape[1]} residuals of {size} unknowns show no noise; solve with `noise=`")
        shown = np.sqrt((residuals**2).sum(1, where=is_used) / (is_used.sum(1) - size))[:, None, None]
        return _inverse(jacobian.swapaxes(1, 2) @ jacobian, _FREE_IN_A_RESIDUAL * size, noise or shown)


def _inverse(information: Array, least: float, noise: Any) -> Array:
    diagonal = np.einsum("bnn->bn", information)
    factors = 1.0 / np.sqrt(np.where(diagonal > 0.0, diagonal, 1.0))
    scales = factors[:, :, None] * factors[:, None, :]
    is_known = np.isfinite(information.sum((1, 2), keepdims=True))
    values, axes = np.linalg.eigh(np.where(is_known, information * scales, 0.0))
    is_held = (values > least)[:, None, :]
    covariance = noise**2 * scales * (np.where(is_held, axes / values[:, None, :], 0.0) @ axes.swapaxes(1, 2))
    is_free = (axes**2 * ~is_held).sum(2) > _FREE_SHARE
    return np.where(is_known, np.where(is_free[:, :, None] | is_free[:, None, :], np.inf, covariance), np.nan)
