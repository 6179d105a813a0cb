"""Names a kernel after all the source that it can reach. Numba's cache misses changes to callees in other files."""

import ast
import functools
import hashlib
import importlib.util
import re
import sys
import sysconfig
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

_PACKAGE = "robokit_ros"
_PACKAGE_ROOT = Path(__file__).parents[2]
_OWN_IMPORT = re.compile(r"^from (robokit_ros[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def fingerprint(*functions: Callable[..., Any]) -> str | None:
    """None if some of the source is in no file, as in a notebook."""
    modules: set[str] = set()
    variants = []  # what tells apart the kernels that one factory makes
    for value in _with_captured(functions):
        if hasattr(value, "__qualname__"):
            if not (value.__module__ and _source_text(value.__module__)):
                return None
            modules |= imported_modules(value.__module__)
        variants.append(str(getattr(value, "__qualname__", getattr(value, "__name__", value))))
    return hashlib.sha256("\0".join([*map(_source_text, sorted(modules)), *variants]).encode()).hexdigest()[:16]


def _with_captured(values: Any) -> Iterator[Any]:
    for value in values:
        yield value
        yield from _with_captured(cell.cell_contents for cell in getattr(value, "__closure__", None) or ())


@functools.cache
def imported_modules(module: str) -> frozenset[str]:
    found, pending = {module}, [module]
    while pending:
        fresh = _direct_imports(pending.pop()) - found
        found |= fresh
        pending += fresh
    return frozenset(found)


@functools.cache
def _direct_imports(module: str) -> set[str]:
    if _top_level(module) != _PACKAGE:
        return {name for name in _parsed_imports(module) if _source_text(name) and _may_change_with(name, module)}
    found: set[str] = set()
    for origin, names in _OWN_IMPORT.findall(_source_text(module)):  # parsing all our files would slow each start
        found.update([origin], (f"{origin}.{name}" for name in re.findall(r"\b[a-z]\w*", names)))
    return set(filter(_source_text, found))


def _parsed_imports(module: str) -> Iterator[str]:
    for node in ast.walk(ast.parse(_source_text(module))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            origin = importlib.util.resolve_name(
                "." * node.level + (node.module or ""), sys.modules[module].__package__
            )
            yield from (origin, *(f"{origin}.{alias.name}" for alias in node.names))


def _may_change_with(imported: str, importer: str) -> bool:
    """Other installed libraries are left out, since they hold no shared code."""
    if _top_level(imported) in (_PACKAGE, _top_level(importer)):
        return True
    path = _path(imported)
    return not (path.is_relative_to(sysconfig.get_path("stdlib")) or {"site-packages", "dist-packages"} & {*path.parts})


def _top_level(module: str) -> str:
    return module.partition(".")[0]


def _path(module: str) -> Path:
    if _top_level(module) == _PACKAGE:  # it may not have been imported yet
        return _PACKAGE_ROOT.joinpath(*module.split(".")).with_suffix(".py")
    return Path(getattr(sys.modules.get(module), "__file__", None) or "")


@functools.cache
def _source_text(module: str) -> str:
    path = _path(module)
    return importlib.util.decode_source(path.read_bytes()) if path.suffix == ".py" and path.is_file() else ""
