"""Saves requests with all that their solve depended on, and repeats them."""

import dataclasses
import json
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from robokit_ros.archive import read_archive, write_archive
from robokit_ros.collision.robot_shapes import robot_shapes
from robokit_ros.collision.scene import Scene
from robokit_ros.errors import InputError
from robokit_ros.files import PathLike, keep_newest, make_directory, replacing
from robokit_ros.ik.options import IKOptions
from robokit_ros.ik.result import IKResult
from robokit_ros.lanes.jit import Array
from robokit_ros.optimizers.summary import Summary
from robokit_ros.options import Options, as_text
from robokit_ros.pose_graph.options import GraphOptions
from robokit_ros.pose_graph.solve import optimize_graphs
from robokit_ros.requests.graphs import GraphRecord, GraphRequest, read_graphs
from robokit_ros.requests.ik import ChainKey, IKRequest, read_targets, solve_ik
from robokit_ros.requests.records import Request, copied
from robokit_ros.robot.mesh_files import MeshFiles
from robokit_ros.robot.model import Robot

_FORMAT, _VERSION = "request", 2
_MAX_TRACED_TARGETS = 10_000


@dataclasses.dataclass
class RobotRecord:
    """A robot and its surroundings. The meshes are in it, so a replay opens no other file."""

    urdf: str = ""
    srdf: str = ""
    meshes: Sequence[Any] = ()  # names and contents
    objects: Sequence[Any] = ()  # names, and the fields of `Item` but for the tree
    allowed: Sequence[Any] = ()
    margin: float = 0.0

    @classmethod
    def of(cls, urdf: str, srdf: str, result: IKResult) -> "RobotRecord":
        if result.surroundings is None:
            return cls(urdf, srdf)
        files, scene = robot_shapes(result.solver.robot, result.solver.base).files, result.surroundings.stage.snapshot
        meshes = [(name, np.frombuffer(content, np.uint8)) for name, content in files.items()]
        objects = [(name, i.kind, i.source, i.pose, i.link, i.touch_links) for name, i in scene.items.items()]
        return cls(urdf, srdf, meshes, objects, [*map(sorted, scene.arrangement.allowed)], scene.arrangement.margin)

    def restored(self) -> tuple[Robot, Scene | None]:
        files = MeshFiles(stored={name: content.tobytes() for name, content in self.meshes})
        robot, scene = dataclasses.replace(Robot.from_urdf(self.urdf, self.srdf), meshes=files), Scene(self.margin)
        for name, kind, source, pose, link, touch_links in self.objects:
            scene.add(name, kind, source, pose)
            if link:
                scene.attach(name, link, touch_links)
        for pair in self.allowed:
            scene.allow(pair[0], pair[-1])
        return robot, scene if self.objects or self.allowed else None


class Recorder:
    """Keeps the newest recordings of a directory within a size."""

    def __init__(self, directory: Path) -> None:
        self._directory, self._lock = directory, threading.Lock()

    def save(
        self, task: str, problem: Request, options: Options, max_bytes: float, robot: RobotRecord | None = None
    ) -> Path | None:
        """`task` is "graph" or "ik". A request that is alone larger than `max_bytes` is not kept."""
        arrays: dict[str, Array] = {}
        texts = {name: as_text(value) for name, value in vars(options).items()}
        parts = {"problem": _to_tree(problem, arrays), **_to_tree(robot or RobotRecord(), arrays)}
        record = json.dumps({"task": task, "options": texts, **parts})
        if len(record) + sum(array.nbytes for array in arrays.values()) > max_bytes:
            return None
        with self._lock:
            make_directory(self._directory)
            path = self._directory / f"request-{time.time_ns()}-{task}.npz"
            with replacing(path, binary=True) as file:
                write_archive(file, _FORMAT, arrays | {"record": np.frombuffer(record.encode(), np.uint8)}, _VERSION)
            keep_newest(self._directory.glob("request-*.npz"), max_bytes)
        return path


def _to_tree(value: Any, arrays: dict[str, Array]) -> Any:
    if dataclasses.is_dataclass(value) or isinstance(value, ChainKey):
        fields = value._asdict() if isinstance(value, ChainKey) else vars(value)
        return {name: _to_tree(item, arrays) for name, item in fields.items()}
    if isinstance(value, list | tuple):
        return [_to_tree(item, arrays) for item in value]
    if isinstance(value, str | int | float):
        return value
    if not len(value):
        return []
    arrays[name := f"array{len(arrays)}"] = np.asarray(value)
    return {"array": name}


def replay(path: PathLike, changes: Mapping[str, str]) -> list[Summary]:
    """Solve a recording again with its own options, except for `changes`, and with a trace where it fits."""
    with open(path, "rb") as file:
        try:
            arrays = read_archive(file, _FORMAT, _VERSION)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
    record = json.loads(
        arrays["record"].tobytes(),
        object_hook=lambda tree: arrays[tree["array"]] if "array" in tree else SimpleNamespace(**tree),
    )
    texts, problem = vars(record.options) | dict(changes), record.problem
    if record.task == "graph":
        graphs = read_graphs(GraphRequest(graphs=[GraphRecord.of(graph) for graph in problem.graphs]))
        return [result.summary for result in optimize_graphs(graphs, **GraphOptions.parse(texts | {"trace": "true"}))]
    if arrays["version"] == 1:  # from before collisions were checked
        texts, problem.chain.group = texts | {"collisions": "false"}, ""
    request = copied(IKRequest, problem, chain=ChainKey.of(problem.chain), options=())
    robot, scene = copied(RobotRecord, record).restored()
    solver = request.chain.solver(robot, scene=scene, **IKOptions.parse(texts))
    targets = read_targets(request, len(solver.tips))
    return list(solve_ik(solver, request, targets, trace=len(targets) <= _MAX_TRACED_TARGETS).flat().summary)
