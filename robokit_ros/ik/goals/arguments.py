"""Reads the arguments that say what a solver's targets mean."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from robokit_ros.errors import InputError, unknown_name
from robokit_ros.inputs import as_floats, as_rows
from robokit_ros.lanes.jit import Array
from robokit_ros.lanes.libraries import is_tensor
from robokit_ros.lie import se3
from robokit_ros.lie.space import Numbers

AXES = ("x", "y", "z", "rx", "ry", "rz")

FreeAxes = str | Iterable[str] | Mapping[str, str | Iterable[str]]


def shaped_targets(targets: Any, tips: int) -> Array:
    """(B, tips, 7), as an array or as the tensor that it was."""
    if type(targets) is not np.ndarray and not is_tensor(targets):
        targets = as_floats(targets, "targets")
    shape = targets.shape
    if (tips == 1 and 0 < len(shape) <= 2 and shape[-1] == 7) or (shape[-2:] == (tips, 7) and len(shape) <= 3):
        return targets.reshape(-1, tips, 7)
    raise InputError(f"targets must have shape (B, {tips}, 7), as x y z qx qy qz qw, got {tuple(shape)}")


def tool_points(tips: Sequence[str], tool: Any) -> dict[str, Numbers]:
    if not tips or len(set(tips)) < len(tips):
        raise InputError(f"tips must name one or more different links, got {list(tips)}")
    poses = as_rows(se3.IDENTITY if tool is None else tool, "tool", (7,), len(tips))
    if not np.isfinite(poses).all() or not np.linalg.norm(poses[:, 3:], axis=1).all():
        raise InputError("tool has a NaN, an infinity or a zero quaternion")
    return {tip: se3.normalize(tuple(pose)) for tip, pose in zip(tips, poses.tolist(), strict=True)}


def free_axes_by_tip(tips: Sequence[str], free_axes: FreeAxes) -> list[list[str]]:
    by_tip = free_axes if isinstance(free_axes, Mapping) else dict.fromkeys(tips, free_axes)
    lists: dict[str, list[str]] = {tip: [] for tip in tips}
    for tip, axes in by_tip.items():
        if tip not in tips:
            raise InputError(f"free_axes has an {unknown_name('tip', tip, tips)}")
        lists[tip] = axes.replace(",", " ").split() if isinstance(axes, str) else list(axes)
        for axis in set(lists[tip]).difference(AXES):
            raise InputError(f"free_axes has an {unknown_name('axis', axis, AXES)}")
    return list(lists.values())


def axis_weights(tips: Sequence[str], free_axes: FreeAxes) -> Array:
    """(tips, 6), with 0 for a free axis and 1 for the others."""
    return np.array([[axis not in free for axis in AXES] for free in free_axes_by_tip(tips, free_axes)], float)
