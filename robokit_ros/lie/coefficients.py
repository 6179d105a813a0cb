"""The scalar functions of an angle θ behind exp, log and their Jacobians, given θ².

Each switches to its series where the closed form cancels. The unused branch gets a harmless input, so that
neither a value nor an autograd derivative is ever NaN. Residuals and steps are mostly small, and skip the closed form.
"""

from robokit_ros.lanes.jit import Value, shared
from robokit_ros.lanes.primitives import any_of, sincos, sqrt, where

_SERIES_BELOW = 0.04  # θ²; five terms are exact to float64 rounding here


@shared
def exp_coefficients(t: Value) -> tuple[Value, Value, Value]:
    """sin(θ/2)/θ, cos(θ/2) and (θ − sin θ)/θ³."""
    sinc = 1 / 2 - t * (1 / 48 - t * (1 / 3840 - t * (1 / 645120 - t * (1 / 185794560))))
    cosine = 1.0 - t * (1 / 8 - t * (1 / 384 - t * (1 / 46080 - t * (1 / 10321920))))
    cubic = 1 / 6 - t * (1 / 120 - t * (1 / 5040 - t * (1 / 362880 - t * (1 / 39916800))))
    large = t >= _SERIES_BELOW
    if not any_of(large):
        return sinc, cosine, cubic
    safe = where(large, t, 1.0)
    angle = sqrt(safe)
    half_sine, half_cosine = sincos(0.5 * angle)
    sinc, cosine = where(large, half_sine / angle, sinc), where(large, half_cosine, cosine)
    return sinc, cosine, where(large, (1.0 - 2.0 * sinc * cosine) / safe, cubic)


@shared
def log_coefficients(t: Value) -> tuple[Value, Value]:
    """C = (1 − (θ/2)·cot(θ/2))/θ², and dC/d(θ²)."""
    series = 1 / 12 + t * (1 / 720 + t * (1 / 30240 + t * (1 / 1209600 + t * (1 / 47900160))))
    slope_series = 1 / 720 + t * (2 / 30240 + t * (3 / 1209600 + t * (4 / 47900160 + t * (691 / 261534873600))))
    large = t >= _SERIES_BELOW
    if not any_of(large):
        return series, slope_series
    safe = where(large, t, 1.0)
    half = 0.5 * sqrt(safe)
    sine, cosine = sincos(half)
    k = half * cosine / sine
    c = (1.0 - k) / safe
    return where(large, c, series), where(large, (0.125 - 0.5 * k * c - c) / safe, slope_series)
