"""The convex pieces that shapes are made of, and the distance between two of them (GJK). Plain scalar code."""

import math
from typing import NamedTuple

import numpy as np

from robokit_ros.lanes.jit import Array, compiled_apart, shared
from robokit_ros.lanes.memory import read_row
from robokit_ros.lie.space import Matrix, Numbers, add, cross, inner, row_times, scale, subtract

HULL, BOX, CYLINDER = range(3)
POINT = (0.0, 0.0, 0.0)
MAX_CORNERS = 64  # of a hull; a power of two
_MAGNITUDE = (1 << 63) - 1  # the bits of a float64 after its sign
_MAX_ITERATIONS = 64
_PRECISION = 1e-10  # metres


class Core(NamedTuple):
    """A convex set in its shape's frame."""

    kind: int
    first: int  # a hull's run in the table of vertices
    size: int
    centre: Numbers
    half: Numbers  # the half sides of a box; the radius, twice, and half the length of a cylinder along z


class Motion(NamedTuple):
    """Takes a point from the second shape's frame to the first's."""

    rotation: Matrix
    shift: Numbers


@shared
def moved(motion: Motion, point: Numbers) -> Numbers:
    x, y, z = motion.rotation
    return add(motion.shift, (inner(x, point), inner(y, point), inner(z, point)))


@shared
def moved_back(motion: Motion, point: Numbers) -> Numbers:
    return row_times(subtract(point, motion.shift), motion.rotation)


@shared
def length(v: Numbers) -> float:
    return math.sqrt(inner(v, v))


@shared
def beyond_box(centre: Numbers, half: Numbers, point: Numbers) -> Numbers:
    """From the nearest point of a box to `point`."""
    x, y, z = subtract(point, centre)
    return (_beyond(x, half[0]), _beyond(y, half[1]), _beyond(z, half[2]))


@shared
def _beyond(x: float, half: float) -> float:
    return x - max(-half, min(x, half))


@shared
def _ranked(value: float, corner: int) -> int:
    """An integer that sorts as the value does and ends in `corner`. A maximum of these compiles to SIMD."""
    bits = int(np.float64(value).view(np.int64))
    return (bits ^ bits >> 63 & _MAGNITUDE) & -MAX_CORNERS | corner


@shared
def support(core: Core, vertices: Array, towards: Numbers) -> Numbers:
    """The point that lies furthest in a direction."""
    if core.kind == HULL:
        best = -1 << 63
        for corner in range(core.size):
            best = max(best, _ranked(inner(read_row(vertices, core.first + corner, POINT), towards), corner))
        return read_row(vertices, core.first + (best & MAX_CORNERS - 1), POINT)
    x, y, z = core.half
    if core.kind == BOX:
        x, y = math.copysign(x, towards[0]), math.copysign(y, towards[1])
    else:
        factor = x / max(math.sqrt(towards[0] ** 2 + towards[1] ** 2), 1e-150)
        x, y = factor * towards[0], factor * towards[1]
    return add(core.centre, (x, y, math.copysign(z, towards[2])))


class _Simplex(NamedTuple):
    nearest: Numbers  # to the origin
    size: int  # the corners that it takes to span that point, the newest first
    a: Numbers
    b: Numbers
    c: Numbers


@shared
def _nearer(one: _Simplex, other: _Simplex) -> _Simplex:
    return one if inner(one.nearest, one.nearest) <= inner(other.nearest, other.nearest) else other


@shared
def _segment(a: Numbers, b: Numbers) -> _Simplex:
    edge = subtract(b, a)
    along = -inner(a, edge)
    if along <= 0.0:
        return _Simplex(a, 1, a, a, a)
    return _Simplex(add(a, scale(min(along / inner(edge, edge), 1.0), edge)), 2, a, b, b)


@shared
def _triangle(a: Numbers, b: Numbers, c: Numbers) -> _Simplex:
    ab, ac = subtract(b, a), subtract(c, a)
    normal = cross(ab, ac)
    area = inner(normal, normal)
    to_b, to_c = inner(cross(ac, a), normal), inner(cross(a, ab), normal)
    if to_b > 0.0 and to_c > 0.0 and to_b + to_c < area:
        return _Simplex(scale(inner(a, normal) / area, normal), 3, a, b, c)
    return _nearer(_segment(a, b), _segment(a, c))


@shared
def _faces_origin(a: Numbers, b: Numbers, c: Numbers, opposite: Numbers) -> bool:
    normal = cross(subtract(b, a), subtract(c, a))
    return inner(a, normal) * inner(subtract(opposite, a), normal) >= 0.0


@shared
def _grown(old: _Simplex, a: Numbers) -> _Simplex:
    """The nearest point always draws on the new corner, so the parts without it are not tried."""
    if old.size <= 1:
        return _segment(a, old.a if old.size else a)
    best, b, c, d, is_inside = _Simplex(a, 1, a, a, a), old.a, old.b, old.c, old.size == 3
    for _ in range(3 if old.size == 3 else 1):
        if old.size == 2 or _faces_origin(a, b, c, d):
            best, is_inside = _nearer(_triangle(a, b, c), best), False
        b, c, d = c, d, b
    return _Simplex(POINT, 3, a, a, a) if is_inside else best


@compiled_apart
def distance_bounds(
    a: Core, a_vertices: Array, b: Core, b_vertices: Array, motion: Motion, apart: Numbers, near: float, far: float
) -> tuple[float, float]:
    """Bounds on the distance, refined until it is known to be at most `near` or over `far`, or else exactly.

    The lower one always rests on a separating plane, so rounding in the simplex cannot make touching sets seem apart.
    `apart` is a guess at the direction from the second set to the first.
    """
    simplex = _Simplex(apart if inner(apart, apart) > 1e-24 else (1.0, 0.0, 0.0), 0, POINT, POINT, POINT)
    lower, upper, size = 0.0, math.inf, length(simplex.nearest)
    for _ in range(_MAX_ITERATIONS):
        v = simplex.nearest
        own, other = support(a, a_vertices, scale(-1.0, v)), support(b, b_vertices, row_times(v, motion.rotation))
        corner = subtract(own, moved(motion, other))
        lower = max(lower, inner(v, corner) / size)
        if lower > far or upper - lower <= _PRECISION:
            break
        simplex = _grown(simplex, corner)
        size = length(simplex.nearest)
        if not size < upper:
            break
        upper = size
        if upper <= max(near, _PRECISION):
            break
    return lower, upper
