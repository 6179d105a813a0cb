"""Keeps a live graph on disk update by update, so that a crash loses nothing that was acknowledged."""

import contextlib
import io
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from robokit_ros.archive import read_archive, write_archive
from robokit_ros.files import sync_directory
from robokit_ros.pose_graph.files.arrays import graph_arrays, graph_from_arrays
from robokit_ros.pose_graph.live.graph import Change, LiveGraph
from robokit_ros.pose_graph.options import GraphOptions

_FORMAT, _ESTIMATE_FORMAT = "graph update", "graph estimate"
_MIN_UPDATES_PER_SNAPSHOT = 200


class Journal:
    """An SQLite file. Its `records` are a whole graph and the updates since; its `estimate` is the last solution."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._updates: int | None = None  # since the snapshot; None while there is none

    def append(self, graph: LiveGraph, change: Change) -> None:
        """Record a change that is about to be applied to `graph`."""
        # A pose that this fixes, or leaves as an anchor, stays where solves have put it, which updates do not tell.
        pins = (
            len(change.remove_keys)
            or len(change.remove_edges)
            or any(key in graph for key in change.additions.fixed.tolist())
        )
        # Other snapshots get rarer as the graph grows, so their cost per update stays constant.
        if pins or self._updates is None or self._updates >= max(_MIN_UPDATES_PER_SNAPSHOT, len(graph) // 10):
            self.replace(graph)
        record = io.BytesIO()
        removals = {"remove_keys": change.remove_keys, "remove_edges": change.remove_edges}
        write_archive(record, _FORMAT, graph_arrays(change.additions) | removals)
        with self._transaction() as database:
            database.execute("INSERT INTO records VALUES (?)", [record.getvalue()])
        self._updates = (self._updates or 0) + 1

    def replace(self, graph: LiveGraph) -> None:
        record = io.BytesIO()
        graph.write(record)
        with self._transaction() as database:
            _set_only_row(database, "records", record.getvalue())
            _set_only_row(database, "estimate", _estimate_record(graph))
        self._updates = 0

    def keep_estimate(self, graph: LiveGraph) -> None:
        with self._transaction() as database:
            _set_only_row(database, "estimate", _estimate_record(graph))

    def delete(self, is_damaged: bool = False) -> None:
        if is_damaged:
            self.path.replace(self.path.with_suffix(".damaged"))  # someone may still rescue it
        self.path.unlink(missing_ok=True)
        sync_directory(self.path.parent)
        self._updates = None

    def recover(self, options: GraphOptions | None = None) -> LiveGraph | None:
        """The graph as it was, or None if a crash came before anything was recorded.

        A journal of release 0.1 holds no estimate, so its graph is solved with `options`.
        """
        with self._transaction() as database:
            records, estimates = _rows(database, "records"), _rows(database, "estimate")
        if not records:
            return None
        try:
            graph = LiveGraph.read(records[0])
            estimate = read_archive(estimates[0], _ESTIMATE_FORMAT) if estimates else None
            for record in [*records[1:], None]:
                if estimate is not None and estimate["last_number"] == graph.last_number:
                    graph.restore_estimate(estimate)
                if record is not None:
                    arrays = read_archive(record, _FORMAT)
                    removals: dict[str, Any] = {name: arrays[name] for name in ("remove_keys", "remove_edges")}
                    graph.update(graph_from_arrays(arrays), **removals)
        except ValueError as error:
            raise OSError(f"{self.path.name}: {error}") from None
        self._updates = len(records) - 1
        if estimate is None and graph.needs_solve:
            graph.solve(**vars(options or GraphOptions()))
        return graph

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with contextlib.closing(sqlite3.connect(self.path)) as database, database:
                # A commit is the unlinking of SQLite's own journal, which only EXTRA syncs.
                database.execute("PRAGMA synchronous = EXTRA")
                database.execute("BEGIN")
                yield database
        except sqlite3.Error as error:
            raise OSError(f"{self.path.name}: {error}") from None


def _estimate_record(graph: LiveGraph) -> bytes:
    record = io.BytesIO()
    write_archive(record, _ESTIMATE_FORMAT, graph.estimate())
    return record.getvalue()


def _set_only_row(database: sqlite3.Connection, table: str, archive: bytes) -> None:
    database.execute(f"CREATE TABLE IF NOT EXISTS {table} (archive BLOB)")
    database.execute(f"DELETE FROM {table}")
    database.execute(f"INSERT INTO {table} VALUES (?)", [archive])


def _rows(database: sqlite3.Connection, table: str) -> list[io.BytesIO]:
    if not database.execute("SELECT name FROM sqlite_master WHERE name = ?", [table]).fetchall():
        return []
    return [io.BytesIO(row[0]) for row in database.execute(f"SELECT archive FROM {table} ORDER BY rowid")]
