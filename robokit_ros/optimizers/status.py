import enum


class Status(enum.IntEnum):
    """Why a solve ended. Zero is not success, so a blank message or array never reads as one."""

    RUNNING = 0
    CONVERGED_GRADIENT = 1
    CONVERGED_COST = 2
    CONVERGED_STEP = 3
    CONVERGED_TOLERANCE = 4
    MAX_ITERATIONS = 5
    DEADLINE = 6
    CANCELLED = 7
    NO_PROGRESS = 8
    NUMERICAL_FAILURE = 9
    INVALID_INPUT = 10
    COLLISION = 11
    TARGET_BLOCKED = 12

    @property
    def reason(self) -> str:
        return _REASONS[self]


_REASONS = {
    Status.RUNNING: "not finished",
    Status.CONVERGED_GRADIENT: "converged: the gradient is small",
    Status.CONVERGED_COST: "converged: a full step no longer lowers the cost",
    Status.CONVERGED_STEP: "converged: a full step is small",
    Status.CONVERGED_TOLERANCE: "converged: the task's tolerance is met",
    Status.MAX_ITERATIONS: "stopped at the iteration cap",
    Status.DEADLINE: "stopped at the time limit",
    Status.CANCELLED: "cancelled",
    Status.NO_PROGRESS: "no step helps, yet the problem is not solved",
    Status.NUMERICAL_FAILURE: "the cost or its gradient is not finite at the start",
    Status.INVALID_INPUT: "the input has a NaN, an infinity or a zero quaternion",
    Status.COLLISION: "every solution that was found collides",
    Status.TARGET_BLOCKED: "what moves with the tip collides at the target, whatever the joints",
}

# Lanes hold floats, so shared code needs the codes as floats.
RUNNING = float(Status.RUNNING)
CONVERGED_GRADIENT = float(Status.CONVERGED_GRADIENT)
CONVERGED_COST = float(Status.CONVERGED_COST)
CONVERGED_STEP = float(Status.CONVERGED_STEP)
CONVERGED_TOLERANCE = float(Status.CONVERGED_TOLERANCE)
MAX_ITERATIONS = float(Status.MAX_ITERATIONS)
DEADLINE = float(Status.DEADLINE)
NO_PROGRESS = float(Status.NO_PROGRESS)
NUMERICAL_FAILURE = float(Status.NUMERICAL_FAILURE)
INVALID_INPUT = float(Status.INVALID_INPUT)
COLLISION = float(Status.COLLISION)
TARGET_BLOCKED = float(Status.TARGET_BLOCKED)
