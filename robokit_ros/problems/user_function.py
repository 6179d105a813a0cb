"""Calls a user's function and its derivative on a batch, and checks what they return."""

import copy
import math
from collections.abc import Callable
from typing import Any

from robokit_ros.errors import InputError
from robokit_ros.inputs import is_complex
from robokit_ros.lanes.jit import Array
from robokit_ros.lanes.primitives import namespace
from robokit_ros.problems.variables import Manifold, Values, take

MAX_STACKED_NUMBERS = 1 << 16  # more in one call gains nothing and leaves the cache


class UserFunction:
    """A residual or a scalar cost, either seen as a map to real (B, m)."""

    def __init__(
        self,
        function: Callable[..., Any],
        derivative: Callable[..., Any] | None,
        is_scalar: bool,
        data: Values,
        manifold: Manifold,
    ) -> None:
        self._function, self._derivative, self.is_scalar = function, derivative, is_scalar
        self.backend, self.has_derivative = manifold.backend, derivative is not None
        self._use(data, manifold)
        self.measurement_size = 1  # neighbouring outputs that a robust loss takes together; a call sets it

    def _use(self, data: Values, manifold: Manifold) -> None:
        self._data, self._tiled_data, self._tiles, self.manifold = data, data, 1, manifold
        arrays = [*data.values(), *manifold.start.values()]
        # How many trial points of each problem go into one call.
        self.stack_size = max(1, MAX_STACKED_NUMBERS // sum(math.prod(array.shape) for array in arrays))

    def subset(self, rows: Array) -> "UserFunction":
        other = copy.copy(self)
        other._use(take(self._data, rows), self.manifold.subset(rows))
        return other

    def __call__(self, values: Values) -> Array:
        """Values of shape (K, B, size) are evaluated as one batch of K·B rows, giving (K, B, m)."""
        first, xp = next(iter(values.values())), self.backend.xp
        if first.ndim == 2:
            return self._call(values, self._data)
        stack, count = first.shape[:2]
        tiles = min(stack, self.stack_size)
        if tiles > self._tiles:
            self._tiles = tiles
            self._tiled_data = {name: xp.concatenate([array] * tiles) for name, array in self._data.items()}
        outputs = []
        for start in range(0, stack, tiles):
            rows = {name: array[start : start + tiles].reshape(-1, array.shape[-1]) for name, array in values.items()}
            used = min(tiles, stack - start) * count
            outputs.append(self._call(rows, {name: array[:used] for name, array in self._tiled_data.items()}))
        return (outputs[0] if len(outputs) == 1 else xp.concatenate(outputs)).reshape(stack, count, -1)

    def _call(self, values: Values, data: Values) -> Array:
        count, xp = len(next(iter(values.values()))), self.backend.xp
        output = self._function(**values, **data)
        if namespace(output) is not xp or not hasattr(output, "shape"):
            raise InputError(f"the function must return a {xp.__name__} array, got {type(output).__name__}")
        if output.shape[:1] != (count,) or (self.is_scalar and math.prod(output.shape) != count):
            wanted = f"({count},)" if self.is_scalar else f"({count}, ...)"
            raise InputError(
                f"the function must return one row per row of its arguments, {wanted}, got {tuple(output.shape)}"
            )
        self.measurement_size = output.shape[-1] if output.ndim > 2 else 1
        if output.dtype != xp.float64 and is_complex(output):
            if self.is_scalar:
                raise InputError("the cost must be real, not complex")
            output = xp.stack([output.real, output.imag], -1)
            self.measurement_size *= 2
        return output.reshape(count, -1)

    def exact_jacobian(self, values: Values, outputs: Array) -> Array | None:
        """(B, m, n) in the tangent at `values`, as supplied or by autograd, or None if there is neither."""
        backend, size = self.backend, self.manifold.size
        if self._derivative is None:
            zero = backend.zeros(len(outputs), size)
            return backend.autograd_jacobian(lambda step: self(self.manifold.retract(values, step)), zero)
        supplied = self._derivative(**values, **self._data)
        if hasattr(supplied, "dtype") and supplied.dtype != backend.xp.float64 and is_complex(supplied):
            supplied = namespace(supplied).stack([supplied.real, supplied.imag], -2)
        supplied, shape = backend.asarray(supplied), (*outputs.shape, size)
        if (supplied.shape[0], supplied.shape[-1], math.prod(supplied.shape)) != (shape[0], size, math.prod(shape)):
            name, wanted = ("gradient", (shape[0], size)) if self.is_scalar else ("jacobian", shape)
            raise InputError(f"the {name} must have shape {wanted}, got {tuple(supplied.shape)}")
        return supplied.reshape(shape)
