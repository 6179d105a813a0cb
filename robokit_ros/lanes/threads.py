"""Runs compiled work, which releases the GIL, on several cores."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Helpers(threading.local):
    """Each calling thread has its own, so that they inherit its priority."""

    def __init__(self) -> None:
        self.pool = ThreadPoolExecutor(CORES, "robokit")


_helpers = _Helpers()


def share_work(work: Callable[[], object], threads: int) -> None:
    """Call `work` here and on up to `threads` − 1 helpers. It must claim its items from a shared counter.

    A helper that has not started by the time the items run out is dropped, so a busy core delays nobody.
    """
    helpers = [_helpers.pool.submit(work) for _ in range(threads - 1)]
    work()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
