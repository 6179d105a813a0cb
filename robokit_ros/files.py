import contextlib
import errno
import os
import secrets
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

PathLike = str | os.PathLike[str]


def sync_directory(path: Path) -> None:
    """Make the names in a directory survive a power cut."""
    with contextlib.suppress(PermissionError):  # one may be allowed to write in it, but not to list it
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        except OSError as error:
            if error.errno != errno.EINVAL:  # which a file system says that has no such thing
                raise
        finally:
            os.close(descriptor)


def make_directory(path: Path) -> None:
    if not path.is_dir():
        make_directory(path.parent)
        path.mkdir(exist_ok=True)
        sync_directory(path.parent)


def keep_newest(paths: Iterable[Path], max_bytes: float) -> None:
    """Delete the oldest of these files until the rest fit."""
    for path in sorted(paths, key=lambda path: (path.stat().st_mtime_ns, path), reverse=True):
        max_bytes -= path.stat().st_size
        if max_bytes < 0:
            path.unlink()


@contextlib.contextmanager
def replacing(path: PathLike, binary: bool = False) -> Iterator[IO[Any]]:
    """Write a file so that a failure or a crash leaves the old one whole."""
    target = Path(path).resolve()
    mode: dict[str, Any] = {"mode": "wb"} if binary else {"mode": "w", "encoding": "utf-8", "newline": ""}
    if target.exists() and not target.is_file():  # such as /dev/stdout, which must not be replaced
        with open(path, **mode) as file:
            yield file
        return
    draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}")
    try:
        with draft.open(**mode) as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
        sync_directory(target.parent)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        draft.unlink(missing_ok=True)
