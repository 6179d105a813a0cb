"""Compiles kernels and loads backends on a thread of its own, so that no queue waits for that."""

import queue
import threading
from collections.abc import Callable

from robokit_ros.lanes.preparation import NotPrepared
from robokit_ros.lanes.priority import move_thread_to_background

Done = Callable[[Exception | None], None]


class Preparer:
    def __init__(self) -> None:
        self._needs: queue.SimpleQueue[tuple[str, Callable[[], object]]] = queue.SimpleQueue()
        self._waiting: dict[str, list[Done]] = {}
        self._lock = threading.Lock()
        threading.Thread(target=self._work, name="preparer", daemon=True).start()

    @property
    def is_busy(self) -> bool:
        return bool(self._waiting)

    def submit(self, need: NotPrepared, done: Done | None = None) -> None:
        """`done` gets the error, if there was one."""
        with self._lock:
            if need.key not in self._waiting:
                self._needs.put((need.key, need.work))
            self._waiting.setdefault(need.key, []).extend([done] if done else [])

    def _work(self) -> None:
        move_thread_to_background()
        while True:
            self._prepare(*self._needs.get())

    def _prepare(self, key: str, work: Callable[[], object]) -> None:
        failure = None
        try:
            work()
        except Exception as error:  # a plugin may raise anything
            failure = error
        with self._lock:
            waiting = self._waiting.pop(key)
        for done in waiting:
            done(failure)
