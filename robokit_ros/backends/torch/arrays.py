"""Lets tensors stand where arrays do."""

from collections.abc import Sequence
from typing import Any

import torch

from robokit_ros.lanes.jit import Array
from robokit_ros.lanes.libraries import ArrayLibrary


class TorchLibrary(ArrayLibrary):
    xp = torch
    backend = "torch"

    def to_host(self, array: Any) -> Array:
        return array.detach().cpu().numpy()

    def converted(self, values: Any, like: Any, as_float: bool = False) -> Array:
        return torch.as_tensor(values, dtype=like.dtype if as_float else None, device=like.device)

    def broadcast(self, *arrays: Any) -> Sequence[Array]:
        return torch.broadcast_tensors(*arrays)

    def device(self, array: Any) -> str:
        return str(array.device)

    def stalls_on_read(self, array: Any) -> bool:
        return array.is_cuda


TORCH = TorchLibrary()
