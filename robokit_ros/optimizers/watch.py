import contextlib
import math
import threading
import time
from collections.abc import Callable, Iterator

from robokit_ros.optimizers.status import Status

_POLL_SECONDS = 5e-3

Progress = Callable[[int, float], None]  # called with the iteration and the batch's total cost


class Watch:
    """The clock of one solve, and what may cut it short."""

    def __init__(
        self, time_limit: float = 0.0, cancel: threading.Event | None = None, progress: Progress | None = None
    ) -> None:
        self._started = time.perf_counter()
        self._time_limit = time_limit or math.inf
        self._cancel = cancel
        self.progress = progress

    @property
    def elapsed(self) -> float:
        return time.perf_counter() - self._started

    @contextlib.contextmanager
    def signalling(self, signal: Callable[[int], None]) -> Iterator[None]:
        """Pass an interruption to `signal` when one comes, while the body waits for a kernel, or just after."""
        finished = threading.Event()

        def poll() -> None:
            while not finished.wait(min(_POLL_SECONDS, self._time_limit - self.elapsed)):
                if interruption := self.interruption():
                    return signal(interruption)

        if interruption := self.interruption():
            signal(interruption)
        threading.Thread(target=poll, daemon=True).start()
        try:
            yield
        finally:
            finished.set()

    def interruption(self) -> Status:
        """CANCELLED, DEADLINE, or RUNNING (which is false) while the solve may go on."""
        if self._cancel is not None and self._cancel.is_set():
            return Status.CANCELLED
        return Status.DEADLINE if self.elapsed >= self._time_limit else Status.RUNNING
