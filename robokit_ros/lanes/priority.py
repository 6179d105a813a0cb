"""Lets long solves make way for short ones.

Linux may leave a woken thread waiting for the next tick, up to 4 ms, however low the running one's priority is.
So `pacing` calls `give_way` every few hundred microseconds.
"""

import contextlib
import os
import sys
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from robokit_ros.lanes.simd import builtin, is_cuda


def move_thread_to_background() -> None:
    """Threads that it starts follow. Niceness on top would starve it whenever other programs fill the cores."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):  # its policy is lower still, or a sandbox offers no other
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def give_way() -> None:
    """In a CPU kernel on a background thread, offer the core to any thread that waits for it."""


@builtin(give_way, lambda: types.none, ())
def _(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    def call(name: str, *arguments: Any) -> Any:
        kind = ir.FunctionType(cgutils.int32_t, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(builder.module, kind, name)
        function.attributes.add("cold")  # or the loop around it keeps its numbers out of the registers
        return builder.call(function, arguments)

    if sys.platform == "linux" and not is_cuda(builder):
        policy = call("sched_getscheduler", cgutils.int32_t(0))
        with builder.if_then(builder.icmp_signed("==", policy, policy.type(os.SCHED_BATCH))):
            call("sched_yield")
    return context.get_dummy_value()
