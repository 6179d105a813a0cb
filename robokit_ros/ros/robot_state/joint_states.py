"""Where the robot's joints are, and where they have just been."""

import bisect
import collections
import math
import operator
import threading
import time
from collections.abc import Iterable, Sequence

import numpy as np

from robokit_ros.lanes.jit import Array
from robokit_ros.ros.runtime.jobs import NotYet, Unavailable

_SAMPLES = 2500  # per joint
_NEW_CLOCK_NANOSECONDS = 10**9  # a stamp that is further behind is no straggler: its clock was reset


class _Joint:
    def __init__(self) -> None:
        self.samples: collections.deque[tuple[int, float]] = collections.deque(maxlen=_SAMPLES)  # stamp, position
        self.advanced = -math.inf  # when a newer stamp last arrived


class JointStates:
    """Several publishers may each report some joints. A state is fresh while newer stamps keep arriving."""

    def __init__(self) -> None:
        self._joints: dict[str, _Joint] = {}
        self._lock = threading.Lock()

    def update(self, positions: Iterable[tuple[str, float]], stamp: int, arrived: float, is_stamped: bool) -> None:
        """`stamp` is in nanoseconds. Unless `is_stamped`, it is the node's own, and only the arrival counts."""
        with self._lock:
            for name, position in positions:
                joint = self._joints.get(name) or self._joints.setdefault(name, _Joint())
                lead = stamp - joint.samples[-1][0] if joint.samples else 1
                if lead < 0 and is_stamped and lead > -_NEW_CLOCK_NANOSECONDS:
                    continue
                if lead < 0:
                    joint.samples.clear()
                    joint.advanced = -math.inf
                elif lead == 0:
                    joint.samples.pop()
                if lead > 0 or not is_stamped:
                    joint.advanced = arrived
                joint.samples.append((stamp, position))

    def forget(self) -> None:
        with self._lock:
            self._joints.clear()

    def fresh(self, names: Sequence[str], timeout: float) -> Array:
        """The newest positions, with NaN for each that is unknown or too old."""
        oldest = time.perf_counter() - timeout if timeout else -math.inf
        with self._lock:
            joints = map(self._joints.get, names)
            return np.array([j.samples[-1][1] if j and j.advanced >= oldest else math.nan for j in joints])

    def read(self, names: Sequence[str], timeout: float) -> Array:
        positions = self.fresh(names, timeout)
        if np.isnan(positions).any():
            if missing := [name for name in names if name not in self._joints]:
                raise Unavailable(f"joint_states has not reported {', '.join(missing)}")
            raise Unavailable(
                f"the last finite position of {names[int(np.isnan(positions).argmax())]} with an advancing stamp on "
                f"joint_states is over {timeout:g} s old (parameter joint_state_timeout)"
            )
        return positions

    def read_at(self, names: Sequence[str], is_periodic: Array, stamp: int, timeout: float, patience: float) -> Array:
        """The positions at a stamp, between the states around it."""
        self.read(names, timeout)
        with self._lock:
            neighbours = [self._around(name, stamp, timeout, patience) for name in names]
        before, after, share = np.reshape(neighbours, (-1, 3)).T
        wraps = np.rint((after - before) / math.tau) * is_periodic
        return before + share * (after - before - math.tau * wraps)

    def _around(self, name: str, stamp: int, max_gap: float, patience: float) -> tuple[float, float, float]:
        """The positions before and after the stamp, and its share of the time between them."""
        if name not in self._joints:
            raise Unavailable("the clock was reset")
        samples = self._joints[name].samples
        if stamp > samples[-1][0]:
            offset = 1e-9 * (stamp - samples[-1][0])
            raise NotYet(f"its stamp is {offset:.3f} s after the newest state of {name}", patience)
        if stamp < samples[0][0]:
            raise Unavailable(f"its stamp is {1e-9 * (samples[0][0] - stamp):.3f} s before the oldest state of {name}")
        index = bisect.bisect_left(samples, stamp, key=operator.itemgetter(0))
        end, after = samples[index]
        if end == stamp:
            return after, after, 0.0
        start, before = samples[index - 1]
        if 0 < max_gap < 1e-9 * (end - start):
            raise Unavailable(f"its stamp falls in a gap of {1e-9 * (end - start):.3f} s in the states of {name}")
        return before, after, (stamp - start) / (end - start)
