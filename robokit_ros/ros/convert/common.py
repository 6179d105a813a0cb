"""Conversions that every kind of request shares. Bulk data goes as flat arrays, through `array.array`."""

import array
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from robokit_msgs.msg import Convergence, Option

from robokit_ros.lanes.jit import Array
from robokit_ros.optimizers.status import Status
from robokit_ros.optimizers.summary import PER_PROBLEM_FIELDS, TRACE_COLUMNS, Summary
from robokit_ros.options import Options, as_text
from robokit_ros.requests.records import Outcome

_DESCRIPTION_FIELDS = ("optimizer", "linear_solver", "backend", "device", "dtype")
REASONS = [status.reason for status in Status]


class Codec(NamedTuple):
    """Between one family's messages and the records that a handler works on."""

    decode: Callable[[Any], Any]  # it only rearranges, and leaves every check to the handler
    encode: Callable[[Any, Outcome, Any], Any]  # from the reply or None, its outcome, and the request's message


def nanoseconds(stamp: Any) -> int:
    return stamp.sec * 10**9 + stamp.nanosec


def pose_array(position: Any, orientation: Any) -> Array:
    return np.array([position.x, position.y, position.z, orientation.x, orientation.y, orientation.z, orientation.w])


def fill_pose(position: Any, orientation: Any, pose: list[float]) -> None:
    position.x, position.y, position.z, orientation.x, orientation.y, orientation.z, orientation.w = pose


def request_fields(message: Any) -> dict[str, Any]:
    """Those of `Request`, as far as they need converting."""
    options = tuple((option.name, option.value) for option in message.options)
    return {"frame": message.header.frame_id, "stamp": nanoseconds(message.header.stamp), "options": options}


def with_outcome(message: Any, outcome: Outcome, request: Any = None) -> Any:
    """`request` is the message whose header and id the reply repeats."""
    field = message.outcome
    field.code, field.error, field.queue_time, field.solve_time = int(outcome.code), *outcome[1:]
    if request is not None:
        message.header, message.id = request.header, request.id
    return message


def flat(values: Any, typecode: str = "d") -> "array.array[Any]":
    """Any other sequence would be checked and copied number by number."""
    field = array.array(typecode)
    field.frombytes(np.asarray(values, typecode).ravel().view(np.uint8).data)
    return field


def flat_keys(values: Any) -> "array.array[Any]":
    return flat(values, "Q")


def message_bytes(message: Any) -> int:
    if isinstance(message, array.array | np.ndarray):
        return len(message) * message.itemsize
    if isinstance(message, str):
        return len(message)
    if isinstance(message, list):
        return (
            len(message)
            if message and isinstance(message[0], bool)
            else sum(map(message_bytes, message)) + 64 * len(message)
        )
    if isinstance(message, int | float):
        return 8
    return sum(message_bytes(getattr(message, name)) for name in message.get_fields_and_field_types())


def option_messages(kind: type[Options], changes: Mapping[str, Any]) -> list[Option]:
    return [Option(name=name, value=as_text(kind.spec(name).checked(name, value))) for name, value in changes.items()]


def fill_convergence(message: Convergence, summaries: Sequence[Summary]) -> None:
    """From one summary of arrays, or from one per problem."""
    first = summaries[0]
    for name, typecode in zip(PER_PROBLEM_FIELDS, "BIdddd", strict=True):
        values = getattr(first, name) if len(summaries) == 1 else np.hstack([getattr(s, name) for s in summaries])
        setattr(message, name, flat(values, typecode))
    for name in _DESCRIPTION_FIELDS:
        setattr(message, name, ",".join(dict.fromkeys(getattr(summary, name) for summary in summaries)))
    message.reasons = REASONS
    if first.trace is not None:
        message.trace = flat(
            np.vstack([rows for s in summaries for rows in (s.trace if isinstance(s.trace, list) else [s.trace])])
        )


def read_convergence(message: Convergence, solve_time: float) -> Summary:
    status, iterations, initial, final, gradient, damping = (
        np.array(getattr(message, name)) for name in PER_PROBLEM_FIELDS
    )
    trace: list[Array] | None = None
    if len(message.trace):
        trace = np.split(np.reshape(message.trace, (-1, len(TRACE_COLUMNS))), np.cumsum(iterations + 1)[:-1])
    description = {name: getattr(message, name) for name in _DESCRIPTION_FIELDS}
    return Summary(
        status, iterations.astype(np.int64), initial, final, gradient, damping, solve_time, trace=trace, **description
    )
