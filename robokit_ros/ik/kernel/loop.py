"""The whole IK solve as one kernel. Lanes step in unison, and one that ends takes new work at once."""

import functools
from typing import Any

from robokit_ros.backends.base import Kernel
from robokit_ros.ik.goals.pose import ROWS_PER_TIP, take_pose_goal
from robokit_ros.ik.kernel.problem import IKProblem, take_problem
from robokit_ros.ik.kernel.schedule import Unguarded, continue_strand, end_strand, is_beaten, is_decisive, start_strand
from robokit_ros.ik.kernel.tables import (
    ATTEMPT,
    COST,
    DAMPING,
    GRADIENT_NORM,
    INITIAL_COST,
    INTERRUPTION,
    IS_NEW,
    ITERATIONS,
    NEXT_STRAND,
    NOTE_COUNT,
    PATIENCE,
    POLICY_ROW,
    POLICY_SIZE,
    STATUS,
    STRAND,
    Job,
    Policy,
)
from robokit_ros.lanes.jit import Array, Vector, shared
from robokit_ros.lanes.memory import (
    atomic_max,
    atomic_read,
    claim,
    lane_count,
    number,
    read,
    single_lane,
    take_vector,
    workspace_rows,
    write,
)
from robokit_ros.lanes.pacing import FRESH, must_stop, paced
from robokit_ros.lanes.primitives import any_of, full_like, has_bit, lane_bits, where, with_bit
from robokit_ros.optimizers.driver import OPTIMIZERS
from robokit_ros.optimizers.state import Settings, State, initial_state, select_state, step, unpack_settings
from robokit_ros.optimizers.status import DEADLINE, RUNNING
from robokit_ros.robot.kinematics import Tree

TABLE_COUNT = 11  # that `guarded_solve` takes
_WARM_COST = 1e-3  # that of a seed about 4 cm off
_CLAIM = 16  # strands that a SIMD group claims at once in a large batch, so that threads share few cache lines


@shared
def _take_workspace(space: Vector, tree: Tree, tips: Array, dof: int) -> tuple[Vector, IKProblem, Vector]:
    """The lanes' notes, their problem, and the rest, which is the optimizer's."""
    notes, space = take_vector(space, NOTE_COUNT)
    goal, space = take_pose_goal(space, tips)
    problem, space = take_problem(space, tree, goal, dof, ROWS_PER_TIP * len(tips))
    return notes, problem, space


def memory_rows(optimizer: str, settings: Settings, tree: Tree, tips: Array, dof: int) -> int:
    return workspace_rows(_take_workspace, tree, tips, dof) + workspace_rows(
        OPTIMIZERS[optimizer].create, dof, settings
    )


@functools.cache
def ik_kernel(optimizer: str) -> Kernel:
    solve = guarded_solve(optimizer)

    @shared
    def solve_ik(space: Vector, *tables: Array) -> None:
        solve(space, tables, Unguarded(0))

    return solve_ik


@functools.cache
def guarded_solve(optimizer: str) -> Kernel:
    method = OPTIMIZERS[optimizer]

    @shared
    def solve(space: Vector, tables: tuple[Array, ...], guard: Any) -> None:
        targets, seeds, results, counters, traces, joints, geometry, structure, tips, restarts, numbers = tables
        settings, racers = unpack_settings(numbers[POLICY_SIZE:]), len(results) // len(targets)
        policy = Policy(*read(numbers, 0, POLICY_ROW))
        job = Job(targets, seeds, joints, restarts, policy, results, counters, racers, guard)
        notes, problem, space = _take_workspace(space, Tree(geometry, structure), tips, len(joints))
        _solve(job, problem, method.create(space, len(joints), settings), settings, notes, traces)

    return solve


@shared
def _solve(job: Job, problem: IKProblem, optimizer: Any, settings: Settings, notes: Vector, traces: Array) -> None:
    state = initial_state(notes[0], settings)
    slow_steps = full_like(notes[0], 0.0)
    busy, ended, claimed = 0, (1 << lane_count(notes)) - 1, (0, 0)
    waiting, is_alone, pace = 0, False, FRESH
    step_work = 2 * len(problem.residual) * len(problem.residual) * len(problem.step)
    if len(job.targets) == 1 and int(job.policy.head_start):  # a warm start is done before rivals could be set up
        ended, waiting = 1, ended - 1
    while True:
        if ended:
            write(notes, 0, state)
            for lane in range(lane_count(notes)):
                if has_bit(ended, lane):
                    own = single_lane(notes, lane)
                    is_busy, claimed = _refill(job, problem, own, lane, has_bit(busy, lane), is_alone, claimed)
                    if is_alone and not is_busy:  # the others need never start
                        return
                    busy, is_alone = with_bit(busy, lane, is_busy), False
            if not busy:
                return
            is_new = notes[IS_NEW] > 0.0
            notes[IS_NEW] = 0.0
            state = select_state(is_new, initial_state(notes[0], settings), state)

        pace = paced(pace, step_work)
        if must_stop(pace):
            atomic_max(job.counters, INTERRUPTION, int(DEADLINE))
        previous_cost = state.cost
        state = step(optimizer, problem, state, settings)
        is_start = state.iterations == 0.0
        notes[INITIAL_COST] = where(is_start, state.cost, notes[INITIAL_COST])
        cap = job.policy.damping_per_cost * state.cost + settings.min_damping
        damping = where(is_start & (cap < state.damping), cap, state.damping)
        state = State(state.status, state.iterations, state.cost, state.gradient_norm, damping)
        if len(traces):
            _trace(state, notes, busy, traces)

        # An attempt that crawls is rarely worth more than a new seed.
        slow_steps = where(~is_start & (state.cost > job.policy.slow_ratio * previous_cost), slow_steps + 1.0, 0.0)
        ended = busy & lane_bits(~(state.status == RUNNING) | (slow_steps >= notes[PATIENCE]))
        if atomic_read(job.counters, INTERRUPTION):
            ended = busy
        elif job.racers > 1:
            ended |= _beaten_lanes(job, notes, busy)
        if waiting:
            is_cold = (state.cost > _WARM_COST) | (state.iterations >= job.policy.head_start)
            if ended or has_bit(lane_bits(is_cold), 0):
                ended, waiting, is_alone = ended | waiting, 0, has_bit(ended, 0)


@shared
def _refill(
    job: Job, problem: IKProblem, notes: Vector, lane: int, was_busy: bool, is_alone: bool, claimed: tuple[int, int]
) -> tuple[bool, tuple[int, int]]:
    """Give a lane its next attempt. `claimed` is the range of strands that this group has yet to start."""
    if was_busy and continue_strand(job, problem, notes, lane):
        return True, claimed
    if is_alone and any_of(is_decisive(notes[STATUS])):
        return False, claimed
    (strand, end), has_strand = claimed, was_busy
    while not (has_strand and end_strand(job, problem, notes, lane)):
        if strand == end:
            count = _CLAIM if lane_count(problem.step) > 1 and len(job.results) >= 64 * _CLAIM else 1
            strand = claim(job.counters, NEXT_STRAND, count)
            end = strand + count
        if strand >= len(job.results):
            return False, (strand, end)
        strand, has_strand = strand + 1, True
        if start_strand(job, problem, notes, lane, strand - 1):
            break
    return True, (strand, end)


@shared
def _beaten_lanes(job: Job, notes: Vector, busy: int) -> int:
    beaten = 0
    for lane in range(lane_count(notes)):
        own = single_lane(notes, lane)
        if has_bit(busy, lane) and is_beaten(job, int(number(own[STRAND])), int(number(own[ATTEMPT]))):
            beaten = with_bit(beaten, lane, True)
    return beaten


@shared
def _trace(state: State, notes: Vector, busy: int, traces: Array) -> None:
    write(notes, 0, state)
    for lane in range(lane_count(notes)):
        if has_bit(busy, lane):
            own = single_lane(notes, lane)
            row = traces[int(number(own[STRAND])), int(number(own[ITERATIONS]))]
            row[0], row[1], row[2] = number(own[COST]), number(own[GRADIENT_NORM]), number(own[DAMPING])
