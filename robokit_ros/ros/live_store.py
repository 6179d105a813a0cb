"""The node's live graphs, by name, and their files in the state directory."""

import re
from pathlib import Path

from robokit_ros.errors import InputError, unknown_name
from robokit_ros.pose_graph.journal import Journal
from robokit_ros.pose_graph.live import Added, Change, LiveGraph
from robokit_ros.ros.settings import StartupOptions

_NAME = re.compile(r"[A-Za-z0-9_-]{1,100}")  # no dot and no slash, so a name cannot leave the directory


def checked_name(name: str, field: str) -> str:
    if not _NAME.fullmatch(name):
        raise InputError(f"{field} {name[:120]!r} must be 1 to 100 letters, digits, '_' or '-'")
    return name


class LiveStore:
    """Used by one thread only. With a directory, an update is on disk before it applies."""

    def __init__(self, directory: Path | None, limits: StartupOptions, faults: dict[str, str]) -> None:
        self.graphs: dict[str, LiveGraph] = {}
        self._directory, self._limits, self._faults = directory, limits, faults
        self._journals: dict[str, Journal] = {}

    def recover(self) -> None:
        """A graph that cannot be read stays on disk, and is refused until it is reset or loaded."""
        for path in sorted(self._directory.glob("live/*.sqlite")) if self._directory else ():
            try:
                if path.stem not in self.graphs and (graph := self._journal(path.stem).recover()) is not None:
                    self.graphs[path.stem] = graph
            except OSError as error:
                self._faults[f"live {path.stem}"] = (
                    f"live graph {path.stem!r} is unreadable ({error}); RESET or LOAD it"
                )

    def get(self, name: str) -> LiveGraph:
        if fault := self._faults.get(f"live {name}"):
            raise OSError(fault)
        if name not in self.graphs:
            raise InputError(unknown_name("live graph", name, self.graphs))
        return self.graphs[name]

    def update(self, name: str, number: int, change: Change) -> Added:
        is_new = name not in self.graphs and f"live {name}" not in self._faults
        graph = LiveGraph(change.additions.planar) if is_new else self.get(name)
        self._check_room(name, len(change.additions.declared_poses[0]) + len(change.additions.edges.kinds))
        journal = (lambda change: self._journal(name).append(graph, change)) if self._directory else None
        added = graph.update(
            change.additions,
            remove_keys=change.remove_keys,
            remove_edges=change.remove_edges,
            number=number,
            journal=journal,
        )
        self.graphs[name] = graph
        return added

    def reset(self, name: str) -> None:
        if self._directory:
            path = self._journal(name).path
            if f"live {name}" in self._faults:
                path.replace(path.with_suffix(".damaged"))  # someone may still rescue it
            path.unlink(missing_ok=True)
        self._journals.pop(name, None)
        self._faults.pop(f"live {name}", None)
        self.graphs.pop(name, None)

    def save(self, name: str, file: str) -> None:
        self.get(name).save(self._path("saved", f"{checked_name(file, 'file')}.npz"))

    def load(self, name: str, file: str) -> None:
        path = self._path("saved", f"{checked_name(file, 'file')}.npz")
        if not path.is_file():
            raise InputError(unknown_name("saved graph", file, (saved.stem for saved in path.parent.glob("*.npz"))))
        graph, old = LiveGraph.load(path), self.graphs.get(name)
        self._check_room(name, _items(graph) - (0 if old is None else _items(old)))
        if f"live {name}" in self._faults:
            self.reset(name)
        self._journal(name).replace(graph)
        self.graphs[name] = graph

    def _check_room(self, name: str, more_items: int) -> None:
        limits = self._limits
        if name not in self.graphs and len(self.graphs) >= limits.max_live_graphs:
            raise InputError(f"there are already max_live_graphs = {limits.max_live_graphs} live graphs; RESET one")
        if more_items > 0 and more_items + sum(map(_items, self.graphs.values())) > limits.max_live_items:
            raise InputError(f"the live graphs would exceed max_live_items = {limits.max_live_items} poses and edges")

    def _journal(self, name: str) -> Journal:
        if name not in self._journals:
            self._journals[name] = Journal(self._path("live", f"{name}.sqlite"))
        return self._journals[name]

    def _path(self, folder: str, name: str) -> Path:
        if self._directory is None:
            raise InputError("saving and loading need the parameter state_directory")
        (self._directory / folder).mkdir(parents=True, exist_ok=True)
        return self._directory / folder / name


def _items(graph: LiveGraph) -> int:
    return len(graph) + graph.edge_count
