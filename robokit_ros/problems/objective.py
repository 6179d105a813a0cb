"""A user's function as a cost with a gradient, under a robust loss if there is one."""

import copy
from typing import Any, NamedTuple

import numpy as np

from robokit_ros.backends.base import Backend
from robokit_ros.lanes.jit import Array
from robokit_ros.lanes.primitives import sqrt, where
from robokit_ros.lanes.vectors import dot
from robokit_ros.optimizers.losses import SQUARED, apply_loss
from robokit_ros.problems import differences
from robokit_ros.problems.user_function import UserFunction
from robokit_ros.problems.variables import Values, take


class Point(NamedTuple):
    """One row per problem, in the user's units."""

    values: Values
    cost: Array
    gradient: Array  # (B, n)
    matrix: Array  # of a residual: JᵀJ if the objective `is_dense`, and else J
    slopes: Array  # (B, n): the norms of the columns of J

    def take(self, rows: Array) -> "Point":
        return Point(take(self.values, rows), *(field[rows] for field in self[1:]))

    def put(self, rows: Array, part: "Point") -> None:
        for whole, own in zip((*self.values.values(), *self[1:]), (*part.values.values(), *part[1:]), strict=True):
            whole[rows] = own

    def where(self, mask: Array, otherwise: "Point") -> "Point":
        def chosen(own: Any, other: Any) -> Array:
            return where(mask.reshape(-1, *[1] * (own.ndim - 1)), own, other)

        values = {name: chosen(value, otherwise.values[name]) for name, value in self.values.items()}
        return Point(values, *map(chosen, self[1:], otherwise[1:]))


class Objective:
    def __init__(self, function: UserFunction, is_dense: bool) -> None:
        self.function, self.manifold, self.backend = function, function.manifold, function.backend
        self.is_scalar, self.is_dense = function.is_scalar, is_dense and not function.is_scalar
        has_autograd = type(self.backend).autograd_jacobian is not Backend.autograd_jacobian
        self.uses_differences = not (function.has_derivative or has_autograd)
        self.is_rough = False
        self._loss, self._thresholds = SQUARED, self.backend.zeros(len(next(iter(self.manifold.start.values()))), 1)

    def subset(self, rows: Array) -> "Objective":
        other = copy.copy(self)
        other.function, other._thresholds = self.function.subset(rows), self._thresholds[rows]
        other.manifold = other.function.manifold
        return other

    def roughly(self) -> "Objective":
        """With cheaper differences, where they will do to get near the minimum."""
        other = copy.copy(self)
        other.is_rough = self.uses_differences and not self.is_scalar
        return other

    def with_loss(self, loss: int, thresholds: Array) -> "Objective":
        """`thresholds` is the squared residual at which the loss sets in, per problem."""
        other = copy.copy(self)
        other._loss, other._thresholds = loss, self.backend.asarray(thresholds)[:, None]
        return other

    def squares(self, outputs: Array) -> Array:
        """The squared residual of each measurement."""
        return (outputs * outputs).reshape(*outputs.shape[:-1], -1, self.function.measurement_size).sum(-1)

    def weights(self, outputs: Array) -> Array:
        squares = self.squares(outputs)
        return apply_loss(self._loss, squares / self._thresholds, 1.0)[1] + 0.0 * squares

    def costs(self, outputs: Array) -> Array:
        """For outputs with any leading axes."""
        if self.is_scalar:
            return self.backend.asarray(outputs[..., 0] + 0.0)
        if self._loss != SQUARED:
            shares = apply_loss(self._loss, self.squares(outputs) / self._thresholds, 1.0)[0]
            return 0.5 * self._thresholds[:, 0] * shares.sum(-1)
        columns = self.backend.asarray(outputs).reshape(-1, outputs.shape[-1]).T
        return 0.5 * dot(columns, columns).reshape(outputs.shape[:-1])

    def costs_near(self, values: Values, tangents: Array) -> Array:
        """(K, B) for (K, B, n) steps, which the bounds may shorten. Both are on the host."""
        backend, stack = self.backend, self.function.stack_size
        parts = [backend.asarray(tangents[first : first + stack].copy()) for first in range(0, len(tangents), stack)]
        costs = [self.costs(self.function(self.manifold.move(values, part)[0])) for part in parts]
        return np.concatenate([*map(backend.to_numpy, costs)])

    def cost_differences(self, values: Values, costs: Array) -> differences.Differences:
        return differences.calibrate(
            lambda at: self.costs(self.function(at))[..., None], self.manifold, values, costs[:, None]
        )

    def start(self, values: Values) -> tuple[Point, Array]:
        """The point, and on the host the sizes that suit finite differences there."""
        outputs = self.function(values)
        if not self.uses_differences:
            return self.linearize(values, outputs, None), self.backend.to_numpy(self.manifold.extents(values))
        found = differences.calibrate(self.function, self.manifold, values, outputs)
        return self._point(values, outputs, self._on_device(found.jacobian)), found.sizes

    def jacobian(self, values: Values) -> Array:
        """Of the function itself, with no loss."""
        outputs = self.function(values)
        exact = self.function.exact_jacobian(values, outputs)
        if exact is None:
            return self._on_device(differences.calibrate(self.function, self.manifold, values, outputs).jacobian)
        return exact

    def linearize(self, values: Values, outputs: Array, sizes: Array | None) -> Point:
        """`sizes` is for finite differences."""
        if sizes is None:
            return self._point(values, outputs, self.function.exact_jacobian(values, outputs))
        arguments = self.function, self.manifold, values, outputs, sizes
        found = differences.rough_jacobian(*arguments) if self.is_rough else differences.differentiate(*arguments)[0]
        return self._point(values, outputs, self._on_device(found))

    def _on_device(self, jacobian: Array) -> Array:
        return self.backend.asarray(jacobian.swapaxes(1, 2)).swapaxes(1, 2)  # which keeps its layout, with no copy

    def _point(self, values: Values, outputs: Array, jacobian: Any) -> Point:
        xp, costs, residuals = self.backend.xp, self.costs(outputs), self.backend.asarray(outputs)
        if self.is_scalar:
            return Point(values, costs, jacobian[:, 0] + 0.0, jacobian[:, :0], abs(jacobian[:, 0]))
        if self._loss != SQUARED:
            roots = sqrt(self.weights(residuals))[:, :, None] + self.backend.zeros(self.function.measurement_size)
            roots = roots.reshape(residuals.shape)
            residuals, jacobian = roots * residuals, roots[:, :, None] * jacobian
        if not self.is_dense:
            gradient = (residuals[:, None, :] @ jacobian)[:, 0]
            return Point(values, costs, gradient, jacobian, sqrt(xp.einsum("bmn,bmn->bn", jacobian, jacobian)))
        normal, gradient = self.backend.normal_equations(jacobian, residuals)
        return Point(values, costs, gradient, normal, sqrt(xp.einsum("bnn->bn", normal)))

    def normal_product(self, matrix: Array, vectors: Array) -> Array:
        """JᵀJ·v for (B, n) vectors, from a point's `matrix`."""
        product = (matrix @ vectors[:, :, None])[:, :, 0]
        return product if self.is_dense else (product[:, None, :] @ matrix)[:, 0]
