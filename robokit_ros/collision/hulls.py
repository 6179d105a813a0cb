"""Builds the tree of a mesh: triangles at the leaves, and above them hulls of some vertices, padded for the rest."""

import math

import numpy as np

from robokit_ros.collision.convex import BOX, HULL, MAX_CORNERS, POINT, Core, Motion, distance_bounds, length
from robokit_ros.collision.trees import PIECE_ROW, Piece, Shapes
from robokit_ros.lanes.jit import Array, compiled, subroutine
from robokit_ros.lanes.memory import read_row, write_row
from robokit_ros.lie.space import Numbers, add, cross, scale, subtract

_PADDING_SHARE = 0.01  # of a piece's radius, within which its hull needs no more corners
_CONVEX_SHARE = 1.0 - 1e-4  # of its hull's volume that a convex mesh fills
_STILL = Motion(((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)), POINT)


def mesh_tree(vertices: Array, faces: Array, enclosing_winding: float) -> Shapes:
    vertices, faces = _welded(vertices, faces)
    is_witness, parts = _witnesses(vertices, faces)
    return Shapes(*_build(vertices, faces, is_witness, parts == 1 and _is_convex(vertices, faces), enclosing_winding))


def _welded(vertices: Array, faces: Array) -> tuple[Array, Array]:
    """STL repeats a vertex for each of its triangles. `np.unique` takes several times as long on rows."""
    order = np.lexsort(vertices.T)
    is_new = np.append(True, np.diff(vertices[order], axis=0).any(axis=1))
    numbers = np.empty(len(order), np.int64)
    numbers[order] = np.cumsum(is_new) - 1
    return vertices[order[is_new]], np.ascontiguousarray(numbers[faces])


def _witnesses(vertices: Array, faces: Array) -> tuple[Array, int]:
    """For each connected part its outermost triangle, which is seldom inside a neighbour's hull."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    edges = coo_array((np.ones(faces.size), (faces.ravel(), np.roll(faces, 1, 1).ravel())), (len(vertices),) * 2)
    order = np.argsort(-np.linalg.norm(vertices[faces[:, 0]] - vertices.mean(0), axis=1), kind="stable")
    firsts = np.unique(connected_components(edges, directed=False)[1][faces[order, 0]], return_index=True)[1]
    return np.isin(np.arange(len(faces)), order[firsts]), len(firsts)


def _is_convex(vertices: Array, faces: Array) -> bool:
    from scipy.spatial import ConvexHull, QhullError

    try:
        hull = ConvexHull(vertices)
    except QhullError:  # it is flat
        return False
    share = abs(np.linalg.det(vertices[faces] - vertices.mean(0)).sum()) / (6.0 * hull.volume)
    return bool(_CONVEX_SHARE < share < 1.0 / _CONVEX_SHARE)


@compiled
def _build(points: Array, faces: Array, is_witness: Array, is_convex: bool, winding: float) -> tuple[Array, Array]:
    """Breadth first. Each piece holds a run of `order`, and halves it along its longest side."""
    count = 2 * len(faces) - 1
    pieces, runs, order = np.empty((count, len(PIECE_ROW))), np.empty((count, 2), np.int64), np.arange(len(faces))
    corners, used = np.empty((24 * len(faces) + MAX_CORNERS, 3)), 0
    own, last_user, keys = np.empty(points.shape), np.full(len(points), -1), np.empty(len(faces))
    runs[0, 0], runs[0, 1], unborn = 0, len(faces), 1
    for index in range(count):
        run, size, area, has_witness = order[runs[index, 0] : runs[index, 1]], 0, POINT, False
        for face in run:
            area, has_witness = add(area, _area(points, faces, face)), has_witness or is_witness[face]
            for corner in range(3):
                vertex = faces[face, corner]
                if last_user[vertex] != index or len(run) == 1:
                    write_row(own, size, read_row(points, vertex, POINT))
                    last_user[vertex], size = index, size + 1
        centre, half, radius = bounds(own[:size])
        chosen, padding = _choose_corners(own[:size], centre, radius, corners, used)
        child = 0 if len(run) == 1 else unborn
        core = (radius, padding, float(HULL), float(used), float(chosen), float(child))
        roles = (1.0 if is_convex or not child else 0.0, 1.0 if has_witness else 0.0)
        write_row(pieces, index, Piece(*(centre + half + core + roles + area + (winding,))))
        used += chosen
        if child:
            axis = 0 if half[0] >= max(half[1], half[2]) else 1 if half[1] >= half[2] else 2
            for face in run:
                keys[face] = points[faces[face, 0], axis] + points[faces[face, 1], axis] + points[faces[face, 2], axis]
            _halve(run, keys)
            runs[child, 0], runs[child + 1, 1] = runs[index, 0], runs[index, 1]
            runs[child, 1] = runs[child + 1, 0] = runs[index, 0] + len(run) // 2
            unborn += 2
    return pieces, corners[:used].copy()


@subroutine
def _area(points: Array, faces: Array, face: int) -> Numbers:
    a = read_row(points, faces[face, 0], POINT)
    b, c = read_row(points, faces[face, 1], POINT), read_row(points, faces[face, 2], POINT)
    return scale(0.5, cross(subtract(b, a), subtract(c, a)))


@subroutine
def _halve(run: Array, keys: Array) -> None:
    """Put the half with the lower keys first (Hoare's selection)."""
    low, high, middle = 0, len(run) - 1, len(run) // 2
    while low < high:
        pivot, i, j = keys[run[middle]], low, high
        while i <= j:
            while keys[run[i]] < pivot:
                i += 1
            while keys[run[j]] > pivot:
                j -= 1
            if i <= j:
                run[i], run[j], i, j = run[j], run[i], i + 1, j - 1
        low, high = i if j < middle else low, j if middle < i else high


@subroutine
def bounds(points: Array) -> tuple[Numbers, Numbers, float]:
    """The centre and half sides of a box around them, and the radius of a ball with that centre."""
    low = high = read_row(points, 0, POINT)
    for index in range(1, len(points)):
        x, y, z = read_row(points, index, POINT)
        low = (min(low[0], x), min(low[1], y), min(low[2], z))
        high = (max(high[0], x), max(high[1], y), max(high[2], z))
    centre, radius = scale(0.5, add(low, high)), 0.0
    for index in range(len(points)):
        radius = max(radius, length(subtract(read_row(points, index, POINT), centre)))
    return centre, scale(0.5, subtract(high, low)), radius


@subroutine
def _choose_corners(points: Array, centre: Numbers, radius: float, corners: Array, first: int) -> tuple[int, float]:
    """Add the point furthest from the hull so far to `corners`, until none is far. Returns their count and the gap."""
    if len(points) <= 6:
        for index in range(len(points)):
            write_row(corners, first + index, read_row(points, index, POINT))
        return len(points), 0.0
    gaps, size = np.empty(len(points)), 0  # they only shrink, so an old one is an upper bound
    for index in range(len(points)):
        gaps[index] = 2.0 * radius + length(subtract(read_row(points, index, POINT), centre))
    while True:
        furthest, widest = int(gaps.argmax()), -math.inf
        for index in range(len(points) if size else 0):
            if gaps[index] > max(widest, 0.0):
                point = read_row(points, index, POINT)
                hull, dot = Core(HULL, first, size, centre, POINT), Core(BOX, 0, 0, point, POINT)
                apart = subtract(centre, point)
                found = distance_bounds(hull, corners, dot, corners, _STILL, apart, max(widest, 0.0), math.inf)[1]
                gaps[index] = min(gaps[index], found)
                if gaps[index] > widest:
                    furthest, widest = index, gaps[index]
        if size == MAX_CORNERS or (size and widest <= _PADDING_SHARE * radius):
            return size, max(widest, 0.0)
        write_row(corners, first + size, read_row(points, furthest, POINT))
        gaps[furthest], size = 0.0, size + 1
