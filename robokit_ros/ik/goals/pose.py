"""The goal that puts tips at target poses.

Each tip has six rows in its target's frame: the position, and twice the vector part of the orientation's
quaternion. A free axis has weight zero; with one free rotation the other two then measure exactly the tilt of
that axis, whatever the spin about it.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from robokit_ros.lanes.jit import Array, Mask, Value, Vector, shared
from robokit_ros.lanes.memory import read_row, shape_of, single_lane, take_vector, write, write_row
from robokit_ros.lanes.primitives import any_of, full_like, sqrt, where
from robokit_ros.lie import se3, so3
from robokit_ros.lie.space import Numbers, add, cross, inner, scale, subtract, zero_vector
from robokit_ros.robot.chains import Chains
from robokit_ros.robot.kinematics import POSE_SIZE, ROOT, Tree, frame_of, structure_of, twist

ROTATION_WEIGHT = 0.3  # metres per radian in the cost; near an arm's lever, which takes the fewest steps
ROWS_PER_TIP = len(se3.ZERO_TANGENT)


class _Tip(NamedTuple):
    x_weight: float
    y_weight: float
    z_weight: float
    rx_weight: float
    ry_weight: float
    rz_weight: float
    reach_x: float  # a ball that the tip cannot leave
    reach_y: float
    reach_z: float
    reach: float
    segment: float


_TIP_ROW = shape_of(_Tip)


def tip_table(chains: Chains, segments: Sequence[int], weights: Array) -> Array:
    """`weights` is (tips, 6), zero for a free axis."""
    rows = []
    for tip, segment in enumerate(segments):
        centre, radius = chains.reach(tip)
        reach = radius * (1 + 1e-6) if weights[tip, :3].all() else math.inf
        rows.append(_Tip._make((*weights[tip, :3], *ROTATION_WEIGHT * weights[tip, 3:], *centre, reach, segment)))
    return np.array(rows)


class PoseGoal(NamedTuple):
    """Its rows come first. Frames are in that of the first target, so that one tip needs no further transform."""

    tips: Array
    transforms: Vector  # per target, in its frame: for the first the base, and for the others the first target
    squared_tolerances: Vector  # of a tip's position and weighted orientation residual

    def root_of(self) -> Numbers:
        return frame_of(self.transforms, 0)

    def set_residual(self, frames: Vector, residual: Vector) -> None:
        for tip in range(len(self.tips)):
            pose = _tip_in_target(self, frames, tip)
            error = pose[:3] + scale(2.0 * _nearer_sign(pose), pose[3:6])
            write_row(residual, tip, _weighted(error, _tip_of(self, tip)))

    def set_jacobian(self, tree: Tree, frames: Vector, jacobian: Vector) -> None:
        for tip in range(len(self.tips)):
            _set_tip_jacobian(self, tree, frames, jacobian, tip)

    def is_met(self, residual: Vector) -> Mask:
        position, orientation = squared_errors(self, residual)
        return (position <= self.squared_tolerances[0]) & (orientation <= self.squared_tolerances[1])


@shared
def take_pose_goal(space: Vector, tips: Array) -> tuple[PoseGoal, Vector]:
    transforms, space = take_vector(space, POSE_SIZE * len(tips))
    squared_tolerances, space = take_vector(space, 2)
    return PoseGoal(tips, transforms, squared_tolerances), space


@shared
def load_targets(goal: PoseGoal, lane: int, targets: Array, index: int, tolerance: float) -> tuple[Value, bool]:
    """Give one lane its targets. Returns the sum of their coordinates' sizes, NaN for a bad one, and whether one is
    out of reach."""
    transforms = single_lane(goal.transforms, lane)
    distance, is_beyond = full_like(transforms[0], 0.0), False
    for tip in range(len(goal.tips)):
        write_row(transforms, tip, read_row(targets, index * len(goal.tips) + tip, se3.IDENTITY))
        pose, row = frame_of(transforms, tip), _tip_of(goal, tip)
        inverse = se3.inverse(se3.normalize(pose))
        write_row(transforms, tip, se3.compose(inverse, se3.inverse(frame_of(transforms, 0))) if tip else inverse)
        squared_norm = inner(pose[3:6], pose[3:6]) + pose[6] * pose[6]
        distance += abs(pose[0]) + abs(pose[1]) + abs(pose[2])
        distance = where((squared_norm > 1e-12) & (squared_norm + distance < 1e12), distance, math.nan)
        offset = subtract(pose[:3], (row.reach_x, row.reach_y, row.reach_z))
        is_beyond |= any_of(sqrt(inner(offset, offset)) - tolerance > row.reach)
    return distance, is_beyond


@shared
def set_tolerances(goal: PoseGoal, lane: int, position: Value, orientation: Value) -> None:
    """A negative one can never be met."""
    write(single_lane(goal.squared_tolerances, lane), 0, (position * abs(position), orientation * abs(orientation)))


@shared
def squared_errors(goal: PoseGoal, residual: Vector) -> tuple[Value, Value]:
    """The worst tip's position and weighted orientation residual."""
    position = orientation = full_like(residual[0], 0.0)
    for tip in range(len(goal.tips)):
        r = read_row(residual, tip, se3.ZERO_TANGENT)
        linear, angular = inner(r[:3], r[:3]), inner(r[3:], r[3:])
        position = where(linear <= position, position, linear)
        orientation = where(angular <= orientation, orientation, angular)
    return position, orientation


@shared
def _tip_of(goal: PoseGoal, tip: int) -> _Tip:
    return _Tip(*read_row(goal.tips, tip, _TIP_ROW))


@shared
def _tip_in_target(goal: PoseGoal, frames: Vector, tip: int) -> Numbers:
    pose = frame_of(frames, int(_tip_of(goal, tip).segment))
    return se3.compose(frame_of(goal.transforms, tip), pose) if tip else pose


@shared
def _nearer_sign(pose: Numbers) -> Value:
    """Of the quaternion, for the shorter way round."""
    return where(pose[6] < 0.0, -1.0, 1.0)


@shared
def _weighted(v: Numbers, tip: _Tip) -> Numbers:
    linear = (tip.x_weight * v[0], tip.y_weight * v[1], tip.z_weight * v[2])
    return linear + (tip.rx_weight * v[3], tip.ry_weight * v[4], tip.rz_weight * v[5])


@shared
def _set_tip_jacobian(goal: PoseGoal, tree: Tree, frames: Vector, jacobian: Vector, tip: int) -> None:
    weights, pose = _tip_of(goal, tip), _tip_in_target(goal, frames, tip)
    vector, scalar = scale(_nearer_sign(pose), pose[3:6]), _nearer_sign(pose) * pose[6]
    point, last_joint = frame_of(frames, int(weights.segment))[:3], structure_of(tree, int(weights.segment)).parent
    _clear_shared_columns(tree, jacobian, tip, last_joint, zero_vector(scalar))
    row = last_joint
    while row != ROOT:
        segment, (linear, angular) = structure_of(tree, row), twist(tree, frames, row, point)
        if tip:
            to_target = frame_of(goal.transforms, tip)[3:]
            linear, angular = so3.apply(to_target, linear), so3.apply(to_target, angular)
        column = _weighted(linear + add(scale(scalar, angular), cross(angular, vector)), weights)
        if segment.shares_variable:
            other = read_row(jacobian[segment.variable], tip, se3.ZERO_TANGENT)
            column = add(column[:3], other[:3]) + add(column[3:], other[3:])
        write_row(jacobian[segment.variable], tip, column)
        row = segment.parent


@shared
def _clear_shared_columns(tree: Tree, jacobian: Vector, tip: int, row: int, zeros: Numbers) -> None:
    while row != ROOT:
        segment = structure_of(tree, row)
        if segment.shares_variable:
            write_row(jacobian[segment.variable], tip, zeros + zeros)
        row = segment.parent
