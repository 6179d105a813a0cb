"""What one lane does between attempts: claim a target, pick a seed, record a result.

A target's attempts are dealt in turn to `racers` strands, each with its own row of results. The earliest
attempt that succeeds and is free wins, so the answer does not depend on how many strands race or which ends first. If
none succeeds, the closest is polished in one more attempt. All of this is plain scalar code, run for one lane
of a SIMD register or by one CUDA thread.
"""

# mypy: disable-error-code="empty-body"

import math
from typing import Any, NamedTuple

from robokit_ros.ik.goals.pose import ROTATION_WEIGHT, load_targets, set_tolerances, squared_errors
from robokit_ros.ik.kernel.problem import IKProblem
from robokit_ros.ik.kernel.tables import (
    ATTEMPT,
    ATTEMPT_LIMIT,
    COST,
    COUNTER_COUNT,
    DAMPING,
    GRADIENT_NORM,
    INITIAL_COST,
    INTERRUPTION,
    IS_LENGTH,
    IS_NEW,
    ITERATIONS,
    LOWER,
    MAX_STEP,
    ORIENTATION_ERROR,
    OUT_OF_REACH,
    PATIENCE,
    PERIOD,
    POSITION_ERROR,
    POSITIONS,
    SOLVE_LOWER,
    SOLVE_UPPER,
    STATUS,
    STRAND,
    UPPER,
    Job,
)
from robokit_ros.lanes.jit import Array, Mask, Value, Vector, dispatched, shared
from robokit_ros.lanes.memory import atomic_add, atomic_max, atomic_read, number, single_lane
from robokit_ros.lanes.primitives import any_of, clip, full_like, is_finite, rint, sqrt, where
from robokit_ros.optimizers.status import (
    COLLISION,
    CONVERGED_TOLERANCE,
    INVALID_INPUT,
    MAX_ITERATIONS,
    NO_PROGRESS,
    TARGET_BLOCKED,
)

_ATTEMPTS_BEYOND_REACH = 8  # enough to find the closest pose
_JUDGED_WHEN_LATE = 1024  # targets whose seeds are still evaluated after an interruption


@dispatched
def verdict(guard: Any, job: Job, strand: int, positions: Vector) -> Value:
    """The status of an attempt that has reached its target."""


class Unguarded(NamedTuple):
    unused: int  # Numba has no type for an empty NamedTuple

    def verdict(self, job: Job, strand: int, positions: Vector) -> Value:
        return full_like(positions[0], CONVERGED_TOLERANCE)


@shared
def is_decisive(status: Value) -> Mask:
    """Whether no later attempt can do better."""
    return (status == CONVERGED_TOLERANCE) | (status == TARGET_BLOCKED)


@shared
def _seed(job: Job, target: int, i: int, like: Value) -> Value:
    seed = full_like(like, job.seeds[target if len(job.seeds) > 1 else 0, i])
    return where(is_finite(seed), clip(seed, job.joints[i, LOWER], job.joints[i, UPPER]), math.nan)


@shared
def _race_counter(target: int) -> int:
    return COUNTER_COUNT + 2 * target


@shared
def is_beaten(job: Job, strand: int, attempt: int) -> bool:
    """Whether an earlier attempt has succeeded. The counter holds its distance from the last attempt."""
    lead = len(job.restarts) + 1 - attempt
    return job.racers > 1 and atomic_read(job.counters, _race_counter(strand // job.racers)) > max(lead, 0)


@shared
def _load_bounds(job: Job, problem: IKProblem, lane: int, target: int, like: Value) -> Value:
    """Returns the sum of the seed's sizes, which is NaN for a bad one."""
    lower, upper, swing = single_lane(problem.lower, lane), single_lane(problem.upper, lane), full_like(like, 0.0)
    for i in range(len(lower)):
        seed = _seed(job, target, i, like)
        lower[i] = clip(seed - job.joints[i, MAX_STEP], job.joints[i, SOLVE_LOWER], job.joints[i, SOLVE_UPPER])
        upper[i] = clip(seed + job.joints[i, MAX_STEP], job.joints[i, SOLVE_LOWER], job.joints[i, SOLVE_UPPER])
        swing += abs(seed)
    return swing


@shared
def start_strand(job: Job, problem: IKProblem, notes: Vector, lane: int, strand: int) -> bool:
    """Load a strand's target and first seed. False if there is nothing for it to try."""
    target, like, policy = strand // job.racers, notes[0], job.policy
    swing = _load_bounds(job, problem, lane, target, like)
    distance, is_beyond = load_targets(problem.goal, lane, job.targets, target, policy.position_tolerance)
    notes[OUT_OF_REACH] = 1.0 if is_beyond else 0.0

    # Success is claimed only by a margin that covers the rounding of this precision.
    turning = (swing + 2.0 * full_like(like, len(problem.tree.structure))) * policy.rounding
    position = policy.position_tolerance - turning * policy.lever - 2.0 * distance * policy.rounding
    set_tolerances(problem.goal, lane, position, policy.orientation_tolerance - turning)

    attempt, limit = strand - target * job.racers, len(job.restarts) + 1
    if is_beyond:
        limit = min(limit, _ATTEMPTS_BEYOND_REACH)
    notes[STRAND], notes[ATTEMPT], notes[ATTEMPT_LIMIT] = strand, attempt, limit
    row = job.results[strand]
    row[STATUS], row[COST], row[ATTEMPT] = NO_PROGRESS, math.inf, -1
    is_valid = any_of(is_finite(swing + distance))
    if is_valid and not (target >= _JUDGED_WHEN_LATE and atomic_read(job.counters, INTERRUPTION)):
        return _start_attempt(job, problem, notes, lane, attempt)
    row[STATUS], row[ITERATIONS], row[OUT_OF_REACH] = NO_PROGRESS if is_valid else INVALID_INPUT, 0, 0
    for column in (COST, GRADIENT_NORM, DAMPING, POSITION_ERROR, ORIENTATION_ERROR, INITIAL_COST):
        row[column] = math.inf if is_valid else math.nan
    for i in range(len(job.joints)):
        row[POSITIONS + i] = number(_seed(job, target, i, like))
    return False


@shared
def _start_attempt(job: Job, problem: IKProblem, notes: Vector, lane: int, attempt: int) -> bool:
    strand = int(number(notes[STRAND]))
    if attempt >= int(number(notes[ATTEMPT_LIMIT])) or is_beaten(job, strand, attempt):
        return False
    if attempt > 0 and atomic_read(job.counters, INTERRUPTION):
        return False
    positions = single_lane(problem.positions, lane)
    for i in range(len(positions)):
        if attempt == 0:
            positions[i] = _seed(job, strand // job.racers, i, notes[0])
        else:
            positions[i] = job.restarts[attempt - 1, i]
    notes[ATTEMPT], notes[IS_NEW] = attempt, 1.0
    notes[PATIENCE] = job.policy.seed_patience if attempt == 0 else job.policy.restart_patience
    return True


@shared
def nearest_turn(job: Job, strand: int, i: int, position: Value) -> Value:
    """Of the turns within the limits, the one nearest the seed."""
    lower, upper, period = job.joints[i, LOWER], job.joints[i, UPPER], job.joints[i, PERIOD]
    q = position + period * rint((_seed(job, strand // job.racers, i, position) - position) * (0.5 / math.pi))
    return clip(where(q < lower, q + period, where(q > upper, q - period, q)), lower, upper)


@shared
def _record(job: Job, problem: IKProblem, notes: Vector, lane: int, strand: int) -> None:
    row, positions = job.results[strand], single_lane(problem.positions, lane)
    notes[POSITION_ERROR], notes[ORIENTATION_ERROR] = squared_errors(problem.goal, single_lane(problem.residual, lane))
    turned, lever = full_like(notes[0], 0.0), full_like(notes[0], job.policy.lever)
    for i in range(len(positions)):
        q = nearest_turn(job, strand, i, positions[i])
        row[POSITIONS + i] = number(q)
        turned += where(q == positions[i], 0.0, abs(q) + abs(q - positions[i]))
        lever += job.joints[i, IS_LENGTH] * abs(q)

    # Whole turns were added after the pose was judged, and a long slide magnifies their rounding.
    angle = turned * job.policy.rounding
    position_holds = sqrt(notes[POSITION_ERROR]) + angle * lever <= job.policy.position_tolerance
    orientation_holds = sqrt(notes[ORIENTATION_ERROR]) + angle * ROTATION_WEIGHT <= job.policy.orientation_tolerance
    is_spoilt = (notes[STATUS] == CONVERGED_TOLERANCE) & ~(position_holds & orientation_holds)
    notes[STATUS] = where(is_spoilt, NO_PROGRESS, notes[STATUS])
    for column in range(ATTEMPT):
        row[column] = number(notes[column])


@shared
def continue_strand(job: Job, problem: IKProblem, notes: Vector, lane: int) -> bool:
    """Record the attempt that has ended and start the next. False if the strand has no more to do."""
    strand, attempt = int(number(notes[STRAND])), int(number(notes[ATTEMPT]))
    if is_beaten(job, strand, attempt):
        return False
    if any_of(notes[STATUS] == CONVERGED_TOLERANCE):
        notes[STATUS] = verdict(job.guard, job, strand, single_lane(problem.positions, lane))
    solved = any_of(is_decisive(notes[STATUS]))
    # Every other kind of convergence is a local minimum, which in IK is a failure.
    notes[STATUS] = where(notes[STATUS] < CONVERGED_TOLERANCE, NO_PROGRESS, notes[STATUS])
    if attempt == 0:
        job.results[strand, INITIAL_COST] = number(notes[INITIAL_COST])
    is_polish = attempt > len(job.restarts)
    if solved or is_polish or attempt < job.racers or any_of(notes[COST] < job.results[strand, COST]):
        _record(job, problem, notes, lane, strand)
        solved = any_of(is_decisive(notes[STATUS]))
        if not is_polish:
            job.results[strand, ATTEMPT] = attempt
    if solved and job.racers > 1 and not is_polish and not int(job.policy.keeps_all):
        atomic_max(job.counters, _race_counter(strand // job.racers), len(job.restarts) + 1 - attempt)
    return not solved and _start_attempt(job, problem, notes, lane, attempt + job.racers)


@shared
def end_strand(job: Job, problem: IKProblem, notes: Vector, lane: int) -> bool:
    """The last strand of a target moves the best row to the first. True if it goes on to polish that."""
    if int(job.policy.keeps_all):
        return False
    target = int(number(notes[STRAND])) // job.racers
    first, results = target * job.racers, job.results
    is_polished = int(number(notes[ATTEMPT])) > len(job.restarts)
    if job.racers > 1 and not is_polished:
        if atomic_add(job.counters, _race_counter(target) + 1, 1) < job.racers - 1:
            return False
        best = first
        for strand in range(first + 1, first + job.racers):
            if _is_better(results[strand], results[best], notes[0]):
                best = strand
        for column in range(results.shape[1]):
            if column != INITIAL_COST:
                results[first, column] = results[best, column]

    status = full_like(notes[0], results[first, STATUS])
    if not any_of((status == NO_PROGRESS) | (status == MAX_ITERATIONS) | (status == COLLISION)):
        return False
    interruption = atomic_read(job.counters, INTERRUPTION)
    if interruption:
        results[first, STATUS] = interruption
    if interruption or len(job.restarts) == 0 or is_polished or any_of(status == COLLISION):
        return False
    positions = single_lane(problem.positions, lane)
    for i in range(len(positions)):
        positions[i] = results[first, POSITIONS + i]
    notes[STRAND], notes[ATTEMPT], notes[PATIENCE], notes[IS_NEW] = first, len(job.restarts) + 1, math.inf, 1.0
    return True


@shared
def _is_better(row: Array, other: Array, like: Value) -> bool:
    """A success beats a failure, the earlier success the later, and the closer failure the farther."""
    cost = where(is_decisive(full_like(like, row[STATUS])), -1.0, row[COST])
    other_cost = where(is_decisive(full_like(like, other[STATUS])), -1.0, other[COST])
    is_tie = any_of(cost == other_cost) and 0 <= int(row[ATTEMPT]) < int(other[ATTEMPT])
    return is_tie or any_of(cost < other_cost)
