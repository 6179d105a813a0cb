"""The libraries whose arrays shared code can run on. NumPy is built in, and any other is found by its entry point."""

import functools
import importlib.metadata
from collections.abc import Sequence
from typing import Any

import numpy as np

from robokit_ros.lanes.jit import Array

ENTRY_POINT_GROUP = "robokit_ros.arrays"  # each is named after the package that defines the array type


class ArrayLibrary:
    """What differs from one kind of array to another, besides the functions of `xp`. As it stands it is NumPy's."""

    xp: Any = np
    backend = "numpy"  # the one that `auto` picks for such arrays

    def to_host(self, array: Any) -> Array:
        return array

    def converted(self, values: Any, like: Any, as_float: bool = False) -> Array:
        """An array on the device of `like`. With `as_float` it has that one's precision, and else keeps its type."""
        return np.asarray(values, float if as_float else None)

    def broadcast(self, *arrays: Any) -> Sequence[Array]:
        return np.broadcast_arrays(*arrays)

    def device(self, array: Any) -> str:
        return "cpu"

    def stalls_on_read(self, array: Any) -> bool:
        """Whether reading it waits for a device that works beside the host."""
        return False


NUMPY = ArrayLibrary()


def library_of(*values: Any) -> ArrayLibrary:
    """The library of the first value that is neither a NumPy array nor plain Python, or else NumPy."""
    for value in values:
        if (library := _library_of_type(value.__class__)) is not NUMPY:
            return library
    return NUMPY


def is_tensor(value: Any) -> bool:
    """Whether it is an array of another library than NumPy."""
    return library_of(value) is not NUMPY


@functools.cache
def _library_of_type(kind: Any) -> Any:
    packages = [base.__module__.partition(".")[0] for base in kind.__mro__]
    if hasattr(kind, "shape") and "numpy" not in packages:  # a search of the entry points takes milliseconds
        for entry_point in importlib.metadata.entry_points(group=ENTRY_POINT_GROUP):
            if entry_point.name in packages:
                return entry_point.load()
    return NUMPY
