"""Runs checks over many states of a robot, or many points, on all cores."""

import math

import numpy as np

from robokit_ros.collision.convex import POINT
from robokit_ros.collision.trees import Shapes
from robokit_ros.collision.world import (
    EVERY_BRANCH,
    NO_PAIR,
    PLACED_SPACE,
    TOUCH,
    Placed,
    World,
    bodies_distance,
    box_of,
    boxes_are_near,
    nearest_pair,
    place,
    place_bodies,
    placed_at,
    placed_distance,
    shapes_of,
)
from robokit_ros.lanes.jit import Array, compiled, compiled_apart
from robokit_ros.lanes.memory import claim, read, read_row, scratch, write_row
from robokit_ros.lanes.pacing import FRESH, must_stop, paced, stoppable
from robokit_ros.lanes.threads import share_work
from robokit_ros.lie import se3

BAD_STATE = -2  # in place of a pair, for a state that is not finite
_ROWS_PER_CLAIM, _ROWS_PER_THREAD = 16, 128
_WORK_PER_BODY = 200  # for `paced`
_LARGEST_POSITION = 1e9


def nearest_pairs(world: World, states: Array, measures: bool, threads: int) -> tuple[Array, Array]:
    """`nearest_pair` for each state, as (B, 2) and (B,)."""
    pairs, distances, claims = np.empty((len(states), 2), np.int64), np.empty(len(states)), np.zeros(1, np.int32)
    arguments = tuple(world), states, measures, claims, pairs, distances
    share_work(lambda: _nearest_pairs(*arguments), min(threads, len(states) // _ROWS_PER_THREAD))
    return pairs, distances


@stoppable
@compiled_apart
def _nearest_pairs(
    tables: tuple[Array, ...], states: Array, measures: bool, claims: Array, pairs: Array, distances: Array
) -> None:
    world, pace = World(*tables), FRESH
    while not must_stop(pace):
        first = claim(claims, 0, _ROWS_PER_CLAIM)
        if first >= len(states):
            return
        for row in range(first, min(first + _ROWS_PER_CLAIM, len(states))):
            size = 0.0
            for column in range(states.shape[1]):
                size += abs(states[row, column])
            if size < _LARGEST_POSITION:
                found = nearest_pair(world, states[row], EVERY_BRANCH, EVERY_BRANCH, measures)
                pairs[row, 0], pairs[row, 1], distances[row] = found
            else:
                pairs[row, 0], pairs[row, 1], distances[row] = BAD_STATE, NO_PAIR, math.nan
        pace = paced(pace, _ROWS_PER_CLAIM * _WORK_PER_BODY * len(world.bodies))


def touching(world: World, states: Array) -> Array:
    """(B, pairs): which of the robot's own pairs touch in each state."""
    found = np.empty((len(states), len(world.pairs)), np.bool_)
    _touching(world, states, found)
    return found


@compiled_apart
def _touching(world: World, states: Array, found: Array) -> None:
    placed = scratch(PLACED_SPACE)
    for row in range(len(states)):
        place_bodies(world, states[row], placed)
        for pair in range(len(world.pairs)):
            found[row, pair] = bodies_distance(world, placed, world.pairs[pair, 0], world.pairs[pair, 1], TOUCH) < TOUCH


def on_the_robot(world: World, state: Array, points: Array, point_shape: Shapes, padding: float) -> Array:
    """Which points are within `padding` of a body. A body that hangs on a NaN in the state claims none."""
    found = np.zeros(len(points), np.bool_)
    _on_the_robot(world, state, points, point_shape, padding, found)
    return found


@compiled_apart  # like every caller of `shapes_of`, whose arrays must not have their references counted by only some
def _on_the_robot(world: World, state: Array, points: Array, point_shape: Shapes, padding: float, found: Array) -> None:
    placed = scratch(PLACED_SPACE)
    place_bodies(world, state, placed)
    for body in range(len(world.bodies)):
        own, box = placed_at(placed, body), box_of(placed, body)
        for index in range(len(points) if math.isfinite(own.centre_x + own.qw) else 0):
            point = read_row(points, index, POINT)
            if not found[index] and boxes_are_near(box, point + POINT, padding):
                dot = Placed(*(point + POINT + (0.0, 0.0) + point + se3.IDENTITY[3:]))
                found[index] = (
                    placed_distance(shapes_of(world, body), own, point_shape, dot, padding, padding) < padding
                )


@compiled
def place_obstacle(pieces: Array, vertices: Array, root: int, pose: Array, table: Array, row: int) -> None:
    write_row(table, row, place(Shapes(pieces, vertices), root, read(pose, 0, se3.IDENTITY)))
