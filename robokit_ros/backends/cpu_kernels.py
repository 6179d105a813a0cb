"""Compiles shared kernels for the CPU and runs them on NumPy arrays."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from robokit_ros.backends.base import Kernel
from robokit_ros.lanes.jit import Array, for_cpu, specialized
from robokit_ros.lanes.memory import atomic_add, lane_array
from robokit_ros.lanes.pacing import raise_if_stopped
from robokit_ros.lanes.priority import give_way
from robokit_ros.lanes.threads import share_work

WIDTH = 8  # two AVX2 registers, which hides most of an instruction's latency
_LANES_PER_THREAD = 64  # less work is done before a thread wakes
_ITEMS_PER_CLAIM = 512
_CLAIMS_PER_THREAD = 8

kernel: Any = None  # stands for the kernel in the entry points below


def _for_each(claims: Array, count: int, arrays: tuple[Array, ...]) -> None:
    while True:
        first = atomic_add(claims, 0, 1) * _ITEMS_PER_CLAIM
        if first >= count:
            return
        if first:
            give_way()
        for item in range(first, min(first + _ITEMS_PER_CLAIM, count)):
            kernel(item, *arrays)


def _run_lanes(workspace: Array, arrays: tuple[Array, ...]) -> None:
    kernel(lane_array(workspace, 0, len(workspace), WIDTH, WIDTH), *arrays)


@functools.cache
def _entry(template: Callable[..., None], body: Kernel) -> Callable[..., None]:
    return for_cpu(specialized(template, body), allocates=False)


def for_each(body: Kernel, count: int, arrays: tuple[Array, ...], threads: int) -> None:
    entry, claims = _entry(_for_each, body), np.zeros(1, np.int32)
    share_work(lambda: entry(claims, count, arrays), min(threads, count // (_ITEMS_PER_CLAIM * _CLAIMS_PER_THREAD)))


def run_lanes(body: Kernel, lanes: int, rows: int, arrays: tuple[Array, ...], threads: int) -> None:
    entry = _entry(_run_lanes, body)

    def run_group() -> None:
        entry(np.zeros((rows, WIDTH), arrays[0].dtype), arrays)
        raise_if_stopped()

    if lanes < 2 * _LANES_PER_THREAD:
        run_group()
    else:
        share_work(run_group, min(threads, lanes // _LANES_PER_THREAD))
