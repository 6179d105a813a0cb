"""What an optimizer asks of a problem, whether that lives in arrays or in a kernel's lanes.

A problem holds a current point and a candidate, and these vectors of tangent size:

- `gradient`: at the current point, not projected.
- `candidate_gradient`: at the candidate, after `differentiate`.
- `free`: 1, or 0 for a variable that is held at its bound this iteration.
- `step`: the step that the last `move` really took.
"""

# The declarations have no bodies by design: see `dispatched`.
# mypy: disable-error-code="empty-body"

from typing import Any, TypeAlias

from robokit_ros.lanes.jit import Mask, Value, Vector, dispatched, shared
from robokit_ros.lanes.primitives import where

AnyProblem: TypeAlias = Any


@dispatched
def move(problem: AnyProblem, direction: Vector, size: Value) -> Mask:
    """Set the candidate to x ⊕ size·direction within the bounds, and say where they shortened it."""


@dispatched
def evaluate(problem: AnyProblem) -> Value:
    """The cost of the candidate."""


@dispatched
def differentiate(problem: AnyProblem) -> None:
    """Linearize at the candidate, which has been evaluated."""


@dispatched
def accept(problem: AnyProblem, mask: Mask) -> None:
    """Make the differentiated candidate the current point."""


@dispatched
def is_solved(problem: AnyProblem, cost: Value, moved: Mask) -> Mask:
    """Whether the points just accepted meet the task's own tolerance."""


@dispatched
def solve_damped(problem: AnyProblem, damping: Value, direction: Vector) -> Mask:
    """Solve (JᵀJ + λI)·direction = −Jᵀr over the free variables, and say where that was done in full.

    A failed factorization leaves a direction that is not finite.
    """


@dispatched
def squared_image(problem: AnyProblem) -> Value:
    """‖J·step‖²"""


@dispatched
def relative_step(problem: AnyProblem) -> Value:
    """The largest entry of `step`, relative to one plus the size of its variable."""


@dispatched
def precondition(problem: AnyProblem, vector: Vector, gamma: Value) -> None:
    """Multiply by L-BFGS's initial matrix: γI, unless the problem knows a better one."""


@dispatched
def sample_line(problem: AnyProblem, direction: Vector, sizes: Any, index: int) -> tuple[Value, Value]:
    """The cost at the step size `sizes[index]`, and gᵀ·step for it.

    A search asks for index 0 first, so a problem may then evaluate every size at once.
    """


@shared
def freedom(x: Value, gradient: Value, lower: Value, upper: Value) -> Value:
    """0 for a variable at a bound whose gradient pushes it outward, else 1."""
    return where(((x <= lower) & (gradient > 0.0)) | ((x >= upper) & (gradient < 0.0)), 0.0, 1.0)
