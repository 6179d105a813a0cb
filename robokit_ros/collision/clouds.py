"""Builds the tree of a point cloud: boxes along a Morton curve, with a few points in each leaf."""

import math

import numpy as np

from robokit_ros.collision.convex import BOX, POINT, length
from robokit_ros.collision.hulls import bounds
from robokit_ros.collision.trees import PIECE_ROW, Piece, Shapes, centre_of, half_of, piece_at
from robokit_ros.lanes.jit import Array, compiled, subroutine
from robokit_ros.lanes.memory import read_row, write_row
from robokit_ros.lie.space import add, subtract

_LEAF_POINTS = 16
_AXIS_BITS, _INDEX_BITS = 13, 24


def cloud_tree(points: Array) -> Shapes:
    codes = _morton_codes(points)
    codes.sort()
    vertices = points.take(codes & ((1 << _INDEX_BITS) - 1), axis=0)
    return Shapes(_build(vertices, codes), vertices)


@compiled
def _morton_codes(points: Array) -> Array:
    """Each followed by its point's index, so that a plain sort orders the points."""
    centre, half, _ = bounds(points)
    reach, codes = max(half[0], half[1], half[2]) + 1e-12, np.empty(len(points), np.int64)
    spread = np.zeros(1 << _AXIS_BITS, np.int64)
    for cell in range(1, len(spread)):
        spread[cell] = spread[cell >> 1] << 3 | cell & 1
    for index in range(len(points)):
        code = 0
        for axis in range(3):
            share = 0.5 + 0.5 * (points[index, axis] - centre[axis]) / reach
            code = code << 1 | spread[int(share * (len(spread) - 1))]
        codes[index] = code << _INDEX_BITS | index
    return codes


@subroutine
def _split(codes: Array, start: int, end: int) -> int:
    """Where the highest bit that differs changes."""
    shift = math.frexp(float((codes[start] ^ codes[end - 1]) >> _INDEX_BITS))[1] - 1 + _INDEX_BITS
    if shift < _INDEX_BITS:  # all in one cell
        return (start + end) // 2
    low, high = start, end - 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if codes[middle] >> shift & 1 else (middle, high)
    return high


@compiled
def _build(vertices: Array, codes: Array) -> Array:
    runs, count, index = np.empty((2 * len(codes), 3), np.int64), 1, 0  # start, end and first child
    write_row(runs, 0, (0, len(codes), -1))
    while index < count:
        start, end = runs[index, 0], runs[index, 1]
        if end - start > _LEAF_POINTS:
            middle = _split(codes, start, end)
            write_row(runs, count, (start, middle, -1))
            write_row(runs, count + 1, (middle, end, -1))
            runs[index, 2], count = count, count + 2
        index += 1

    pieces, extremes = np.empty((count, len(PIECE_ROW))), np.empty((4, 3))
    for index in range(count - 1, -1, -1):
        start, end, child = read_row(runs, index, (0, 0, 0))
        if child < 0:
            centre, half, radius = bounds(vertices[start:end])
        else:
            for side in range(2):
                piece = piece_at(Shapes(pieces, vertices), child + side)
                write_row(extremes, 2 * side, subtract(centre_of(piece), half_of(piece)))
                write_row(extremes, 2 * side + 1, add(centre_of(piece), half_of(piece)))
            centre, half, _ = bounds(extremes)
            radius = length(half)
        core = (radius, 0.0, float(BOX), float(start), float(end - start), float(child), 0.0, 1.0)
        write_row(pieces, index, Piece(*(centre + half + core + POINT + (0.0,))))
    return pieces
