"""Dense Cholesky."""

import numpy as np

from robokit_ros.lanes.jit import Array, Vector, compiled, shared
from robokit_ros.lanes.primitives import sqrt

_LAPACK_FROM = 48  # unknowns; below this the call costs more than the work


@shared
def cholesky_solve(matrix: Vector, vector: Vector, size: int) -> None:
    """Overwrite `vector` with matrix⁻¹·vector, using the lower triangle as workspace.

    The result is not finite if the matrix is not positive definite. A constant `size` unrolls the loops.
    """
    for i in range(size):
        row = matrix[i]
        for j in range(i + 1):
            other, entry = matrix[j], row[j]
            for k in range(j):
                entry = entry - row[k] * other[k]
            row[j] = 1.0 / sqrt(entry) if j == i else entry * other[j]
        entry = vector[i]
        for k in range(i):
            entry = entry - row[k] * vector[k]
        vector[i] = entry * row[i]
    for i in range(size - 1, -1, -1):
        entry = vector[i]
        for k in range(i + 1, size):
            entry = entry - matrix[k][i] * vector[k]
        vector[i] = entry * matrix[i][i]


@compiled
def _solve_each(matrices: Array, vectors: Array) -> None:
    for problem in range(len(vectors)):
        cholesky_solve(matrices[problem], vectors[problem], vectors.shape[1])


def solve_batch(matrices: Array, vectors: Array) -> Array:
    """Solve (B, n, n) positive definite systems for (B, n) vectors, with NaN for any that is not."""
    solutions = np.array(vectors, order="C")
    if solutions.shape[1] < _LAPACK_FROM:
        _solve_each(np.array(matrices, order="C"), solutions)
        return solutions
    from scipy.linalg.lapack import dposv

    for matrix, solution in zip(matrices, solutions, strict=True):
        _, solved, failure = dposv(matrix, solution, lower=True)
        solution[:] = np.nan if failure else solved
    return solutions
