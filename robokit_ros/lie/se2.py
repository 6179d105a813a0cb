"""Rigid motions of the plane as `x y θ`, with tangents ordered translation first."""

import math

from robokit_ros.lanes.jit import Value, shared
from robokit_ros.lanes.primitives import rint, sincos
from robokit_ros.lie.coefficients import exp_coefficients, log_coefficients
from robokit_ros.lie.space import Matrix, Numbers, row_times

IDENTITY = (0.0, 0.0, 0.0)
ZERO_TANGENT = (0.0, 0.0, 0.0)


@shared
def wrap(angle: Value) -> Value:
    return angle - rint(angle * (0.5 / math.pi)) * (2.0 * math.pi)


@shared
def _rotate(angle: Value, x: Value, y: Value) -> Numbers:
    sine, cosine = sincos(angle)
    return (cosine * x - sine * y, sine * x + cosine * y)


@shared
def compose(a: Numbers, b: Numbers) -> Numbers:
    return apply(a, b[:2]) + (wrap(a[2] + b[2]),)


@shared
def inverse(pose: Numbers) -> Numbers:
    return _rotate(-pose[2], -pose[0], -pose[1]) + (-pose[2],)


@shared
def between(a: Numbers, b: Numbers) -> Numbers:
    return _rotate(-a[2], b[0] - a[0], b[1] - a[1]) + (wrap(b[2] - a[2]),)


@shared
def normalize(pose: Numbers) -> Numbers:
    return (pose[0], pose[1], wrap(pose[2]))


@shared
def apply(pose: Numbers, point: Numbers) -> Numbers:
    x, y = _rotate(pose[2], point[0], point[1])
    return (pose[0] + x, pose[1] + y)


@shared
def negate(tangent: Numbers) -> Numbers:
    return (-tangent[0], -tangent[1], -tangent[2])


@shared
def exp(tangent: Numbers) -> Numbers:
    x, y, angle = tangent
    sinc, cosine, _ = exp_coefficients(angle * angle)
    along, across = 2.0 * sinc * cosine, 2.0 * sinc * sinc * angle
    return (along * x - across * y, across * x + along * y, wrap(angle))


@shared
def log(pose: Numbers) -> Numbers:
    angle = wrap(pose[2])
    along = 1.0 - log_coefficients(angle * angle)[0] * angle * angle
    return (along * pose[0] + 0.5 * angle * pose[1], along * pose[1] - 0.5 * angle * pose[0], angle)


@shared
def log_jacobian(tangent: Numbers) -> Matrix:
    """The derivative of Log(Exp(tangent)·Exp(δ)) at δ = 0: the inverse right Jacobian."""
    x, y, angle = tangent
    bend = log_coefficients(angle * angle)[0] * angle
    along = 1.0 - bend * angle
    return ((along, -0.5 * angle, bend * x + 0.5 * y), (0.5 * angle, along, bend * y - 0.5 * x), (0.0, 0.0, 1.0))


@shared
def times_log_jacobian(row: Numbers, jacobian: Matrix) -> Numbers:
    return row_times(row, jacobian)


@shared
def times_inverse_adjoint(row: Numbers, pose: Numbers) -> Numbers:
    """row·Ad(pose⁻¹), which moves a row of a Jacobian from the frame `pose` to its parent."""
    x, y = _rotate(pose[2], row[0], row[1])
    return (x, y, row[2] + pose[0] * y - pose[1] * x)
