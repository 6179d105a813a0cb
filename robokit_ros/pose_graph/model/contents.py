"""The contents of a pose graph, and the calls that build them."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from robokit_ros.errors import InputError
from robokit_ros.inputs import as_keys, as_rows, refuse_rows
from robokit_ros.lanes.jit import Array
from robokit_ros.lanes.libraries import is_tensor, library_of
from robokit_ros.pose_graph.factors import BETWEEN, GRAVITY, POSE_PRIOR, POSITION_PRIOR
from robokit_ros.pose_graph.factors.registry import kind_in
from robokit_ros.pose_graph.model import edges as table
from robokit_ros.pose_graph.model.edges import Edges
from robokit_ros.pose_graph.model.variables import POSE, check_poses
from robokit_ros.pose_graph.model.weights import ORDERS, axes_to_parent, read_information, symmetric

G = TypeVar("G", bound="GraphData")


class GraphData:
    """Each `add_` call takes one item or arrays of them, and changes nothing if any is bad.

    Edges of every kind are numbered together, in the order in which they were added. Their weight is
    `information` or `covariance`: one matrix for all, or one each. `trusted` edges are exempt from robust
    losses; by default those are pose priors and edges between consecutive keys. `order` says what a pose's
    weight refers to: "translation_first" or "rotation_first" in the measured pose's own frame, or
    "parent_axes" as in a ROS message.
    """

    def __init__(self, planar: bool = False) -> None:
        self.planar, self.group = planar, POSE.group(planar)
        self.rotation_information = "radians"  # how a file's rotation weights were read
        self.tensor_sample: Any = None  # set if poses came as a tensor, so that results go back as one
        self._poses = [(np.zeros(0, np.uint64), np.zeros((0, self.group.size)))]
        self._edges: list[Edges] = []
        self._edge_count = 0
        self._fixed = np.zeros(0, np.uint64)
        self.derived: dict[str, Any] = {}  # what solves have worked out from the structure

    @property
    def keys(self) -> Array:
        """(N,) uint64, in the order added. A graph with no poses takes them from its edges, sorted."""
        return self.pose_table[0]

    @property
    def poses(self) -> Array:
        """(N, 7), or (N, 3) if planar. A pose that was given no guess is NaN."""
        return self.pose_table[1]

    @property
    def edges(self) -> Edges:
        if len(self._edges) != 1:
            self._edges = [table.concatenate(self._edges) if self._edges else table.no_edges(self.group)]
        return self._edges[0]

    @property
    def fixed(self) -> Array:
        return self._fixed

    @property
    def is_empty(self) -> bool:
        return not (len(self.declared_poses[0]) or self._edge_count or len(self._fixed))

    def copy(self: G) -> G:
        """A graph that later additions to this one leave alone. The arrays are shared."""
        twin = object.__new__(type(self))
        twin.__dict__ = self.__dict__.copy()  # `copy.copy` is slower, and would drop `derived` as a pickle does
        twin._poses, twin._edges = self._poses.copy(), self._edges.copy()
        return twin

    def with_guesses(self: G, poses: Array) -> G:
        """A copy with other guesses, which have been checked."""
        twin = self.copy()
        twin._poses, twin.derived = [(self.keys, poses)], {}
        return twin

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"derived": {}}

    def add_poses(self, keys: Any, poses: Any = None) -> None:
        """Add poses with their initial guesses, or with None to leave the guess to the solver."""
        keys = as_keys(keys, "keys")
        rows = as_rows(
            np.full(self.group.size, np.nan) if poses is None else poses, "poses", (self.group.size,), len(keys)
        )
        if poses is not None:
            check_poses(self.group, rows, lambda row: f"pose {keys[row]}")
        if is_tensor(poses):
            self.tensor_sample = library_of(poses).converted([], poses)
        self._poses.append((keys, rows))
        self.derived = {}

    def fix(self, keys: Any) -> None:
        """Hold poses at their guesses."""
        self._fixed = np.union1d(self._fixed, as_keys(keys, "keys"))
        self.derived = {}

    def add_between(
        self, from_keys: Any, to_keys: Any, measurements: Any, information: Any = None, **weights: Any
    ) -> None:
        """Measure each `to` pose in the frame of its `from` pose."""
        keys = as_keys(from_keys, "from_keys"), as_keys(to_keys, "to_keys")
        if len(keys[0]) != len(keys[1]):
            raise InputError(f"there are {len(keys[0])} from_keys but {len(keys[1])} to_keys")
        self.add_edges(BETWEEN, np.stack(keys, 1), measurements, information, **weights)

    def add_priors(self, keys: Any, poses: Any, information: Any = None, **weights: Any) -> None:
        self.add_edges(POSE_PRIOR, _twice(keys), poses, information, **weights)

    def add_position_priors(
        self, keys: Any, positions: Any, information: Any = None, lever_arm: Any = None, **weights: Any
    ) -> None:
        """Measure, in the world's axes, the point `lever_arm` of each pose, such as a GNSS antenna."""
        pairs, shape = _twice(keys), (self.group.point_size,)
        arms = as_rows(np.zeros(shape) if lever_arm is None else lever_arm, "lever_arm", shape, len(pairs))
        positions = as_rows(positions, "positions", shape, len(pairs))
        self.add_edges(POSITION_PRIOR, pairs, np.hstack([positions, arms]), information, **weights)

    def add_gravity(
        self, keys: Any, directions: Any, information: Any = None, down: Any = (0, 0, -1), **weights: Any
    ) -> None:
        """Measure the world's direction `down` in each pose's frame. The 3×3 weight is of the unit vector."""
        pairs = _twice(keys)
        columns = [as_rows(directions, "directions", (3,), len(pairs)), as_rows(down, "down", (3,), len(pairs))]
        self.add_edges(GRAVITY, pairs, np.hstack(columns), information, **weights)

    def add_edges(
        self,
        number: int,
        keys: Array,
        measurements: Any,
        information: Any = None,
        *,
        covariance: Any = None,
        order: str = "translation_first",
        trusted: Any = None,
    ) -> None:
        """The general form of the calls above, with the number of a kind and the columns of `Edges`."""
        group, count = self.group, len(keys)
        kind, name = kind_in(group, number), edge_namer(keys, self._edge_count)
        rows = as_rows(measurements, "measurements", (kind.form(group).measurement_size,), count)
        size = kind.form(group).residual_size
        if order not in ORDERS or (order != ORDERS[0] and not kind.measures_pose):
            raise InputError(f"order must be one of {', '.join(ORDERS)}, and only poses have one; got {order!r}")
        information = read_information(information, covariance, size, count, name)
        if order == "rotation_first":
            information = np.roll(information, group.point_size, axis=(1, 2))
        elif order == "parent_axes":
            check_poses(group, rows, name)
            turn = axes_to_parent(group, group.normalize(rows))
            information = symmetric(turn.swapaxes(1, 2) @ information @ turn)
        is_trusted = None if trusted is None else as_rows(trusted, "trusted", (), count) != 0
        self.extend(table.make_edges(group, number, keys, rows, information, is_trusted, name))

    def extend(self, edges: Edges) -> None:
        """Add rows that have been checked, such as another graph's."""
        self._edges.append(edges)
        self._edge_count += len(edges.kinds)
        self.derived = {}

    def add_guesses(self, keys: Array, poses: Array) -> None:
        """Add poses that have been checked, such as another graph's; a NaN row has no guess."""
        self._poses.append((keys, poses))
        self.derived = {}

    def indexes(self, keys: Array, name: Callable[[int], str]) -> Array:
        """The row in `self.keys` of each key."""
        if "lookup" not in self.derived:
            self.derived["lookup"] = _lookup(self.keys)
        order, ordered = self.derived["lookup"]
        places = np.searchsorted(ordered, keys).clip(max=len(ordered) - 1)
        is_unknown = ordered[places] != keys
        if is_unknown.any():
            refuse_rows(is_unknown, name, f"there is no pose with key {keys[is_unknown][0]}")
        return order[places]

    @property
    def declared_poses(self) -> tuple[Array, Array]:
        """The keys and guesses that were added, without any that only edges imply."""
        if len(self._poses) > 1:
            keys, poses = map(np.concatenate, zip(*self._poses, strict=True))
            self._poses = [(keys, poses)]
        return self._poses[0]

    @property
    def pose_table(self) -> tuple[Array, Array]:
        """`keys` and `poses`."""
        declared = self.declared_poses
        if len(declared[0]):
            return declared
        if "implied" not in self.derived:
            keys = np.sort(self.edges.keys, axis=None)  # `np.unique` hashes, at several times the cost
            keys = np.delete(keys, np.flatnonzero(keys[1:] == keys[:-1]))
            self.derived["implied"] = keys, np.full((len(keys), self.group.size), np.nan)
        return self.derived["implied"]


def edge_namer(keys: Array, first: int = 0) -> Callable[[int], str]:
    def name(row: int) -> str:
        start, end = keys[row]
        return f"edge {first + row} ({start} → {end})" if start != end else f"edge {first + row} (on pose {end})"

    return name


def _twice(keys: Any) -> Array:
    return np.repeat(as_keys(keys, "keys")[:, None], 2, axis=1)


def _lookup(keys: Array) -> tuple[Array, Array]:
    """The sorting order and the sorted keys."""
    if not len(keys):
        raise InputError("the graph has no poses")
    order = np.argsort(keys, kind="stable")
    ordered = keys[order]
    refuse_rows(ordered[1:] == ordered[:-1], lambda row: f"pose {ordered[row]}", "its key was added twice")
    return order, ordered
