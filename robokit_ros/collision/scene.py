"""The obstacles around a robot, and what it carries."""

import contextlib
import copy
import math
import threading
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from robokit_ros.collision.batches import place_obstacle
from robokit_ros.collision.clouds import cloud_tree
from robokit_ros.collision.hulls import mesh_tree
from robokit_ros.collision.meshes import OBSTACLE_WINDING, read_mesh
from robokit_ros.collision.shapes import LARGEST, SIZE_NAMES, checked_mesh, checked_points, packed, primitive
from robokit_ros.collision.trees import Shapes
from robokit_ros.collision.world import PLACED_ROW
from robokit_ros.errors import InputError, unknown_name
from robokit_ros.files import PathLike
from robokit_ros.inputs import as_floats
from robokit_ros.lanes.jit import Array
from robokit_ros.lie import se3
from robokit_ros.options import Spec
from robokit_ros.robot.mesh_files import read_limited
from robokit_ros.robot.model import Robot

MAX_OBJECTS, MAX_SCENE_BYTES = 4096, 1 << 30
_MARGIN = Spec(float, "", minimum=0, maximum=1e3)


class Item(NamedTuple):
    kind: str  # box, sphere, cylinder, mesh or points
    source: tuple[Array, ...]  # its sizes, its vertices and triangles, or its points
    tree: Shapes | None  # None for an empty cloud
    pose: Array
    link: str = ""  # the one that carries it
    touch_links: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Arrangement:
    """All of a scene that moving an obstacle leaves alone."""

    shapes: Shapes
    roots: dict[str, int]
    rows: dict[str, int]  # of the obstacles
    attached: dict[str, Item]
    allowed: frozenset[frozenset[str]]
    margin: float


@dataclass(frozen=True, eq=False)
class Snapshot:
    arrangement: Arrangement
    obstacles: Array  # `Placed`
    items: dict[str, Item]

    def snapshot(self) -> "Snapshot":
        return self


class Scene:
    """Objects by name, with poses `x y z qx qy qz qw` in the frame of the URDF's root link.

    Adding a name again replaces its object. A bad call changes nothing. Any thread may change the scene: a solve sees
    it as it was when the solve began. The robot keeps `margin` metres from every obstacle.
    """

    def __init__(self, margin: float = 0.0) -> None:
        self._items: dict[str, Item] = {}
        self._allowed: frozenset[frozenset[str]] = frozenset()
        self._margin, self._bytes = _MARGIN.checked("margin", margin), 0
        self._snapshot: Snapshot | None = None
        self._moved: set[str] = set()
        self._lock, self._robots = threading.RLock(), weakref.WeakSet[Robot]()

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            state = {name: vars(self)[name] for name in ("_allowed", "_margin", "_bytes")}
            return state | {"_items": self._items.copy()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(vars(Scene()) | state)

    def __contains__(self, name: object) -> bool:
        return name in self._items

    def __len__(self) -> int:
        return len(self._items)

    @classmethod
    def load(cls, path: PathLike, package_dirs: Sequence[PathLike] = ()) -> "Scene":
        """Read a YAML file."""
        from robokit_ros.collision.scene_file import fill_from_yaml

        fill_from_yaml(scene := cls(), Path(path), package_dirs)
        return scene

    @property
    def names(self) -> list[str]:
        return list(self._items)

    @property
    def margin(self) -> float:
        return self._margin

    @margin.setter
    def margin(self, metres: float) -> None:
        with self._lock:
            self._margin, self._snapshot = _MARGIN.checked("margin", metres), None

    def add_box(self, name: str, size: Any, pose: Any = None) -> None:
        """`size` is its three full sides."""
        self.add(name, "box", [size], pose)

    def add_sphere(self, name: str, radius: float, pose: Any = None) -> None:
        self.add(name, "sphere", [radius], pose)

    def add_cylinder(self, name: str, radius: float, length: float, pose: Any = None) -> None:
        """Centred, along z."""
        self.add(name, "cylinder", [(radius, length)], pose)

    def add_mesh(self, name: str, mesh: Any, pose: Any = None, scale: Any = 1.0) -> None:
        """`mesh` is a file's path, a pair of (V, 3) vertices and (T, 3) triangles, or has `vertices` and `faces`."""
        with _naming(name):
            factors = as_floats(scale, "scale")
            if factors.shape not in ((), (3,)) or not (np.isfinite(factors) & (factors != 0)).all():
                raise InputError(f"scale must be one number or three, finite and not zero, got {scale!r}")
            if isinstance(mesh, str | Path):
                mesh = read_mesh(read_limited(Path(mesh)), str(mesh), (1.0, 1.0, 1.0))
            elif hasattr(mesh, "faces"):
                mesh = mesh.vertices, mesh.faces
            elif not isinstance(mesh, Sequence) or len(mesh) != 2:
                raise InputError("a mesh must be a path, or a pair of vertices and triangles")
            vertices, faces = checked_mesh(*mesh)
        self.add(name, "mesh", [vertices * factors, faces], pose)

    def add_points(self, name: str, points: Any, pose: Any = None) -> None:
        """(N, 3), such as a depth camera's. Give the scene a margin that covers the gaps between them."""
        self.add(name, "points", [points], pose)

    def add(self, name: str, kind: str, source: Sequence[Any], pose: Any = None) -> None:
        """The general form of the calls above, with the fields of `Item`."""
        if not isinstance(name, str) or not name:
            raise InputError(f"an object's name must be text, got {name!r}")
        with _naming(name):
            place = _checked_pose(se3.IDENTITY if pose is None else pose)
            item = Item(kind, *_built(kind, source), place)
            with self._lock:
                size = self._bytes + _bytes_of(item) - _bytes_of(self._items.get(name))
                if len(self._items) + (name not in self._items) > MAX_OBJECTS or size > MAX_SCENE_BYTES:
                    raise InputError(f"a scene holds at most {MAX_OBJECTS} objects and {MAX_SCENE_BYTES >> 20} MiB")
                self._items[name], self._bytes, self._snapshot = item, size, None

    def move(self, name: str, pose: Any) -> None:
        """An attached object's pose is in its link's frame."""
        with self._lock:
            item = self.item(name)
            self._items[name] = item._replace(pose=_checked_pose(pose, f"object {name!r}: "))
            self._moved.add(name)
            if item.link:
                self._snapshot = None

    def remove(self, name: str) -> None:
        """The pairs that were allowed with it go too."""
        with self._lock:
            self._bytes -= _bytes_of(self.item(name))
            del self._items[name]
            self._allowed, self._snapshot = frozenset(pair for pair in self._allowed if name not in pair), None

    def clear(self) -> None:
        """Remove every object and allowed pair."""
        with self._lock:
            self._items, self._allowed, self._bytes, self._snapshot = {}, frozenset(), 0, None

    def attach(self, name: str, link: str, touch_links: Sequence[str] = (), pose: Any = None) -> None:
        """Let a link carry an object, which may touch it and `touch_links`. Its pose is then in that link's frame."""
        touch_links = (touch_links,) if isinstance(touch_links, str) else tuple(touch_links)
        with self._lock:
            for own in (link, *touch_links):
                self._check_link(own)
            self._carry(name, link, touch_links, pose)

    def detach(self, name: str, pose: Any = None) -> None:
        """Put it down. Its pose is then in the scene's frame again."""
        self._carry(name, "", (), pose)

    def allow(self, first: str, second: str, allowed: bool = True) -> None:
        """Let two objects or links touch, or take that back."""
        with self._lock:
            for name in (first, second):
                if name not in self._items:
                    self._check_link(name, "object or link")
            pair = {frozenset((first, second))}
            self._allowed, self._snapshot = self._allowed | pair if allowed else self._allowed - pair, None

    def item(self, name: str) -> Item:
        if name not in self._items:
            raise InputError(unknown_name("object", str(name), self._items))
        return self._items[name]

    def serve(self, robot: Robot) -> None:
        """From now on, a link that no robot of the scene has is refused at once, and not only by the next solve."""
        self._robots.add(robot)

    def copy(self) -> "Scene":
        with self._lock:
            twin = copy.copy(self)
            twin._snapshot, twin._moved, twin._robots = self._snapshot, set(self._moved), self._robots.copy()
        return twin

    def snapshot(self) -> Snapshot:
        with self._lock:
            old = self._snapshot
            if old is not None and not self._moved:
                return old
            arrangement = old.arrangement if old else self._arrange()
            table = old.obstacles.copy() if old else np.empty((len(arrangement.rows), len(PLACED_ROW)))
            for name in self._moved & arrangement.rows.keys() if old else arrangement.rows:
                root, row = arrangement.roots[name], arrangement.rows[name]
                place_obstacle(*arrangement.shapes, root, self._items[name].pose, table, row)
            self._snapshot, self._moved = Snapshot(arrangement, table, self._items.copy()), set()
            return self._snapshot

    def _arrange(self) -> Arrangement:
        trees = {name: item.tree for name, item in self._items.items() if item.tree is not None}
        shapes, roots = packed([*trees.values()])
        attached = {name: self._items[name] for name in trees if self._items[name].link}
        rows = {name: row for row, name in enumerate(name for name in trees if name not in attached)}
        by_name = dict(zip(trees, roots.tolist(), strict=True))
        return Arrangement(shapes, by_name, rows, attached, self._allowed, self._margin)

    def _carry(self, name: str, link: str, touch_links: tuple[str, ...], pose: Any) -> None:
        with self._lock:
            item = self.item(name)
            place = item.pose if pose is None else _checked_pose(pose, f"object {name!r}: ")
            self._items[name], self._snapshot = item._replace(pose=place, link=link, touch_links=touch_links), None

    def _check_link(self, name: str, kind: str = "link") -> None:
        links = [link for robot in self._robots for link in robot.links]
        if not isinstance(name, str) or not name or (links and name not in links):
            raise InputError(unknown_name(kind, str(name), links if kind == "link" else [*links, *self._items]))


@contextlib.contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"object {name!r}: {error}") from None


def _checked_pose(pose: Any, prefix: str = "") -> Array:
    values = as_floats(pose, f"{prefix}its pose")
    if values.shape != (7,):
        raise InputError(f"{prefix}its pose must be x y z qx qy qz qw, got shape {values.shape}")
    numbers = tuple(values.tolist())
    if not (math.hypot(*numbers[:3]) <= LARGEST and 1e-6 < math.hypot(*numbers[3:]) < LARGEST):
        raise InputError(f"{prefix}its pose has a NaN, an infinity, a value beyond {LARGEST:g} or a zero quaternion")
    return np.array(se3.normalize(numbers))


def _built(kind: str, source: Sequence[Any]) -> tuple[tuple[Array, ...], Shapes | None]:
    if kind == "mesh":
        vertices, faces = checked_mesh(*source)
        return (vertices, faces), mesh_tree(vertices, faces, OBSTACLE_WINDING)
    if kind == "points":
        points = checked_points(*source)
        tree = cloud_tree(points) if len(points) else None
        return (tree.vertices if tree else points,), tree
    if kind not in SIZE_NAMES:
        raise InputError(unknown_name("kind", kind, [*SIZE_NAMES, "mesh", "points"]))
    sizes = np.array(as_floats(source[0], "its size"), ndmin=1)
    if sizes.shape != (len(SIZE_NAMES[kind]),):
        raise InputError(f"the size of a {kind} is {', '.join(SIZE_NAMES[kind])}, got shape {sizes.shape}")
    return (sizes,), primitive(kind, sizes.tolist())


def _bytes_of(item: Item | None) -> int:
    return sum(table.nbytes for table in item.tree) if item and item.tree else 0
