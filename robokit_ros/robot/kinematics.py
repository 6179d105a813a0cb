"""Forward kinematics and Jacobian columns over the tables of `Chains`."""

from robokit_ros.lanes.jit import Array, Value, shared
from robokit_ros.lanes.memory import read, write
from robokit_ros.lanes.primitives import sincos
from robokit_ros.lie import se3
from robokit_ros.lie.space import Numbers, add, cross, scale, subtract, zero_vector
from robokit_ros.robot.chains import PRISMATIC, REVOLUTE, TIP

_GEOMETRY_ROW = (0,) * 9
_STRUCTURE_ROW = (0,) * 3


@shared
def segment_structure(structure: Array, segment: int) -> tuple[int, ...]:
    """The kind, the variable, and whether that variable came earlier in the chain."""
    return read(structure, 3 * segment, _STRUCTURE_ROW)


@shared
def z_axis(q: Numbers) -> Numbers:
    x, y = q[0] + q[0], q[1] + q[1]
    return (x * q[2] + y * q[3], y * q[2] - x * q[3], 1.0 - x * q[0] - y * q[1])


@shared
def advance(pose: Numbers, geometry: Array, segment: int, kind: int, position: Value) -> Numbers:
    """The pose after one more segment, whose variable is at `position`."""
    row = read(geometry, 9 * segment, _GEOMETRY_ROW)
    pose = se3.compose(pose, row[:7])
    if kind == REVOLUTE:
        s, c = sincos(0.5 * (position * row[7] + row[8]))
        x, y, z, w = pose[3:]
        return pose[:3] + (x * c + y * s, y * c - x * s, z * c + w * s, w * c - z * s)
    if kind == PRISMATIC:
        return add(pose[:3], scale(position * row[7] + row[8], z_axis(pose[3:]))) + pose[3:]
    return pose


@shared
def twist(frame: Numbers, point: Numbers, geometry: Array, segment: int, kind: int) -> tuple[Numbers, Numbers]:
    """The linear velocity of `point` and the angular velocity, per unit speed of a segment's variable."""
    axis = scale(read(geometry, 9 * segment + 7, (0,))[0], z_axis(frame[3:]))
    if kind == REVOLUTE:
        return cross(axis, subtract(point, frame[:3])), axis
    return axis, zero_vector(axis[0])


@shared
def forward_kernel(
    item: int, positions: Array, geometry: Array, structure: Array, poses: Array, jacobians: Array
) -> None:
    """Fill (B, tips, 7) poses and, unless it is empty, add to (B, tips, dof, 6) Jacobians in the base frame."""
    pose, tip, first = se3.IDENTITY, 0, 0
    for last in range(len(structure)):
        kind, variable, _ = segment_structure(structure, last)
        pose = advance(pose, geometry, last, kind, 0.0 if kind == TIP else positions[item, variable])
        if kind != TIP:
            continue
        write(poses[item, tip], 0, pose)
        frame = se3.IDENTITY
        for segment in range(first, last if len(jacobians) else first):
            kind, variable, _ = segment_structure(structure, segment)
            frame = advance(frame, geometry, segment, kind, positions[item, variable])
            linear, angular = twist(frame, pose[:3], geometry, segment, kind)
            column = read(jacobians[item, tip, variable], 0, se3.ZERO_TANGENT)
            write(jacobians[item, tip, variable], 0, add(column[:3], linear) + add(column[3:], angular))
        pose, tip, first = se3.IDENTITY, tip + 1, last + 1
