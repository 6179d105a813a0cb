"""Operations on one vector per problem. They write in place, so kernels allocate nothing.

Outside a kernel a vector is an (n, B) array, so that `vector[i]` is one number per problem there too.
NumPy's own sums change order with the batch size; the compiled loops keep results the same bit for bit.
"""

import numpy as np

from robokit_ros.lanes.jit import Mask, Value, Vector, compiled, compiled_as
from robokit_ros.lanes.primitives import full_like, namespace, where


def _is_numpy_batch(vector: Vector) -> bool:
    return isinstance(vector, np.ndarray) and vector.ndim == 2


def dot(a: Vector, b: Vector) -> Value:
    return _dot_each(a, b) if _is_numpy_batch(a) else (a * b).sum(0)


@compiled_as(dot)
def _(a: Vector, b: Vector) -> Value:
    total = a[0] * b[0]
    for i in range(1, len(a)):
        total += a[i] * b[i]
    return total


@compiled
def _dot_each(a: Vector, b: Vector) -> Value:
    totals = np.empty(a.shape[1])
    for problem in range(a.shape[1]):
        totals[problem] = dot(a[:, problem], b[:, problem])
    return totals


def largest_magnitude(vector: Vector) -> Value:
    """The infinity norm, which is NaN if any entry is."""
    return namespace(vector).amax(abs(vector), 0)


@compiled_as(largest_magnitude)
def _(vector: Vector) -> Value:
    largest = poison = full_like(vector[0], 0.0)
    for i in range(len(vector)):
        largest = where(abs(vector[i]) > largest, abs(vector[i]), largest)
        poison += 0.0 * vector[i]
    return largest + poison


def set_scaled(target: Vector, scale: Value, source: Vector) -> None:
    target[...] = scale * source


@compiled_as(set_scaled)
def _(target: Vector, scale: Value, source: Vector) -> None:
    for i in range(len(target)):
        target[i] = scale * source[i]


def add_scaled(target: Vector, scale: Value, source: Vector) -> None:
    target += scale * source


@compiled_as(add_scaled)
def _(target: Vector, scale: Value, source: Vector) -> None:
    for i in range(len(target)):
        target[i] = target[i] + scale * source[i]


def multiply(target: Vector, factors: Vector) -> None:
    target *= factors


@compiled_as(multiply)
def _(target: Vector, factors: Vector) -> None:
    for i in range(len(target)):
        target[i] = target[i] * factors[i]


def copy_where(target: Vector, mask: Mask, source: Vector) -> None:
    target[...] = where(mask, source, target)


@compiled_as(copy_where)
def _(target: Vector, mask: Mask, source: Vector) -> None:
    for i in range(len(target)):
        target[i] = where(mask, source[i], target[i])


def zero_where(target: Vector, mask: Mask) -> None:
    target[...] = where(mask, 0.0, target)


@compiled_as(zero_where)
def _(target: Vector, mask: Mask) -> None:
    for i in range(len(target)):
        target[i] = where(mask, 0.0, target[i])


def set_product(target: Vector, matrix: Vector, vector: Vector) -> None:
    if _is_numpy_batch(vector):
        _set_product_each(target, matrix, vector)
    else:
        target[...] = (matrix * vector[None]).sum(1)


@compiled_as(set_product)
def _(target: Vector, matrix: Vector, vector: Vector) -> None:
    for i in range(len(target)):
        target[i] = dot(matrix[i], vector)


@compiled
def _set_product_each(target: Vector, matrix: Vector, vector: Vector) -> None:
    for problem in range(vector.shape[1]):
        set_product(target[:, problem], matrix[:, :, problem], vector[:, problem])


def add_symmetric_outer(matrix: Vector, a: Vector, b: Vector) -> None:
    """matrix += a·bᵀ + b·aᵀ"""
    if _is_numpy_batch(a):
        _add_symmetric_outer_each(matrix, a, b)
    else:
        matrix += a[:, None] * b[None] + b[:, None] * a[None]


@compiled_as(add_symmetric_outer)
def _(matrix: Vector, a: Vector, b: Vector) -> None:
    for i in range(len(a)):
        row, a_i, b_i = matrix[i], a[i], b[i]
        for j in range(len(a)):
            row[j] = row[j] + (a_i * b[j] + b_i * a[j])


@compiled
def _add_symmetric_outer_each(matrix: Vector, a: Vector, b: Vector) -> None:
    for problem in range(a.shape[1]):
        add_symmetric_outer(matrix[:, :, problem], a[:, problem], b[:, problem])


def identity_where(matrix: Vector, mask: Mask) -> None:
    zero_where(matrix, mask)
    diagonal = matrix.reshape(-1, *matrix.shape[2:])[:: len(matrix) + 1]
    diagonal[...] = where(mask, 1.0, diagonal)


@compiled_as(identity_where)
def _(matrix: Vector, mask: Mask) -> None:
    for i in range(len(matrix)):
        zero_where(matrix[i], mask)
        matrix[i][i] = where(mask, 1.0, matrix[i][i])
