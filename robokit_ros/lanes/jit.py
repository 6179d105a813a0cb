"""Decorators that hand functions to Numba."""

import functools
import hashlib
import re
import sys
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

import numba
from numba.extending import overload, register_jitable

from robokit_ros.lanes.cache import use_checked_files
from robokit_ros.lanes.preparation import prepare

Value: TypeAlias = Any  # one number per problem
Mask: TypeAlias = Any  # one truth value per problem
Vector: TypeAlias = Any  # n numbers per problem: an (n, B) array, or a `LaneArray` in a kernel
Array: TypeAlias = Any  # a NumPy array or a torch tensor; inside a kernel, a Numba array

F = TypeVar("F", bound=Callable[..., Any])

# Shared code allocates nothing, so it can skip reference counting, whose atomics would dominate it.
_INLINED = {"forceinline": True, "_nrt": False, "error_model": "numpy", "fastmath": {"contract"}}
_PACKAGE_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(r"^from (robokit_ros[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def shared(function: F) -> F:
    """Leave `function` as it is for Python, and let kernels call it too."""
    return cast(F, register_jitable(**_INLINED)(function))


def subroutine(function: F) -> F:
    """Let compiled CPU code call `function`, which may allocate."""
    return cast(F, register_jitable(error_model="numpy")(function))


def compiled_as(python_function: Callable[..., Any]) -> Callable[[F], F]:
    """Give a primitive the body that kernels use in place of its Python one."""

    def register(body: F) -> F:
        overload(python_function, jit_options=_INLINED, strict=False)(lambda *arguments: body)
        return body

    return register


def dispatched(declaration: F) -> F:
    """Make `f(owner, ...)` call the owner's method `f`. In a kernel the owner is a NamedTuple.

    The declaration needs no body. numba-cuda cannot call a tuple's methods directly.
    """
    name = declaration.__name__

    @functools.wraps(declaration)
    def call(owner: Any, *arguments: Any) -> Any:
        return getattr(owner, name)(*arguments)

    def find_method(owner: Any, *arguments: Any) -> Any:
        return getattr(owner.instance_class, name)

    overload(call, jit_options=_INLINED, strict=False)(find_method)
    return cast(F, call)


def compiled(function: F) -> F:
    """Compile `function` for the CPU on first use. It releases the GIL and is cached on disk."""
    return for_cpu(_fingerprinted(function, function))


def for_cpu(function: F, allocates: bool = True) -> F:
    """Unless it allocates, its arguments need no reference counts, which makes a call cheaper."""
    dispatcher = numba.njit(nogil=True, cache=True, error_model="numpy", _nrt=allocates)(function)
    if dispatcher is not function:  # which it is with NUMBA_DISABLE_JIT
        use_checked_files(dispatcher)
        dispatcher.compile = functools.partial(_compile, dispatcher)
    return cast(F, dispatcher)


def _compile(dispatcher: Any, signature: Any) -> Any:
    work = functools.partial(type(dispatcher).compile, dispatcher, signature)
    if signature in dispatcher.overloads:
        return dispatcher.overloads[signature].entry_point  # without waiting for the compiler's lock
    return prepare(f"kernel {dispatcher.__qualname__}{signature}", work)


def specialized(template: F, kernel: Callable[..., Any]) -> F:
    """A copy of an entry point in which the global `kernel` is the given one.

    A closure would do, but Numba's cache key for one is not the same from process to process.
    """
    entry = types.FunctionType(template.__code__, template.__globals__ | {"kernel": kernel})
    return cast(F, _fingerprinted(entry, kernel))


def _fingerprinted(entry: F, source: Callable[..., Any]) -> F:
    """Name `entry` after all the code that it and `source` can reach.

    Numba names cache files after the function and misses changes to callees in other files.
    """
    digest = hashlib.sha256()
    for module in sorted(_imported_modules(source.__module__) | _imported_modules(entry.__module__)):
        digest.update(_source_text(module).encode())
    for cell in source.__closure__ or ():  # tells apart the variants that one factory makes
        digest.update(str(getattr(cell.cell_contents, "__name__", cell.cell_contents)).encode())
    entry.__qualname__ = f"{source.__name__}_{digest.hexdigest()[:16]}"
    return entry


@functools.cache
def _source_text(module: str) -> str:
    path = _PACKAGE_ROOT.joinpath(*module.split(".")).with_suffix(".py")
    if not module.startswith("robokit_ros"):
        path = Path(getattr(sys.modules.get(module), "__file__", None) or "")
    return path.read_text(encoding="utf-8") if path.is_file() else ""


@functools.cache
def _imported_modules(module: str) -> frozenset[str]:
    found = {module}
    for origin, names in _IMPORT.findall(_source_text(module)):
        is_package = not _source_text(origin)
        for imported in [f"{origin}.{name}" for name in re.findall(r"\w+", names)] if is_package else [origin]:
            found |= _imported_modules(imported)
    return frozenset(found)
