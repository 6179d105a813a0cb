"""Kernels that evaluate edges and move poses."""

import functools
import math

from robokit_ros.backends.base import Kernel
from robokit_ros.lanes.jit import Array, shared
from robokit_ros.lanes.memory import read, write
from robokit_ros.lanes.primitives import sqrt
from robokit_ros.lie.groups import SE2, Group
from robokit_ros.lie.space import Numbers
from robokit_ros.optimizers.losses import apply_loss
from robokit_ros.pose_graph.factors.kind import FactorKind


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


@functools.cache
def edge_kernel(kind: FactorKind, group: Group) -> Kernel:
    form, size, row_shape = kind.form(group), group.tangent_size, group.maths.ZERO_TANGENT
    error_of, linearize, rows_of = form.error, form.linearize, form.rows
    start_shape, end_shape = (kind.variables[side].group(group is SE2).maths.IDENTITY for side in (0, -1))

    @shared
    def evaluate_edge(
        item: int,
        edges: Array,
        poses: Array,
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
        edge = edges[item]
        start, end = read(poses[ends[edge, 0]], 0, start_shape), read(poses[ends[edge, 1]], 0, end_shape)
        error, chi2 = error_of(start, end, measurements[edge]), 0.0
        for k in range(size):
            chi2 += _dot(read(roots, (edge * size + k) * size, row_shape), error) ** 2
        doubled_cost, weight = apply_loss(loss[0], chi2, thresholds[edge] if len(thresholds) else math.inf)
        chi2s[edge], costs[edge] = chi2, 0.5 * doubled_cost
        if not len(jacobians):
            return

        factor, linearization = sqrt(weight), linearize(start, end, measurements[edge], error)
        for k in range(size):
            root = read(roots, (edge * size + k) * size, row_shape)
            by_start, by_end = rows_of(root, linearization)
            write(residuals, edge * size + k, (factor * _dot(root, error),))
            _write_scaled(jacobians, (2 * edge * size + k) * size, factor, by_start)
            _write_scaled(jacobians, ((2 * edge + 1) * size + k) * size, factor, by_end)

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
