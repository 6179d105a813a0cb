"""Keeps compiled kernels on disk so that a damaged file is a miss. Numba's own store would run it."""

import contextlib
import hashlib
import pickle
from pathlib import Path
from typing import Any

import numba
from numba.core.serialize import dumps

from robokit_ros.files import replacing

_DIGEST_SIZE = hashlib.sha256().digest_size


class _CheckedFiles:
    """One file per signature, which starts with a digest of the rest. With no index, processes cannot race."""

    def __init__(self, folder: str, name: str) -> None:
        self._folder, self._name = folder, name

    def _path(self, key: Any) -> Path:
        variant = hashlib.sha256(repr((key, numba.__version__)).encode()).hexdigest()[:16]
        return Path(self._folder, f"{self._name}.{variant}.nbc")

    def load(self, key: Any) -> Any:
        try:
            content = self._path(key).read_bytes()
        except OSError:
            return None
        digest, payload = content[:_DIGEST_SIZE], content[_DIGEST_SIZE:]
        return pickle.loads(payload) if hashlib.sha256(payload).digest() == digest else None

    def save(self, key: Any, data: Any) -> None:
        payload = dumps(data)
        with contextlib.suppress(OSError), replacing(self._path(key), binary=True) as file:  # a full disk only slows
            file.write(hashlib.sha256(payload).digest() + payload)


def use_checked_files(dispatcher: Any) -> None:
    """The function's name must change with its source: nothing else marks a file as stale."""
    cache: Any = vars(dispatcher).get("_cache")  # Numba's simulators have none
    if hasattr(cache, "_cache_file"):
        cache._cache_file = _CheckedFiles(cache.cache_path, cache._impl.filename_base)
