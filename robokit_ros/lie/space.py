"""Vectors and matrices of three-dimensional space, as tuples. A matrix is a tuple of rows."""

from typing import TypeAlias

from robokit_ros.lanes.jit import Value, shared
from robokit_ros.lanes.primitives import full_like, sqrt

Numbers: TypeAlias = tuple[Value, ...]
Matrix: TypeAlias = tuple[Numbers, ...]


@shared
def zero_vector(like: Value) -> Numbers:
    zero = full_like(like, 0.0)
    return (zero, zero, zero)


@shared
def add(a: Numbers, b: Numbers) -> Numbers:
    return (a[0] + b[0], a[1] + b[1], a[2] + b[2])


@shared
def subtract(a: Numbers, b: Numbers) -> Numbers:
    return (a[0] - b[0], a[1] - b[1], a[2] - b[2])


@shared
def scale(factor: Value, a: Numbers) -> Numbers:
    return (factor * a[0], factor * a[1], factor * a[2])


@shared
def inner(a: Numbers, b: Numbers) -> Value:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@shared
def unit(a: Numbers) -> Numbers:
    return scale(1.0 / sqrt(inner(a, a)), a)


@shared
def cross(a: Numbers, b: Numbers) -> Numbers:
    return (a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0])


@shared
def row_times(row: Numbers, m: Matrix) -> Numbers:
    return (
        row[0] * m[0][0] + row[1] * m[1][0] + row[2] * m[2][0],
        row[0] * m[0][1] + row[1] * m[1][1] + row[2] * m[2][1],
        row[0] * m[0][2] + row[1] * m[1][2] + row[2] * m[2][2],
    )


@shared
def build_matrix(diagonal: Value, skew: Numbers, a: Numbers, b: Numbers) -> Matrix:
    """diagonal·I + [skew]× + a·bᵀ + b·aᵀ, the form of every rotation Jacobian."""
    xy, xz, yz = a[0] * b[1] + b[0] * a[1], a[0] * b[2] + b[0] * a[2], a[1] * b[2] + b[1] * a[2]
    return (
        (diagonal + 2.0 * a[0] * b[0], xy - skew[2], xz + skew[1]),
        (xy + skew[2], diagonal + 2.0 * a[1] * b[1], yz - skew[0]),
        (xz - skew[1], yz + skew[0], diagonal + 2.0 * a[2] * b[2]),
    )
