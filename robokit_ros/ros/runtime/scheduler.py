"""Bounded queues with a worker thread each. Every job that is submitted gets exactly one answer.

A worker never waits for a compilation or a transform. The job goes back to wait, and others pass it.
"""

import collections
import functools
import math
import threading
import time
from collections.abc import Sequence
from typing import Any

from robokit_ros.lanes.preparation import NotPrepared, deferring
from robokit_ros.lanes.priority import move_thread_to_background
from robokit_ros.ros.runtime.jobs import Busy, Job, NotYet, TooLong, Unavailable
from robokit_ros.ros.runtime.preparer import Preparer

RETRY_SECONDS = 2e-3
_MAX_MERGED = 256
_HANDOVER_SECONDS = 1e-3
_EXPIRY_SECONDS = 0.02


class WorkQueue:
    def __init__(
        self,
        name: str,
        max_count: int,
        max_bytes: float,
        preparer: Preparer,
        *,
        is_background: bool = False,
        is_ordered: bool = False,
        for_long_jobs: "WorkQueue | None" = None,
    ) -> None:
        """A background queue yields the cores to the others. An ordered one starts its jobs in order."""
        self.name, self._max_count, self._max_bytes, self._preparer = name, max_count, max_bytes, preparer
        self._is_background, self._is_ordered, self._for_long_jobs = is_background, is_ordered, for_long_jobs
        self._waiting: collections.deque[Job] = collections.deque()
        self._running: list[Job] = []
        self._bytes, self._is_held = 0, False
        self._changed = threading.Condition()
        threading.Thread(target=self._work, name=name, daemon=True).start()

    def __len__(self) -> int:
        return len(self._waiting)

    def hold(self) -> None:
        """Take jobs in, but start none until `release`."""
        self._is_held = True

    def release(self) -> None:
        with self._changed:
            for job in self._waiting:
                if job.deadline and not job.has_own_deadline:  # a caller that came early has abandoned nothing
                    job.deadline += time.perf_counter() - job.arrived
            self._is_held = False
            self._changed.notify_all()

    def submit(self, job: Job, hand_over: bool = False) -> None:
        """With `hand_over` the caller pauses for an idle worker, which would otherwise wait for the GIL."""
        job.queue = self
        with self._changed:
            is_full = len(self._waiting) >= self._max_count or (
                len(self) > 0 and self._bytes + job.size > self._max_bytes
            )
            has_to_wait = bool(self._waiting or self._running)
            if not is_full:
                self._waiting.append(job)
                self._bytes += job.size
                self._changed.notify_all()
        if is_full:
            job.refuse(Busy(f"busy: {len(self._waiting)} requests of {self._bytes} bytes are waiting"))
        elif hand_over and not has_to_wait:
            self.wait_until_idle(_HANDOVER_SECONDS)

    def withdraw(self, job: Job, reason: Exception) -> None:
        """Refuse a job if it is still waiting."""
        if self._remove(job):
            job.refuse(reason)

    def expire(self) -> None:
        """Refuse the waiting jobs whose deadline has passed."""
        now = time.perf_counter()
        with self._changed:
            late = [job for job in self._waiting if 0 < job.deadline <= now - job.arrived and self._may_expire(job)]
        for job in late:
            is_compiling = self._is_held or job.not_before == math.inf
            where = "while the node compiled its kernels" if is_compiling else "in the queue"
            self.withdraw(job, Busy(f"busy: the deadline passed {where}"))

    def drain(self, reason: Exception) -> None:
        """Refuse what waits, and cut short what runs."""
        with self._changed:
            waiting, self._waiting, self._bytes = self._waiting, collections.deque(), 0
            for job in self._running:
                job.cancel.set()
        for job in waiting:
            job.refuse(reason)

    def wait_until_idle(self, timeout: float) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: not (self._running or self._waiting), timeout)

    def _may_expire(self, job: Job) -> bool:
        if self._is_held:
            return job.has_own_deadline
        return not self._is_ordered or job.provisional is not None  # its successors count on its effect

    def _remove(self, job: Job) -> bool:
        with self._changed:
            if job not in self._waiting:
                return False
            self._waiting.remove(job)
            self._bytes -= job.size
            return True

    def _take(self) -> list[Job]:
        with self._changed:
            self._running = []
            self._changed.notify_all()
            while not (jobs := self._next_jobs()):
                due = math.inf if self._is_held else min((job.not_before for job in self._waiting), default=math.inf)
                self._changed.wait(None if due == math.inf else due - time.perf_counter())
            for job in jobs:
                self._remove(job)
            self._running = jobs
            return jobs

    def _next_jobs(self) -> list[Job]:
        """The first that is due, and those that can be run with it."""
        jobs: list[Job] = []
        now = time.perf_counter()
        for job in () if self._is_held else self._waiting:
            if job.not_before > now:
                continue
            if not jobs or job.merge_key == jobs[0].merge_key:
                jobs.append(job)
            elif self._is_ordered:
                break
            if jobs[0].merge_key is None or len(jobs) == _MAX_MERGED:
                break
        return jobs

    def _work(self) -> None:
        if self._is_background:
            move_thread_to_background()
        with deferring():
            while True:
                self._run(self._take())

    def _run(self, jobs: list[Job]) -> None:
        for job in jobs:
            job.started = job.started or time.perf_counter()
        try:
            outcomes = jobs[0].run(jobs)
        except Exception as error:  # a plugin may raise anything, and must fail only its own requests
            for job in jobs:
                if len(jobs) > 1 and not self._is_ordered:
                    self._run([job])
                else:
                    self._settle(job, error)
        else:
            for job, outcome in zip(jobs, outcomes, strict=True):
                self._settle(job, outcome)

    def _settle(self, job: Job, outcome: Any) -> None:
        if not isinstance(outcome, NotPrepared | NotYet | TooLong):
            job.answer(job, outcome)
        elif job.cancel.is_set():
            job.refuse(Unavailable("cancelled before it was solved"))
        elif isinstance(outcome, NotPrepared):
            self._put_off(job, math.inf)
            self._preparer.submit(outcome, functools.partial(self._resume, job))
        elif isinstance(outcome, TooLong):
            assert self._for_long_jobs is not None
            job.merge_key = None
            self._for_long_jobs.submit(job)
        elif time.perf_counter() - (job.started or 0.0) < outcome.patience:
            self._put_off(job, time.perf_counter() + RETRY_SECONDS)
        else:
            job.answer(job, outcome)

    def _put_off(self, job: Job, until: float) -> None:
        job.not_before, job.afterwards = until, []
        with self._changed:
            place = next((i for i, other in enumerate(self._waiting) if other.arrived > job.arrived), len(self))
            self._waiting.insert(place, job)
            self._bytes += job.size

    def _resume(self, job: Job, failure: Exception | None) -> None:
        if failure is None:
            with self._changed:
                job.not_before = 0.0
                self._changed.notify_all()
        elif self._remove(job):
            job.answer(job, failure)


def enforce_deadlines(queues: Sequence[WorkQueue]) -> None:
    """On one thread for all jobs, since nearly each has a deadline and few reach it."""

    def work() -> None:
        while True:
            time.sleep(_EXPIRY_SECONDS)
            for queue in filter(len, queues):
                queue.expire()

    threading.Thread(target=work, name="deadlines", daemon=True).start()
