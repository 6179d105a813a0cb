"""A request on its way through a queue, and the ways in which it can be put off."""

import threading
import time
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

from robokit_ros.errors import NodeError


class Busy(NodeError):
    """The same request may work later."""


class Unavailable(NodeError):
    """The node is not in a state to work on the request."""


class NotYet(Unavailable):
    """What the request needs may be about to arrive, and is worth `patience` seconds."""

    def __init__(self, message: str, patience: float) -> None:
        super().__init__(message)
        self.patience = patience


class TooLong(Exception):
    """The job has turned out to need a queue for long work."""


@dataclass(eq=False)
class Job:
    request: Any
    run: Callable[[Sequence["Job"]], Sequence[Any]]  # gives each job a reply or an exception
    answer: Callable[["Job", Any], None]
    size: int = 0  # bytes
    merge_key: Hashable = None  # waiting jobs with the same key, unless it is None, are run together
    deadline: float = 0.0  # seconds after arrival
    has_own_deadline: bool = False
    progress: Callable[[int, Any], None] | None = None
    cancel: threading.Event = field(default_factory=threading.Event)
    arrived: float = field(default_factory=time.perf_counter)
    queue: Any = None
    started: float | None = None
    not_before: float = 0.0  # while it is put off
    provisional: Any = None  # set once it has had an effect: the reply in place of any refusal
    afterwards: list[Callable[[], object]] = field(default_factory=list)  # work that must not delay the reply

    def time_limit(self, configured: float) -> float:
        """What is left for the solver, in the form of its option."""
        if not self.deadline:
            return configured
        left = max(self.deadline - (time.perf_counter() - self.arrived), 1e-9)
        return min(left, configured) if configured else left

    def refuse(self, reason: Exception) -> None:
        self.answer(self, reason if self.provisional is None else self.provisional)
