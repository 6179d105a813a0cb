"""A shape as a tree of convex pieces, each of which encloses all below it, and the distance between two shapes."""

import math
from typing import NamedTuple

from robokit_ros.collision.convex import (
    BOX,
    HULL,
    POINT,
    Core,
    Motion,
    beyond_box,
    distance_bounds,
    length,
    moved,
    moved_back,
)
from robokit_ros.lanes.jit import Array, compiled_apart, shared
from robokit_ros.lanes.memory import read_row, scratch, shape_of, write_row
from robokit_ros.lie.space import Numbers, cross, inner, subtract

_STACK = 2048  # numbers; far more than the deepest two trees leave pending
_FAR_FIELD = 4.0  # radii from which a piece's solid angle is taken from its area alone


class Piece(NamedTuple):
    """A convex core, grown by `padding`."""

    x: float  # the centre of a box and of a ball that enclose it
    y: float
    z: float
    half_x: float
    half_y: float
    half_z: float
    radius: float
    padding: float
    kind: float
    first: float  # its run of vertices
    size: float
    child: float  # the first of two; 0 in a leaf, and negative where its vertices are its children
    is_solid: float  # its core is all inside the shape
    has_witness: float  # below it is a leaf that stands for a connected part of the shape
    area_x: float  # the sum of the area vectors of its triangles
    area_y: float
    area_z: float
    enclosing_winding: float  # in a root: the winding number from which a point is inside; 0 if it is no mesh


PIECE_ROW = shape_of(Piece)


class Shapes(NamedTuple):
    """One tree, whose root is its first piece, or several."""

    pieces: Array  # `Piece`
    vertices: Array


@shared
def piece_at(shapes: Shapes, index: int) -> Piece:
    """A negative index is that of a single vertex, inverted."""
    if index >= 0:
        return Piece(*read_row(shapes.pieces, index, PIECE_ROW))
    point = read_row(shapes.vertices, ~index, POINT)
    return Piece(*(point + POINT + (0.0, 0.0, float(HULL), float(~index), 1.0, 0.0, 1.0, 1.0) + POINT + (0.0,)))


@shared
def centre_of(piece: Piece) -> Numbers:
    return (piece.x, piece.y, piece.z)


@shared
def half_of(piece: Piece) -> Numbers:
    return (piece.half_x, piece.half_y, piece.half_z)


@shared
def core_of(piece: Piece) -> Core:
    return Core(int(piece.kind), int(piece.first), int(piece.size), centre_of(piece), half_of(piece))


@shared
def _children(piece: Piece) -> tuple[int, int]:
    """As a range."""
    if piece.child < 0.0:
        return -int(piece.first + piece.size), -int(piece.first)
    return int(piece.child), int(piece.child) + 2


@shared
def _rough_gap(a: Piece, b: Piece, motion: Motion) -> tuple[float, Numbers]:
    """At most their distance, from the larger one's box and the other's ball, and the direction from b to a."""
    centre = moved(motion, centre_of(b))
    if a.radius >= b.radius:
        away, radius = subtract(POINT, beyond_box(centre_of(a), half_of(a), centre)), b.radius
    else:
        away = beyond_box(centre_of(b), half_of(b), moved_back(motion, centre_of(a)))
        away, radius = moved(Motion(motion.rotation, POINT), away), a.radius
    gap = length(away)
    return gap - radius, away if gap > 0.0 else subtract(centre_of(a), centre)


@shared
def _has_corner_in_box(hull: Piece, vertices: Array, box: Piece, motion: Motion) -> bool:
    """A hull's corners are points of its shape, so this ends most deep collisions at the root."""
    if hull.kind != HULL or box.kind != BOX or box.is_solid == 0.0:
        return False
    is_inside = False
    for corner in range(int(hull.size)):
        x, y, z = moved_back(motion, read_row(vertices, int(hull.first) + corner, POINT))
        is_inside |= (abs(x) <= box.half_x) & (abs(y) <= box.half_y) & (abs(z) <= box.half_z)
    return is_inside


@compiled_apart
def distance(
    first: Shapes, first_root: int, second: Shapes, second_root: int, motion: Motion, enough: float, limit: float
) -> float:
    """The distance between two solids, which is 0 if they touch, or `limit` if that is less.

    The search ends at any distance of at most `enough`, which is then returned.
    """
    stack, pending, may_nest = scratch(_STACK), 1, False
    write_row(stack, 0, (first_root, second_root))
    while pending:
        pending -= 1
        i, j = read_row(stack, pending, (0, 0))
        a, b = piece_at(first, int(i)), piece_at(second, int(j))
        gap, apart = _rough_gap(a, b, motion)
        if gap >= limit:
            continue
        padding, are_leaves = a.padding + b.padding, a.child == 0.0 and b.child == 0.0
        is_telling = a.is_solid > 0.0 and b.is_solid > 0.0
        near = enough + padding * are_leaves if is_telling else limit + padding
        lower, upper = 0.0, math.inf
        if is_telling or not may_nest or gap > -min(a.radius, b.radius):  # else they are all but sure to overlap
            lower, upper = distance_bounds(
                core_of(a), first.vertices, core_of(b), second.vertices, motion, apart, near, limit + padding
            )
        if lower - padding >= limit:
            continue
        may_nest = True
        if _has_corner_in_box(a, first.vertices, b, motion):
            return 0.0
        if are_leaves or (is_telling and upper <= enough):
            limit = max(lower - padding, 0.0)
            if limit <= enough:
                return limit
        elif b.child == 0.0 or (a.child != 0.0 and a.radius >= b.radius):
            pending = _push(stack, pending, first, a, moved(motion, centre_of(b)), j, 0)
        else:
            pending = _push(stack, pending, second, b, moved_back(motion, centre_of(a)), i, 1)
    if may_nest and (
        _is_inside(second, second_root, first, first_root, motion)
        or _is_inside(first, first_root, second, second_root, _inverse(motion))
    ):
        return 0.0
    return limit


@shared
def _push(stack: Array, pending: int, shapes: Shapes, piece: Piece, towards: Numbers, other: float, side: int) -> int:
    """Pair its children with the other piece, so that the one nearer to that is taken first."""
    start, end = _children(piece)
    swap = piece.child > 0.0 and _offset(shapes, start, towards) < _offset(shapes, start + 1, towards)
    for child in range(start, end):
        stack[2 * pending + side], stack[2 * pending + 1 - side] = start + end - 1 - child if swap else child, other
        pending += 1
    return pending


@shared
def _offset(shapes: Shapes, index: int, point: Numbers) -> float:
    return length(subtract(centre_of(piece_at(shapes, index)), point))


@shared
def _inverse(motion: Motion) -> Motion:
    x, y, z = motion.rotation
    return Motion(((x[0], y[0], z[0]), (x[1], y[1], z[1]), (x[2], y[2], z[2])), moved_back(motion, POINT))


@compiled_apart
def _is_inside(inner_shapes: Shapes, inner_root: int, outer_shapes: Shapes, outer_root: int, motion: Motion) -> bool:
    """Whether some connected part of a shape lies within a mesh that it does not touch. One point of each tells."""
    outer, stack, pending = piece_at(outer_shapes, outer_root), scratch(_STACK), 1
    if outer.enclosing_winding == 0.0:
        return False
    stack[0] = inner_root
    while pending:
        pending -= 1
        piece = piece_at(inner_shapes, int(stack[pending]))
        if piece.has_witness == 0.0:
            continue
        if length(beyond_box(centre_of(outer), half_of(outer), moved(motion, centre_of(piece)))) > piece.radius:
            continue
        if piece.child != 0.0:
            start, end = _children(piece)
            for child in range(start, end):
                stack[pending], pending = child, pending + 1
            continue
        point = read_row(inner_shapes.vertices, int(piece.first), POINT) if piece.kind == HULL else centre_of(piece)
        apart, dot = subtract(centre_of(outer), moved(motion, point)), Core(BOX, 0, 0, point, POINT)
        vertices, padding = outer_shapes.vertices, outer.padding
        if distance_bounds(core_of(outer), vertices, dot, vertices, motion, apart, padding, padding)[0] > padding:
            continue
        if abs(winding_number(outer_shapes, outer_root, moved(motion, point))) > outer.enclosing_winding:
            return True
    return False


@compiled_apart
def winding_number(shapes: Shapes, root: int, point: Numbers) -> float:
    """±1 inside a mesh and 0 outside, which holes in it only blur."""
    stack, pending, solid_angle = scratch(_STACK), 1, 0.0
    stack[0] = root
    while pending:
        pending -= 1
        piece = piece_at(shapes, int(stack[pending]))
        offset = subtract(centre_of(piece), point)
        if length(offset) > _FAR_FIELD * piece.radius:
            solid_angle += inner((piece.area_x, piece.area_y, piece.area_z), offset) / length(offset) ** 3
        elif piece.child == 0.0:
            solid_angle += _solid_angle(shapes.vertices, int(piece.first), point)
        else:
            write_row(stack[pending:], 0, (piece.child, piece.child + 1.0))
            pending += 2
    return solid_angle / (4.0 * math.pi)


@shared
def _solid_angle(vertices: Array, first: int, point: Numbers) -> float:
    """Of a triangle (Van Oosterom and Strackee, 1983)."""
    a = subtract(read_row(vertices, first, POINT), point)
    b = subtract(read_row(vertices, first + 1, POINT), point)
    c = subtract(read_row(vertices, first + 2, POINT), point)
    spread = inner(a, b) * length(c) + inner(b, c) * length(a) + inner(c, a) * length(b)
    return 2.0 * math.atan2(inner(a, cross(b, c)), length(a) * length(b) * length(c) + spread)
