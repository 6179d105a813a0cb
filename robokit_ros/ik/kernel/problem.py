"""IK as a problem in lanes (see `optimizers.interface`).

Each tip has six residuals in its target's frame: the position, and twice the vector part of the orientation's
quaternion. A free axis has weight zero; with one free rotation the other two then measure exactly the tilt of
that axis, whatever the spin about it.
"""

from typing import Any, NamedTuple

from robokit_ros.lanes.jit import Array, Mask, Value, Vector, shared
from robokit_ros.lanes.memory import read, take_matrix, take_vector, write
from robokit_ros.lanes.primitives import clip, full_like, where
from robokit_ros.lanes.vectors import copy_where, dot, largest_magnitude, set_scaled
from robokit_ros.lie import se3
from robokit_ros.lie.space import Numbers, add, cross, inner, scale, zero_vector
from robokit_ros.linear.dense import cholesky_solve
from robokit_ros.optimizers.interface import evaluate, freedom, move
from robokit_ros.robot.chains import TIP
from robokit_ros.robot.kinematics import advance, segment_structure, twist

ROTATION_WEIGHT = 0.3  # metres per radian in the cost; near an arm's lever, which takes the fewest steps
GOAL_COLUMNS = 10  # per tip: six weights, then the centre and radius of its reach


class IKProblem(NamedTuple):
    geometry: Array
    structure: Array
    goals: Array
    inverse_targets: Vector
    lower: Vector
    upper: Vector
    squared_tolerances: Vector  # of a tip's position and weighted orientation residual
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
        pose, tip = read(self.inverse_targets, 0, se3.IDENTITY), 0
        for segment in range(len(self.structure)):
            kind, variable, _ = segment_structure(self.structure, segment)
            pose = advance(pose, self.geometry, segment, kind, self.candidate[variable])
            write(self.frames, 7 * segment, pose)
            if kind == TIP:
                error = pose[:3] + scale(_quaternion_scale(pose), pose[3:6])
                write(self.candidate_residual, 6 * tip, _weighted(error, self.goals, tip))
                tip += 1
                if 7 * tip < len(self.inverse_targets):
                    pose = read(self.inverse_targets, 7 * tip, se3.IDENTITY)
        return 0.5 * dot(self.candidate_residual, self.candidate_residual)

    def differentiate(self) -> None:
        first = tip = 0
        for last in range(len(self.structure)):
            if segment_structure(self.structure, last)[0] == TIP:
                _differentiate_chain(self, tip, first, last)
                tip, first = tip + 1, last + 1
        if len(self.residual) == 6:
            _set_candidate_gradient(self, 6)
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
        position, orientation = squared_errors(self.residual)
        return (position <= self.squared_tolerances[0]) & (orientation <= self.squared_tolerances[1])

    def solve_damped(self, damping: Value, direction: Vector) -> Mask:
        if len(self.residual) == 6:  # a constant lets the compiler unroll the one-tip case
            _solve_damped(self, damping, direction, 6)
        else:
            _solve_damped(self, damping, direction, len(self.residual))
        return damping > 0.0

    def squared_image(self) -> Value:
        total = full_like(self.step[0], 0.0)
        for offset in range(0, len(self.residual), 6):
            linear = angular = zero_vector(total)
            for i in range(len(self.step)):
                column = read(self.jacobian[i], offset, se3.ZERO_TANGENT)
                linear = add(linear, scale(self.step[i], column[:3]))
                angular = add(angular, scale(self.step[i], column[3:]))
            total += inner(linear, linear) + inner(angular, angular)
        return total

    def relative_step(self) -> Value:
        return largest_magnitude(self.step)

    def precondition(self, vector: Vector, gamma: Value) -> None:
        set_scaled(vector, gamma, vector)

    def sample_line(self, direction: Vector, sizes: Any, index: int) -> tuple[Value, Value]:
        move(self, direction, full_like(direction[0], sizes[index]))
        return evaluate(self), dot(self.gradient, self.step)


@shared
def squared_errors(residual: Vector) -> tuple[Value, Value]:
    """The worst tip's position and weighted orientation residual."""
    position = orientation = full_like(residual[0], 0.0)
    for offset in range(0, len(residual), 6):
        r = read(residual, offset, se3.ZERO_TANGENT)
        linear, angular = inner(r[:3], r[:3]), inner(r[3:], r[3:])
        position = where(linear <= position, position, linear)
        orientation = where(angular <= orientation, orientation, angular)
    return position, orientation


@shared
def _quaternion_scale(pose: Numbers) -> Value:
    return where(pose[6] < 0.0, -2.0, 2.0)


@shared
def _weighted(v: Numbers, goals: Array, tip: int) -> Numbers:
    w = read(goals, GOAL_COLUMNS * tip, se3.ZERO_TANGENT)
    return (w[0] * v[0], w[1] * v[1], w[2] * v[2], w[3] * v[3], w[4] * v[4], w[5] * v[5])


@shared
def _differentiate_chain(problem: IKProblem, tip: int, first: int, last: int) -> None:
    end = read(problem.frames, 7 * last, se3.IDENTITY)
    sign = 0.5 * _quaternion_scale(end)
    vector, scalar = scale(sign, end[3:6]), sign * end[6]
    for segment in range(first, last):
        kind, variable, is_repeat = segment_structure(problem.structure, segment)
        frame = read(problem.frames, 7 * segment, se3.IDENTITY)
        linear, angular = twist(frame, end[:3], problem.geometry, segment, kind)
        column = _weighted(linear + add(scale(scalar, angular), cross(angular, vector)), problem.goals, tip)
        if is_repeat:
            earlier = read(problem.candidate_jacobian[variable], 6 * tip, se3.ZERO_TANGENT)
            column = add(column[:3], earlier[:3]) + add(column[3:], earlier[3:])
        write(problem.candidate_jacobian[variable], 6 * tip, column)


@shared
def _set_candidate_gradient(problem: IKProblem, rows: int) -> None:
    for i in range(len(problem.step)):
        problem.candidate_gradient[i] = dot(
            take_vector(problem.candidate_residual, rows)[0], problem.candidate_jacobian[i]
        )


@shared
def _solve_damped(problem: IKProblem, damping: Value, direction: Vector, rows: int) -> None:
    """δ = −Jᵀ(JJᵀ + λI)⁻¹r, which is the same step from a system of six rows per tip."""
    gram, _ = take_matrix(problem.gram, rows, rows)
    multipliers, _ = take_vector(problem.multipliers, rows)
    for row in range(rows):
        for offset in range(0, row + 1, 6):
            linear = angular = zero_vector(damping)
            for i in range(len(direction)):
                entry = problem.jacobian[i][row] * problem.free[i]
                column = read(problem.jacobian[i], offset, se3.ZERO_TANGENT)
                linear, angular = add(linear, scale(entry, column[:3])), add(angular, scale(entry, column[3:]))
            write(gram[row], offset, linear)
            if row >= offset + 3:
                write(gram[row], offset + 3, angular)
        gram[row][row] = gram[row][row] + damping
        multipliers[row] = -problem.residual[row]
    cholesky_solve(gram, multipliers, rows)
    for i in range(len(direction)):
        direction[i] = problem.free[i] * dot(multipliers, problem.jacobian[i])


def memory_rows(dof: int, tips: int, segments: int) -> int:
    return 7 * tips + 2 + 8 * dof + 18 * tips + 12 * tips * dof + 7 * segments + 36 * tips * tips


@shared
def create(space: Vector, geometry: Array, structure: Array, goals: Array, dof: int) -> tuple[IKProblem, Vector]:
    rows = 6 * len(goals)
    inverse_targets, space = take_vector(space, 7 * len(goals))
    squared_tolerances, space = take_vector(space, 2)
    joints, space = take_matrix(space, 8, dof)
    residuals, space = take_matrix(space, 3, rows)
    jacobian, space = take_matrix(space, dof, rows)
    candidate_jacobian, space = take_matrix(space, dof, rows)
    frames, space = take_vector(space, 7 * len(structure))
    gram, space = take_vector(space, rows * rows)
    problem = IKProblem(
        geometry,
        structure,
        goals,
        inverse_targets,
        lower=joints[0],
        upper=joints[1],
        squared_tolerances=squared_tolerances,
        positions=joints[2],
        candidate=joints[3],
        step=joints[4],
        free=joints[5],
        gradient=joints[6],
        candidate_gradient=joints[7],
        residual=residuals[0],
        candidate_residual=residuals[1],
        jacobian=jacobian,
        candidate_jacobian=candidate_jacobian,
        frames=frames,
        gram=gram,
        multipliers=residuals[2],
    )
    return problem, space
