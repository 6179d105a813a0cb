"""A user's function as a problem in arrays (see `optimizers.interface`)."""

from typing import Any

from robokit_ros.backends.registry import dense_backend
from robokit_ros.lanes.jit import Array, Mask, Value, Vector
from robokit_ros.lanes.primitives import where
from robokit_ros.lanes.vectors import dot, largest_magnitude
from robokit_ros.linear.conjugate_gradient import conjugate_gradient
from robokit_ros.optimizers.driver import ArrayProblem
from robokit_ros.optimizers.interface import freedom
from robokit_ros.optimizers.options import SolverOptions
from robokit_ros.optimizers.watch import Watch
from robokit_ros.problems.user_function import UserFunction
from robokit_ros.problems.variables import Manifold, Values


class DenseProblem(ArrayProblem):
    can_narrow = True

    def __init__(
        self, function: UserFunction, manifold: Manifold, batch_size: int, options: SolverOptions, watch: Watch
    ) -> None:
        super().__init__(manifold.backend, manifold.size, batch_size)
        self._function, self._manifold, self._options, self._watch = function, manifold, options, watch
        self.values = self._candidate = manifold.start
        self._jacobian: Array | None = None
        self._all_values = {name: value + 0.0 for name, value in self.values.items()}
        self._rows = self.backend.asarray(range(batch_size), "int64")

    def all_values(self) -> Values:
        """The current points, including those of the problems that were dropped."""
        for name, value in self.values.items():
            self._all_values[name][self._rows] = value
        return self._all_values

    def narrow(self, rows: Array) -> None:
        self.all_values()
        super().narrow(rows)
        self._rows, self.values = self._rows[rows], {name: value[rows] for name, value in self.values.items()}
        self._jacobian = None if self._jacobian is None else self._jacobian[rows]
        self._function.narrow(rows)

    def move(self, direction: Vector, size: Value) -> Mask:
        wanted = size * direction
        if not self._manifold.bounds:
            self._candidate, self.step = self._manifold.retract(self.values, wanted.T), wanted
            return self.nowhere
        self._candidate, taken = self._manifold.move(self.values, wanted.T + 0.0)
        self.step = self.backend.asarray(taken.T)
        return (self.step != wanted).any(0)

    def evaluate(self) -> Value:
        self._outputs = self._function(self._candidate)
        return self._costs(self._outputs)

    def sample_line(self, direction: Vector, sizes: Any, index: int) -> tuple[Value, Value]:
        """All sizes are tried at once, or in a large batch as many as one call holds."""
        row = index % self._function.stack_size
        if row == 0:
            stack = self.backend.asarray(sizes[index : index + self._function.stack_size])
            candidates, steps = self._manifold.move(self.values, stack[:, None, None] * direction.T)
            outputs = self._function(candidates)
            self._line = self._costs(outputs.reshape(-1, outputs.shape[-1])).reshape(len(stack), -1), steps
        costs, steps = self._line
        return costs[row], dot(self.gradient, steps[row].T)

    def _costs(self, outputs: Array) -> Value:
        return outputs[:, 0] + 0.0 if self._function.is_scalar else 0.5 * dot(outputs.T, outputs.T)

    def differentiate(self) -> None:
        jacobian = self._candidate_jacobian = self.backend.asarray(
            self._function.jacobian(self._candidate, self._outputs)
        )
        gradient = jacobian if self._function.is_scalar else self.backend.asarray(self._outputs)[:, None, :] @ jacobian
        self.candidate_gradient = self.backend.asarray(gradient[:, 0].T)

    def accept(self, mask: Mask) -> None:
        self.values = {name: where(mask[:, None], self._candidate[name], old) for name, old in self.values.items()}
        self.gradient = where(mask, self.candidate_gradient, self.gradient)
        if self._options.optimizer == "lm":
            old = 0.0 if self._jacobian is None else self._jacobian
            self._jacobian = where(mask[:, None, None], self._candidate_jacobian, old)
        for name, bounds in self._manifold.bounds.items():
            rows = self._manifold.slices[name]
            self.free[rows] = freedom(self.values[name], self.gradient[rows].T, *bounds).T

    def solve_damped(self, damping: Value, direction: Vector) -> Mask:
        if self._jacobian is None:  # a GPU is not asked whether any problem takes a step, so this may be the start
            return self.nowhere
        jacobian, descent = self._jacobian, -self.gradient * self.free
        if self._manifold.bounds:
            jacobian = self.backend.asarray(jacobian * self.free.T[:, None, :])
        if self._options.linear_solver == "cg":
            diagonal = (jacobian * jacobian).sum(1).T + damping

            def multiply(vector: Vector) -> Vector:
                return (self._image(jacobian, vector)[:, None, :] @ jacobian)[:, 0].T + damping * vector

            limits = (self._options.cg_tolerance, self._options.cg_max_iterations, self._watch.interruption)
            direction[...], is_exact = conjugate_gradient(multiply, lambda vector: vector / diagonal, descent, *limits)
            return is_exact
        solver = dense_backend(self._options.linear_solver, self.backend)
        jacobian = solver.asarray(jacobian)
        normal = jacobian.swapaxes(1, 2) @ jacobian
        normal.reshape(self.batch_size, -1)[:, :: self.size + 1] += solver.asarray(damping)[:, None]
        direction[...] = self.backend.asarray(solver.solve_dense(normal, solver.asarray(descent.T))).T
        return ~self.nowhere

    def _image(self, jacobian: Array, vector: Vector) -> Array:
        return (jacobian @ self.backend.asarray(vector.T)[:, :, None])[:, :, 0]

    def squared_image(self) -> Value:
        if self._jacobian is None:
            return self.backend.zeros(self.batch_size)
        image = self._image(self._jacobian, self.step).T
        return dot(image, image)

    def relative_step(self) -> Value:
        return largest_magnitude(self.step / self._manifold.scales(self.values).T)
