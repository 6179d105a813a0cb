"""The poses and Jacobians of chosen frames, for a batch of joint positions."""

from typing import NamedTuple

from robokit_ros.backends.base import Backend
from robokit_ros.lanes.jit import Array, Vector, shared
from robokit_ros.lanes.memory import (
    claim,
    lane_count,
    load_lanes,
    read_row,
    store_lanes,
    take_vector,
    workspace_rows,
    write,
    write_row,
)
from robokit_ros.lie import se3
from robokit_ros.lie.space import add
from robokit_ros.robot.chains import Chains
from robokit_ros.robot.kinematics import POSE_SIZE, ROOT, Tree, build_tree, frame_of, structure_of, twist, walk

_TWIST_SIZE = len(se3.ZERO_TANGENT)
_ROWS_PER_LANE = 32  # a row is so little work that a thread is worth waking only for many


class _Workspace(NamedTuple):
    positions: Vector
    frames: Vector
    pose: Vector
    jacobian: Vector


@shared
def _take_workspace(space: Vector, dof: int, segments: int) -> _Workspace:
    positions, space = take_vector(space, dof)
    frames, space = take_vector(space, POSE_SIZE * segments)
    pose, space = take_vector(space, POSE_SIZE)
    return _Workspace(positions, frames, pose, take_vector(space, _TWIST_SIZE * dof)[0])


class ForwardKinematics:
    def __init__(self, chains: Chains) -> None:
        (self._tree, self._ends), self._dof = build_tree(chains), len(chains.variables)
        self._rows = workspace_rows(_take_workspace, self._dof, len(self._tree.structure))
        self._tables: dict[Backend, tuple[Array, ...]] = {}

    def __call__(self, backend: Backend, positions: Array, with_jacobians: bool) -> tuple[Array, Array]:
        """(B, chains, 7) poses in the root's frame and, on request, (B, chains, dof, 6) Jacobians."""
        count, tips = len(positions), len(self._ends)
        poses = backend.empty(count, tips * POSE_SIZE)
        jacobians = backend.empty(count * with_jacobians, tips * self._dof * _TWIST_SIZE)
        if backend not in self._tables:
            indices = (backend.asarray(table, "int32") for table in (self._tree.structure, self._ends))
            self._tables[backend] = (backend.asarray(self._tree.geometry), *indices)
        backend.run_lanes(
            _forward_kernel,
            count // _ROWS_PER_LANE + 1 if backend.device == "cpu" else count,
            self._rows,
            backend.asarray(positions),
            *self._tables[backend],
            backend.zeros(1, dtype="int32"),
            poses,
            jacobians,
        )
        return poses.reshape(count, tips, POSE_SIZE), jacobians.reshape(len(jacobians), tips, self._dof, _TWIST_SIZE)


@shared
def _forward_kernel(
    space: Vector,
    positions: Array,
    geometry: Array,
    structure: Array,
    ends: Array,
    claims: Array,
    poses: Array,
    jacobians: Array,
) -> None:
    tree, own = Tree(geometry, structure), _take_workspace(space, positions.shape[1], len(structure))
    while True:
        first = claim(claims, 0, lane_count(space))
        if first >= len(positions):
            return
        load_lanes(own.positions, positions, first)
        write(own.pose, 0, se3.IDENTITY)
        walk(tree, frame_of(own.pose, 0), own.positions, own.frames)
        for tip in range(len(ends)):
            write(own.pose, 0, frame_of(own.frames, ends[tip]))
            store_lanes(poses, first, tip * POSE_SIZE, own.pose)
            if len(jacobians):
                _set_jacobian(tree, own, ends[tip])
                store_lanes(jacobians, first, tip * len(own.jacobian), own.jacobian)


@shared
def _set_jacobian(tree: Tree, own: _Workspace, end: int) -> None:
    for i in range(len(own.jacobian)):
        own.jacobian[i] = 0.0
    point, row = frame_of(own.frames, end)[:3], structure_of(tree, end).parent
    while row != ROOT:
        segment, (linear, angular) = structure_of(tree, row), twist(tree, own.frames, row, point)
        column = read_row(own.jacobian, segment.variable, se3.ZERO_TANGENT)
        write_row(own.jacobian, segment.variable, add(column[:3], linear) + add(column[3:], angular))
        row = segment.parent
