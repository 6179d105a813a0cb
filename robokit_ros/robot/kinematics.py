"""Forward kinematics and Jacobian columns of a tree of segments, on lanes."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from robokit_ros.lanes.jit import Array, Vector, shared
from robokit_ros.lanes.memory import read_row, shape_of, write_row
from robokit_ros.lanes.primitives import sincos
from robokit_ros.lie import se3
from robokit_ros.lie.space import Numbers, add, cross, scale, subtract, zero_vector
from robokit_ros.robot.chains import FIXED, REVOLUTE, Chains, Segment

ROOT = -1
POSE_SIZE = len(se3.IDENTITY)


class Tree(NamedTuple):
    """One row per segment, parents first."""

    geometry: Array  # `Geometry`
    structure: Array  # `Structure`, as int32


class Geometry(NamedTuple):
    x: float  # to `qw`, the origin
    y: float
    z: float
    qx: float
    qy: float
    qz: float
    qw: float
    multiplier: float
    offset: float


class Structure(NamedTuple):
    parent: int
    kind: int
    variable: int
    shares_variable: int  # with another segment, as a mimic joint does


_GEOMETRY_ROW, _STRUCTURE_ROW = shape_of(Geometry), shape_of(Structure)


def build_tree(chains: Chains) -> tuple[Tree, list[int]]:
    """The chains, merged where they start alike, and the row at which each ends."""
    rows: dict[tuple[int, Segment], int] = {}
    ends = []
    for chain in chains.segments:
        row = ROOT
        for segment in chain:
            row = rows.setdefault((row, segment), len(rows))
        ends.append(row)
    return _tables(list(rows), list(chains.variables)), ends


def _tables(rows: Sequence[tuple[int, Segment]], variables: Sequence[str]) -> Tree:
    columns = {name: column for column, name in enumerate(variables)}
    uses = Counter(segment.variable for _, segment in rows)
    geometry = [Geometry._make((*segment.origin, segment.multiplier, segment.offset)) for _, segment in rows]
    structure = [Structure(parent, s.kind, columns.get(s.variable, 0), uses[s.variable] > 1) for parent, s in rows]
    return Tree(
        np.reshape(geometry, (-1, len(_GEOMETRY_ROW))), np.array(structure, np.int32).reshape(-1, len(_STRUCTURE_ROW))
    )


@shared
def structure_of(tree: Tree, row: int) -> Structure:
    return Structure(*read_row(tree.structure, row, _STRUCTURE_ROW))


@shared
def _geometry_of(tree: Tree, row: int) -> Geometry:
    return Geometry(*read_row(tree.geometry, row, _GEOMETRY_ROW))


@shared
def frame_of(frames: Vector, row: int) -> Numbers:
    return read_row(frames, row, se3.IDENTITY)


@shared
def z_axis(q: Numbers) -> Numbers:
    x, y = q[0] + q[0], q[1] + q[1]
    return (x * q[2] + y * q[3], y * q[2] - x * q[3], 1.0 - x * q[0] - y * q[1])


@shared
def walk(tree: Tree, root: Numbers, positions: Vector, frames: Vector) -> None:
    """Fill `frames` with the pose at the end of each segment, when the tree's root is at `root`."""
    pose = root
    for row in range(len(tree.structure)):
        segment, g = structure_of(tree, row), _geometry_of(tree, row)
        if segment.parent != row - 1:
            pose = root if segment.parent == ROOT else frame_of(frames, segment.parent)
        pose = se3.compose(pose, (g.x, g.y, g.z, g.qx, g.qy, g.qz, g.qw))
        if segment.kind != FIXED:
            motion = positions[segment.variable] * g.multiplier + g.offset
            if segment.kind == REVOLUTE:
                s, c = sincos(0.5 * motion)
                x, y, z, w = pose[3:]
                pose = pose[:3] + (x * c + y * s, y * c - x * s, z * c + w * s, w * c - z * s)
            else:
                pose = add(pose[:3], scale(motion, z_axis(pose[3:]))) + pose[3:]
        write_row(frames, row, pose)


@shared
def twist(tree: Tree, frames: Vector, row: int, point: Numbers) -> tuple[Numbers, Numbers]:
    """The linear velocity of `point` and the angular velocity, per unit speed of a segment's variable."""
    frame = frame_of(frames, row)
    axis = scale(_geometry_of(tree, row).multiplier, z_axis(frame[3:]))
    if structure_of(tree, row).kind == REVOLUTE:
        return cross(axis, subtract(point, frame[:3])), axis
    return axis, zero_vector(axis[0])
