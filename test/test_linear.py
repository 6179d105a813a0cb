import numpy as np
import pytest
from numpy.testing import assert_allclose

from robokit_ros.linear.analysis import analyze, eliminate
from robokit_ros.linear.blocks import BLOCK_SIZES
from robokit_ros.linear.sparse_cholesky import SparseCholesky

COUNT = 40
PAIRS = np.array([(a, b) for a, b in np.random.default_rng(0).integers(0, COUNT, (150, 2)) if a != b])


def factor_of(size):
    return SparseCholesky(analyze(PAIRS, eliminate(PAIRS, np.array([0, COUNT]))), size, threads=2)


@pytest.mark.parametrize("size", BLOCK_SIZES)
def test_every_block_size_solves_as_numpy_does(size):
    random, factor = np.random.default_rng(size), factor_of(size)
    jacobians, right_side = random.normal(size=(len(PAIRS), 2, size, size)), random.normal(size=(COUNT, size))
    dense = np.zeros((len(PAIRS), size, COUNT, size))
    dense[np.arange(len(PAIRS))[:, None], :, PAIRS] = jacobians
    dense = dense.reshape(-1, COUNT * size)
    factor.factor(jacobians, np.ones((COUNT, size)))
    expected = np.linalg.solve(dense.T @ dense + np.eye(COUNT * size), right_side.ravel())
    assert_allclose(factor.solve(right_side).ravel(), expected, atol=1e-12)


@pytest.mark.parametrize("size", [1, 7])
def test_other_block_sizes_are_refused(size):
    with pytest.raises(ValueError, match="block size"):
        factor_of(size)
