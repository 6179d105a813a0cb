"""The rotation nearest to a matrix, in the Frobenius norm. This is plain scalar code, for kernels."""

import numpy as np

from robokit_ros.lanes.jit import Array, compiled, shared
from robokit_ros.lanes.memory import read, write
from robokit_ros.lanes.primitives import atan2, sqrt
from robokit_ros.lie import so3
from robokit_ros.lie.space import Matrix, Numbers, inner

_MAX_SQUARINGS = 60
_RANK_ONE = 1.0 - 1e-9  # the trace of the square of such a matrix, if its own is 1
_ROW = (0.0, 0.0, 0.0)


@shared
def nearest_angle(m: Matrix) -> float:
    """About z."""
    return atan2(m[1][0] - m[0][1], m[0][0] + m[1][1])


@shared
def nearest_quaternion(m: Matrix) -> Numbers:
    """The leading eigenvector of Davenport's 4×4 matrix. Repeated squaring finds it even beside a near tie."""
    a, b, c = m
    shift = sqrt((inner(a, a) + inner(b, b) + inner(c, c)) / 3.0)  # so that no negative eigenvalue leads
    if not shift > 1e-150:
        return so3.IDENTITY
    x = (shift + a[0] - b[1] - c[2], a[1] + b[0], a[2] + c[0], c[1] - b[2])
    y = (x[1], shift - a[0] + b[1] - c[2], b[2] + c[1], a[2] - c[0])
    z = (x[2], y[2], shift - a[0] - b[1] + c[2], b[0] - a[1])
    k: Matrix = (x, y, z, (x[3], y[3], z[3], shift + a[0] + b[1] + c[2]))
    for squaring in range(_MAX_SQUARINGS):
        scale = 1.0 / _trace(k) ** 2
        k = (_times(k, k[0], scale), _times(k, k[1], scale), _times(k, k[2], scale), _times(k, k[3], scale))
        if squaring > 0 and _trace(k) > _RANK_ONE:
            break
    leading, largest = k[3], k[3][3]
    for i in range(3):
        if k[i][i] > largest:
            leading, largest = k[i], k[i][i]
    return so3.normalize(leading)


@shared
def _trace(k: Matrix) -> float:
    return k[0][0] + k[1][1] + k[2][2] + k[3][3]


@shared
def _dot(a: Numbers, b: Numbers) -> float:
    return inner(a, b) + a[3] * b[3]


@shared
def _times(k: Matrix, v: Numbers, scale: float) -> Numbers:
    return (scale * _dot(k[0], v), scale * _dot(k[1], v), scale * _dot(k[2], v), scale * _dot(k[3], v))


@compiled
def nearest_quaternions(matrices: Array, planar: bool) -> Array:
    """For contiguous (N, 3, 3) matrices. If `planar`, the nearest among the rotations about z."""
    quaternions = np.empty((len(matrices), 4))
    for item in range(len(matrices)):
        rows = matrices[item]
        m = (read(rows[0], 0, _ROW), read(rows[1], 0, _ROW), read(rows[2], 0, _ROW))
        write(quaternions[item], 0, so3.exp((0.0, 0.0, nearest_angle(m))) if planar else nearest_quaternion(m))
    return quaternions
