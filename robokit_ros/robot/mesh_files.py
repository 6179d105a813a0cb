"""Finds the files that a URDF names."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from robokit_ros.errors import InputError
from robokit_ros.files import PathLike

MAX_FILE_BYTES = 256 << 20


class MissingGeometry(InputError):
    """Some of a robot's shapes cannot be had."""


@dataclass(frozen=True)
class MeshFiles:
    package_dirs: tuple[Path, ...] = ()  # packages, or folders of them
    folder: Path | None = None  # that of the file which names the meshes
    is_confined: bool = False  # to `package_dirs` and the shares of installed packages
    stored: Mapping[str, bytes] | None = None  # by name, in place of any file

    @classmethod
    def beside(cls, path: PathLike | None, package_dirs: Sequence[PathLike] | PathLike) -> "MeshFiles":
        folders = [package_dirs] if isinstance(package_dirs, str | os.PathLike) else package_dirs
        return cls(tuple(map(_absolute, folders)), None if path is None else _absolute(path).parent)

    def read(self, name: str) -> bytes:
        if self.stored is not None and name in self.stored:
            return self.stored[name]
        for path in map(_absolute, self._places(name) if self.stored is None else ()):
            if self._may_read(path) and os.path.isfile(path):
                return read_limited(path)
        where = "a package share or the parameter package_dirs" if self.is_confined else "`package_dirs`"
        raise MissingGeometry(f"mesh {name!r} was not found; source its workspace, or put its package in {where}")

    def _places(self, name: str) -> Iterator[Path]:
        scheme, _, rest = name.rpartition("://")
        above = [self.folder, *self.folder.parents] if self.folder else []
        for text in dict.fromkeys([rest, unquote(rest)]):
            if scheme not in ("package", "model"):
                yield from (folder / text for folder in [*above[:1], *self.package_dirs, Path("/")])
                continue
            package, _, inner = text.partition("/")
            for folder in [*self.package_dirs, *_shares(), *above]:
                yield folder / package / inner
                if folder.name == package:
                    yield folder / inner
            # A package's folder is often named otherwise, as after a download.
            yield from (folder / inner for folder in above if os.path.isfile(folder / "package.xml"))

    def _may_read(self, path: Path) -> bool:
        return not self.is_confined or any(map(path.is_relative_to, [*self.package_dirs, *_shares()]))


def read_limited(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def _absolute(path: PathLike) -> Path:
    """Without `..`. Links stay, since `colcon build --symlink-install` fills a share with them."""
    return Path(os.path.abspath(path))


def _shares() -> list[Path]:
    def listed(variable: str) -> list[Path]:
        return [_absolute(entry) for entry in os.environ.get(variable, "").split(os.pathsep) if entry]

    return [prefix / "share" for prefix in listed("AMENT_PREFIX_PATH")] + listed("ROS_PACKAGE_PATH")
