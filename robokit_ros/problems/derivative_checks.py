"""Compares derivatives with finite differences."""

import numpy as np

from robokit_ros.errors import InputError
from robokit_ros.problems.curvature import any_direction
from robokit_ros.problems.differences import calibrate
from robokit_ros.problems.objective import Objective

_SAMPLED_PROBLEMS = 4
_OFFSET = 1e-2  # of each variable's size: away from the start, which is often a kink or has a zero slope
_STEPS = np.array([1e-3, -1e-3, 1e-5, -1e-5, 1e-8, -1e-8])
_MISMATCH = 0.02
_NOISE = 1e-6  # of the output, which covers functions that compute in float32


def compare_with_differences(objective: Objective, tolerance: float) -> float:
    manifold, function = objective.manifold, objective.function
    given = objective.backend.to_numpy(objective.jacobian(manifold.start))
    expected = calibrate(function, manifold, manifold.start, function(manifold.start)).jacobian
    scales = np.maximum(abs(expected), 1e-3 * abs(expected).max(axis=(1, 2), keepdims=True)) + 1e-300
    errors = np.nan_to_num(abs(given - expected) / scales, nan=np.inf)
    worst = problem, row, column = np.unravel_index(errors.argmax(), errors.shape)
    if errors[worst] > tolerance:
        name, part = next((name, part) for name, part in manifold.slices.items() if column < part.stop)
        raise InputError(
            f"problem {problem}: the derivative of output {row} by tangent entry {column - part.start} of "
            f"{name!r} is {given[worst]:.6g}, but finite differences give {expected[worst]:.6g}"
        )
    return float(errors[worst])


def refuse_detached(objective: Objective, batch_size: int) -> None:
    """Autograd is silent about a path that was cut, so its slope along each variable is compared with secants."""
    backend = objective.backend
    objective = objective.subset(backend.asarray(np.arange(min(batch_size, _SAMPLED_PROBLEMS)), "int64"))
    manifold, function = objective.manifold, objective.function
    extents = backend.to_numpy(manifold.extents(manifold.start))
    direction = np.where(extents > 0.0, extents, 1.0) * any_direction(manifold.size)
    values = manifold.move(manifold.start, backend.asarray(_OFFSET * direction))[0]
    outputs, jacobian = backend.to_numpy(function(values)), backend.to_numpy(objective.jacobian(values))
    room = np.minimum(*map(backend.to_numpy, manifold.room(values)))
    for name, part in manifold.slices.items():
        own = np.zeros(direction.shape)
        own[:, part] = (direction * (room > _STEPS[0] * abs(direction)))[:, part]
        moved = function(manifold.retract(values, backend.asarray(_STEPS[:, None, None] * own)))
        secants = (backend.to_numpy(moved) - outputs) / _STEPS[:, None, None]
        slopes = np.einsum("bmn,bn->bm", jacobian, own)
        shown = secants[:2].mean(0)
        largest = np.maximum(abs(shown), abs(slopes)).max(1, keepdims=True)
        allowed = _MISMATCH * largest + abs(secants[0] - secants[1]) + _NOISE * abs(outputs) / _STEPS[0]
        is_off = (secants - slopes > allowed)[:4].all(0) | (slopes - secants > allowed)[:4].all(0)
        if (is_off & (abs(secants[4:] - slopes) > _MISMATCH * largest).all(0)).any():
            raise InputError(
                f"autograd misses part of how the function depends on {name!r}: something in it is detached, "
                "or computed outside PyTorch"
            )
