"""The record that says all there is to know about a kind of factor."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from robokit_ros.lanes.jit import Array
from robokit_ros.lie.groups import SE2, Group
from robokit_ros.lie.space import Numbers
from robokit_ros.pose_graph.files.formats import LineFormat
from robokit_ros.pose_graph.model.variables import RowNamer, VariableType, check_finite


@dataclass(frozen=True)
class Form:
    """A kind's mathematics in planar or in spatial graphs, as shared functions.

    - `error(start, end, measurement)` is the residual before whitening, padded with zeros to a pose's tangent. The
      variables are tuples, and the same one twice for a prior. The measurement is an array.
    - `linearize(start, end, measurement, error)` gives whatever the rows of the Jacobians have in common.
    - `rows(weights, linearization)` gives weights·∂error/∂start and weights·∂error/∂end. A prior's first is ignored.
    """

    measurement_size: int
    residual_size: int
    error: Callable[[Numbers, Numbers, Array], Numbers]
    linearize: Callable[[Numbers, Numbers, Array, Numbers], Any]
    rows: Callable[[Numbers, Any], tuple[Numbers, Numbers]]
    constraints: int = 0  # on the residual, such as a unit length; each takes a degree of freedom from its χ²


class Placement(NamedTuple):
    """What priors say about the world, one row each. Weights are information by world axis, or zero."""

    arms: Array  # (P, 3) a point in the pose's frame
    points: Array  # (P, 3) where it is in the world
    point_weights: Array
    world_directions: Array  # (P, 3, 3) three unit vectors
    body_directions: Array  # (P, 3, 3) the same in the pose's frame
    direction_weights: Array

    @classmethod
    def blank(cls, count: int) -> "Placement":
        arms, points, point_weights, direction_weights = np.zeros((4, count, 3))
        world, body = np.tile(np.eye(3), (2, count, 1, 1))
        return cls(arms, points, point_weights, world, body, direction_weights)


@dataclass(frozen=True, eq=False)
class FactorKind:
    number: int  # in messages and stored graphs, so it never changes
    name: str
    variables: tuple[VariableType, ...]  # one for a prior, or else two
    planar: Form | None
    spatial: Form | None
    measures_pose: bool = False  # the measurement is a pose and the residual a tangent, as the chordal start needs
    place: Callable[[Group, Array, Array], Placement] | None = None  # for a prior's start, from measurements and roots
    check: Callable[[Group, Array, RowNamer], None] = lambda group, measurements, name: check_finite(measurements, name)
    is_trusted: Callable[[Array], Array] = lambda keys: np.zeros(len(keys), bool)  # by default, from the (E, 2) keys
    tags: Mapping[str, LineFormat] = field(default_factory=dict)  # the first that has room for a row is written

    @property
    def is_binary(self) -> bool:
        return len(self.variables) == 2

    def form(self, group: Group) -> Form:
        """In a graph with such poses. `registry.kind_in` says whether there is one."""
        form = self.planar if group is SE2 else self.spatial
        assert form is not None
        return form
