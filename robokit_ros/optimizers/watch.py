import math
import threading
import time
from collections.abc import Callable

from robokit_ros.lanes.pacing import POLL_SECONDS, supervisor
from robokit_ros.optimizers.status import Status

Progress = Callable[[int, float], None]  # called with the iteration and the batch's total cost


class Interrupted(Exception):
    """A phase was cut short. Whoever holds the best point so far catches it."""

    def __init__(self, status: Status) -> None:
        super().__init__(status)
        self.status = status


class Watch:
    """The clock of one solve, and what may cut it short. Within `with watch`, long kernels raise `Interrupted`."""

    def __init__(
        self, time_limit: float = 0.0, cancel: threading.Event | None = None, progress: Progress | None = None
    ) -> None:
        self._started = time.perf_counter()
        self._time_limit = time_limit or math.inf
        self._cancel = cancel
        self.progress = progress

    def __enter__(self) -> None:
        self._token = supervisor.set(self._supervise)

    def __exit__(self, *exception: object) -> None:
        supervisor.reset(self._token)
        del self._token

    @property
    def elapsed(self) -> float:
        return time.perf_counter() - self._started

    def interruption(self) -> Status:
        """CANCELLED, DEADLINE, or RUNNING (which is false) while the solve may go on."""
        if self._cancel is not None and self._cancel.is_set():
            return Status.CANCELLED
        return Status.DEADLINE if time.perf_counter() - self._started >= self._time_limit else Status.RUNNING

    def check(self) -> None:
        if status := self.interruption():
            raise Interrupted(status)

    def _supervise(self) -> float:
        self.check()
        return min(POLL_SECONDS, max(self._time_limit - self.elapsed, 0.0))
