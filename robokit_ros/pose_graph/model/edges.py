"""The table that holds every kind of factor, one row ("edge") each, in input order."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from robokit_ros.inputs import refuse_rows
from robokit_ros.lanes.jit import Array
from robokit_ros.lie.groups import Group
from robokit_ros.pose_graph.factors import BETWEEN
from robokit_ros.pose_graph.factors.registry import kind_in
from robokit_ros.pose_graph.model.weights import square_roots


class Edges(NamedTuple):
    kinds: Array  # (E,) uint8
    keys: Array  # (E, 2) uint64, from and to; a factor on one pose repeats its key
    measurements: Array  # as the kind has them, padded with zeros
    information: Array  # (E, d, d) as given; a factor with fewer rows fills the top left
    roots: Array  # (E, d, d) the square roots that are really used
    is_repaired: Array  # (E,) indefinite information, of which only the diagonal is used
    is_trusted: Array  # (E,) exempt from robust losses

    def take(self, rows: Array | slice) -> "Edges":
        return Edges._make(column[rows] for column in self)


def concatenate(parts: Sequence[Edges]) -> Edges:
    return parts[0] if len(parts) == 1 else Edges._make(map(np.concatenate, zip(*parts, strict=True)))


def make_edges(
    group: Group,
    number: int,
    keys: Array,
    measurements: Array,
    information: Array,
    trusted: Array | None,
    name: Callable[[int], str],
) -> Edges:
    """Check rows of one kind and pad them to the table's widths."""
    kind = kind_in(group, number)
    kind.check(group, measurements, name)
    if kind.is_binary:
        refuse_rows(keys[:, 0] == keys[:, 1], name, "it joins a pose to itself")
    roots, is_repaired = square_roots(information, name)
    width, size = max(group.size, 2 * group.point_size), group.tangent_size
    kinds = np.full(len(keys), number, np.uint8)
    return Edges(
        kinds,
        keys,
        padded(measurements, width),
        padded(information, size, size),
        padded(roots, size, size),
        is_repaired,
        kind.is_trusted(keys) if trusted is None else trusted,
    )


@functools.cache
def no_edges(group: Group) -> Edges:
    size = group.tangent_size
    return make_edges(
        group, BETWEEN, np.zeros((0, 2), np.uint64), np.zeros((0, group.size)), np.zeros((0, size, size)), None, str
    )


def padded(rows: Array, *shape: int) -> Array:
    if rows.shape[1:] == shape:
        return np.ascontiguousarray(rows)
    padded = np.zeros((len(rows), *shape))
    padded[tuple(map(slice, rows.shape))] = rows
    return padded
