"""The IK kernel with collision checks. It runs on the CPU only."""

import functools
from typing import NamedTuple

from robokit_ros.backends.base import Kernel
from robokit_ros.collision.world import MAX_JOINTS, NO_PAIR, World, nearest_pair
from robokit_ros.ik.kernel.loop import TABLE_COUNT, guarded_solve
from robokit_ros.ik.kernel.schedule import nearest_turn
from robokit_ros.ik.kernel.tables import Job
from robokit_ros.lanes.jit import Array, Value, Vector, shared
from robokit_ros.lanes.memory import number, scratch
from robokit_ros.lanes.primitives import full_like
from robokit_ros.optimizers.status import COLLISION, CONVERGED_TOLERANCE, TARGET_BLOCKED

MOVING, KNOWN, COLUMNS = range(3)  # in `scope`
_OWN_TABLES = 3
_WORLD_START = TABLE_COUNT + _OWN_TABLES


class CollisionGuard(NamedTuple):
    states: Array  # of the whole robot, for each target or one for all
    scope: Array  # the branches of `nearest_pair`, then each variable's column in a state
    is_pinned: Array  # per body, whether the target alone decides where it is
    world: World

    def verdict(self, job: Job, strand: int, positions: Vector) -> Value:
        state, row = scratch(MAX_JOINTS), strand // job.racers if len(self.states) > 1 else 0
        for column in range(self.states.shape[1]):
            state[column] = self.states[row, column]
        for i in range(len(positions)):
            state[self.scope[COLUMNS + i]] = number(nearest_turn(job, strand, i, positions[i]))
        first, second, _ = nearest_pair(self.world, state, self.scope[MOVING], self.scope[KNOWN], False)
        if first == NO_PAIR:
            return full_like(positions[0], CONVERGED_TOLERANCE)
        is_final = self.is_pinned[first] and (second >= len(self.is_pinned) or self.is_pinned[second])
        return full_like(positions[0], TARGET_BLOCKED if is_final else COLLISION)


@functools.cache
def guarded_kernel(optimizer: str) -> Kernel:
    solve = guarded_solve(optimizer)

    @shared
    def solve_free_ik(space: Vector, *tables: Array) -> None:
        states, scope, is_pinned = tables[TABLE_COUNT:_WORLD_START]
        solve(space, tables[:TABLE_COUNT], CollisionGuard(states, scope, is_pinned, World(*tables[_WORLD_START:])))

    return solve_free_ik
