"""Calls a user's function on a batch, and differentiates it."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from robokit_ros.errors import InputError
from robokit_ros.lanes.jit import Array
from robokit_ros.lanes.primitives import namespace, where
from robokit_ros.problems.variables import Manifold, Values

_DIFFERENCE_STEP = 6e-6  # the cube root of float64's precision, which balances rounding and truncation
_MAX_STACKED_NUMBERS = 1 << 16  # more in one call gains nothing and leaves the cache


class UserFunction:
    """A residual or a scalar cost, either seen as a map to (B, m)."""

    def __init__(
        self,
        function: Callable[..., Any],
        derivative: Callable[..., Any] | None,
        is_scalar: bool,
        data: Mapping[str, Array],
        manifold: Manifold,
    ) -> None:
        self._function, self._derivative, self.is_scalar = function, derivative, is_scalar
        self._manifold, self._backend = manifold, manifold.backend
        self._use_data(dict(data))

    def _use_data(self, data: Values) -> None:
        self._data, self._tiled_data, self._tiles = data, data, 1
        arrays = [*data.values(), *self._manifold.start.values()]
        # How many trial points of each problem go into one call.
        self.stack_size = max(1, _MAX_STACKED_NUMBERS // sum(math.prod(array.shape) for array in arrays))

    def narrow(self, rows: Array) -> None:
        self._manifold.narrow(rows)
        self._use_data({name: array[rows] for name, array in self._data.items()})

    def __call__(self, values: Values) -> Array:
        """Values of shape (K, B, size) are evaluated as one batch of K·B rows, giving (K, B, m)."""
        first = next(iter(values.values()))
        if first.ndim == 2:
            return self._call(values, self._data)
        stack, count = first.shape[:2]
        tiles = min(stack, self.stack_size)
        if tiles > self._tiles:
            self._tiles, self._tiled_data = (
                tiles,
                {name: self._backend.xp.concatenate([array] * tiles) for name, array in self._data.items()},
            )
        outputs = []
        for start in range(0, stack, tiles):
            rows = {name: array[start : start + tiles].reshape(-1, array.shape[-1]) for name, array in values.items()}
            used = min(tiles, stack - start) * count
            outputs.append(self._call(rows, {name: array[:used] for name, array in self._tiled_data.items()}))
        return self._backend.xp.concatenate(outputs).reshape(stack, count, -1)

    def _call(self, values: Values, data: Values) -> Array:
        count = len(next(iter(values.values())))
        output = self._function(**values, **data)
        if namespace(output) is not self._backend.xp or not hasattr(output, "shape"):
            raise InputError(
                f"the function must return a {self._backend.xp.__name__} array, got {type(output).__name__}"
            )
        if output.shape[:1] != (count,) or (self.is_scalar and math.prod(output.shape) != count):
            wanted = f"({count},)" if self.is_scalar else f"({count}, ...)"
            raise InputError(
                f"the function must return one row per row of its arguments, {wanted}, got {tuple(output.shape)}"
            )
        return output.reshape(count, -1)

    def jacobian(self, values: Values, outputs: Array) -> Array:
        """(B, m, n) in the tangent at `values`, where the function gave `outputs`."""
        if self._derivative is None:
            zero = self._backend.zeros(len(outputs), self._manifold.size)
            exact = self._backend.autograd_jacobian(lambda step: self(self._manifold.retract(values, step)), zero)
            return self.differences(values, outputs) if exact is None else exact
        supplied = self._backend.asarray(self._derivative(**values, **self._data))
        shape = (*outputs.shape, self._manifold.size)
        wanted = (shape[0], shape[2]) if self.is_scalar else shape
        if (
            supplied.shape[0] != shape[0]
            or supplied.shape[-1] != shape[2]
            or math.prod(supplied.shape) != math.prod(shape)
        ):
            name = "gradient" if self.is_scalar else "jacobian"
            raise InputError(f"the {name} must have shape {wanted}, got {tuple(supplied.shape)}")
        return supplied.reshape(shape)

    def differences(self, values: Values, outputs: Array) -> Array:
        """Three-point differences: central, or one-sided next to a bound, which is never crossed."""
        manifold, xp = self._manifold, self._backend.xp
        first = _DIFFERENCE_STEP * manifold.scales(values)
        second = -first
        if manifold.bounds:
            below, above = manifold.room(values)
            is_central = (below >= first) & (above >= first)
            one_sided = where(above >= below, xp.minimum(first, 0.49 * above), -xp.minimum(first, 0.49 * below))
            first = where(is_central, first, one_sided)
            second = where(is_central, -first, 2.0 * first)
        columns = []
        chunk = max(1, _MAX_STACKED_NUMBERS // (len(outputs) * manifold.size))
        for start in range(0, manifold.size, chunk):
            axes = self._backend.asarray(np.eye(min(chunk, manifold.size - start), manifold.size, start))[:, None, :]
            changes = self(manifold.retract(values, xp.concatenate([axes * first, axes * second]))) - outputs
            a, b = (step.T[start : start + chunk, :, None] for step in (first, second))
            slopes = (changes[: len(axes)] * (b / a) - changes[len(axes) :] * (a / b)) / (b - a)
            columns.append(where(a == 0.0, 0.0, slopes) if manifold.bounds else slopes)
        return xp.moveaxis(xp.concatenate(columns), 0, 2)
