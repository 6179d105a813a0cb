"""BFGS: the inverse Hessian as a dense matrix."""

from typing import NamedTuple

from robokit_ros.lanes.jit import Mask, Value, Vector, shared
from robokit_ros.lanes.memory import take_matrix, take_vector
from robokit_ros.lanes.primitives import where
from robokit_ros.lanes.vectors import (
    add_scaled,
    add_symmetric_outer,
    dot,
    identity_where,
    set_product,
    set_scaled,
    zero_where,
)
from robokit_ros.optimizers.interface import AnyProblem
from robokit_ros.optimizers.quasi_newton import quasi_newton_step
from robokit_ros.optimizers.state import Settings, State


class BFGS(NamedTuple):
    direction: Vector
    change: Vector
    product: Vector
    inverse_hessian: Vector
    is_updated: Vector  # one flag

    def step(self, problem: AnyProblem, state: State, settings: Settings) -> State:
        return quasi_newton_step(self, problem, state, settings)

    def has_history(self) -> Mask:
        return self.is_updated[0] > 0.0

    def forget(self, mask: Mask) -> None:
        zero_where(self.is_updated, mask)
        identity_where(self.inverse_hessian, mask)

    def apply_inverse_hessian(self, problem: AnyProblem, settings: Settings) -> None:
        set_product(self.product, self.inverse_hessian, self.direction)
        set_scaled(self.direction, 1.0, self.product)

    def remember(self, problem: AnyProblem, weight: Value, mask: Mask) -> None:
        """V·A·Vᵀ + ρ·s·sᵀ, expanded to A + s·uᵀ + u·sᵀ with u = ½ρ(1 + ρ·yᵀAy)·s − ρ·Ay."""
        u = self.product
        set_product(u, self.inverse_hessian, self.change)
        along_step = 0.5 * weight * (1.0 + weight * dot(self.change, u))
        set_scaled(u, -weight, u)
        add_scaled(u, along_step, problem.step)
        zero_where(u, ~mask)
        add_symmetric_outer(self.inverse_hessian, problem.step, u)
        self.is_updated[0] = where(mask, 1.0, self.is_updated[0])


@shared
def create(space: Vector, size: int, settings: Settings) -> BFGS:
    direction, space = take_vector(space, size)
    change, space = take_vector(space, size)
    product, space = take_vector(space, size)
    inverse_hessian, space = take_matrix(space, size, size)
    return BFGS(direction, change, product, inverse_hessian, take_vector(space, 1)[0])
