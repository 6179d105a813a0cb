"""Turns information and covariance matrices into the square roots that whiten a residual."""

from collections.abc import Callable
from typing import Any

import numpy as np

from robokit_ros.errors import InputError
from robokit_ros.inputs import as_rows, refuse_rows
from robokit_ros.lanes.jit import Array, compiled
from robokit_ros.lie.groups import Group

ORDERS = ("translation_first", "rotation_first", "parent_axes")
# These two are eigenvalues of the matrix scaled to a unit diagonal, so units do not matter.
_ROUNDING = 1e-4  # what printing a singular matrix to five digits can subtract
_SINGULAR = 1e-14
_LARGEST = 1e60  # of an entry of the information itself, so that no sum of squares overflows


def axes_to_parent(group: Group, poses: Array) -> Array:
    """The matrices that turn a tangent in each pose's own frame into one about its parent's axes (REP-103)."""
    rotations = poses.copy()
    rotations[:, : group.point_size] = 0.0
    return group.adjoint(rotations)


def symmetric(matrices: Array) -> Array:
    return 0.5 * (matrices + matrices.swapaxes(1, 2))


def read_information(information: Any, covariance: Any, size: int, count: int, name: Callable[[int], str]) -> Array:
    """(count, size, size) symmetric information, from whichever form was given."""
    if (information is None) == (covariance is None):
        raise InputError("give either information or covariance")
    what = "covariance" if information is None else "information"
    matrices = as_rows(covariance if information is None else information, what, (size, size), count)
    refuse_rows(~np.isfinite(matrices), name, f"its {what} has a NaN or an infinity")
    diagonals = matrices.diagonal(axis1=1, axis2=2)
    refuse_rows(diagonals < 0, name, f"its {what} has a negative diagonal entry")
    if not np.array_equal(matrices, matrices.swapaxes(1, 2)):
        scales = np.sqrt(diagonals[:, :, None] * diagonals[:, None, :])
        refuse_rows(abs(matrices - matrices.swapaxes(1, 2)) > _ROUNDING * scales, name, f"its {what} is not symmetric")
        matrices = symmetric(matrices)
    if information is None:
        refuse_rows(_cholesky_roots(matrices)[1], name, "its covariance is zero, singular or indefinite")
        matrices = symmetric(np.linalg.inv(matrices))
    refuse_rows(~(abs(matrices) <= _LARGEST), name, f"its information is beyond {_LARGEST:g}; fix the pose instead")
    return matrices


def square_roots(information: Array, name: Callable[[int], str]) -> tuple[Array, Array]:
    """Matrices U with UᵀU = Ω, and which Ω were indefinite and so keep only their diagonal."""
    roots, is_doubtful = _cholesky_roots(information)
    is_repaired = np.zeros(len(information), bool)
    if is_doubtful.any():
        rows = np.flatnonzero(is_doubtful)
        scales = np.sqrt(information[rows].diagonal(axis1=1, axis2=2))
        couples_nothing = (scales[:, :, None] == 0) & (information[rows] != 0)
        refuse_rows(
            couples_nothing,
            lambda row: name(rows[row]),
            "its information couples an axis whose diagonal is zero; are its entries in the wrong order?",
        )
        divisors = np.where(scales > 0, scales, 1.0)
        values, vectors = np.linalg.eigh(information[rows] / divisors[:, :, None] / divisors[:, None, :])
        is_repaired[rows] = values[:, 0] < -_ROUNDING
        clamped = np.sqrt(np.where(values > _SINGULAR, values, 0.0))[:, :, None] * vectors.swapaxes(1, 2)
        roots[rows] = np.where(is_repaired[rows, None, None], np.eye(len(scales[0])), clamped) * scales[:, None, :]
    return roots, is_repaired


@compiled
def _cholesky_roots(matrices: Array) -> tuple[Array, Array]:
    """Upper factors, and which matrices are not clearly positive definite. NumPy would stop at the first."""
    roots, is_doubtful = np.zeros(matrices.shape), np.zeros(len(matrices), np.bool_)
    for item in range(len(matrices)):
        matrix, root = matrices[item], roots[item]
        for i in range(len(matrix)):
            for j in range(i, len(matrix)):
                entry = matrix[i, j]
                for k in range(i):
                    entry -= root[k, i] * root[k, j]
                root[i, j] = np.sqrt(entry) if j == i else entry / root[i, i]
            is_doubtful[item] |= not root[i, i] ** 2 > _SINGULAR * matrix[i, i]
    return roots, is_doubtful
