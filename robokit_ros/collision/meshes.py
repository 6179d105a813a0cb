"""Reads mesh files, and keeps the trees of a robot's meshes by their content."""

import contextlib
import functools
import hashlib
import io
import os
from pathlib import Path, PurePosixPath

import numpy as np

from robokit_ros.archive import read_archive, write_archive
from robokit_ros.collision.hulls import mesh_tree
from robokit_ros.collision.shapes import checked_mesh
from robokit_ros.collision.trees import Shapes
from robokit_ros.errors import InputError
from robokit_ros.files import keep_newest, replacing
from robokit_ros.lanes.fingerprint import fingerprint
from robokit_ros.lanes.jit import Array
from robokit_ros.lie.space import Numbers

# Winding numbers from which a point is inside. A link is solid even if its mesh has large holes, while an obstacle
# that is open, such as a bin, is hollow.
LINK_WINDING, OBSTACLE_WINDING = 0.4, 0.95
_FORMATS = ("stl", "dae", "obj", "ply", "glb", "off")
_MAX_CACHE_BYTES = 1 << 29
_KIND = "mesh tree"


def read_mesh(content: bytes, name: str, scale: Numbers) -> tuple[Array, Array]:
    """Vertices in metres and triangles. `name` gives the format, and is never opened."""
    import trimesh

    suffix = PurePosixPath(name).suffix[1:].lower()
    if suffix not in _FORMATS:
        raise InputError(f"mesh {name!r}: its name must end in one of {', '.join(_FORMATS)}")
    try:
        scene = trimesh.load_scene(io.BytesIO(content), suffix, process=False, skip_materials=True, ignore_broken=True)
        placed = [scene.graph[node] for node in scene.graph.nodes_geometry]
        parts = [(scene.geometry[key], pose) for pose, key in placed if len(getattr(scene.geometry[key], "faces", ()))]
        vertices = [trimesh.transform_points(part.vertices, pose) * _metres(part.units) for part, pose in parts]
    except Exception as error:  # the readers raise whatever they run into
        raise InputError(f"mesh {name!r} is broken: {type(error).__name__}: {error}") from None
    if not parts:
        raise InputError(f"mesh {name!r} is broken: it has no triangles")
    firsts = np.cumsum([0, *map(len, vertices)])
    faces = [part.faces + first for (part, _), first in zip(parts, firsts, strict=False)]
    try:
        return checked_mesh(np.vstack(vertices) * scale, np.vstack(faces))
    except InputError as error:
        raise InputError(f"mesh {name!r}: {error}") from None


def _metres(unit: str | None) -> float:
    from trimesh.units import unit_conversion

    return unit_conversion(unit, "meters") if unit else 1.0


def link_mesh_tree(content: bytes, name: str, scale: Numbers) -> Shapes:
    key = hashlib.sha256(repr((PurePosixPath(name).suffix, scale, _source_version())).encode() + content).hexdigest()
    folder = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "robokit_ros", "meshes")
    with contextlib.suppress(OSError, InputError), (folder / f"{key}.npz").open("rb") as file:
        arrays = read_archive(file, _KIND)
        return Shapes(*(np.require(arrays[field], requirements=["C", "W"]) for field in Shapes._fields))
    tree = mesh_tree(*read_mesh(content, name, scale), LINK_WINDING)
    with contextlib.suppress(OSError):  # without a cache, starts are only slower
        folder.mkdir(parents=True, exist_ok=True)
        with replacing(folder / f"{key}.npz", binary=True) as output:
            write_archive(output, _KIND, tree._asdict())
        keep_newest(folder.glob("*.npz"), _MAX_CACHE_BYTES)
    return tree


@functools.cache
def _source_version() -> str | None:
    return fingerprint(read_mesh)
