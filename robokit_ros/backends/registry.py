"""Finds backends through the entry-point group `robokit_ros.backends`, and loads each on first use."""

import functools
import importlib.metadata
import importlib.util
from typing import Any

from robokit_ros.backends.base import Backend
from robokit_ros.backends.options import BackendOptions
from robokit_ros.errors import BackendError, OptionError, RobokitError, unknown_name
from robokit_ros.lanes.libraries import NUMPY, library_of
from robokit_ros.lanes.preparation import prepare

ENTRY_POINT_GROUP = "robokit_ros.backends"
_imported: set[str] = set()


def backend_names() -> list[str]:
    return sorted(importlib.metadata.entry_points(group=ENTRY_POINT_GROUP).names)


def select_backend(options: BackendOptions, sample: Any = None, suits_gpu: bool = False) -> Backend:
    """The backend for one solve. `sample` is one of its inputs; `suits_gpu` is the task's view of its size."""
    name, device, library = options.backend, options.device, library_of(sample)
    if name == "auto":
        needs_torch = device.startswith("cuda") or options.dtype == "float32"
        prefers_torch = library is NUMPY and (needs_torch or (suits_gpu and device == "auto" and _has_gpu()))
        name = "torch" if prefers_torch else library.backend
    if device == "auto" and library is not NUMPY:
        device = library.device(sample)
    return _load(name, device, options.dtype, options.threads)


@functools.cache
def _has_gpu() -> bool:
    if not (importlib.util.find_spec("torch") and importlib.util.find_spec("numba_cuda")):
        return False
    try:
        return _load("torch", "auto", "float64", 0).device != "cpu"
    except BackendError:  # a GPU that cannot be used is none, unless it was asked for
        return False


@functools.lru_cache(64)
def _load(name: str, device: str, dtype: str, threads: int) -> Backend:
    found = importlib.metadata.entry_points(group=ENTRY_POINT_GROUP)
    if name not in found.names:
        raise OptionError(unknown_name("backend", name, [*backend_names(), "auto"]))
    if name not in _imported:  # importing PyTorch takes seconds
        return prepare(f"backend {name}", lambda: _create(found[name], BackendOptions(name, device, dtype, threads)))
    return _create(found[name], BackendOptions(name, device, dtype, threads))


def _create(entry_point: importlib.metadata.EntryPoint, options: BackendOptions) -> Backend:
    try:
        backend: Backend = entry_point.load()(options)
    except RobokitError:
        raise
    except Exception as error:
        raise BackendError(f"backend {options.backend!r} failed to load: {type(error).__name__}: {error}") from error
    _imported.add(options.backend)
    return backend


def select_float64_backend(options: BackendOptions, sample: Any = None, suits_gpu: bool = False) -> Backend:
    if options.dtype != "float64":
        raise OptionError(f"option dtype = {options.dtype!r} is offered for IK only; this task needs float64")
    return select_backend(options, sample, suits_gpu)


def dense_backend(linear_solver: str, beside: Backend) -> Backend:
    """The backend that forms and factors dense matrices for this choice of solver, on the same device."""
    return _load("torch", beside.device, "float64", beside.threads) if linear_solver == "torch_cholesky" else beside
