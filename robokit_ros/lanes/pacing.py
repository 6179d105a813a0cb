"""Lets a long CPU kernel make way for short ones, and be stopped by a deadline, a cancel or Ctrl-C.

The kernel reports its work to `paced`, and returns once `must_stop`. Every few milliseconds that calls the current
`supervisor` in Python, where signal handlers run too. Whatever is raised there is raised again once the kernel is back.
"""

import functools
import threading
import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, TypeAlias, cast

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils

from robokit_ros.lanes.jit import F, shared
from robokit_ros.lanes.priority import give_way
from robokit_ros.lanes.simd import builtin, is_cuda

Pace: TypeAlias = tuple[int, int]  # the work since the last turn, and when Python is next due on a steady clock

FRESH = (0, 0)
POLL_SECONDS = 0.01
_STOPPED = -1
_WORK_PER_TURN = 300_000  # in about nanoseconds
_FIRST_POLL_NANOSECONDS = 1_000_000  # a shorter kernel never takes the GIL

# It gives the seconds until it wants to be called again, or raises to stop the kernel.
supervisor: ContextVar[Callable[[], float]] = ContextVar("supervisor", default=lambda: POLL_SECONDS)


class _Stop(threading.local):
    cause: BaseException | None = None


_stop = _Stop()


def raise_if_stopped() -> None:
    if _stop.cause is not None:
        try:
            raise _stop.cause
        finally:
            _stop.cause = None


def stoppable(kernel: F) -> F:
    """For a compiled function that is `paced`."""

    @functools.wraps(kernel, updated=())
    def run(*arguments: Any) -> Any:
        result = kernel(*arguments)
        raise_if_stopped()
        return result

    return cast(F, run)


@shared
def paced(pace: Pace, work: int) -> Pace:
    """Count work that takes about this many nanoseconds."""
    done, due = pace
    if done + work < _WORK_PER_TURN:
        return done + work, due
    give_way()
    now = _nanoseconds()
    if due == 0:
        return 0, now + _FIRST_POLL_NANOSECONDS
    if due == _STOPPED or now < due:
        return 0, due
    wait = _poll()
    return 0, _STOPPED if wait == _STOPPED else now + wait


@shared
def must_stop(pace: Pace) -> bool:
    return pace[1] == _STOPPED


def _nanoseconds() -> int:
    return 0


def _poll() -> int:
    return int(1e9 * supervisor.get()())


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


@builtin(_nanoseconds, lambda: types.int64, ())
def _(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    integer = ir.IntType(64)
    if is_cuda(builder):  # time stands still there, so Python is never due
        return integer(0)
    timespec = cgutils.alloca_once(builder, ir.LiteralStructType([cgutils.intp_t] * 2))
    _call(builder, "clock_gettime", cgutils.int32_t, cgutils.int32_t(time.CLOCK_MONOTONIC), timespec)
    seconds, nanoseconds = cgutils.unpack_tuple(builder, builder.load(timespec), 2)
    return builder.add(builder.mul(seconds, integer(10**9)), nanoseconds)


# A cached kernel finds these objects by name, since their addresses differ from process to process.
_OBJECTS = {"robokit_poll": _poll, "robokit_stop": _stop}
for _name, _object in _OBJECTS.items():
    binding.add_symbol(_name, id(_object))


@builtin(_poll, lambda: types.int64, ())
def _(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    if is_cuda(builder):
        return ir.IntType(64)(0)
    python = context.get_python_api(builder)
    poll, stop = map(python.get_c_object, _OBJECTS)
    wait, gil = cgutils.alloca_once(builder, ir.IntType(64)), python.gil_ensure()
    answer = python.call_function_objargs(poll, [])
    with builder.if_else(cgutils.is_null(builder, answer)) as (raised, returned):
        with raised:  # unwinding through the kernel would leak its arrays, so the exception is put aside
            slots = [cgutils.alloca_once(builder, python.pyobj) for _ in range(3)]
            _call(builder, "PyErr_Fetch", ir.VoidType(), *slots)
            _call(builder, "PyErr_NormalizeException", ir.VoidType(), *slots)
            kind, exception, traceback = map(builder.load, slots)
            python.object_setattr_string(stop, "cause", exception)
            for reference in (kind, exception, traceback):
                python.decref(reference)
            builder.store(ir.IntType(64)(_STOPPED), wait)
        with returned:
            builder.store(python.long_as_longlong(answer), wait)
            python.decref(answer)
    python.gil_release(gil)
    return builder.load(wait)
