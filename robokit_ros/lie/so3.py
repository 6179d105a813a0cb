"""Rotations as unit quaternions `x y z w`, with rotation vectors as tangents."""

from robokit_ros.lanes.jit import Value, shared
from robokit_ros.lanes.primitives import any_of, atan2, sincos, sqrt, where
from robokit_ros.lie.coefficients import exp_coefficients, log_coefficients
from robokit_ros.lie.space import Matrix, Numbers, build_matrix, cross, inner, row_times, scale

IDENTITY = (0.0, 0.0, 0.0, 1.0)
ZERO_TANGENT = (0.0, 0.0, 0.0)


@shared
def compose(a: Numbers, b: Numbers) -> Numbers:
    return (
        a[3] * b[0] + a[0] * b[3] + a[1] * b[2] - a[2] * b[1],
        a[3] * b[1] - a[0] * b[2] + a[1] * b[3] + a[2] * b[0],
        a[3] * b[2] + a[0] * b[1] - a[1] * b[0] + a[2] * b[3],
        a[3] * b[3] - a[0] * b[0] - a[1] * b[1] - a[2] * b[2],
    )


@shared
def inverse(q: Numbers) -> Numbers:
    return (-q[0], -q[1], -q[2], q[3])


@shared
def between(a: Numbers, b: Numbers) -> Numbers:
    return compose(inverse(a), b)


@shared
def normalize(q: Numbers) -> Numbers:
    factor = 1.0 / sqrt(q[0] * q[0] + q[1] * q[1] + q[2] * q[2] + q[3] * q[3])
    return (factor * q[0], factor * q[1], factor * q[2], factor * q[3])


@shared
def apply(q: Numbers, point: Numbers) -> Numbers:
    axis = (q[0], q[1], q[2])
    t = cross(axis, point)
    t = (t[0] + t[0], t[1] + t[1], t[2] + t[2])
    return (
        point[0] + q[3] * t[0] + q[1] * t[2] - q[2] * t[1],
        point[1] + q[3] * t[1] + q[2] * t[0] - q[0] * t[2],
        point[2] + q[3] * t[2] + q[0] * t[1] - q[1] * t[0],
    )


@shared
def matrix(q: Numbers) -> Matrix:
    axis = (q[0], q[1], q[2])
    return build_matrix(2.0 * q[3] * q[3] - 1.0, scale(2.0 * q[3], axis), axis, axis)


@shared
def from_euler(roll: Value, pitch: Value, yaw: Value) -> Numbers:
    """About the fixed axes x, y and z, in that order."""
    (sx, cx), (sy, cy), (sz, cz) = sincos(0.5 * roll), sincos(0.5 * pitch), sincos(0.5 * yaw)
    return compose((0.0, 0.0, sz, cz), compose((0.0, sy, 0.0, cy), (sx, 0.0, 0.0, cx)))


@shared
def exp(tangent: Numbers) -> Numbers:
    sinc, cosine, _ = exp_coefficients(inner(tangent, tangent))
    return (sinc * tangent[0], sinc * tangent[1], sinc * tangent[2], cosine)


@shared
def log(q: Numbers) -> Numbers:
    axis = (q[0], q[1], q[2])
    squared_sine = inner(axis, axis)
    large = squared_sine >= 0.01 * q[3] * q[3]
    secant = 1.0 / where(large, 1.0, q[3])
    u = squared_sine * secant * secant  # tan²(θ/2)
    v = u * u
    series = (1.0 - u * (1 / 3)) + v * (
        (1 / 5 - u * (1 / 7)) + v * ((1 / 9 - u * (1 / 11)) + v * (1 / 13 - u * (1 / 15)))
    )
    factor = 2.0 * secant * series
    if any_of(large):
        sine = sqrt(where(large, squared_sine, 1.0))
        exact = 2.0 * atan2(sine, where(q[3] < 0.0, -q[3], q[3])) / sine
        factor = where(large, where(q[3] < 0.0, -exact, exact), factor)
    return scale(factor, axis)


@shared
def log_jacobian(tangent: Numbers) -> Matrix:
    """The derivative of Log(Exp(tangent)·Exp(δ)) at δ = 0: the inverse right Jacobian."""
    t = inner(tangent, tangent)
    c, _ = log_coefficients(t)
    return build_matrix(1.0 - c * t, scale(0.5, tangent), scale(0.5 * c, tangent), tangent)


@shared
def times_log_jacobian(row: Numbers, jacobian: Matrix) -> Numbers:
    return row_times(row, jacobian)


@shared
def times_inverse_adjoint(row: Numbers, q: Numbers) -> Numbers:
    return apply(q, row)
