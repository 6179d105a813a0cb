"""Lets a thread that must not stall hand slow one-time work, such as a compilation, to another."""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")

_is_deferred = ContextVar("is_deferred", default=False)


class NotPrepared(Exception):
    """Call `work` on another thread, then try again. Equal keys mean the same work."""

    def __init__(self, key: str, work: Callable[[], object]) -> None:
        super().__init__(f"{key} is not ready")
        self.key, self.work = key, work


def prepare(key: str, work: Callable[[], T]) -> T:
    if _is_deferred.get():
        raise NotPrepared(key, work)
    return work()


@contextlib.contextmanager
def deferring(is_deferred: bool = True) -> Iterator[None]:
    """In here `prepare` raises `NotPrepared` in place of doing the work."""
    token = _is_deferred.set(is_deferred)
    try:
        yield
    finally:
        _is_deferred.reset(token)
