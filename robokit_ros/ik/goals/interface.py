"""What the IK kernel asks of a goal: a term of the cost, with its own rows of the residual and the Jacobian.

A goal is a NamedTuple of its tables and its share of the workspace, with these methods. The robot's frames are in
the frame that `root_of` chooses.
"""

# The declarations have no bodies by design: see `dispatched`.
# mypy: disable-error-code="empty-body"

from typing import Any, TypeAlias

from robokit_ros.lanes.jit import Mask, Vector, dispatched
from robokit_ros.lie.space import Numbers
from robokit_ros.robot.kinematics import Tree

AnyGoal: TypeAlias = Any


@dispatched
def root_of(goal: AnyGoal) -> Numbers:
    """The pose of the robot's base in the frame that is the least work for this goal."""


@dispatched
def set_residual(goal: AnyGoal, frames: Vector, residual: Vector) -> None:
    """Write the goal's rows."""


@dispatched
def set_jacobian(goal: AnyGoal, tree: Tree, frames: Vector, jacobian: Vector) -> None:
    """Write the goal's part of each variable's row. What no joint can change may be left at zero."""


@dispatched
def is_met(goal: AnyGoal, residual: Vector) -> Mask:
    """Whether the goal's rows are within its tolerances."""
