"""Decorators that hand functions to Numba."""

import functools
import types
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

import numba
from numba.extending import overload, register_jitable
from numpy.typing import NDArray

from robokit_ros.lanes.cache import use_checked_files
from robokit_ros.lanes.fingerprint import fingerprint
from robokit_ros.lanes.preparation import prepare

Value: TypeAlias = Any  # one number per problem
Mask: TypeAlias = Any  # one truth value per problem
Vector: TypeAlias = Any  # n numbers per problem: an (n, B) array, or a `LaneArray` in a kernel
Array: TypeAlias = NDArray[Any]  # a backend's tensors are used only where they behave like these

F = TypeVar("F", bound=Callable[..., Any])

# Shared code allocates nothing, so it can skip reference counting, whose atomics would dominate it.
_INLINED = {"forceinline": True, "_nrt": False, "error_model": "numpy", "fastmath": {"contract"}}
_UNCACHED = "_uncached"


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


def compiled_apart(function: F) -> F:
    """For a large function that allocates nothing. CPU kernels call it where a `shared` one would be inlined."""
    return for_cpu(_fingerprinted(function, function), allocates=False)


def for_cpu(function: F, allocates: bool = True) -> F:
    """Unless it allocates, its arguments need no reference counts, which makes a call cheaper."""
    dispatcher = numba.njit(nogil=True, cache=is_cacheable(function), error_model="numpy", _nrt=allocates)(function)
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
    """Numba names cache files after the function."""
    digest = fingerprint(source, entry)
    entry.__qualname__ = f"{source.__name__}_{digest or f'{id(source)}{_UNCACHED}'}"
    return entry


def is_cacheable(entry: Callable[..., Any]) -> bool:
    return not entry.__qualname__.endswith(_UNCACHED)
