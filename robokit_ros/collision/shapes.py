"""The shapes that links and obstacles can have, checked and made into trees."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from robokit_ros.collision.convex import BOX, CYLINDER, HULL
from robokit_ros.collision.trees import PIECE_ROW, Piece, Shapes
from robokit_ros.errors import InputError
from robokit_ros.inputs import as_floats
from robokit_ros.lanes.jit import Array

MAX_TRIANGLES, MAX_POINTS = 500_000, 4_000_000
LARGEST = 1e7  # metres
SIZE_NAMES = {"box": ("x", "y", "z"), "sphere": ("radius",), "cylinder": ("radius", "length")}
_FIRST, _CHILD = Piece._fields.index("first"), Piece._fields.index("child")


def primitive(kind: str, sizes: Sequence[float]) -> Shapes:
    if not all(0.0 <= size <= LARGEST for size in sizes):
        raise InputError(f"the size of a {kind} must be from 0 to {LARGEST:g} m, got {[*map(float, sizes)]}")
    blank = Piece._make([0.0] * len(PIECE_ROW))._replace(is_solid=1.0, has_witness=1.0)
    ends = np.zeros(0)
    if kind == "box":
        piece = _with_half(blank, *np.divide(sizes, 2))._replace(kind=BOX, radius=math.hypot(*sizes) / 2)
    elif kind == "cylinder":
        radius, half = sizes[0], sizes[1] / 2
        piece = _with_half(blank, radius, radius, half)._replace(kind=CYLINDER, radius=math.hypot(radius, half))
    else:  # a sphere is a capsule of no length
        radius, half = sizes[0], sum(sizes[1:]) / 2
        piece = _with_half(blank, radius, radius, radius + half)
        piece, ends = piece._replace(kind=HULL, size=2.0, radius=radius + half, padding=radius), np.array([half, -half])
    return Shapes(np.array([piece], float), np.outer(ends, [0.0, 0.0, 1.0]))


def _with_half(piece: Piece, x: float, y: float, z: float) -> Piece:
    return piece._replace(half_x=x, half_y=y, half_z=z)


def checked_mesh(vertices: Any, triangles: Any) -> tuple[Array, Array]:
    vertices, faces = as_floats(vertices, "vertices"), as_floats(triangles, "triangles")
    if vertices.shape[1:] != (3,) or faces.shape[1:] != (3,) or not len(faces):
        raise InputError(f"a mesh needs (V, 3) vertices and (T, 3) triangles, got {vertices.shape} and {faces.shape}")
    if len(faces) > MAX_TRIANGLES:
        raise InputError(f"the mesh has {len(faces)} triangles, over the limit of {MAX_TRIANGLES}")
    if not ((faces >= 0) & (faces < len(vertices)) & (faces == np.rint(faces))).all():
        raise InputError(f"the triangles must be indexes of the {len(vertices)} vertices")
    used, renumbered = np.unique(faces.astype(np.int64), return_inverse=True)
    if not (abs(vertices[used]) <= LARGEST).all():
        raise InputError(f"a vertex has a NaN, an infinity or a value beyond {LARGEST:g}")
    return vertices[used], renumbered.reshape(-1, 3)


def checked_points(points: Any) -> Array:
    """Without those that are not finite, by which a sensor means that it saw nothing."""
    points = as_floats(points, "points")
    if points.size and (points.ndim < 2 or points.shape[-1] != 3):
        raise InputError(f"points must have shape (N, 3), got {points.shape}")
    points = np.array(points.reshape(-1, 3), order="C")
    if len(points) > MAX_POINTS:
        raise InputError(f"the cloud has {len(points)} points, over the limit of {MAX_POINTS}")
    if not np.isfinite(points.sum()):
        points = points[np.isfinite(points @ np.ones(3))]
    if max(points.max(initial=0.0), -points.min(initial=0.0)) > LARGEST:
        raise InputError(f"a point has a value beyond {LARGEST:g}")
    return points


def packed(trees: Sequence[Shapes]) -> tuple[Shapes, Array]:
    """The trees in one pair of tables, and their roots."""
    roots = np.cumsum([0, *(len(tree.pieces) for tree in trees)])
    firsts = np.cumsum([0, *(len(tree.vertices) for tree in trees)])
    pieces = np.concatenate([np.zeros((0, len(PIECE_ROW))), *(tree.pieces for tree in trees)])
    pieces[:, _FIRST] += firsts[:-1].repeat(np.diff(roots))
    pieces[:, _CHILD] += roots[:-1].repeat(np.diff(roots)) * (pieces[:, _CHILD] > 0)
    return Shapes(pieces, np.concatenate([np.zeros((0, 3)), *(tree.vertices for tree in trees)])), roots[:-1]
