"""Finds the kinds of factor by the numbers that a table of edges holds."""

from collections.abc import Iterator

import numpy as np

from robokit_ros.errors import InputError
from robokit_ros.lanes.jit import Array
from robokit_ros.lie.groups import SE2, Group
from robokit_ros.pose_graph.factors.kind import FactorKind

KINDS: dict[int, FactorKind] = {}
# By number, so that a whole column of kinds can index them.
IS_BINARY, MEASURES_POSE = np.zeros((2, 256), bool)


def register(kind: FactorKind) -> int:
    if KINDS.setdefault(kind.number, kind) is not kind:
        raise ValueError(f"the kinds {KINDS[kind.number].name!r} and {kind.name!r} have the same number")
    IS_BINARY[kind.number], MEASURES_POSE[kind.number] = kind.is_binary, kind.measures_pose
    return kind.number


def kind_in(group: Group, number: int) -> FactorKind:
    """The kind with this number, which a graph with such poses must be able to hold."""
    kind = KINDS.get(number)
    if kind is None or (kind.planar if group is SE2 else kind.spatial) is None:
        raise InputError(f"a {'planar' if group is SE2 else 'spatial'} graph has no edges of kind {number}")
    return kind


def rows_by_kind(group: Group, kinds: Array) -> Iterator[tuple[FactorKind, Array]]:
    for number in np.flatnonzero(np.bincount(kinds)).tolist():
        yield kind_in(group, number), np.flatnonzero(kinds == number)
