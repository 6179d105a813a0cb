"""The groups on NumPy arrays and torch tensors. The last axis is the element; the others broadcast."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from robokit_ros.errors import InputError
from robokit_ros.lanes.jit import Array
from robokit_ros.lanes.libraries import is_tensor, library_of
from robokit_ros.lie import se2, se3, so3


@dataclass(frozen=True, repr=False)
class Group:
    name: str
    maths: Any  # the module that holds the formulas
    point_size: int

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> str:
        """Copies and pickles refer to the one instance, by its name in this module."""
        return self.name

    @property
    def size(self) -> int:
        return len(self.maths.IDENTITY)

    @property
    def tangent_size(self) -> int:
        return len(self.maths.ZERO_TANGENT)

    def identity(self, *batch_shape: int) -> Array:
        return np.tile(self.maths.IDENTITY, (*batch_shape, 1))

    def compose(self, a: Array, b: Array) -> Array:
        return self._call(self.maths.compose, (a, self.size), (b, self.size))

    def inverse(self, element: Array) -> Array:
        return self._call(self.maths.inverse, (element, self.size))

    def between(self, a: Array, b: Array) -> Array:
        """a⁻¹·b"""
        return self._call(self.maths.between, (a, self.size), (b, self.size))

    def apply(self, element: Array, point: Array) -> Array:
        return self._call(self.maths.apply, (element, self.size), (point, self.point_size))

    def normalize(self, element: Array) -> Array:
        return self._call(self.maths.normalize, (element, self.size))

    def exp(self, tangent: Array) -> Array:
        return self._call(self.maths.exp, (tangent, self.tangent_size))

    def log(self, element: Array) -> Array:
        return self._call(self.maths.log, (element, self.size))

    def retract(self, element: Array, tangent: Array) -> Array:
        """element ⊕ tangent, that is element·Exp(tangent)."""
        return self.normalize(self.compose(element, self.exp(tangent)))

    def log_jacobian(self, tangent: Array) -> Array:
        """The derivative of Log(Exp(tangent) ⊕ δ) at δ = 0."""
        maths = self.maths
        return self._matrix(
            lambda row, at: maths.times_log_jacobian(row, maths.log_jacobian(at)), tangent, self.tangent_size
        )

    def adjoint(self, element: Array) -> Array:
        """The matrix A with element·Exp(δ) = Exp(A·δ)·element."""
        return self._matrix(self.maths.times_inverse_adjoint, self.inverse(element), self.size)

    def _matrix(self, row_times: Callable[..., Any], at: Array, size: int) -> Array:
        at = at if hasattr(at, "shape") else np.asarray(at, float)
        return self._call(row_times, (np.eye(self.tangent_size), self.tangent_size), (at[..., None, :], size))

    def _call(self, formula: Callable[..., Any], *operands: tuple[Array, int]) -> Array:
        like = next((array for array, _ in operands if is_tensor(array)), None)
        library = library_of(like)
        arrays = [library.converted(array, like, as_float=True) for array, _ in operands]
        for array, (_, size) in zip(arrays, operands, strict=True):
            if array.shape[-1:] != (size,):
                raise InputError(f"{self.name} needs {size} numbers on the last axis, got shape {tuple(array.shape)}")
        results = formula(*(tuple(array[..., i] for i in range(array.shape[-1])) for array in arrays))
        return library.xp.stack(library.broadcast(*results), -1)


SO3 = Group("SO3", so3, point_size=3)
SE2 = Group("SE2", se2, point_size=2)
SE3 = Group("SE3", se3, point_size=3)


def spatial(poses: Array) -> Array:
    """NumPy poses as SE(3), from planar ones too."""
    if poses.shape[-1] == SE3.size:
        return poses
    return np.concatenate(
        [poses[..., :2], np.zeros_like(poses[..., 2:]), SO3.exp(poses[..., 2:] * [0.0, 0.0, 1.0])], -1
    )


def from_euler(angles: Array) -> Array:
    """Quaternions from NumPy roll, pitch and yaw about fixed axes."""
    return np.stack(so3.from_euler(*np.moveaxis(angles, -1, 0)), -1)


def rotation_matrices(quaternions: Array) -> Array:
    """(N, 3, 3) from NumPy unit quaternions."""
    return np.ascontiguousarray(np.array(so3.matrix(tuple(quaternions.T))).transpose(2, 0, 1))


def rotations_and_positions(poses: Array) -> tuple[Array, Array]:
    """(N, 3, 3) and (N, 3) from NumPy poses, planar ones too."""
    poses = spatial(poses)
    return rotation_matrices(SO3.normalize(poses[:, 3:])), poses[:, :3].copy()
