"""Kernels that evaluate edges and move poses.

Residuals, before whitening by the square root of their information:
between `Log(Z⁻¹·Xi⁻¹·Xj)`, pose prior `Log(Z⁻¹·X)`, position `X·lever − z`, gravity `Rᵀ·down − z`.
"""

import functools
import math
from collections.abc import Callable

from robokit_ros.backends.base import Kernel
from robokit_ros.lanes.jit import Array, shared
from robokit_ros.lanes.memory import read, write
from robokit_ros.lanes.primitives import sqrt
from robokit_ros.lie import se2, se3, so3
from robokit_ros.lie.groups import SE3, Group
from robokit_ros.lie.space import Numbers, cross, inner, scale, subtract
from robokit_ros.pose_graph.model.edges import BETWEEN, GRAVITY, POSE_PRIOR

SQUARED, HUBER, CAUCHY = range(3)
_ZERO = (0.0, 0.0, 0.0)


@shared
def unit(vector: Numbers) -> Numbers:
    return scale(1.0 / sqrt(inner(vector, vector)), vector)


@shared
def _spatial_error(kind: int, pose: Numbers, measurement: Array) -> Numbers:
    measured, local = read(measurement, 0, _ZERO), read(measurement, 3, _ZERO)
    if kind == GRAVITY:
        return subtract(so3.apply(so3.inverse(pose[3:]), unit(local)), unit(measured)) + _ZERO
    return subtract(se3.apply(pose, local), measured) + _ZERO


@shared
def _spatial_row(kind: int, row: Numbers, pose: Numbers, measurement: Array) -> Numbers:
    local, to_body = read(measurement, 3, _ZERO), so3.inverse(pose[3:])
    if kind == GRAVITY:
        return _ZERO + cross(row[:3], so3.apply(to_body, unit(local)))
    force = so3.apply(to_body, row[:3])
    return force + cross(local, force)


@shared
def _planar_error(kind: int, pose: Numbers, measurement: Array) -> Numbers:
    x, y = se2.apply(pose, (measurement[2], measurement[3]))
    return (x - measurement[0], y - measurement[1], 0.0)


@shared
def _planar_row(kind: int, row: Numbers, pose: Numbers, measurement: Array) -> Numbers:
    x, y = se2.apply((0.0, 0.0, -pose[2]), row[:2])
    return (x, y, measurement[2] * y - measurement[3] * x)


@shared
def _dot(a: Numbers, b: Numbers) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@shared
def _write_scaled(target: Array, offset: int, factor: float, values: Numbers) -> None:
    for i in range(len(values)):
        write(target, offset + i, (factor * values[i],))


@shared
def apply_loss(loss: int, chi2: float, threshold: float) -> tuple[float, float]:
    """Twice the edge's cost, and its slope in χ², which is the edge's weight. `threshold` is a χ²."""
    if loss == SQUARED or threshold == math.inf:
        return chi2, 1.0
    if loss == CAUCHY:
        return threshold * math.log1p(chi2 / threshold), 1.0 / (1.0 + chi2 / threshold)
    if chi2 <= threshold:
        return chi2, 1.0
    return 2.0 * sqrt(chi2 * threshold) - threshold, sqrt(threshold / chi2)


@functools.cache
def edge_kernel(group: Group) -> Kernel:
    maths, size = group.maths, group.tangent_size
    unary: tuple[Callable[..., Numbers], ...] = (
        (_spatial_error, _spatial_row) if group is SE3 else (_planar_error, _planar_row)
    )
    unary_error, unary_row = unary

    @shared
    def evaluate_edge(
        edge: int,
        poses: Array,
        kinds: Array,
        ends: Array,
        measurements: Array,
        roots: Array,
        loss: Array,
        thresholds: Array,
        chi2s: Array,
        costs: Array,
        residuals: Array,
        jacobians: Array,
    ) -> None:
        """Fill χ² and cost and, unless `jacobians` is empty, the whitened residual and Jacobians."""
        kind = kinds[edge]
        relative = pose = read(poses[ends[edge, 1]], 0, maths.IDENTITY)
        if kind == BETWEEN:
            relative = maths.between(read(poses[ends[edge, 0]], 0, maths.IDENTITY), pose)
        if kind <= POSE_PRIOR:
            error = maths.log(maths.between(maths.normalize(read(measurements[edge], 0, maths.IDENTITY)), relative))
        else:
            error = unary_error(kind, pose, measurements[edge])
        chi2 = 0.0
        for k in range(size):
            chi2 += _dot(read(roots, (edge * size + k) * size, maths.ZERO_TANGENT), error) ** 2
        doubled_cost, weight = apply_loss(loss[0], chi2, thresholds[edge] if len(thresholds) else math.inf)
        chi2s[edge], costs[edge] = chi2, 0.5 * doubled_cost
        if not len(jacobians):
            return

        factor, log_jacobian = sqrt(weight), maths.log_jacobian(error if kind <= POSE_PRIOR else maths.ZERO_TANGENT)
        for k in range(size):
            root = read(roots, (edge * size + k) * size, maths.ZERO_TANGENT)
            write(residuals, edge * size + k, (factor * _dot(root, error),))
            if kind <= POSE_PRIOR:
                row = maths.times_log_jacobian(root, log_jacobian)
            else:
                row = unary_row(kind, root, pose, measurements[edge])
            _write_scaled(jacobians, (2 * edge * size + k) * size, -factor, maths.times_inverse_adjoint(row, relative))
            _write_scaled(jacobians, ((2 * edge + 1) * size + k) * size, factor, row)

    return evaluate_edge


@functools.cache
def retract_kernel(group: Group) -> Kernel:
    maths = group.maths

    @shared
    def retract_pose(index: int, poses: Array, unknown_of: Array, steps: Array, moved: Array) -> None:
        pose = read(poses[index], 0, maths.IDENTITY)
        if unknown_of[index] >= 0:
            step = read(steps[unknown_of[index]], 0, maths.ZERO_TANGENT)
            if _dot(step, step) != 0.0:  # a frozen graph stays the same bit for bit
                pose = maths.normalize(maths.compose(pose, maths.exp(step)))
        write(moved[index], 0, pose)

    return retract_pose


@functools.cache
def normalize_kernel(group: Group) -> Kernel:
    maths = group.maths

    @shared
    def normalize_pose(index: int, guesses: Array, poses: Array) -> None:
        guess = read(guesses[index], 0, maths.IDENTITY)
        write(poses[index], 0, maths.IDENTITY if math.isnan(guess[0]) else maths.normalize(guess))

    return normalize_pose
