"""The node's live graphs, by name, and their files in the state directory."""

import re
import time
from collections.abc import Callable
from pathlib import Path

from robokit_ros.errors import InputError, unknown_name
from robokit_ros.files import keep_newest, make_directory
from robokit_ros.pose_graph.live.graph import Added, Change, LiveGraph
from robokit_ros.pose_graph.live.journal import Journal
from robokit_ros.pose_graph.options import GraphOptions
from robokit_ros.ros.runtime.diagnostics import Statistics
from robokit_ros.ros.settings import StartupOptions

_NAME = re.compile(r"[A-Za-z0-9_-]{1,100}")  # no dot and no slash, so a name cannot leave the directory


def checked_name(name: str, field: str) -> str:
    if not _NAME.fullmatch(name):
        raise InputError(f"{field} {name[:120]!r} must be 1 to 100 letters, digits, '_' or '-'")
    return name


class LiveStore:
    """Used by one thread only. With a directory, an update is on disk before it applies.

    The default directory never gets in a front end's way. There a recovered graph is dormant until it is updated, and
    makes room for a new one; and a graph that cannot be written lives on in memory.
    """

    def __init__(self, directory: Path | None, limits: StartupOptions, statistics: Statistics) -> None:
        self.graphs: dict[str, LiveGraph] = {}
        self._directory, self._limits, self._is_default = directory, limits, not limits.state_directory
        self._faults, self._warnings = statistics.faults, statistics.warnings
        self._journals: dict[str, Journal] = {}
        self._dormant: list[str] = []  # oldest first
        self._unsaved: set[str] = set()

    def recover(self, options: GraphOptions) -> None:
        """A graph that cannot be read stays on disk, and is refused until it is reset or loaded."""
        paths = list(self._directory.glob("live/*.sqlite")) if self._directory else []
        for name in [path.stem for path in sorted(paths, key=lambda path: path.lstat().st_mtime_ns)]:
            if name in self.graphs or f"live {name}" in self._faults:
                continue
            try:
                if (graph := self._journal(name).recover(options)) is None:
                    continue
                self.graphs[name] = graph
            except OSError as error:
                self._faults[f"live {name}"] = f"live graph {name!r} is unreadable ({error}); RESET or LOAD it"
            if self._is_default:
                self._dormant.append(name)

    def get(self, name: str) -> LiveGraph:
        if fault := self._faults.get(f"live {name}"):
            raise OSError(fault)
        if name not in self.graphs:
            raise InputError(unknown_name("live graph", name, self.graphs))
        return self.graphs[name]

    def to_update(self, name: str, number: int, planar: bool) -> LiveGraph:
        """The graph that this update would change, which may be a new one."""
        is_known = name in self.graphs or f"live {name}" in self._faults
        return self.get(name) if is_known and not (number == 1 and name in self._dormant) else LiveGraph(planar)

    def update(self, name: str, number: int, change: Change) -> Added:
        graph = self.to_update(name, number, change.additions.planar)

        def commit(change: Change) -> None:
            if name in self._dormant and graph is not self.graphs.get(name):
                self._retire(name)
            self._make_room(name, len(change.additions.declared_poses[0]) + len(change.additions.edges.kinds))
            self._write(name, lambda journal: journal.append(graph, change))

        added = graph.update(
            change.additions,
            remove_keys=change.remove_keys,
            remove_edges=change.remove_edges,
            number=number,
            journal=commit,
        )
        self._put(name, graph)
        return added

    def keep_solution(self, name: str) -> None:
        try:
            self._write(name, lambda journal: journal.keep_estimate(self.graphs[name]))
            self._warnings.pop(f"solution {name}", None)
        except OSError as error:  # every update is safe, so the reply is still good
            self._warnings[f"solution {name}"] = f"live graph {name!r} would be unsolved after a restart: {error}"

    def reset(self, name: str) -> None:
        self._try_the_disk_again(name)
        self._write(name, lambda journal: journal.delete(is_damaged=f"live {name}" in self._faults))
        self._forget(name)

    def save(self, name: str, file: str) -> None:
        self.get(name).save(self._path("saved", f"{checked_name(file, 'file')}.npz"))

    def load(self, name: str, file: str) -> None:
        path = self._path("saved", f"{checked_name(file, 'file')}.npz")
        if not path.is_file():
            raise InputError(unknown_name("saved graph", file, (saved.stem for saved in path.parent.glob("*.npz"))))
        graph, old = LiveGraph.load(path), self.graphs.get(name)
        self._make_room(name, _items(graph) - (0 if old is None else _items(old)))
        if f"live {name}" in self._faults:
            self.reset(name)
        self._try_the_disk_again(name)
        self._write(name, lambda journal: journal.replace(graph))
        self._put(name, graph)

    def _put(self, name: str, graph: LiveGraph) -> None:
        self.graphs[name] = graph
        if name in self._dormant:
            self._dormant.remove(name)

    def _forget(self, name: str) -> None:
        self._journals.pop(name, None)
        self._faults.pop(f"live {name}", None)
        self._warnings.pop(f"solution {name}", None)
        self.graphs.pop(name, None)
        if name in self._dormant:
            self._dormant.remove(name)

    def _retire(self, name: str) -> None:
        def set_aside(journal: Journal) -> None:
            if name in self.graphs:
                path = self._path("replaced", f"{name}-{time.time_ns()}.npz")
                self.graphs[name].save(path)
                keep_newest(path.parent.glob("*.npz"), 1e6 * self._limits.max_replaced_megabytes)
            journal.delete(is_damaged=name not in self.graphs)

        self._write(name, set_aside)
        self._forget(name)

    def _make_room(self, name: str, more_items: int) -> None:
        while shortage := self._shortage(name, more_items):
            others = [other for other in self._dormant if other != name and other in self.graphs]
            if not others or more_items > self._limits.max_live_items:
                raise InputError(shortage)
            self._retire(others[0])

    def _shortage(self, name: str, more_items: int) -> str:
        limits = self._limits
        if name not in self.graphs and len(self.graphs) >= limits.max_live_graphs:
            return f"there are already max_live_graphs = {limits.max_live_graphs} live graphs; RESET one"
        if more_items > 0 and more_items + sum(map(_items, self.graphs.values())) > limits.max_live_items:
            return f"the live graphs would exceed max_live_items = {limits.max_live_items} poses and edges"
        return ""

    def _write(self, name: str, write: Callable[[Journal], None]) -> None:
        if self._directory is None or name in self._unsaved:
            return
        try:
            write(self._journal(name))
        except OSError as error:
            if not self._is_default:
                raise
            self._unsaved.add(name)
            self._warnings[f"unsaved {name}"] = f"live graph {name!r} will not survive a restart: {error}"

    def _try_the_disk_again(self, name: str) -> None:
        self._unsaved.discard(name)
        self._warnings.pop(f"unsaved {name}", None)

    def _journal(self, name: str) -> Journal:
        if name not in self._journals:
            self._journals[name] = Journal(self._path("live", f"{name}.sqlite"))
        return self._journals[name]

    def _path(self, folder: str, name: str) -> Path:
        if self._directory is None:
            raise InputError("saving and loading need a state directory; see the parameter keep_state and /diagnostics")
        make_directory(self._directory / folder)
        return self._directory / folder / name


def _items(graph: LiveGraph) -> int:
    return len(graph) + graph.edge_count
