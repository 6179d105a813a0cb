"""Compiles shared kernels with numba-cuda, one thread per lane, and launches them on torch's stream."""

import functools
import importlib.util
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from robokit_ros.backends.base import Kernel
from robokit_ros.errors import BackendError
from robokit_ros.lanes.cache import use_checked_files
from robokit_ros.lanes.jit import Vector, compiled_as, is_cacheable, specialized
from robokit_ros.lanes.memory import lane_array
from robokit_ros.lanes.preparation import prepare

_ADVICE = "install robokit_ros with the extra `cuda`, or `cuda12` beside a PyTorch built for CUDA 12"
if importlib.util.find_spec("numba_cuda") is None:
    raise BackendError(f"CUDA needs numba-cuda: {_ADVICE}")

from numba import cuda  # noqa: E402

WARP = 32
_BLOCK = 64
_MIN_BLOCKS = 128  # numba-cuda warns of a smaller grid; the spare threads end at once
_THREADS_PER_PROCESSOR = 256  # about as many as the IK kernel's registers allow
_MAX_WORKSPACE_BYTES = 1 << 30

kernel: Any = None  # stands for the kernel in the entry points below


def _own_lanes(workspace: Tensor, thread: int) -> Vector:
    """A thread's rows of a (warps, rows, 32) workspace, so that a warp's accesses coalesce."""
    return workspace[thread // WARP, :, thread % WARP]


@compiled_as(_own_lanes)
def _(workspace: Tensor, thread: int) -> Vector:
    rows = workspace.shape[1]
    return lane_array(workspace, thread // WARP * rows * WARP + thread % WARP, rows, 1, WARP)


def for_each_entry(count: int, arrays: tuple[Tensor, ...]) -> None:
    item = cuda.grid(1)
    if item < count:
        kernel(item, *arrays)


def lanes_entry(count: int, arrays: tuple[Tensor, ...]) -> None:
    thread = cuda.grid(1)
    if thread < count:
        kernel(_own_lanes(arrays[0], thread), *arrays[1:])


@functools.cache
def _compiled(template: Callable[..., None], body: Kernel) -> Any:
    source = specialized(template, body)
    entry = cuda.jit(cache=is_cacheable(source))(source)
    use_checked_files(entry)
    return entry


class CudaKernels:
    def __init__(self, device: Any) -> None:
        if not cuda.cudadrv.nvvm.is_available():
            raise BackendError(f"CUDA needs the compiler NVVM: {_ADVICE}")
        self.device = device
        self._prepared: set[str] = set()
        self.side_stream = torch.cuda.Stream(device, priority=-1)  # ordinary ones are handed out again and again
        self.lane_capacity = torch.cuda.get_device_properties(device).multi_processor_count * _THREADS_PER_PROCESSOR

    def for_each(self, body: Kernel, count: int, arrays: tuple[Tensor, ...]) -> None:
        if count:
            self.launch(_compiled(for_each_entry, body), count, arrays)

    def run_lanes(self, body: Kernel, lanes: int, rows: int, arrays: tuple[Tensor, ...]) -> None:
        count = max(1, min(lanes, self.lane_capacity, _MAX_WORKSPACE_BYTES // (rows * arrays[0].element_size())))
        workspace = arrays[0].new_zeros((-(-count // WARP), rows, WARP))
        self.launch(_compiled(lanes_entry, body), count, (workspace, *arrays))

    def launch(self, entry: Any, count: int, arrays: tuple[Tensor, ...]) -> None:
        name = f"CUDA kernel {entry.py_func.__qualname__} in {arrays[0].dtype}"

        def compile_by_an_empty_launch() -> None:
            self._enqueue(entry, 0, arrays)
            self._prepared.add(name)

        if name not in self._prepared:
            prepare(name, compile_by_an_empty_launch)
        self._enqueue(entry, count, arrays)

    def _enqueue(self, entry: Any, count: int, arrays: tuple[Tensor, ...]) -> None:
        # The kernel is queued on the stream that owns the tensors, so torch may free them right after.
        with cuda.gpus[self.device.index]:
            stream = cuda.external_stream(torch.cuda.current_stream(self.device).cuda_stream)
            views = tuple(cuda.as_cuda_array(array, sync=False) for array in arrays)
            entry[max(-(-count // _BLOCK), _MIN_BLOCKS), _BLOCK, stream](count, views)
