"""Checks of the arrays that users hand in."""

from collections.abc import Callable
from typing import Any

import numpy as np

from robokit_ros.errors import InputError
from robokit_ros.lanes.jit import Array
from robokit_ros.lanes.libraries import library_of


def on_host(values: Any) -> Any:
    """A tensor as an array, and anything else as it is."""
    return library_of(values).to_host(values)


def is_complex(array: Any) -> bool:
    return "complex" in str(array.dtype)


def as_floats(values: Any, name: str) -> Array:
    try:
        array = np.asarray(on_host(values))
        if array.dtype.kind == "c":
            raise TypeError("they must be real, not complex")
        return np.asarray(array, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from None


def as_rows(values: Any, name: str, shape: tuple[int, ...], count: int | None = None) -> Array:
    """A new array of rows of this shape. A single row is accepted, and repeated if `count` is given."""
    array = as_floats(values, name)
    if array.shape == shape:
        return np.repeat(array[None], 1 if count is None else count, axis=0)
    if array.size == 0 and not count:
        return np.zeros((0, *shape))
    if array.shape[1:] != shape or count not in (None, len(array)):
        raise InputError(
            f"{name} must have shape {shape} or {('N' if count is None else count, *shape)}, got {array.shape}"
        )
    return array.copy()


def as_keys(values: Any, name: str) -> Array:
    """A new (N,) uint64 array. Keys never pass through a float, which would merge large ones."""
    values = on_host(values)
    array = np.atleast_1d(values if isinstance(values, np.ndarray) else np.array(values, object))
    if array.ndim != 1:
        raise InputError(f"{name} must be one key or a list of keys, got shape {array.shape}")
    if array.dtype.kind != "u" and not (array.dtype.kind == "i" and array.min(initial=0) >= 0):
        for key in array.tolist():
            if not isinstance(key, int | np.integer) or not 0 <= key < 1 << 64:
                raise InputError(f"{name} must be integers from 0 to 2⁶⁴ − 1, got {key!r}")
    return array.astype(np.uint64)


def refuse_rows(is_bad: Array, name_row: Callable[[int], str], cause: str) -> None:
    if is_bad.any():
        raise InputError(f"{name_row(int(np.argwhere(is_bad)[0, 0]))}: {cause}")
