"""The whole IK solve as one kernel. Lanes step in unison, and one that ends takes new work at once."""

import functools
from typing import Any

from robokit_ros.backends.base import Kernel
from robokit_ros.ik.kernel import problem as ik_problem
from robokit_ros.ik.kernel.problem import IKProblem
from robokit_ros.ik.kernel.schedule import (
    ATTEMPT,
    COST,
    DAMPING,
    DAMPING_PER_COST,
    GRADIENT_NORM,
    HEAD_START,
    INITIAL_COST,
    INTERRUPTION,
    IS_NEW,
    ITERATIONS,
    KEEPS_ALL,
    NEXT_STRAND,
    NOTE_COUNT,
    PATIENCE,
    SETTINGS,
    SLOW_RATIO,
    STRAND,
    Job,
    continue_strand,
    end_strand,
    is_beaten,
    start_strand,
)
from robokit_ros.lanes.jit import Array, Vector, shared
from robokit_ros.lanes.memory import atomic_max, atomic_read, claim, lane_count, number, single_lane, take_vector, write
from robokit_ros.lanes.pacing import FRESH, must_stop, paced
from robokit_ros.lanes.primitives import full_like, lane_bits, where
from robokit_ros.optimizers.driver import OPTIMIZERS
from robokit_ros.optimizers.state import Settings, State, initial_state, select_state, step, unpack_settings
from robokit_ros.optimizers.status import CONVERGED_TOLERANCE, DEADLINE, RUNNING

_WARM_COST = 1e-3  # that of a seed about 4 cm off
_CLAIM = 16  # strands that a SIMD group claims at once in a large batch, so that threads share few cache lines


def memory_rows(optimizer: str, history_size: int, dof: int, tips: int, segments: int) -> int:
    optimizer_rows: int = OPTIMIZERS[optimizer].memory_rows(dof, history_size)
    return NOTE_COUNT + ik_problem.memory_rows(dof, tips, segments) + optimizer_rows


@functools.cache
def ik_kernel(optimizer: str) -> Kernel:
    method = OPTIMIZERS[optimizer]

    @shared
    def solve_ik(
        space: Vector,
        targets: Array,
        seeds: Array,
        results: Array,
        counters: Array,
        traces: Array,
        joints: Array,
        geometry: Array,
        structure: Array,
        goals: Array,
        restarts: Array,
        policy: Array,
    ) -> None:
        settings = unpack_settings(policy[SETTINGS:])
        racers, keeps_all = len(results) // len(targets), int(policy[KEEPS_ALL]) != 0
        job = Job(targets, seeds, joints, restarts, policy, results, counters, racers, keeps_all)
        notes, space = take_vector(space, NOTE_COUNT)
        problem, space = ik_problem.create(space, geometry, structure, goals, len(joints))
        _solve(job, problem, method.create(space, len(joints), settings), settings, notes, traces)

    return solve_ik


@shared
def _solve(job: Job, problem: IKProblem, optimizer: Any, settings: Settings, notes: Vector, traces: Array) -> None:
    state = initial_state(notes[0], settings)
    slow_steps = full_like(notes[0], 0.0)
    busy, ended, claimed = 0, (1 << lane_count(notes)) - 1, (0, 0)
    waiting, pace = 0, FRESH
    step_work = 2 * len(problem.residual) * len(problem.residual) * len(problem.step)
    if len(job.targets) == 1 and int(job.policy[HEAD_START]):  # a warm start is done before rivals could be set up
        ended, waiting = 1, ended - 1
    while True:
        if ended:
            write(notes, 0, state)
            for lane in range(lane_count(notes)):
                if ended >> lane & 1:
                    is_busy, claimed = _refill(job, problem, single_lane(notes, lane), lane, busy >> lane & 1, claimed)
                    busy = busy & ~(1 << lane) | int(is_busy) << lane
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
        cap = job.policy[DAMPING_PER_COST] * state.cost + settings.min_damping
        damping = where(is_start & (cap < state.damping), cap, state.damping)
        state = State(state.status, state.iterations, state.cost, state.gradient_norm, damping)
        if len(traces):
            _trace(state, notes, busy, traces)

        # An attempt that crawls is rarely worth more than a new seed.
        slow_steps = where(~is_start & (state.cost > job.policy[SLOW_RATIO] * previous_cost), slow_steps + 1.0, 0.0)
        ended = busy & lane_bits(~(state.status == RUNNING) | (slow_steps >= notes[PATIENCE]))
        if atomic_read(job.counters, INTERRUPTION):
            ended = busy
        elif job.racers > 1:
            ended |= _beaten_lanes(job, notes, busy)
        if waiting:
            if lane_bits((state.status == CONVERGED_TOLERANCE) & (notes[STRAND] == 0.0)) & 1:
                claim(job.counters, NEXT_STRAND, job.racers)  # the others need never start
            elif ended or lane_bits((state.cost > _WARM_COST) | (state.iterations >= job.policy[HEAD_START])) & 1:
                ended, waiting = ended | waiting, 0


@shared
def _refill(
    job: Job, problem: IKProblem, notes: Vector, lane: int, was_busy: int, claimed: tuple[int, int]
) -> tuple[bool, tuple[int, int]]:
    """Give a lane its next attempt. `claimed` is the range of strands that this group has yet to start."""
    if was_busy and continue_strand(job, problem, notes, lane):
        return True, claimed
    (strand, end), has_strand = claimed, was_busy != 0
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
        if busy >> lane & 1 and is_beaten(job, int(number(own[STRAND])), int(number(own[ATTEMPT]))):
            beaten |= 1 << lane
    return beaten


@shared
def _trace(state: State, notes: Vector, busy: int, traces: Array) -> None:
    write(notes, 0, state)
    for lane in range(lane_count(notes)):
        if busy >> lane & 1:
            own = single_lane(notes, lane)
            row = traces[int(number(own[STRAND])), int(number(own[ITERATIONS]))]
            row[0], row[1], row[2] = number(own[COST]), number(own[GRADIENT_NORM]), number(own[DAMPING])
