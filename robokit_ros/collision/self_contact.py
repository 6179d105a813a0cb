"""Works out, by sampling, which contacts of a robot with itself mean nothing, and a pose that has no others."""

from collections.abc import Callable, Collection

import numpy as np

from robokit_ros.collision.skeleton import Skeleton
from robokit_ros.lanes.jit import Array
from robokit_ros.robot.kinematics import POSE_SIZE
from robokit_ros.robot.model import Robot

Pair = frozenset[str]
Touches = Callable[[Array], dict[Pair, Array]]  # by pair of links that can move against each other, in which states

_SAMPLES = 256
_NEAR_JOINTS = 3  # that move, between links that are near in the tree
# Shares of the samples in which a pair touches: any pair, one that is near, and one that also touches at rest.
_NEARLY_ALWAYS, _MOSTLY, _OFTEN = 0.8, 0.5, 0.25
_NUDGE, _NUDGES, _NUDGE_SAMPLES = 0.15, 60, 64  # the first is a share of each joint's range


def disabled_pairs(robot: Robot, skeleton: Skeleton, touches: Touches) -> dict[Pair, str]:
    """Those of the SRDF if it lists any, each with its reason."""
    semantics = robot.semantics
    if semantics and (semantics.disabled_pairs or semantics.disabled_links):
        return {pair: "SRDF" for pair in touches(skeleton.rest[None]) if semantics.disables(pair)}
    (lower, upper), states = _ranges(skeleton), np.tile(skeleton.rest, (1 + _SAMPLES, 1))
    states[1:, POSE_SIZE:] = np.random.default_rng(0).uniform(lower, upper, (_SAMPLES, len(lower)))
    shaped, disabled = {collision.link for collision in robot.collisions}, {}
    for pair, is_touching in touches(states).items():
        path, share = robot.path(*sorted(pair)), is_touching[1:].mean()
        between = shaped.intersection(joint.child if is_forward else joint.parent for joint, is_forward in path[:-1])
        is_near = sum(joint.kind != "fixed" for joint, _ in path) <= _NEAR_JOINTS
        if is_near and not between:
            disabled[pair] = "adjacent"
        elif share >= (_MOSTLY if is_near else _NEARLY_ALWAYS):
            disabled[pair] = "mostly touching"
        elif is_touching[0] and (len(between) <= 1 or (is_near and share >= _OFTEN)):
            disabled[pair] = "touching at rest"
    return disabled


def free_rest_pose(robot: Robot, skeleton: Skeleton, touches: Touches, disabled: Collection[Pair]) -> dict[str, float]:
    """Zero or the nearest limit, but that the joints between links which then collide are moved apart."""
    (lower, upper), state, random = _ranges(skeleton), skeleton.rest, np.random.default_rng(0)
    for _ in range(_NUDGES):
        colliding = [pair for pair, found in touches(state[None]).items() if found[0] and pair not in disabled]
        if not colliding:
            break
        names = {joint.name for joint, _ in robot.path(*sorted(colliding[random.integers(len(colliding))]))}
        may_move, trials = np.isin(list(skeleton.variables), list(names)), np.tile(state, (_NUDGE_SAMPLES, 1))
        steps = _NUDGE * (upper - lower) * random.uniform(-1, 1, (_NUDGE_SAMPLES, len(lower)))
        trials[:, POSE_SIZE:] = np.where(may_move, (state[POSE_SIZE:] + steps).clip(lower, upper), state[POSE_SIZE:])
        counts = np.sum([found for pair, found in touches(trials).items() if pair not in disabled], axis=0)
        if counts.min() < len(colliding):
            state = trials[counts.argmin()]
    return dict(zip(skeleton.variables, state[POSE_SIZE:].tolist(), strict=True))


def _ranges(skeleton: Skeleton) -> Array:
    return np.reshape([variable.sampled_range for variable in skeleton.variables.values()], (-1, 2)).T
