"""The table that holds every kind of factor, one row ("edge") each, in input order."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from robokit_ros.inputs import refuse_rows
from robokit_ros.lanes.jit import Array
from robokit_ros.lie.groups import SE3, Group
from robokit_ros.pose_graph.model.weights import square_roots

BETWEEN, POSE_PRIOR, POSITION_PRIOR, GRAVITY = range(4)
LARGEST_VALUE = 1e12  # of a coordinate; beyond it, costs lose all their digits


class Edges(NamedTuple):
    kinds: Array  # (E,) uint8
    keys: Array  # (E, 2) uint64, from and to; a factor on one pose repeats its key
    measurements: Array  # a pose; or a position, then a lever arm; or a measured, then a true direction
    information: Array  # (E, d, d) as given; a factor with fewer rows fills the top left
    roots: Array  # (E, d, d) the square roots that are really used
    is_repaired: Array  # (E,) indefinite information, of which only the diagonal is used
    is_trusted: Array  # (E,) exempt from robust losses

    def take(self, rows: Array) -> "Edges":
        return Edges._make(column[rows] for column in self)


def concatenate(parts: Sequence[Edges]) -> Edges:
    return parts[0] if len(parts) == 1 else Edges._make(map(np.concatenate, zip(*parts, strict=True)))


def measurement_size(group: Group, kind: int) -> int:
    return group.size if kind in (BETWEEN, POSE_PRIOR) else 2 * group.point_size


def residual_size(group: Group, kind: int) -> int:
    return group.tangent_size if kind in (BETWEEN, POSE_PRIOR) else group.point_size


def check_poses(group: Group, poses: Array, name: Callable[[int], str]) -> None:
    _check_finite(poses, name)
    if group is SE3:
        refuse_rows(np.einsum("ni,ni->n", poses[:, 3:], poses[:, 3:]) < 1e-12, name, "its quaternion is zero")


def _check_finite(values: Array, name: Callable[[int], str]) -> None:
    refuse_rows(~(abs(values) <= LARGEST_VALUE), name, f"it has a NaN, an infinity or a value beyond {LARGEST_VALUE:g}")


def make_edges(
    group: Group,
    kind: int,
    keys: Array,
    measurements: Array,
    information: Array,
    trusted: Array | None,
    name: Callable[[int], str],
) -> Edges:
    """Check rows of one kind and pad them to the table's widths."""
    if kind in (BETWEEN, POSE_PRIOR):
        check_poses(group, measurements, name)
    else:
        _check_finite(measurements, name)
    if kind == BETWEEN:
        refuse_rows(keys[:, 0] == keys[:, 1], name, "it joins a pose to itself")
    if kind == GRAVITY:
        refuse_rows(np.linalg.norm(measurements.reshape(-1, 2, 3), axis=2) < 1e-12, name, "its direction is zero")
    if trusted is None:
        trusted = (
            (keys.max(axis=1) - keys.min(axis=1) == 1) if kind == BETWEEN else np.full(len(keys), kind == POSE_PRIOR)
        )
    roots, is_repaired = square_roots(information, name)
    width, size = max(group.size, 2 * group.point_size), group.tangent_size
    kinds = np.full(len(keys), kind, np.uint8)
    return Edges(
        kinds,
        keys,
        _padded(measurements, width),
        _padded(information, size, size),
        _padded(roots, size, size),
        is_repaired,
        trusted,
    )


@functools.cache
def no_edges(group: Group) -> Edges:
    size = group.tangent_size
    return make_edges(
        group, BETWEEN, np.zeros((0, 2), np.uint64), np.zeros((0, group.size)), np.zeros((0, size, size)), None, str
    )


def _padded(rows: Array, *shape: int) -> Array:
    if rows.shape[1:] == shape:
        return np.ascontiguousarray(rows)
    padded = np.zeros((len(rows), *shape))
    padded[tuple(map(slice, rows.shape))] = rows
    return padded
