"""What every request and reply has. Bulk data stays in the flat sequences that it came in, and is checked on use."""

import dataclasses
import enum
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar

from robokit_ros.optimizers.summary import Summary

Flat: TypeAlias = Any  # a list, an `array.array` or a NumPy array
R = TypeVar("R")


@dataclass
class Request:
    frame: str = ""
    stamp: int = 0  # nanoseconds of ROS time; zero is the newest
    options: tuple[tuple[str, str], ...] = ()  # names, and values as text
    deadline: float = 0.0  # seconds after arrival; zero is the node's default


class Reply(Protocol):
    @property
    def summaries(self) -> Sequence[Summary]:
        """Of the solves behind it: one of arrays, or one per problem."""


class Code(enum.IntEnum):
    HANDLED = 1
    INVALID = 2
    BUSY = 3
    UNAVAILABLE = 4
    FAILED = 5


class Outcome(NamedTuple):
    code: Code
    error: str
    queue_time: float
    solve_time: float


def copied(kind: Callable[..., R], source: Any, **given: Any) -> R:
    """A record whose fields, unless `given`, are those of the same name in `source`, or else their defaults."""
    for name in _field_names(kind):
        if name not in given and (value := getattr(source, name, None)) is not None:
            given[name] = value
    return kind(**given)


@functools.cache
def _field_names(kind: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(kind)]
