import numpy as np
import pytest
import torch
import transforms3d
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.linalg import expm
from scipy.spatial.transform import Rotation

from robokit_ros import SE2, SE3, SO3, InputError
from robokit_ros.lie.groups import from_euler, rotation_matrices
from robokit_ros.lie.projection import nearest_quaternions

groups = pytest.mark.parametrize("group", [SO3, SE2, SE3], ids=str)
seeds = st.integers(0, 2**32)
# Both sides of each switch to a series, and both ends of the range.
angles = st.sampled_from([0, 1e-12, 1e-6, 1.9e-5, 2.1e-5, 1e-3, 0.1999, 0.2001, np.pi - 1e-4]) | st.floats(0, 3.14)


def tangent(group, seed, angle):
    values = np.random.default_rng(seed).normal(size=group.tangent_size)
    rotation = values[-1:] if group is SE2 else values[-3:]
    rotation *= angle / np.linalg.norm(rotation)
    return values


def matrix(group, element):
    if group is SE2:
        element = [*element[:2], 0, 0, 0, np.sin(element[2] / 2), np.cos(element[2] / 2)]
    position, (x, y, z, w) = np.zeros(3) if group is SO3 else element[:3], element[-4:]
    return transforms3d.affines.compose(position, transforms3d.quaternions.quat2mat([w, x, y, z]), np.ones(3))


@groups
@given(seeds)
def test_group_axioms(group, seed):
    a, b, c = group.exp(np.random.default_rng(seed).normal(size=(3, group.tangent_size)))
    assert_allclose(matrix(group, group.compose(a, b)), matrix(group, a) @ matrix(group, b), atol=1e-12)
    left, right = group.compose(group.compose(a, b), c), group.compose(a, group.compose(b, c))
    assert_allclose(matrix(group, left), matrix(group, right), atol=1e-12)
    assert_allclose(group.compose(a, group.inverse(a)), group.identity(), atol=1e-12)
    assert_allclose(group.compose(group.identity(), a), a, atol=1e-14)
    assert_allclose(matrix(group, group.compose(a, group.between(a, b))), matrix(group, b), atol=1e-12)


@groups
@given(seeds, angles | st.sampled_from([np.pi, np.pi + 1e-9, 4.0]))
def test_exp_is_the_matrix_exponential_and_log_undoes_it(group, seed, angle):
    t = tangent(group, seed, angle)
    x, y, z, a, b, c = {SO3: [0, 0, 0, *t], SE2: [*t[:2], 0, 0, 0, t[2]], SE3: t}[group]
    expected = expm(np.array([[0, -c, b, x], [c, 0, -a, y], [-b, a, 0, z], [0, 0, 0, 0]]))
    assert_allclose(matrix(group, group.exp(t)), expected, atol=1e-13)
    assert_allclose(matrix(group, group.exp(group.log(group.exp(t)))), expected, atol=1e-13)
    if angle < np.pi:
        assert_allclose(group.log(group.exp(t)), t, rtol=1e-12, atol=1e-14)


@groups
@given(seeds, angles)
def test_jacobians_match_finite_differences(group, seed, angle):
    t, steps = tangent(group, seed, angle), 1e-6 * np.eye(group.tangent_size)
    x = group.exp(t)
    numeric = (group.log(group.retract(x, steps)) - group.log(group.retract(x, -steps))).T / 2e-6
    assert_allclose(group.log_jacobian(t), numeric, atol=1e-8)
    conjugated = group.log(group.compose(group.retract(x, steps), group.inverse(x))).T / 1e-6
    assert_allclose(group.adjoint(x), conjugated, atol=1e-8)


@groups
def test_autograd_is_exact_at_zero(group):
    zero = torch.zeros(group.tangent_size, dtype=torch.float64)
    assert_allclose(torch.autograd.functional.jacobian(lambda t: group.log(group.exp(t)), zero), np.eye(len(zero)))


def test_a_negated_quaternion_has_the_same_log():
    q = SO3.exp([0.3, -1.0, 2.0])
    assert_allclose(SO3.log(-q), SO3.log(q))


def test_euler_angles_are_about_fixed_axes():
    assert_allclose(from_euler(np.array([0.3, -0.7, 2.0])), np.roll(transforms3d.euler.euler2quat(0.3, -0.7, 2.0), -1))


def test_a_wrong_size_is_named():
    with pytest.raises(InputError, match="7 numbers"):
        SE3.log(np.zeros(6))


def test_the_nearest_rotation_is_scipys():
    matrices = np.random.default_rng(0).normal(size=(500, 3, 3))
    expected = [Rotation.align_vectors(matrix.T, np.eye(3))[0].as_matrix() for matrix in matrices]
    assert_allclose(rotation_matrices(nearest_quaternions(matrices, False)), expected, atol=1e-7)
