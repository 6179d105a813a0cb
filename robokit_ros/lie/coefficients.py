"""The scalar functions of an angle θ behind exp, log and their Jacobians, given θ².

Each switches to its series where the closed form cancels. The unused branch gets a harmless input, so that
neither a value nor an autograd derivative is ever NaN.
"""

from robokit_ros.lanes.jit import Value, shared
from robokit_ros.lanes.primitives import sincos, sqrt, where

_SERIES_BELOW = 0.04  # θ²; five terms are exact to float64 rounding here


@shared
def exp_coefficients(t: Value) -> tuple[Value, Value, Value]:
    """sin(θ/2)/θ, cos(θ/2) and (θ − sin θ)/θ³."""
    small = t < _SERIES_BELOW
    safe = where(small, 1.0, t)
    angle = sqrt(safe)
    sine, cosine = sincos(0.5 * angle)
    sinc = where(small, 1 / 2 - t * (1 / 48 - t * (1 / 3840 - t * (1 / 645120 - t * (1 / 185794560)))), sine / angle)
    cosine = where(small, 1.0 - t * (1 / 8 - t * (1 / 384 - t * (1 / 46080 - t * (1 / 10321920)))), cosine)
    series = 1 / 6 - t * (1 / 120 - t * (1 / 5040 - t * (1 / 362880 - t * (1 / 39916800))))
    return sinc, cosine, where(small, series, (1.0 - 2.0 * sinc * cosine) / safe)


@shared
def log_coefficients(t: Value) -> tuple[Value, Value]:
    """C = (1 − (θ/2)·cot(θ/2))/θ², and dC/d(θ²)."""
    small = t < _SERIES_BELOW
    safe = where(small, 1.0, t)
    half = 0.5 * sqrt(safe)
    sine, cosine = sincos(half)
    k = half * cosine / sine
    c = (1.0 - k) / safe
    series = 1 / 12 + t * (1 / 720 + t * (1 / 30240 + t * (1 / 1209600 + t * (1 / 47900160))))
    slope_series = 1 / 720 + t * (2 / 30240 + t * (3 / 1209600 + t * (4 / 47900160 + t * (691 / 261534873600))))
    return where(small, series, c), where(small, slope_series, (0.125 - 0.5 * k * c - c) / safe)
