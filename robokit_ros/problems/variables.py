"""The unknowns of a problem that a user defines."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from robokit_ros.backends.base import Backend
from robokit_ros.errors import InputError
from robokit_ros.inputs import as_floats, is_complex
from robokit_ros.lanes.jit import Array
from robokit_ros.lanes.libraries import is_tensor
from robokit_ros.lanes.primitives import clip
from robokit_ros.lie.groups import SO3, Group
from robokit_ros.optimizers.interface import freedom

Values = dict[str, Array]


@dataclass(frozen=True)
class Variable:
    """A start of shape (B, size), or (size,) for every problem alike. A `group` of None means Rⁿ.

    Only a vector can have bounds, which broadcast against it. A start outside them is moved inside.
    `scale` is the size of a large change, for all tangent entries or each. It fixes the step of finite differences,
    which otherwise follows the variable and the function.
    """

    start: Any
    group: Group | None = None
    lower: Any = None
    upper: Any = None
    scale: Any = None


def batch_first(values: Any, name: str) -> Array:
    array = values if is_tensor(values) and not is_complex(values) else as_floats(values, name)
    if array.ndim > 2:
        raise InputError(f"{name} must have shape (B, size) or (size,), got {tuple(array.shape)}")
    return array if array.ndim == 2 else array.reshape(1, -1)


def take(values: Values, rows: Array) -> Values:
    return {name: value[rows] for name, value in values.items()}


def _checked_scale(name: str, variable: Variable, width: int) -> Array:
    if variable.scale is None:
        return np.zeros(width)
    scale = as_floats(variable.scale, "scale")
    if scale.shape not in ((), (width,)) or not (np.isfinite(scale) & (scale > 0)).all():
        raise InputError(f"the scale of variable {name!r} must be a positive number, or {width} of them")
    return np.broadcast_to(scale, width)


class Manifold:
    """The product of a problem's variables. A tangent is (B, n), in the order of their declaration."""

    def __init__(self, variables: Mapping[str, Variable], backend: Backend, batch_size: int) -> None:
        self.backend, self.size, scales = backend, 0, []
        self.start: Values = {}
        self.groups = {name: variable.group for name, variable in variables.items()}
        self.slices: dict[str, slice] = {}
        self.bounds: dict[str, tuple[Array, Array]] = {}
        for name, variable in variables.items():
            start, group = backend.asarray(batch_first(variable.start, f"variable {name!r}")), variable.group
            if len(start) not in (1, batch_size) or start.shape[1] != (group.size if group else start.shape[1] or -1):
                wanted = f"({batch_size}, {group.size if group else 'size'})"
                raise InputError(f"variable {name!r} must have shape {wanted}, got {tuple(start.shape)}")
            start = start + backend.zeros(batch_size, 1)
            if variable.lower is not None or variable.upper is not None:
                self.bounds[name] = self._checked_bounds(name, variable, tuple(start.shape))
                start = clip(start, *self.bounds[name])
            self.start[name] = group.normalize(start) if group else start
            width = group.tangent_size if group else start.shape[1]
            self.slices[name], self.size = slice(self.size, self.size + width), self.size + width
            scales.append(_checked_scale(name, variable, width))
        self.given_scales = np.concatenate(scales)  # (n,), zero where there is none

    def _checked_bounds(self, name: str, variable: Variable, shape: tuple[int, ...]) -> tuple[Array, Array]:
        if variable.group:
            raise InputError(f"variable {name!r} is on {variable.group}, which cannot have bounds")
        lower = as_floats(-np.inf if variable.lower is None else variable.lower, "lower")
        upper = as_floats(np.inf if variable.upper is None else variable.upper, "upper")
        try:
            lower, upper = np.broadcast_to(lower, shape), np.broadcast_to(upper, shape)
        except ValueError:
            raise InputError(f"the bounds of variable {name!r} do not broadcast to its shape {shape}") from None
        if not (lower <= upper).all():
            raise InputError(f"variable {name!r} has a lower bound above its upper bound, or a NaN")
        return self.backend.asarray(lower), self.backend.asarray(upper)

    def subset(self, rows: Array) -> "Manifold":
        other = copy.copy(self)
        other.start = take(self.start, rows)
        other.bounds = {name: (lower[rows], upper[rows]) for name, (lower, upper) in self.bounds.items()}
        return other

    def retract(self, values: Values, tangent: Array) -> Values:
        """values ⊕ tangent, ignoring the bounds. The tangent may have further leading axes."""
        return {
            name: group.retract(values[name], tangent[..., self.slices[name]])
            if group
            else values[name] + tangent[..., self.slices[name]]
            for name, group in self.groups.items()
        }

    def move(self, values: Values, tangent: Array) -> tuple[Values, Array]:
        """values ⊕ tangent within the bounds, and the step really taken, written over `tangent`."""
        moved = self.retract(values, tangent)
        for name, bounds in self.bounds.items():
            inside, part = clip(moved[name], *bounds), tangent[..., self.slices[name]]
            part[...] = self.backend.xp.where(inside == moved[name], part, inside - values[name])
            moved[name] = inside
        return moved, tangent

    def extents(self, values: Values) -> Array:
        """(B, n): the size of the numbers that hold each entry, on which their rounding depends."""
        xp, parts = self.backend.xp, []
        for name, group in self.groups.items():
            if group is None:
                parts.append(abs(values[name]))
                continue
            parts.append(self.backend.zeros(len(values[name]), group.tangent_size) + 1.0)
            if group is not SO3:
                parts[-1][:, : group.point_size] = xp.amax(abs(values[name][:, : group.point_size]), 1)[:, None]
        return xp.concatenate(parts, 1)

    def freedom(self, values: Values, gradient: Array) -> Array:
        """(B, n): 0 for an entry that is held at its bound, else 1."""
        free = self.backend.zeros(*gradient.shape) + 1.0
        for name, bounds in self.bounds.items():
            free[:, self.slices[name]] = freedom(values[name], gradient[:, self.slices[name]], *bounds)
        return free

    def room(self, values: Values) -> tuple[Array, Array]:
        """(B, n) each: how far a tangent may go down and up."""
        below, above = (self.backend.zeros(len(next(iter(values.values()))), self.size) + np.inf for _ in range(2))
        for name, (lower, upper) in self.bounds.items():
            below[:, self.slices[name]], above[:, self.slices[name]] = values[name] - lower, upper - values[name]
        return below, above
