"""Places a robot's shapes and finds the nearest pair among them and the scene's. Plain scalar code."""

import math
from typing import NamedTuple

from robokit_ros.collision.convex import Motion, moved
from robokit_ros.collision.trees import Shapes, centre_of, distance, half_of, piece_at
from robokit_ros.lanes.jit import Array, compiled_apart, shared
from robokit_ros.lanes.memory import read, read_row, scratch, shape_of, write_row
from robokit_ros.lie import se3, so3
from robokit_ros.lie.space import Numbers, inner, subtract
from robokit_ros.robot.kinematics import POSE_SIZE, ROOT, Tree, frame_of, walk

MAX_BODIES = MAX_JOINTS = 1024
TOUCH = 1e-8  # metres; anything nearer touches, whatever the rounding
EVERY_BRANCH = -1
NO_PAIR = -1


class Body(NamedTuple):
    """A shape that moves with the robot."""

    x: float  # to `qw`, its pose in its segment's frame
    y: float
    z: float
    qx: float
    qy: float
    qz: float
    qw: float
    segment: float
    root: float
    is_attached: float  # its tree is among the scene's
    branches: float  # a bit for each branch of the solver that moves it against the scene


class Placed(NamedTuple):
    """A shape in the scene's frame."""

    centre_x: float  # of a box along the scene's axes, and a ball, that enclose it
    centre_y: float
    centre_z: float
    half_x: float
    half_y: float
    half_z: float
    radius: float
    root: float
    x: float
    y: float
    z: float
    qx: float
    qy: float
    qz: float
    qw: float


BODY_ROW, PLACED_ROW = shape_of(Body), shape_of(Placed)
_PAIR_ROW, _BOX_ROW = (0, 0, 0), (0,) * 6
_PLACED_SIZE = len(PLACED_ROW)
FRAMES_SPACE, PLACED_SPACE = POSE_SIZE * MAX_JOINTS, _PLACED_SIZE * MAX_BODIES


class World(NamedTuple):
    """Flat, so that a kernel can take it as so many arrays."""

    geometry: Array  # the robot's `Tree`
    structure: Array
    bodies: Array  # `Body`
    pairs: Array  # int64: two bodies, and the branches that move one against the other
    obstacles: Array  # `Placed`
    is_checked: Array  # uint8, by body and obstacle
    margin: Array  # one number
    link_pieces: Array
    link_vertices: Array
    scene_pieces: Array
    scene_vertices: Array


@shared
def body_at(world: World, index: int) -> Body:
    return Body(*read_row(world.bodies, index, BODY_ROW))


@shared
def placed_at(table: Array, index: int) -> Placed:
    return Placed(*read_row(table, index, PLACED_ROW))


@shared
def pose_of(item: Body | Placed) -> Numbers:
    return (item.x, item.y, item.z, item.qx, item.qy, item.qz, item.qw)


@shared
def shapes_of(world: World, body: int) -> Shapes:
    if body_at(world, body).is_attached:
        return Shapes(world.scene_pieces, world.scene_vertices)
    return Shapes(world.link_pieces, world.link_vertices)


@shared
def as_motion(pose: Numbers) -> Motion:
    return Motion(so3.matrix(pose[3:]), pose[:3])


@shared
def place(shapes: Shapes, root: int, pose: Numbers) -> Placed:
    piece, motion = piece_at(shapes, root), as_motion(pose)
    x, y, z = motion.rotation
    half = (_reach(x, half_of(piece)), _reach(y, half_of(piece)), _reach(z, half_of(piece)))
    half = (min(half[0], piece.radius), min(half[1], piece.radius), min(half[2], piece.radius))
    return Placed(*(moved(motion, centre_of(piece)) + half + (piece.radius, float(root)) + pose))


@shared
def _reach(axis: Numbers, half: Numbers) -> float:
    return abs(axis[0]) * half[0] + abs(axis[1]) * half[1] + abs(axis[2]) * half[2]


@compiled_apart
def place_bodies(world: World, state: Array, placed: Array) -> None:
    """`state` is the pose of the tree's root in the scene, then the position of each variable."""
    root, frames = read(state, 0, se3.IDENTITY), scratch(FRAMES_SPACE)
    walk(Tree(world.geometry, world.structure), root, state[POSE_SIZE:], frames)
    for index in range(len(world.bodies)):
        body = body_at(world, index)
        frame = root if body.segment == ROOT else frame_of(frames, int(body.segment))
        write_row(placed, index, place(shapes_of(world, index), int(body.root), se3.compose(frame, pose_of(body))))


@shared
def boxes_are_near(a: Numbers, b: Numbers, gap: float) -> bool:
    """Each is a centre and half sides."""
    x, y, z = abs(a[0] - b[0]) - a[3] - b[3], abs(a[1] - b[1]) - a[4] - b[4], abs(a[2] - b[2]) - a[5] - b[5]
    return max(x, y, z) < gap


@shared
def box_of(table: Array, index: int) -> Numbers:
    return read(table, index * _PLACED_SIZE, _BOX_ROW)


@shared
def placed_distance(first: Shapes, a: Placed, second: Shapes, b: Placed, enough: float, limit: float) -> float:
    offset = subtract((a.centre_x, a.centre_y, a.centre_z), (b.centre_x, b.centre_y, b.centre_z))
    if inner(offset, offset) >= (a.radius + b.radius + limit) ** 2:
        return limit
    motion = as_motion(se3.between(pose_of(a), pose_of(b)))
    return distance(first, int(a.root), second, int(b.root), motion, enough, limit)


@shared
def bodies_distance(world: World, placed: Array, a: int, b: int, limit: float) -> float:
    if not boxes_are_near(box_of(placed, a), box_of(placed, b), limit):
        return limit
    one, other = placed_at(placed, a), placed_at(placed, b)
    return placed_distance(shapes_of(world, a), one, shapes_of(world, b), other, TOUCH, limit)


@shared
def _is_due(branches: int, moving: int, known: int) -> bool:
    return branches & moving != 0 and branches & ~known == 0


@compiled_apart
def nearest_pair(world: World, state: Array, moving: int, known: int, measures: bool) -> tuple[int, int, float]:
    """The first pair that collides, or if it `measures` the nearest and its distance. Obstacles follow the bodies.

    Only pairs count that the branches `moving` move and no others than those `known`.
    """
    placed, scene = scratch(PLACED_SPACE), Shapes(world.scene_pieces, world.scene_vertices)
    place_bodies(world, state, placed)
    enough = TOUCH if measures else TOUCH + world.margin[0]
    first, second, least = NO_PAIR, NO_PAIR, math.inf if measures else enough
    for body in range(len(world.bodies) if len(world.obstacles) else 0):
        if not _is_due(int(body_at(world, body).branches), moving, known):
            continue
        box = box_of(placed, body)
        for index in range(len(world.obstacles)):
            if boxes_are_near(box, box_of(world.obstacles, index), least) and world.is_checked[body, index]:
                obstacle = placed_at(world.obstacles, index)
                gap = placed_distance(shapes_of(world, body), placed_at(placed, body), scene, obstacle, enough, least)
                if gap < least:
                    first, second, least = body, len(world.bodies) + index, gap
                    if gap <= enough:
                        return first, second, least
    least = least if measures else TOUCH
    for index in range(len(world.pairs)):
        a, b, branches = read_row(world.pairs, index, _PAIR_ROW)
        if _is_due(branches, moving, known):
            gap = bodies_distance(world, placed, a, b, least)
            if gap < least:
                first, second, least = a, b, gap
                if gap <= TOUCH:
                    break
    return first, second, least
