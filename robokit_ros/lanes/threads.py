"""Runs compiled work, which releases the GIL, on several cores."""

import contextvars
import os
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait

from robokit_ros.lanes.pacing import supervisor

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Helpers(threading.local):
    """Each calling thread has its own, so that they inherit its priority."""

    def __init__(self) -> None:
        self.pool = ThreadPoolExecutor(CORES, "robokit")


_helpers = _Helpers()
os.register_at_fork(after_in_child=_helpers.__init__)  # type: ignore[misc]  # a child has none of their threads


def share_work(work: Callable[[], object], threads: int) -> None:
    """Call `work` here and on up to `threads` − 1 helpers. It must claim its items from a shared counter.

    A helper that has not started by the time the items run out is dropped, so a busy core delays nobody.
    """
    if threads <= 1:
        work()
        return
    own_supervisor, is_abandoned = supervisor.get(), False

    def supervise_helper() -> float:
        if is_abandoned:
            raise CancelledError
        return own_supervisor()

    def help_out() -> None:
        supervisor.set(supervise_helper)
        work()

    helpers = [_helpers.pool.submit(contextvars.copy_context().run, help_out) for _ in range(threads - 1)]
    try:
        work()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    except BaseException:
        is_abandoned = True
        wait([helper for helper in helpers if not helper.cancel()])
        raise
