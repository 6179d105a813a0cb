"""Reads a scene from YAML."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from robokit_ros.collision.meshes import read_mesh
from robokit_ros.errors import InputError, RobokitError, unknown_name
from robokit_ros.files import PathLike
from robokit_ros.inputs import as_floats
from robokit_ros.lie import so3
from robokit_ros.robot.mesh_files import MeshFiles, read_limited

if TYPE_CHECKING:
    from robokit_ros.collision.scene import Scene

_SHAPES = ("box", "sphere", "cylinder", "mesh", "points")
_OBJECT_KEYS = (*_SHAPES, "scale", "pose", "xyz", "rpy", "attached_to", "touch_links")


class _Loader(yaml.BaseLoader):
    """Every scalar stays text, so that `1e-3` can be a number and `on` a name."""

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        mapping = super().construct_mapping(node, deep)
        keys = [key.value for key, _ in node.value]
        if len(mapping) < len(keys):
            raise InputError(f"line {node.start_mark.line + 1}: {max(keys, key=keys.count)!r} is given twice")
        return mapping


def fill_from_yaml(scene: "Scene", path: Path, package_dirs: Sequence[PathLike]) -> None:
    try:
        document = _mapping(yaml.load(read_limited(path), _Loader), "the file", ("margin", "objects", "allow"))
        scene.margin = _numbers(document.get("margin", 0), "margin", ())
        for name, fields in _mapping(document.get("objects") or {}, "objects").items():
            _add(scene, name, _mapping(fields, f"object {name!r}", _OBJECT_KEYS), MeshFiles.beside(path, package_dirs))
        for pair in document.get("allow") or ():
            if not isinstance(pair, list) or len(pair) != 2 or not all(isinstance(name, str) for name in pair):
                raise InputError(f"allow must be a list of pairs of names, got {pair!r}")
            scene.allow(*pair)
    except (RobokitError, yaml.YAMLError) as error:
        raise InputError(f"{path}: {error}") from None


def _add(scene: "Scene", name: str, fields: dict[str, Any], files: MeshFiles) -> None:
    kinds, where = [kind for kind in _SHAPES if kind in fields], f"object {name!r}"
    if len(kinds) != 1 or ("pose" in fields and fields.keys() & {"xyz", "rpy"}):
        raise InputError(f"{where} needs one of {', '.join(_SHAPES)}, and either pose or xyz and rpy")
    if "scale" in fields and kinds != ["mesh"]:
        raise InputError(f"{where}: only a mesh has a scale")
    xyz, rpy = (_numbers(fields.get(key, (0, 0, 0)), f"{where}: {key}", (3,)) for key in ("xyz", "rpy"))
    pose, shape = fields.get("pose", [*xyz, *so3.from_euler(*rpy)]), fields[kinds[0]]
    if kinds == ["mesh"]:
        scene.add_mesh(name, read_mesh(files.read(str(shape)), str(shape), (1, 1, 1)), pose, fields.get("scale", 1))
    elif kinds == ["cylinder"]:
        sizes = _mapping(shape, f"{where}: cylinder", ("radius", "length"))
        scene.add_cylinder(name, sizes.get("radius", "nan"), sizes.get("length", "nan"), pose)
    else:
        scene.add(name, kinds[0], [shape], pose)
    if "attached_to" in fields:
        scene.attach(name, fields["attached_to"], fields.get("touch_links", ()))


def _numbers(value: Any, name: str, shape: tuple[int, ...]) -> Any:
    numbers = as_floats(value, name)
    if numbers.shape != shape:
        raise InputError(f"{name} must be {shape[0] if shape else 'one'} number(s), with decimal points, got {value!r}")
    return numbers.tolist()


def _mapping(value: Any, name: str, keys: Sequence[str] | None = None) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f"{name} must be a mapping" + (f" of {', '.join(keys)}" if keys else " by name"))
    for key in value:
        if keys and key not in keys:
            raise InputError(f"{name} has an {unknown_name('key', key, keys)}")
    return value
