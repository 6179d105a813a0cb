"""What we store is NumPy archives: plain arrays, no pickle, with a kind and a format version."""

import zipfile
import zlib
from collections.abc import Mapping
from typing import IO, Any

import numpy as np

from robokit_ros.errors import InputError
from robokit_ros.lanes.jit import Array


def write_archive(file: IO[bytes], kind: str, arrays: Mapping[str, Any], version: int = 1) -> None:
    np.savez(file, format=kind, version=version, **arrays)


def read_archive(file: IO[bytes], kind: str, newest: int = 1) -> dict[str, Array]:
    try:
        with zipfile.ZipFile(file) as archive:
            arrays = {
                name.removesuffix(".npy"): np.lib.format.read_array(archive.open(name)) for name in archive.namelist()
            }
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError, RuntimeError, OSError) as error:
        raise InputError(f"it is damaged, or not a saved {kind}: {error}") from None
    if str(arrays.get("format")) != kind:
        raise InputError(f"it is not a saved {kind}")
    if arrays.get("version") not in range(1, newest + 1):
        raise InputError(f"it has format version {arrays.get('version')}, and this release reads up to {newest}")
    return _Arrays(arrays)


class _Arrays(dict[str, Array]):
    def __missing__(self, name: str) -> Array:
        raise InputError(f"it is damaged: the array {name!r} is missing")
