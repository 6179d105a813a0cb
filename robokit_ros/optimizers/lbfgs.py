"""L-BFGS: the inverse Hessian as its newest pairs."""

from typing import NamedTuple

from robokit_ros.lanes.jit import Mask, Value, Vector, shared
from robokit_ros.lanes.memory import take_matrix, take_vector
from robokit_ros.lanes.primitives import any_of, full_like, where
from robokit_ros.lanes.vectors import add_scaled, copy_where, dot, zero_where
from robokit_ros.optimizers.interface import AnyProblem, precondition
from robokit_ros.optimizers.quasi_newton import quasi_newton_step
from robokit_ros.optimizers.state import Settings, State


class LBFGS(NamedTuple):
    direction: Vector
    change: Vector
    steps: Vector  # one row per pair, newest first
    changes: Vector
    weights: Vector  # 1/yᵀs; zero marks an empty slot, which then adds nothing
    coefficients: Vector

    def step(self, problem: AnyProblem, state: State, settings: Settings) -> State:
        return quasi_newton_step(self, problem, state, settings)

    def has_history(self) -> Mask:
        return self.weights[0] > 0.0

    def forget(self, mask: Mask) -> None:
        zero_where(self.weights, mask)

    def apply_inverse_hessian(self, problem: AnyProblem, settings: Settings) -> None:
        """The two-loop recursion."""
        pairs = _slots_in_use(self.weights)
        for k in range(pairs):
            self.coefficients[k] = self.weights[k] * dot(self.steps[k], self.direction)
            add_scaled(self.direction, -self.coefficients[k], self.changes[k])
        gamma = full_like(self.weights[0], settings.gamma)
        if settings.adaptive_scaling:
            newest = 1.0 / (self.weights[0] * dot(self.changes[0], self.changes[0]))
            gamma = where(self.weights[0] > 0.0, newest, gamma)
        precondition(problem, self.direction, gamma)
        for k in range(pairs - 1, -1, -1):
            correction = self.coefficients[k] - self.weights[k] * dot(self.changes[k], self.direction)
            add_scaled(self.direction, correction, self.steps[k])

    def remember(self, problem: AnyProblem, weight: Value, mask: Mask) -> None:
        for k in range(min(_slots_in_use(self.weights), len(self.weights) - 1), 0, -1):
            copy_where(self.steps[k], mask, self.steps[k - 1])
            copy_where(self.changes[k], mask, self.changes[k - 1])
            self.weights[k] = where(mask, self.weights[k - 1], self.weights[k])
        copy_where(self.steps[0], mask, problem.step)
        copy_where(self.changes[0], mask, self.change)
        self.weights[0] = where(mask, weight, self.weights[0])


@shared
def _slots_in_use(weights: Vector) -> int:
    count = 0
    while count < len(weights) and any_of(weights[count] > 0.0):
        count += 1
    return count


@shared
def create(space: Vector, size: int, settings: Settings) -> LBFGS:
    pairs = int(settings.history_size)
    direction, space = take_vector(space, size)
    change, space = take_vector(space, size)
    steps, space = take_matrix(space, pairs, size)
    changes, space = take_matrix(space, pairs, size)
    weights, space = take_vector(space, pairs)
    return LBFGS(direction, change, steps, changes, weights, take_vector(space, pairs)[0])
