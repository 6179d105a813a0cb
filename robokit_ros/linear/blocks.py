"""Arithmetic on small square blocks of a flat array, a column at a time in SIMD registers.

A block is stored by columns, and a run of blocks is a matrix with more columns. `shape` is a tuple whose
length, known when compiling, is the block size.
"""

from typing import Any

from robokit_ros.lanes.jit import Array, shared
from robokit_ros.lanes.memory import read, write
from robokit_ros.lanes.primitives import full_like, sqrt
from robokit_ros.lanes.simd import load, store

Shape = tuple[Any, ...]
BLOCK_SIZES = range(2, 7)  # `add_product` keeps a register for each column


@shared
def get(values: Array, offset: int) -> Any:
    """values[offset], without the test for a negative index that would double an inner loop's work."""
    return read(values, offset, (0,))[0]


@shared
def put(values: Array, offset: int, value: float) -> None:
    write(values, offset, (value,))


@shared
def add_product(
    target: Array, at: int, sign: float, a: Array, left: int, b: Array, right: int, depth: int, shape: Shape
) -> None:
    """Add sign·A·Bᵀ to a block, where A and B are runs of `depth` columns. Nearly all flops are here."""
    size = len(shape)
    c0 = c1 = c2 = c3 = c4 = c5 = full_like(load(a, left, shape), 0.0)
    for block in range(depth // size):
        for offset in range(size):  # a constant count, so it is unrolled
            k = (block * size + offset) * size
            column = load(a, left + k, shape)
            c0 += column * get(b, right + k)
            c1 += column * get(b, right + k + 1)
            if size > 2:
                c2 += column * get(b, right + k + 2)
            if size > 3:
                c3 += column * get(b, right + k + 3)
            if size > 4:
                c4 += column * get(b, right + k + 4)
            if size > 5:
                c5 += column * get(b, right + k + 5)
    columns = (c0, c1, c2, c3, c4, c5)
    for j in range(size):
        store(target, at + j * size, load(target, at + j * size, shape) + sign * columns[j], shape)


@shared
def factor_block(values: Array, at: int, shape: Shape) -> None:
    """Replace a symmetric block by its Cholesky factor, with reciprocals on the diagonal (NaN if it has none)."""
    size = len(shape)
    for j in range(size):  # in plain numbers, which the compiler keeps in registers from column to column
        reciprocal = 1.0 / sqrt(get(values, at + j * size + j))
        put(values, at + j * size + j, reciprocal)
        for i in range(j + 1, size):
            entry = get(values, at + j * size + i) * reciprocal
            put(values, at + j * size + i, entry)
            for k in range(j + 1, i + 1):
                put(values, at + k * size + i, get(values, at + k * size + i) - entry * get(values, at + j * size + k))


@shared
def divide_block(target: Array, at: int, values: Array, factor: int, shape: Shape) -> None:
    """Multiply a block from the right by the inverse transpose of a factored block."""
    size = len(shape)
    for j in range(size):
        column = load(target, at + j * size, shape)
        for k in range(j):
            column -= load(target, at + k * size, shape) * get(values, factor + k * size + j)
        store(target, at + j * size, column * get(values, factor + j * size + j), shape)


@shared
def subtract_times_vector(x: Array, at: int, values: Array, run: int, source: int, depth: int, shape: Shape) -> None:
    """x[at:] −= A·x[source:], for a run A of `depth` columns."""
    size = len(shape)
    a = b = c = full_like(load(x, at, shape), 0.0)
    for k in range(0, depth - 2, 3):  # three sums hide the latency of one
        a += load(values, run + k * size, shape) * get(x, source + k)
        b += load(values, run + (k + 1) * size, shape) * get(x, source + k + 1)
        c += load(values, run + (k + 2) * size, shape) * get(x, source + k + 2)
    if size % 3:
        for k in range(depth - depth % 3, depth):
            a += load(values, run + k * size, shape) * get(x, source + k)
    store(x, at, load(x, at, shape) - (a + b + c), shape)


@shared
def forward_substitute(x: Array, at: int, values: Array, factor: int, shape: Shape) -> None:
    size = len(shape)
    for j in range(size):
        entry = get(x, at + j)
        for k in range(j):
            entry -= get(values, factor + k * size + j) * get(x, at + k)
        put(x, at + j, entry * get(values, factor + j * size + j))


@shared
def back_substitute(x: Array, at: int, values: Array, factor: int, shape: Shape) -> None:
    size = len(shape)
    for j in range(size - 1, -1, -1):
        entry = get(x, at + j)
        for k in range(j + 1, size):
            entry -= get(values, factor + j * size + k) * get(x, at + k)
        put(x, at + j, entry * get(values, factor + j * size + j))
