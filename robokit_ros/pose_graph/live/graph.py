"""A pose graph that grows while a robot drives."""

import math
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import IO, Any

import numpy as np

from robokit_ros.archive import read_archive, write_archive
from robokit_ros.errors import InputError
from robokit_ros.files import PathLike, replacing
from robokit_ros.inputs import as_keys, refuse_rows
from robokit_ros.lanes.jit import Array
from robokit_ros.pose_graph.factors.registry import IS_BINARY, MEASURES_POSE
from robokit_ros.pose_graph.files.arrays import graph_arrays, graph_from_arrays
from robokit_ros.pose_graph.graph import PoseGraph
from robokit_ros.pose_graph.model.contents import GraphData
from robokit_ros.pose_graph.model.edges import Edges, no_edges
from robokit_ros.pose_graph.model.layout import Layout
from robokit_ros.pose_graph.result import GraphResult
from robokit_ros.pose_graph.solve import DEFAULT_OPTIONS, solve_graphs

_FORMAT = "live graph"
_MAX_CHAINED = 256  # new poses that one update places itself; more are left to the solver's initialization
# A new edge that is further off may wind differently or join two maps, so the start is questioned.
_WARM_ANGLE, _WARM_DISTANCE = 0.5, 20.0


@dataclass(frozen=True)
class Change:
    """What one update does: remove, then add."""

    additions: GraphData
    remove_keys: Array = field(default_factory=lambda: np.zeros(0, np.uint64))
    remove_edges: Array = field(default_factory=lambda: np.zeros(0, np.uint64))


@dataclass(frozen=True)
class Added:
    keys: Array
    poses: Array  # where the new poses were placed
    edge_numbers: Array


class _Table:
    """Columns that take a new row in constant time."""

    def __init__(self, *columns: Array) -> None:
        self._storage, self.length = [column.copy() for column in columns], len(columns[0])

    @property
    def columns(self) -> list[Array]:
        return [column[: self.length] for column in self._storage]

    def append(self, *columns: Array) -> None:
        end = self.length + len(columns[0])
        if end > len(self._storage[0]):
            self._storage = [np.resize(column, (2 * end, *column.shape[1:])) for column in self._storage]
        for storage, rows in zip(self._storage, columns, strict=True):
            storage[self.length : end] = rows
        self.length = end


class LiveGraph:
    """Updates apply whole or not at all, and are numbered from 1. Edges are numbered from 0, for good.

    A new pose is placed by an edge from a known one, so its own guess counts only if there is none. An edge
    waits until both of its poses exist. Not safe to use from several threads at once.
    """

    def __init__(self, planar: bool = False) -> None:
        self.planar, self.group = planar, GraphData(planar).group
        self.last_number = self.next_edge_number = 0
        self.needs_solve = False  # odometry alone never sets this: placing its pose is the exact solution
        self._is_warm = True
        self._adrift: set[int] = set()  # keys in components that nothing ties to the first, or to the world
        self._fixed = np.zeros(0, np.uint64)
        self._set_tables(self._fixed, np.zeros((0, self.group.size)), self._fixed, no_edges(self.group))

    def _set_tables(self, keys: Array, poses: Array, edge_numbers: Array, edges: Edges) -> None:
        self._poses, self._edges = _Table(keys, poses), _Table(edge_numbers, *edges)
        self._rows = {key: row for row, key in enumerate(keys.tolist())}
        self._waiting: dict[int, set[int]] = {}  # by the key that they wait for, rows of edges
        for row, side in np.argwhere(~np.isin(edges.keys, keys)).tolist():
            self._waiting.setdefault(int(edges.keys[row, side]), set()).add(row)

    def __len__(self) -> int:
        return self._poses.length

    @property
    def edge_count(self) -> int:
        return self._edges.length

    @property
    def waiting_edges(self) -> int:
        return len(set().union(*self._waiting.values()))

    def __contains__(self, key: int) -> bool:
        return key in self._rows

    def is_in_map(self, key: int) -> bool:
        """Whether the pose is solved, and tied to the first pose, a fixed one or a prior."""
        return key in self._rows and key not in self._adrift and not self.needs_solve

    def pose(self, key: int) -> Array:
        if key not in self._rows:
            raise InputError(f"there is no pose with key {key}")
        return self._poses.columns[1][self._rows[key]].copy()

    def contents(self, with_waiting: bool = False) -> tuple[PoseGraph, Array]:
        """A copy with the current estimates as its guesses, and the number of each of its edges."""
        graph, (numbers, *columns) = PoseGraph(self.planar), self._edges.columns
        is_kept = np.ones(len(numbers), bool)
        is_kept[[] if with_waiting else list(set().union(*self._waiting.values()))] = False
        graph.add_guesses(*(column.copy() for column in self._poses.columns))
        graph.extend(Edges._make(columns) if is_kept.all() else Edges._make(columns).take(is_kept))
        graph.fix(self._fixed)
        return graph, numbers[is_kept]

    def save(self, path: PathLike) -> None:
        """Write everything, waiting edges and numbers included. A failure leaves the old file whole."""
        with replacing(path, binary=True) as file:
            self.write(file)

    def write(self, file: IO[bytes]) -> None:
        graph, numbers = self.contents(with_waiting=True)
        counts = {"edge_numbers": numbers, "last_number": self.last_number, "next_edge_number": self.next_edge_number}
        write_archive(file, _FORMAT, graph_arrays(graph) | counts)

    @classmethod
    def load(cls, path: PathLike) -> "LiveGraph":
        with open(path, "rb") as file:
            try:
                return cls.read(file)
            except InputError as error:
                raise InputError(f"{path}: {error}") from None

    @classmethod
    def read(cls, file: IO[bytes]) -> "LiveGraph":
        arrays = read_archive(file, _FORMAT)
        graph = graph_from_arrays(arrays)
        live = cls(graph.planar)
        live._set_tables(*graph.declared_poses, arrays["edge_numbers"], graph.edges)
        live._fixed, live.needs_solve, live._is_warm = graph.fixed, len(live) > 0, False
        live.last_number, live.next_edge_number = int(arrays["last_number"]), int(arrays["next_edge_number"])
        return live

    def estimate(self) -> dict[str, Any]:
        """What solves have found, which the updates alone do not tell."""
        return {
            "last_number": self.last_number,
            "poses": self._poses.columns[1],
            "needs_solve": self.needs_solve,
            "is_warm": self._is_warm,
            "adrift": np.array(sorted(self._adrift), np.uint64),
        }

    def restore_estimate(self, estimate: Mapping[str, Array]) -> None:
        self._poses.columns[1][:] = estimate["poses"]
        self.needs_solve, self._is_warm = bool(estimate["needs_solve"]), bool(estimate["is_warm"])
        self._adrift = set(estimate["adrift"].tolist())

    def update(
        self,
        additions: GraphData | None = None,
        *,
        remove_keys: Any = (),
        remove_edges: Any = (),
        number: int | None = None,
        journal: Callable[[Change], None] | None = None,
    ) -> Added:
        """Remove poses (with their edges) and edges, then add those of `additions`.

        `number`, if given, must be the next. `journal` is called once the update is known to be good and
        before it applies; if it raises, nothing changes.
        """
        if number is not None and number != self.last_number + 1:
            what = "was already applied" if 0 < number <= self.last_number else "is out of order, so one may be lost"
            raise InputError(f"update {number} {what}; the next must be number {self.last_number + 1}")
        if additions is None or additions.is_empty:  # and so neither planar nor spatial
            additions = GraphData(self.planar)
        change = Change(
            additions,
            as_keys(remove_keys, "remove_keys"),
            as_keys(remove_edges, "remove_edges"),
        )
        self._check(change)
        if journal:
            journal(change)
        if len(change.remove_keys) or len(change.remove_edges):
            self._remove(change)
        self.last_number += 1
        return self._add(change.additions)

    def solve(self, *, cancel: threading.Event | None = None, **options: Any) -> GraphResult:
        """Solve from the current estimates, and keep the result. Keywords are `GraphOptions`."""
        graph, numbers = self.contents()
        if not len(self):
            raise InputError("the graph has no poses")
        chosen = DEFAULT_OPTIONS.updated(options)
        if chosen.initialization == "auto" and self._is_warm and chosen.robust == "none":
            chosen = chosen.updated({"initialization": "given"})
        (result,) = solve_graphs([graph], chosen, cancel)
        result.live_numbers, self._poses.columns[1][:] = numbers, result.poses
        self._adrift = set()
        if (result.anchors != result.keys[0]).any():
            layout = Layout([graph]).weighted(~result.is_outlier)
            self._adrift = set(result.keys[layout.is_anchor[layout.components] & (layout.components > 0)].tolist())
        self._is_warm = bool(result.summary.converged)
        self.needs_solve = not self._is_warm
        return result

    def _check(self, change: Change) -> None:
        additions, removed = change.additions, set(change.remove_keys.tolist())
        if additions.planar != self.planar:
            raise InputError(f"the live graph is {'planar' if self.planar else 'spatial'}, and the update is not")
        for key in removed:
            if key not in self._rows:
                raise InputError(f"cannot remove a pose: there is no pose with key {key}")
        if len(change.remove_edges):
            is_unknown = ~np.isin(change.remove_edges, self._edges.columns[0])
            refuse_rows(is_unknown, lambda row: f"cannot remove edge {change.remove_edges[row]}", "there is none")
        keys, poses = additions.declared_poses
        has_guess: dict[int, bool] = {}
        for key, is_guessed in zip(keys.tolist(), (~np.isnan(poses[:, 0])).tolist(), strict=True):
            if key in has_guess or (key in self._rows and key not in removed):
                raise InputError(f"pose {key}: its key is already in the graph")
            has_guess[key] = is_guessed
        for key in additions.fixed.tolist():
            if not has_guess.get(key, key in self._rows and key not in removed and not np.isnan(self.pose(key)[0])):
                raise InputError(f"cannot fix a pose: there is no pose with key {key} and a value")

    def _remove(self, change: Change) -> None:
        (keys, poses), (numbers, *columns) = self._poses.columns, self._edges.columns
        edges, stays = Edges._make(columns), ~np.isin(keys, change.remove_keys)
        is_kept = ~(np.isin(numbers, change.remove_edges) | np.isin(edges.keys, change.remove_keys).any(axis=1))
        self._set_tables(keys[stays], poses[stays], numbers[is_kept], edges.take(is_kept))
        self._fixed = np.setdiff1d(self._fixed, change.remove_keys)
        self.needs_solve, self._is_warm = len(self) > 0, False  # what is removed may have bent the rest

    def _add(self, additions: GraphData) -> Added:
        (keys, guesses), edges = additions.declared_poses, additions.edges
        first_pose, first_edge = len(self), self._edges.length
        numbers = np.arange(self.next_edge_number, self.next_edge_number + len(edges.kinds), dtype=np.uint64)
        self.next_edge_number += len(numbers)
        self._poses.append(keys, guesses)
        self._edges.append(numbers, *edges)
        self._rows.update(zip(keys.tolist(), range(first_pose, len(self)), strict=True))
        if len(additions.fixed):
            self._fixed = np.union1d(self._fixed, additions.fixed)
            self.needs_solve |= not self._adrift.isdisjoint(additions.fixed.tolist())

        rows = set(range(first_edge, self._edges.length)).union(*(self._waiting.pop(key, ()) for key in keys.tolist()))
        ready, edge_keys = [], self._edges.columns[2]
        for row in sorted(rows):
            missing = [key for key in edge_keys[row].tolist() if key not in self._rows]
            for key in missing:
                self._waiting.setdefault(key, set()).add(row)
            ready += [] if missing else [row]
        if len(keys) + len(ready) > _MAX_CHAINED:
            self.needs_solve, self._is_warm = True, False
        else:
            self._place(set(keys.tolist()) - set(additions.fixed.tolist()), ready)
        return Added(keys, self._poses.columns[1][first_pose:].copy(), numbers)

    def _place(self, unplaced: set[int], ready: list[int]) -> None:
        """Put new poses where their edges say. Any edge left over closes a loop."""
        maths, poses, edges = self.group.maths, self._poses.columns[1], Edges._make(self._edges.columns[1:])

        def is_link(row: int) -> bool:
            return IS_BINARY[edges.kinds[row]] and MEASURES_POSE[edges.kinds[row]]

        def measured(row: int) -> tuple[int, int, Any]:
            start, end = edges.keys[row].tolist()
            return start, end, maths.normalize(tuple(edges.measurements[row, : self.group.size].tolist()))

        def estimate(key: int) -> Any:
            return maths.normalize(tuple(poses[self._rows[key]].tolist()))

        # Trusted edges go first, so that a false closure does not place a pose.
        pending = sorted(ready, key=lambda row: not edges.is_trusted[row])
        while unplaced:
            row = next((r for r in pending if is_link(r) and len(unplaced & set(edges.keys[r].tolist())) == 1), None)
            if row is None:  # the start of a new component
                key = min(unplaced, key=self._rows.__getitem__)
                pose = maths.IDENTITY if np.isnan(poses[self._rows[key], 0]) else estimate(key)
                is_adrift = self._rows[key] > 0
            else:
                start, end, relative = measured(row)
                key, known = (end, start) if end in unplaced else (start, end)
                pose = maths.compose(estimate(known), relative if key == end else maths.inverse(relative))
                is_adrift = known in self._adrift
                pending.remove(row)
            poses[self._rows[key]] = pose
            unplaced.remove(key)
            if is_adrift:
                self._adrift.add(key)

        for row in pending:
            self.needs_solve = True
            if MEASURES_POSE[edges.kinds[row]] and self._is_warm:
                start, end, relative = measured(row)
                expected = maths.compose(estimate(start), relative) if is_link(row) else relative
                error = maths.log(maths.between(expected, estimate(end)))
                linear, angular = error[: self.group.point_size], error[self.group.point_size :]
                self._is_warm = math.hypot(*linear) < _WARM_DISTANCE and math.hypot(*angular) < _WARM_ANGLE
            else:
                self._is_warm = False
