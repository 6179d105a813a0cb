"""Memory inside a kernel: arrays of lanes, runs of plain numbers, and counters that threads share.

The Python bodies serve Numba's CUDA simulator, where a lane array is one thread's strided NumPy view.
"""

import operator
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model
from numba.np.arrayobj import populate_array

from robokit_ros.lanes.jit import Array, Vector, shared
from robokit_ros.lanes.simd import Lanes, builtin, integer_arguments, is_cuda, spread

_INDEX = types.Integer
_simulator_lock = threading.Lock()


class LaneArray(types.Type):
    """A vector (`ndim` 1) or matrix (2) of lanes, whose neighbouring items are `stride` numbers apart."""

    def __init__(self, lanes: Lanes, stride: int, ndim: int) -> None:
        self.lanes, self.stride, self.ndim = lanes, stride, ndim
        super().__init__(f"array{ndim}d({lanes}, {stride})")

    def with_ndim(self, ndim: int) -> "LaneArray":
        return LaneArray(self.lanes, self.stride, ndim)


@register_model(LaneArray)
class _Model(models.StructModel):
    def __init__(self, manager: Any, array: LaneArray) -> None:
        members = [("data", types.CPointer(array.lanes.dtype)), ("length", types.intp), ("columns", types.intp)]
        super().__init__(manager, array, members[: 1 + array.ndim])


def _item(builder: Any, kind: LaneArray, array: Any, index: Any) -> Any:
    return builder.gep(builder.extract_value(array, 0), [builder.mul(index, index.type(kind.stride))])


def _lanes_pointer(context: Any, builder: Any, kind: LaneArray, array: Any, index: Any) -> Any:
    return builder.bitcast(_item(builder, kind, array, index), context.get_value_type(kind.lanes).as_pointer())


@intrinsic(prefer_literal=True)
def lane_array(typing: Any, array: Any, offset: Any, length: Any, width: Any, stride: Any) -> Any:
    """View contiguous memory from `offset` on as lanes. `width` and `stride` are constants."""
    kind = LaneArray(Lanes(array.dtype, width.literal_value), stride.literal_value, 1)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = builder.gep(context.make_array(array)(context, builder, values[0]).data, [values[1]])
        return cgutils.make_anonymous_struct(builder, [start, values[2]])

    return kind(array, types.intp, types.intp, width, stride), emit


@builtin(len, lambda array: types.intp, (LaneArray,))
def _(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.extract_value(values[0], 1)


@builtin(operator.getitem, lambda a, _: a.lanes if a.ndim == 1 else a.with_ndim(1), (LaneArray, _INDEX))
def _(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind, (index,) = signature.args[0], integer_arguments(context, builder, signature, values)
    if kind.ndim == 1:
        pointer = _lanes_pointer(context, builder, kind, values[0], index)
        return builder.load(pointer, align=kind.lanes.dtype.bitwidth // 8)
    columns = builder.extract_value(values[0], 2)
    row = _item(builder, kind, values[0], builder.mul(index, columns))
    return cgutils.make_anonymous_struct(builder, [row, columns])


@builtin(operator.setitem, lambda *_: types.none, (LaneArray, _INDEX, Lanes), (LaneArray, _INDEX, types.Number))
def _(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind, index = signature.args[0], integer_arguments(context, builder, signature, values)[0]
    value = spread(context, builder, values[2], signature.args[2], kind.lanes)
    pointer = _lanes_pointer(context, builder, kind, values[0], index)
    builder.store(value, pointer, align=kind.lanes.dtype.bitwidth // 8)
    return context.get_dummy_value()


def take_vector(space: Vector, length: int) -> tuple[Vector, Vector]:
    """Split a vector off the front of a workspace, and return it with the rest."""
    return space[:length], space[length:]


def take_matrix(space: Vector, rows: int, columns: int) -> tuple[Vector, Vector]:
    return space[: rows * columns].reshape(rows, columns, *space.shape[1:]), space[rows * columns :]


def _emit_take(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    shape = integer_arguments(context, builder, signature, values)
    size = shape[0] if len(shape) == 1 else builder.mul(*shape)
    front = [builder.extract_value(values[0], 0), *shape]
    rest = [_item(builder, signature.args[0], values[0], size), builder.sub(builder.extract_value(values[0], 1), size)]
    parts = [cgutils.make_anonymous_struct(builder, part) for part in (front, rest)]
    return context.make_tuple(builder, signature.return_type, parts)


builtin(take_vector, lambda a, _: types.UniTuple(a, 2), (LaneArray, _INDEX))(_emit_take)
builtin(take_matrix, lambda a, *_: types.Tuple([a.with_ndim(2), a]), (LaneArray, _INDEX, _INDEX))(_emit_take)


class _Ruler:
    """Stands for a workspace, and counts what is taken from it."""

    shape, taken = (0, 0), 0

    def __getitem__(self, part: slice) -> Any:
        if part.start is not None:
            return self
        self.taken += part.stop
        return np.empty((part.stop, 0))


def workspace_rows(create: Callable[..., Any], *arguments: Any) -> int:
    """How many rows `create(workspace, *arguments)` takes, so that a layout is written only once."""
    create(ruler := _Ruler(), *arguments)
    return ruler.taken


def lane_count(vector: Vector) -> int:
    return 1


@builtin(lane_count, lambda _: types.intp, (LaneArray,))
def _(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return cgutils.intp_t(signature.args[0].lanes.width)


def single_lane(vector: Vector, lane: int) -> Vector:
    """One problem's share of a vector. Its items are single lanes: `number` makes them plain."""
    return vector


@builtin(single_lane, lambda a, _: LaneArray(Lanes(a.lanes.dtype, 1), a.stride, 1), (LaneArray, _INDEX))
def _(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    start = builder.gep(builder.extract_value(values[0], 0), integer_arguments(context, builder, signature, values))
    return builder.insert_value(values[0], start, 0)


def number(value: Any) -> Any:
    return value


@builtin(number, lambda lanes: lanes.dtype, (Lanes,))
def _(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return values[0]


def read(array: Array, offset: int, shape: tuple[Any, ...]) -> tuple[Any, ...]:
    """`len(shape)` items from `offset` on, as a tuple. Kernels count through a contiguous array's memory."""
    flat = array.reshape(-1)
    return tuple(flat[offset + i] for i in range(len(shape)))


def write(array: Array, offset: int, values: tuple[Any, ...]) -> None:
    flat = array.reshape(-1)
    for i, value in enumerate(values):
        flat[offset + i] = value


@shared
def read_row(table: Array, row: int, shape: tuple[Any, ...]) -> tuple[Any, ...]:
    """For a table whose rows are as long as `shape`."""
    return read(table, row * len(shape), shape)


@shared
def write_row(table: Array, row: int, values: tuple[Any, ...]) -> None:
    write(table, row * len(values), values)


def shape_of(row_type: Any) -> tuple[int, ...]:
    """For reading a NamedTuple of numbers."""
    return (0,) * len(row_type._fields)


@shared
def load_lanes(vector: Vector, table: Array, first: int) -> None:
    """Give each lane a row of a 2D table, from `first` on. Past its end, the last row repeats."""
    for lane in range(lane_count(vector)):
        own, row = single_lane(vector, lane), min(first + lane, len(table) - 1)
        for i in range(len(vector)):
            own[i] = table[row, i]


@shared
def store_lanes(table: Array, first: int, column: int, vector: Vector) -> None:
    """Write each lane to a row of a 2D table, from `first` and `column` on."""
    for lane in range(min(lane_count(vector), len(table) - first)):
        own = single_lane(vector, lane)
        for i in range(len(vector)):
            table[first + lane, column + i] = number(own[i])


def _element_type(array: Any) -> Any:
    return array.lanes if isinstance(array, LaneArray) else array.dtype


def _run_of_pointers(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    kind, (offset,) = signature.args[0], integer_arguments(context, builder, signature, values)
    indexes = [builder.add(offset, offset.type(i)) for i in range(len(signature.args[2]))]
    if isinstance(kind, LaneArray):
        return [_lanes_pointer(context, builder, kind, values[0], index) for index in indexes]
    data = context.make_array(kind)(context, builder, values[0]).data
    return [builder.gep(data, [index]) for index in indexes]


def _alignment(array: Any) -> int:
    return int(getattr(array, "lanes", array).dtype.bitwidth) // 8


_RUNS = [(array, _INDEX, types.BaseTuple) for array in (LaneArray, types.Array)]


@builtin(read, lambda array, _, shape: types.UniTuple(_element_type(array), len(shape)), *_RUNS)
def _(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    pointers = _run_of_pointers(context, builder, signature, values)
    items = [builder.load(pointer, align=_alignment(signature.args[0])) for pointer in pointers]
    return context.make_tuple(builder, signature.return_type, items)


@builtin(write, lambda *_: types.none, *_RUNS)
def _(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array, _, kinds = signature.args
    for i, pointer in enumerate(_run_of_pointers(context, builder, signature, values)):
        item = spread(context, builder, builder.extract_value(values[2], i), kinds[i], _element_type(array))
        builder.store(item, pointer, align=_alignment(array))
    return context.get_dummy_value()


@intrinsic(prefer_literal=True)
def scratch(typing: Any, length: Any) -> Any:
    """Uninitialized float64 on the CPU's stack, which last until the compiled function returns."""
    kind = types.Array(types.float64, 1, "C")

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array, size = context.make_array(kind)(context, builder), cgutils.intp_t(8)
        data = cgutils.alloca_once(builder, ir.DoubleType(), size=length.literal_value)
        populate_array(array, data, [cgutils.intp_t(length.literal_value)], [size], size, meminfo=None)
        return array._getvalue()

    return kind(length), emit


def atomic_add(counters: Array, index: int, amount: int) -> int:
    """Add to an int32 counter and return its old value. Writes before it are seen by whoever sees it."""
    with _simulator_lock:
        counters[index] += amount
        return int(counters[index]) - amount


def claim(counters: Array, index: int, amount: int) -> int:
    """`atomic_add` without that promise, which on a GPU would empty a cache."""
    return atomic_add(counters, index, amount)


def atomic_max(counters: Array, index: int, value: int) -> int:
    with _simulator_lock:
        old = int(counters[index])
        counters[index] = max(old, value)
        return old


def atomic_read(counters: Array, index: int) -> int:
    return int(counters[index])


def _counter(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.gep(data, integer_arguments(context, builder, signature, values)[:1])


def _cuda_fence(builder: Any) -> None:
    barrier = ir.FunctionType(ir.VoidType(), [])
    builder.call(cgutils.get_or_insert_function(builder.module, barrier, "llvm.nvvm.membar.gl"), [])


def _define_atomic(function: Any, operation: str, orders_writes: bool) -> None:
    @builtin(function, lambda *_: types.intp, (types.Array, _INDEX, _INDEX))
    def _(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operand = context.cast(builder, values[2], signature.args[2], types.int32)
        needs_fences = orders_writes and is_cuda(builder)  # NVVM ignores an atomic's ordering
        if needs_fences:
            _cuda_fence(builder)
        old = builder.atomic_rmw(operation, _counter(context, builder, signature, values), operand, "acq_rel")
        if needs_fences:
            _cuda_fence(builder)
        return builder.sext(old, cgutils.intp_t)


_define_atomic(atomic_add, "add", orders_writes=True)
_define_atomic(claim, "add", orders_writes=False)
_define_atomic(atomic_max, "max", orders_writes=False)


@builtin(atomic_read, lambda *_: types.intp, (types.Array, _INDEX))
def _(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    pointer = _counter(context, builder, signature, values)
    if is_cuda(builder):  # NVVM has no atomic load
        signature = ir.FunctionType(cgutils.int32_t, [pointer.type])
        value = builder.asm(signature, "ld.volatile.s32 $0, [$1];", "=r,l", [pointer], side_effect=True)
    else:
        value = builder.load_atomic(pointer, "acquire", 4)
    return builder.sext(value, cgutils.intp_t)
