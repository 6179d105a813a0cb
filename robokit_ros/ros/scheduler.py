"""Bounded queues with a worker thread each. Every job that is submitted gets exactly one answer."""

import collections
import threading
import time
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

from robokit_ros.errors import NodeError
from robokit_ros.lanes.priority import move_thread_to_background

_MAX_MERGED = 256
_HANDOVER_SECONDS = 1e-3


class Busy(NodeError):
    """The same request may work later."""


class Unavailable(NodeError):
    """The node is not in a state to work on the request."""


@dataclass(eq=False)
class Job:
    request: Any
    run: Callable[[Sequence["Job"]], Sequence[Any]]  # gives each job a reply or an exception
    answer: Callable[["Job", Any], None]
    size: int = 0  # bytes
    merge_key: Hashable = None  # waiting jobs with the same key, unless it is None, are run together
    deadline: float = 0.0  # seconds after arrival
    progress: Callable[[int, Any], None] | None = None
    cancel: threading.Event = field(default_factory=threading.Event)
    arrived: float = field(default_factory=time.perf_counter)
    queue: "WorkQueue | None" = None
    started: float | None = None
    afterwards: list[Callable[[], object]] = field(default_factory=list)  # work that must not delay the reply

    def time_limit(self, configured: float) -> float:
        """What is left for the solver, in the form of its option."""
        if not self.deadline:
            return configured
        left = max(self.deadline - (time.perf_counter() - self.arrived), 1e-9)
        return min(left, configured) if configured else left


class WorkQueue:
    def __init__(
        self, name: str, max_count: int, max_bytes: float, is_background: bool = False, is_ordered: bool = False
    ) -> None:
        """A background queue yields the cores to the others. An ordered one never lets a job overtake."""
        self.name, self._max_count, self._max_bytes = name, max_count, max_bytes
        self._is_background, self._is_ordered = is_background, is_ordered
        self._waiting: collections.deque[Job] = collections.deque()
        self._running: list[Job] = []
        self._bytes = 0
        self._changed = threading.Condition()
        threading.Thread(target=self._work, name=name, daemon=True).start()

    def __len__(self) -> int:
        return len(self._waiting)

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
            job.answer(job, Busy(f"busy: {len(self._waiting)} requests of {self._bytes} bytes are waiting"))
        elif job.deadline and has_to_wait and not self._is_ordered:
            timer = threading.Timer(job.deadline, self.withdraw, (job, Busy("busy: the deadline passed in the queue")))
            timer.daemon = True
            job.afterwards.append(timer.cancel)
            timer.start()
        elif hand_over and not has_to_wait:
            self.wait_until_idle(_HANDOVER_SECONDS)

    def withdraw(self, job: Job, reason: Exception) -> None:
        """Answer a job with `reason` if it is still waiting."""
        with self._changed:
            if job not in self._waiting:
                return
            self._waiting.remove(job)
            self._bytes -= job.size
        job.answer(job, reason)

    def drain(self, reason: Exception) -> None:
        """Refuse what waits, and cut short what runs."""
        with self._changed:
            waiting, self._waiting, self._bytes = self._waiting, collections.deque(), 0
            for job in self._running:
                job.cancel.set()
        for job in waiting:
            job.answer(job, reason)

    def wait_until_idle(self, timeout: float) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: not (self._running or self._waiting), timeout)

    def _take(self) -> list[Job]:
        with self._changed:
            self._running = []
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._waiting)
            jobs = self._running = [self._waiting.popleft()]
            for job in list(self._waiting) if jobs[0].merge_key is not None else ():
                if job.merge_key == jobs[0].merge_key and len(jobs) < _MAX_MERGED:
                    jobs.append(job)
                    self._waiting.remove(job)
                elif self._is_ordered or len(jobs) == _MAX_MERGED:
                    break
            self._bytes -= sum(job.size for job in jobs)
            return jobs

    def _work(self) -> None:
        if self._is_background:
            move_thread_to_background()
        while True:
            self._run(self._take())

    def _run(self, jobs: list[Job]) -> None:
        for job in jobs:
            job.started = time.perf_counter()
        try:
            outcomes = jobs[0].run(jobs)
        except Exception as error:  # a plugin may raise anything, and must fail only its own requests
            for job in jobs:
                if len(jobs) > 1 and not self._is_ordered:
                    self._run([job])
                else:
                    job.answer(job, error)
        else:
            for job, outcome in zip(jobs, outcomes, strict=True):
                job.answer(job, outcome)
