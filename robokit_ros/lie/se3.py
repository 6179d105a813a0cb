"""Rigid motions of space as `x y z qx qy qz qw`, with tangents ordered translation first."""

from robokit_ros.lanes.jit import shared
from robokit_ros.lie import so3
from robokit_ros.lie.coefficients import exp_coefficients, log_coefficients
from robokit_ros.lie.space import Matrix, Numbers, add, build_matrix, cross, inner, row_times, scale, subtract

IDENTITY = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0)
ZERO_TANGENT = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0)


@shared
def compose(a: Numbers, b: Numbers) -> Numbers:
    return apply(a, b[:3]) + so3.compose(a[3:], b[3:])


@shared
def inverse(pose: Numbers) -> Numbers:
    rotation = so3.inverse(pose[3:])
    return so3.apply(rotation, (-pose[0], -pose[1], -pose[2])) + rotation


@shared
def between(a: Numbers, b: Numbers) -> Numbers:
    """a⁻¹·b. Positions are subtracted first, which keeps their digits far from the origin."""
    rotation = so3.inverse(a[3:])
    return so3.apply(rotation, subtract(b[:3], a[:3])) + so3.compose(rotation, b[3:])


@shared
def normalize(pose: Numbers) -> Numbers:
    return pose[:3] + so3.normalize(pose[3:])


@shared
def apply(pose: Numbers, point: Numbers) -> Numbers:
    return add(pose[:3], so3.apply(pose[3:], point))


@shared
def negate(tangent: Numbers) -> Numbers:
    return scale(-1.0, tangent[:3]) + scale(-1.0, tangent[3:])


@shared
def exp(tangent: Numbers) -> Numbers:
    linear, angular = tangent[:3], tangent[3:]
    sinc, _, cubic = exp_coefficients(inner(angular, angular))
    once = cross(angular, linear)
    return add(add(linear, scale(2.0 * sinc * sinc, once)), scale(cubic, cross(angular, once))) + so3.exp(angular)


@shared
def log(pose: Numbers) -> Numbers:
    angular = so3.log(pose[3:])
    return row_times(pose[:3], so3.log_jacobian(angular)) + angular


@shared
def log_jacobian(tangent: Numbers) -> tuple[Matrix, Matrix]:
    """The blocks M and D of the inverse right Jacobian [[M, D], [0, M]].

    M is that of SO(3), and D is the derivative of M along the linear part of the tangent.
    """
    linear, angular = tangent[:3], tangent[3:]
    t, along = inner(angular, angular), inner(angular, linear)
    c, slope = log_coefficients(t)
    symmetric = add(scale(c, linear), scale(slope * along, angular))
    coupling = build_matrix(-2.0 * along * (c + slope * t), scale(0.5, linear), symmetric, angular)
    return so3.log_jacobian(angular), coupling


@shared
def times_log_jacobian(row: Numbers, jacobian: tuple[Matrix, Matrix]) -> Numbers:
    diagonal, coupling = jacobian
    return row_times(row[:3], diagonal) + add(row_times(row[:3], coupling), row_times(row[3:], diagonal))


@shared
def times_inverse_adjoint(row: Numbers, pose: Numbers) -> Numbers:
    """row·Ad(pose⁻¹), which moves a row of a Jacobian from the frame `pose` to its parent."""
    linear = so3.apply(pose[3:], row[:3])
    return linear + add(so3.apply(pose[3:], row[3:]), cross(pose[:3], linear))
