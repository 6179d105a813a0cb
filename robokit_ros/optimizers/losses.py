"""Robust losses, as functions of a squared residual χ² and of the χ² at which they set in."""

import math
from typing import Any

from robokit_ros.lanes.jit import Value, shared
from robokit_ros.lanes.primitives import log1p, maximum, minimum, sqrt, where

SQUARED, HUBER, CAUCHY, TRUNCATED = range(4)
LOSSES = {"none": SQUARED, "huber": HUBER, "cauchy": CAUCHY}


def chi2_quantile(freedom: Any, probability: float) -> Any:
    from scipy.special import chdtri

    return chdtri(freedom, 1.0 - probability)


@shared
def apply_loss(loss: int, chi2: Value, threshold: float) -> tuple[Value, Value]:
    """Twice the cost, and its slope in χ², which is the residual's weight."""
    if loss == SQUARED or threshold == math.inf:
        return chi2, 1.0
    if loss == CAUCHY:
        return threshold * log1p(chi2 / threshold), 1.0 / (1.0 + chi2 / threshold)
    if loss == TRUNCATED:
        return minimum(chi2, threshold), where(chi2 <= threshold, 1.0, 0.0 * chi2)
    weight = sqrt(threshold / maximum(chi2, threshold))
    return where(chi2 <= threshold, chi2, 2.0 * weight * chi2 - threshold), weight
