"""Dense Cholesky."""

import numpy as np

from robokit_ros.lanes.jit import Array, Vector, compiled, shared
from robokit_ros.lanes.primitives import sqrt
from robokit_ros.lanes.vectors import dot

_LAPACK_FROM = 48  # unknowns; below this the call costs more than the work
_BLAS_FROM = 8
_SPARSE_FROM, _SPARSE_SHARE = 200, 0.02  # unknowns, and the share of a Jacobian that may be nonzero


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
        _, solved, failure = dposv(matrix.T, solution, lower=True)  # as LAPACK lays it out
        solution[:] = np.nan if failure else solved
    return solutions


def normal_equations(jacobians: Array, residuals: Array) -> tuple[Array, Array]:
    """JᵀJ and Jᵀr, for (B, m, n) and (B, m)."""
    count, _, size = jacobians.shape
    normals, gradients = np.empty((count, size, size)), np.empty((count, size))
    if size < _BLAS_FROM:
        _form_each(np.ascontiguousarray(jacobians.swapaxes(1, 2)), residuals, normals, gradients)
        return normals, gradients
    for jacobian, normal in zip(jacobians, normals, strict=True):
        if size >= _SPARSE_FROM and np.count_nonzero(is_used := jacobian != 0.0) < _SPARSE_SHARE * jacobian.size:
            from scipy.sparse import csr_array

            entries = np.unravel_index(np.flatnonzero(is_used.T), jacobian.shape[::-1])
            columns = csr_array((jacobian.T[entries], entries), jacobian.shape[::-1])
            (columns @ columns.T).toarray(out=normal)
        else:
            np.matmul(jacobian.T, jacobian, out=normal)
    return normals, (residuals[:, None, :] @ jacobians)[:, 0]


@compiled
def _form_each(columns: Array, residuals: Array, normals: Array, gradients: Array) -> None:
    for problem in range(len(columns)):
        own = columns[problem]
        for i in range(len(own)):
            gradients[problem, i] = dot(own[i], residuals[problem])
            for j in range(i + 1):
                normals[problem, i, j] = normals[problem, j, i] = dot(own[i], own[j])
