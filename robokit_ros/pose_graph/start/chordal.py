"""The chordal estimate: rotations from a linear relaxation, then positions from a linear fit.

Both are systems of 3×3 blocks on the graph's own sparsity, and neither depends on the given poses, except
for those that are fixed or anchor a component.
"""

import functools

from robokit_ros.backends.base import Kernel, SparseFactor
from robokit_ros.lanes.jit import Array, shared
from robokit_ros.lanes.memory import read, write
from robokit_ros.lanes.primitives import sincos, sqrt
from robokit_ros.lie import se3, so3
from robokit_ros.lie.groups import SE3, Group
from robokit_ros.lie.projection import nearest_angle, nearest_quaternion
from robokit_ros.lie.space import Matrix, Numbers, add, inner, row_times, scale, subtract
from robokit_ros.pose_graph.solver.cost import EdgeCosts
from robokit_ros.pose_graph.solver.system import BlockSystem

_ZERO: Numbers = (0.0, 0.0, 0.0)
_AXES: Matrix = ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0))
_NO_ROWS: Matrix = (_ZERO, _ZERO, _ZERO)
_WEAK = 1e-12  # of an edge's largest weight: the least that it gets on any axis, which keeps the systems regular


@shared
def _spatial_parts(row: Array) -> tuple[Numbers, Matrix]:
    pose = se3.normalize(read(row, 0, se3.IDENTITY))
    return pose[:3], so3.matrix(pose[3:])


@shared
def _planar_parts(row: Array) -> tuple[Numbers, Matrix]:
    sine, cosine = sincos(row[2])
    return (row[0], row[1], 0.0), ((cosine, -sine, 0.0), (sine, cosine, 0.0), _AXES[2])


@shared
def _set_spatial_rotation(pose: Array, rows: Array, unknown: int) -> None:
    matrix = read(rows[0, unknown], 0, _ZERO), read(rows[1, unknown], 0, _ZERO), read(rows[2, unknown], 0, _ZERO)
    write(pose, 3, nearest_quaternion(matrix))


@shared
def _set_planar_rotation(pose: Array, rows: Array, unknown: int) -> None:
    pose[2] = nearest_angle((read(rows[0, unknown], 0, _ZERO), _ZERO, _ZERO))


@shared
def _times(matrix: Matrix, vector: Numbers) -> Numbers:
    return (inner(matrix[0], vector), inner(matrix[1], vector), inner(matrix[2], vector))


@shared
def _block_weight(roots: Array, edge: int, first: int, end: int, row_shape: Numbers) -> float:
    """The root of the harmonic mean of an edge's information on these axes, which a weak axis keeps small."""
    size = len(row_shape)
    largest = reciprocals = 0.0
    for axis in range(size):
        information = 1e-300
        for k in range(size):
            information += read(roots, (edge * size + k) * size + axis, (0,))[0] ** 2
        largest = max(largest, information)
        if first <= axis < end:
            reciprocals += 1.0 / information
    return sqrt(max((end - first) / reciprocals, _WEAK * largest))


@functools.cache
def _kernels(group: Group) -> tuple[Kernel, Kernel, Kernel]:
    point_size, size, row_shape = group.point_size, group.tangent_size, group.maths.ZERO_TANGENT
    rotation_rows = 3 if group is SE3 else 1
    parts, set_rotation = (
        (_spatial_parts, _set_spatial_rotation) if group is SE3 else (_planar_parts, _set_planar_rotation)
    )

    @shared
    def relax_rotation(
        edge: int,
        poses: Array,
        is_known: Array,
        measures_pose: Array,
        is_link: Array,
        ends: Array,
        measurements: Array,
        roots: Array,
        residuals: Array,
        jacobians: Array,
    ) -> None:
        """Each row x of a rotation matrix obeys x_j = Rᵀ·x_i. Unknown rows start at zero."""
        weight, rotation = 0.0, _AXES
        if measures_pose[edge]:
            weight = _block_weight(roots, edge, point_size, size, row_shape)
            rotation = parts(measurements[edge])[1]
        for k in range(3):
            write(jacobians, 18 * edge + 3 * k, scale(-weight, (rotation[0][k], rotation[1][k], rotation[2][k])))
            write(jacobians, 18 * edge + 9 + 3 * k, scale(weight, _AXES[k]))
        start = end = _NO_ROWS
        if not is_link[edge]:
            start = _AXES
        elif is_known[ends[edge, 0]]:
            start = parts(poses[ends[edge, 0]])[1]
        if is_known[ends[edge, 1]]:
            end = parts(poses[ends[edge, 1]])[1]
        for k in range(rotation_rows):
            write(residuals, 3 * (k * len(ends) + edge), scale(weight, subtract(end[k], row_times(start[k], rotation))))

    @shared
    def project_rotation(unknown: int, unknown_poses: Array, is_known: Array, rows: Array, poses: Array) -> None:
        if not is_known[unknown_poses[unknown]]:
            set_rotation(poses[unknown_poses[unknown]], rows, unknown)

    @shared
    def fit_position(
        edge: int,
        poses: Array,
        is_known: Array,
        measures_pose: Array,
        is_link: Array,
        ends: Array,
        measurements: Array,
        roots: Array,
        residuals: Array,
        jacobians: Array,
    ) -> None:
        """With the rotations held, p_j − p_i = R_i·t is linear."""
        weight, error = 0.0, _ZERO
        if measures_pose[edge]:
            weight = _block_weight(roots, edge, 0, point_size, row_shape)
            origin, frame = parts(poses[ends[edge, 0]]) if is_link[edge] else (_ZERO, _AXES)
            error = subtract(parts(poses[ends[edge, 1]])[0], add(origin, _times(frame, parts(measurements[edge])[0])))
        write(residuals[0, edge], 0, scale(weight, error))
        for k in range(3):
            write(jacobians, 18 * edge + 3 * k, scale(-weight, _AXES[k]))
            write(jacobians, 18 * edge + 9 + 3 * k, scale(weight, _AXES[k]))

    return relax_rotation, project_rotation, fit_position


def chordal_poses(system: BlockSystem, edges: EdgeCosts, solver: SparseFactor, guesses: Array) -> Array:
    """`solver` is for blocks of 3."""
    layout, backend = system.layout, system.backend
    group, count = layout.group, len(layout.kinds)
    relax_rotation, project_rotation, fit_position = _kernels(group)
    unknown_poses = system.integers(layout.unknown_poses)

    # A loose component is held at its first pose, and left to `alignment`.
    is_known, diagonal = layout.unknown_of < 0, backend.zeros(system.unknown_count, 3)
    if len(layout.loose_roots):
        is_known[layout.loose_roots] = True
        diagonal[system.integers(layout.unknown_of[layout.loose_roots])] = 1e30
    poses, known = guesses + 0.0, backend.asarray(is_known, "uint8")
    residuals, jacobians = backend.empty(3 if group is SE3 else 1, count, 3), backend.empty(count, 2, 3, 3)
    roles = backend.asarray(layout.measures_pose, "uint8"), backend.asarray(layout.is_link, "uint8")
    tables = (poses, known, *roles, edges.ends, edges.measurements, edges.roots, residuals, jacobians)

    backend.for_each(relax_rotation, count, *tables)
    solver.factor(jacobians, diagonal)
    rows = backend.xp.stack([-solver.solve(system.times_transpose(jacobians, residual)) for residual in residuals])
    backend.for_each(project_rotation, system.unknown_count, unknown_poses, known, rows, poses)

    backend.for_each(fit_position, count, *tables)
    solver.factor(jacobians, diagonal)
    shifts = solver.solve(system.times_transpose(jacobians, residuals[0]))
    poses[unknown_poses, : group.point_size] -= shifts[:, : group.point_size]
    return poses
