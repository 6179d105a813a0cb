"""The layout of the tables that the IK kernel shares with the host."""

from typing import Any, NamedTuple

from robokit_ros.lanes.jit import Array
from robokit_ros.lanes.memory import shape_of

_COLUMNS = range(64)

# A row of results: those of `State`, more columns, and from POSITIONS on the joints.
STATUS, ITERATIONS, COST, GRADIENT_NORM, DAMPING, *_rest = _COLUMNS
POSITION_ERROR, ORIENTATION_ERROR, OUT_OF_REACH, ATTEMPT, INITIAL_COST, POSITIONS, *_ = _rest
# A lane's notes: the same up to POSITIONS, then these.
STRAND, ATTEMPT_LIMIT, PATIENCE, IS_NEW, NOTE_COUNT, *_ = _COLUMNS[POSITIONS:]
# A row of the joints table. A joint is solved within the first two, and then turned to within the next two.
SOLVE_LOWER, SOLVE_UPPER, LOWER, UPPER, PERIOD, MAX_STEP, IS_LENGTH, JOINT_COLUMNS, *_ = _COLUMNS
# The counters, on separate cache lines. For racing, each target's winning attempt and ended strands follow.
NEXT_STRAND, INTERRUPTION, COUNTER_COUNT, *_ = _COLUMNS[::16]


class Policy(NamedTuple):
    """How attempts are judged and raced. In its table the optimizer's settings follow."""

    position_tolerance: float
    orientation_tolerance: float  # of the weighted residual
    rounding: float  # half the precision's epsilon
    lever: float  # the longest chain, in metres
    damping_per_cost: float
    slow_ratio: float  # a step that leaves more than this share of the cost is slow
    seed_patience: float  # the slow steps in a row after which the first attempt is given up
    restart_patience: float
    head_start: float  # iterations for which a close seed of the caller's runs alone
    keeps_all: float  # the strands do not race: each one's result is wanted


POLICY_ROW = shape_of(Policy)
POLICY_SIZE = len(POLICY_ROW)


class Job(NamedTuple):
    targets: Array  # (B, tips, 7)
    seeds: Array  # (B, dof), or one row for all
    joints: Array
    restarts: Array  # (attempts − 1, dof)
    policy: Policy
    results: Array  # (B·racers, columns)
    counters: Array
    racers: int
    guard: Any  # judges the solutions: see `schedule.verdict`
