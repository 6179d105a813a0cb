"""Matrix-free preconditioned conjugate gradient, one system per problem."""

from collections.abc import Callable

from robokit_ros.lanes.jit import Mask, Vector
from robokit_ros.lanes.primitives import any_left, full_like, where
from robokit_ros.lanes.vectors import add_scaled, dot

Operator = Callable[[Vector], Vector]


def conjugate_gradient(
    multiply: Operator,
    precondition: Operator,
    right_side: Vector,
    tolerance: float,
    max_iterations: int,
    is_interrupted: Callable[[], object],
) -> tuple[Vector, Mask]:
    """The solution, and where the residual fell to `tolerance` times its start."""
    solution, residual = full_like(right_side, 0.0), right_side + 0.0
    goal = tolerance**2 * dot(residual, residual)
    direction = precondition(residual)
    alignment = dot(residual, direction)
    for iteration in range(max_iterations):
        running = dot(residual, residual) > goal
        if not any_left(running, iteration) or is_interrupted():
            break
        image = multiply(direction)
        size = where(running, alignment / dot(direction, image), 0.0)
        add_scaled(solution, size, direction)
        add_scaled(residual, -size, image)
        preconditioned = precondition(residual)
        previous, alignment = alignment, dot(residual, preconditioned)
        direction = preconditioned + where(running, alignment / previous, 0.0) * direction
    return solution, dot(residual, residual) <= goal
