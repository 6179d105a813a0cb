"""IK as a problem in lanes (see `optimizers.interface`): the joints within their bounds, and a goal's least squares."""

from typing import Any, NamedTuple

from robokit_ros.ik.goals.interface import AnyGoal, is_met, root_of, set_jacobian, set_residual
from robokit_ros.lanes.jit import Mask, Value, Vector, shared
from robokit_ros.lanes.memory import read, take_matrix, take_vector, write
from robokit_ros.lanes.primitives import clip, full_like, where
from robokit_ros.lanes.vectors import copy_where, dot, largest_magnitude, set_scaled
from robokit_ros.lie.space import add, inner, scale, zero_vector
from robokit_ros.linear.dense import cholesky_solve
from robokit_ros.optimizers.interface import evaluate, freedom, move
from robokit_ros.robot.kinematics import POSE_SIZE, Tree, walk

_BLOCK = 6  # rows that are summed side by side in registers; the residual is padded with zeros to whole blocks
_BLOCK_SHAPE = (0,) * _BLOCK


class IKProblem(NamedTuple):
    tree: Tree
    goal: AnyGoal
    lower: Vector
    upper: Vector
    positions: Vector
    candidate: Vector
    step: Vector
    free: Vector
    gradient: Vector
    candidate_gradient: Vector
    residual: Vector
    candidate_residual: Vector
    jacobian: Vector  # one row per variable
    candidate_jacobian: Vector
    frames: Vector
    gram: Vector
    multipliers: Vector

    def move(self, direction: Vector, size: Value) -> Mask:
        excess = full_like(size, 0.0)
        for i in range(len(direction)):
            wanted = self.positions[i] + size * direction[i]
            reached = clip(wanted, self.lower[i], self.upper[i])
            self.candidate[i], self.step[i] = reached, reached - self.positions[i]
            excess += abs(wanted - reached)
        return excess > 0.0

    def evaluate(self) -> Value:
        walk(self.tree, root_of(self.goal), self.candidate, self.frames)
        set_residual(self.goal, self.frames, self.candidate_residual)
        return 0.5 * dot(self.candidate_residual, self.candidate_residual)

    def differentiate(self) -> None:
        set_jacobian(self.goal, self.tree, self.frames, self.candidate_jacobian)
        if len(self.residual) == _BLOCK:  # a constant lets the compiler unroll the one-tip case
            _set_candidate_gradient(self, _BLOCK)
        else:
            _set_candidate_gradient(self, len(self.residual))

    def accept(self, mask: Mask) -> None:
        copy_where(self.residual, mask, self.candidate_residual)
        for i in range(len(self.positions)):
            position = where(mask, self.candidate[i], self.positions[i])
            gradient = where(mask, self.candidate_gradient[i], self.gradient[i])
            self.positions[i], self.gradient[i] = position, gradient
            self.free[i] = freedom(position, gradient, self.lower[i], self.upper[i])
            copy_where(self.jacobian[i], mask, self.candidate_jacobian[i])

    def is_solved(self, cost: Value, moved: Mask) -> Mask:
        return is_met(self.goal, self.residual)

    def solve_damped(self, damping: Value, direction: Vector) -> Mask:
        if len(self.residual) == _BLOCK:
            _solve_damped(self, damping, direction, _BLOCK)
        else:
            _solve_damped(self, damping, direction, len(self.residual))
        return damping > 0.0

    def squared_image(self) -> Value:
        total = full_like(self.step[0], 0.0)
        for offset in range(0, len(self.residual), _BLOCK):
            front = back = zero_vector(total)
            for i in range(len(self.step)):
                column = read(self.jacobian[i], offset, _BLOCK_SHAPE)
                front = add(front, scale(self.step[i], column[:3]))
                back = add(back, scale(self.step[i], column[3:]))
            total += inner(front, front) + inner(back, back)
        return total

    def relative_step(self) -> Value:
        return largest_magnitude(self.step)

    def precondition(self, vector: Vector, gamma: Value) -> None:
        set_scaled(vector, gamma, vector)

    def sample_line(self, direction: Vector, sizes: Any, index: int) -> tuple[Value, Value]:
        move(self, direction, full_like(direction[0], sizes[index]))
        return evaluate(self), dot(self.gradient, self.step)


@shared
def _set_candidate_gradient(problem: IKProblem, rows: int) -> None:
    for i in range(len(problem.step)):
        problem.candidate_gradient[i] = dot(
            take_vector(problem.candidate_residual, rows)[0], problem.candidate_jacobian[i]
        )


@shared
def _solve_damped(problem: IKProblem, damping: Value, direction: Vector, rows: int) -> None:
    """δ = −Jᵀ(JJᵀ + λI)⁻¹r, which is the same step from a system as small as the residual."""
    gram, _ = take_matrix(problem.gram, rows, rows)
    multipliers, _ = take_vector(problem.multipliers, rows)
    for row in range(rows):
        for offset in range(0, row + 1, _BLOCK):
            front = back = zero_vector(damping)
            for i in range(len(direction)):
                entry = problem.jacobian[i][row] * problem.free[i]
                column = read(problem.jacobian[i], offset, _BLOCK_SHAPE)
                front, back = add(front, scale(entry, column[:3])), add(back, scale(entry, column[3:]))
            write(gram[row], offset, front)
            if row >= offset + 3:
                write(gram[row], offset + 3, back)
        gram[row][row] = gram[row][row] + damping
        multipliers[row] = -problem.residual[row]
    cholesky_solve(gram, multipliers, rows)
    for i in range(len(direction)):
        direction[i] = problem.free[i] * dot(multipliers, problem.jacobian[i])


@shared
def take_problem(space: Vector, tree: Tree, goal: AnyGoal, dof: int, goal_rows: int) -> tuple[IKProblem, Vector]:
    rows = goal_rows + -goal_rows % _BLOCK
    lower, space = take_vector(space, dof)
    upper, space = take_vector(space, dof)
    positions, space = take_vector(space, dof)
    candidate, space = take_vector(space, dof)
    step, space = take_vector(space, dof)
    free, space = take_vector(space, dof)
    gradient, space = take_vector(space, dof)
    candidate_gradient, space = take_vector(space, dof)
    residual, space = take_vector(space, rows)
    candidate_residual, space = take_vector(space, rows)
    jacobian, space = take_matrix(space, dof, rows)
    candidate_jacobian, space = take_matrix(space, dof, rows)
    frames, space = take_vector(space, POSE_SIZE * len(tree.structure))
    gram, space = take_vector(space, rows * rows)
    multipliers, space = take_vector(space, rows)
    joints = (lower, upper, positions, candidate, step, free, gradient, candidate_gradient)
    linearization = (residual, candidate_residual, jacobian, candidate_jacobian, frames, gram, multipliers)
    return IKProblem(*((tree, goal) + joints + linearization)), space
