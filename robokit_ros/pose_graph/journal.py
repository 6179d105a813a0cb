"""Keeps a live graph on disk update by update, so that a crash loses nothing that was acknowledged."""

import contextlib
import io
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from robokit_ros.archive import read_archive, write_archive
from robokit_ros.errors import InputError
from robokit_ros.pose_graph.live import Change, LiveGraph
from robokit_ros.pose_graph.storage import graph_arrays, graph_from_arrays

_FORMAT = "graph update"
_MIN_UPDATES_PER_SNAPSHOT = 200


class Journal:
    """An SQLite file whose first row is a whole graph and whose other rows are the updates since."""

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
            database.execute("CREATE TABLE IF NOT EXISTS records (archive BLOB)")
            database.execute("DELETE FROM records")
            database.execute("INSERT INTO records VALUES (?)", [record.getvalue()])
        self._updates = 0

    def recover(self) -> LiveGraph | None:
        """The graph, or None if a crash came before anything was recorded."""
        with self._transaction() as database:
            if not database.execute("SELECT name FROM sqlite_master").fetchall():
                return None
            records = [io.BytesIO(row[0]) for row in database.execute("SELECT archive FROM records ORDER BY rowid")]
        if not records:
            return None
        try:
            graph = LiveGraph.read(records[0])
            for record in records[1:]:
                arrays = read_archive(record, _FORMAT)
                graph.update(
                    graph_from_arrays(arrays), remove_keys=arrays["remove_keys"], remove_edges=arrays["remove_edges"]
                )
        except InputError as error:
            raise OSError(f"{self.path.name}: {error}") from None
        self._updates = len(records) - 1
        return graph

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with contextlib.closing(sqlite3.connect(self.path)) as database, database:
                yield database
        except sqlite3.Error as error:
            raise OSError(f"{self.path.name}: {error}") from None
