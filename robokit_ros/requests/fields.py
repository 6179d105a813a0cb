"""Reads the flat fields of a request."""

import math
from typing import Any

import numpy as np

from robokit_ros.errors import InputError, OptionError
from robokit_ros.lanes.jit import Array
from robokit_ros.options import Options
from robokit_ros.requests.records import Request

_NODE_ONLY_OPTIONS = ("max_factor_gigabytes",)  # a limit on memory is no limit if a request can lift it


def rows(flat: Any, name: str, *shape: int) -> Array:
    """A flat field as rows of this shape, without a copy."""
    array, size = np.asarray(flat, float), math.prod(shape)
    if array.size % max(size, 1) or (array.size and not size):
        raise InputError(f"{name} has {array.size} numbers, which is not a multiple of {size}")
    return array.reshape(array.size // max(size, 1), *shape)


def shared_or_each(flat: Any, name: str, *shape: int) -> Array | None:
    """None for an empty field, one row for all, or the rows."""
    array = rows(flat, name, *shape)
    return None if not len(array) else array[0] if len(array) == 1 else array


def keys(flat: Any) -> Array:
    return np.asarray(flat, np.uint64)


def option_changes(kind: type[Options], request: Request) -> dict[str, Any]:
    changes = kind.parse(dict(request.options))
    for name in _NODE_ONLY_OPTIONS:
        if name in changes:
            raise OptionError(f"option {name} is set by the node's parameter only")
    return changes
