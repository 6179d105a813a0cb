"""Counts what the node does, and reports it on /diagnostics."""

import collections
import math
import threading
import time
from collections.abc import Mapping, Sequence

import numpy as np
from diagnostic_msgs.msg import DiagnosticStatus, KeyValue

from robokit_ros.requests.records import Code

WINDOW_SECONDS = 10.0
_MAX_SAMPLES = 50_000
_REFUSALS = {
    Code.INVALID: "invalid",
    Code.BUSY: "busy",
    Code.UNAVAILABLE: "unavailable",
    Code.FAILED: "failed",
}


class Statistics:
    def __init__(self) -> None:
        self.faults: dict[str, str] = {}  # by source, troubles that last until something is done
        self.warnings: dict[str, str] = {}  # likewise, those with which the node still serves
        self.backend = ""  # the last one used
        self._recent: collections.deque[tuple[float, str, int, float, int]] = collections.deque(maxlen=_MAX_SAMPLES)
        self._totals: collections.Counter[str] = collections.Counter()
        self._last_failure, self._last_loss = "", -math.inf
        self._lock = threading.Lock()

    def count(self, kind: str, code: Code, latency: float, unsolved: int = 0, error: str = "") -> None:
        with self._lock:
            self._recent.append((time.perf_counter(), kind, code, latency, unsolved))
            self._totals[_REFUSALS.get(code, "handled")] += 1
            self._totals["unsolved problems"] += unsolved
            if code == Code.FAILED:
                self._last_failure = error

    def count_lost(self, count: int) -> None:
        """Requests that DDS dropped before they reached the node."""
        with self._lock:
            self._totals["lost"] += count
            self._last_loss = time.perf_counter()

    def status(self, name: str, notes: Sequence[str], queue_depths: Mapping[str, int]) -> DiagnosticStatus:
        """ERROR needs an operator. WARN means that callers are being refused or left without a solution."""
        with self._lock:
            while self._recent and self._recent[0][0] < time.perf_counter() - WINDOW_SECONDS:
                self._recent.popleft()
            recent, totals = list(self._recent), dict(self._totals)
        values = {"backend": self.backend} | {
            f"{queue} queue depth": str(depth) for queue, depth in queue_depths.items()
        }
        values |= {
            f"total {what}": str(totals.get(what, 0))
            for what in ("handled", *_REFUSALS.values(), "lost", "unsolved problems")
        }
        _, kinds, codes, latencies, unsolved = zip(*recent, strict=True) if recent else [()] * 5
        for kind in sorted(set(kinds)):
            own = np.sort([latency for of, latency in zip(kinds, latencies, strict=True) if of == kind])
            values[f"{kind} rate (Hz)"] = f"{len(own) / WINDOW_SECONDS:.1f}"
            values |= {f"{kind} latency p{p} (ms)": f"{1e3 * own[len(own) * p // 100]:.3f}" for p in (50, 90, 99)}

        errors = [*self.faults.values(), *([self._last_failure] if Code.FAILED in codes else [])]
        warnings = [f"{codes.count(code)} {what} requests" for code, what in _REFUSALS.items() if code in codes]
        warnings += [f"{sum(unsolved)} unsolved problems"] * any(unsolved)
        if time.perf_counter() - self._last_loss < WINDOW_SECONDS:
            warnings.append(f"DDS has dropped {totals['lost']} requests; give their publisher a deeper, reliable queue")
        warnings += [*notes, *self.warnings.values()]
        level = DiagnosticStatus.ERROR if errors else DiagnosticStatus.WARN if warnings else DiagnosticStatus.OK
        return DiagnosticStatus(
            level=level,
            name=name,
            message="; ".join(errors + warnings) or "solving",
            hardware_id="none",
            values=[KeyValue(key=key, value=value) for key, value in values.items()],
        )
