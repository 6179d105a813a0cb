"""Solves with a robust loss, whose threshold follows the noise that the residuals show."""

import numpy as np

from robokit_ros.lanes.jit import Array
from robokit_ros.optimizers.losses import CAUCHY, LOSSES, TRUNCATED, chi2_quantile
from robokit_ros.problems.objective import Objective
from robokit_ros.problems.options import ProblemOptions
from robokit_ros.problems.rounds import Rounds

_MAX_STAGES = 40
_SETTLED = 0.95  # a variance that falls to no less than this share has stopped falling
_LEAST_VARIANCE = 1e-20  # of the first, for data with no noise at all
_FASTEST_FALL = 1e-2  # of the variance in one stage


def solve_robustly(objective: Objective, rounds: Rounds, options: ProblemOptions) -> tuple[Objective, Array]:
    """The objective that was minimized last, and the (B, measurements) mask of outliers.

    The threshold starts at what the residuals of the start show, and falls from stage to stage.
    """
    variances = _variances(objective, rounds)
    least = _LEAST_VARIANCE * variances if options.noise is None else np.full(len(variances), options.noise**2)
    variances, rows = np.maximum(variances, least), np.arange(len(variances))
    quantile = chi2_quantile(objective.function.measurement_size, options.inlier_probability)
    for _ in range(_MAX_STAGES):
        thresholds = quantile * variances
        staged = objective.with_loss(LOSSES.get(options.robust, CAUCHY), thresholds)
        rounds.solve(staged, rows)
        shown = _variances(objective, rounds) if options.noise is None else _FASTEST_FALL * variances
        wanted = np.maximum(shown, least)
        is_falling = wanted < (_SETTLED if options.noise is None else 1.0) * variances
        rows = rows[is_falling[rows] & rounds.can_go_on[rows]]
        if not len(rows):
            break
        variances[rows] = wanted[rows]
    if options.robust == "gnc":
        staged = objective.with_loss(TRUNCATED, thresholds)
        if rounds.can_go_on.any():
            rounds.solve(staged, np.flatnonzero(rounds.can_go_on))
    return staged, _squares(objective, rounds) > thresholds[:, None]


def _squares(objective: Objective, rounds: Rounds) -> Array:
    return objective.backend.to_numpy(objective.squares(objective.function(rounds.values)))


def _variances(objective: Objective, rounds: Rounds) -> Array:
    """From the median, which outliers hardly move, and without as many residuals as a fit can make zero."""
    squares, size = np.sort(_squares(objective, rounds), 1), objective.function.measurement_size
    count = squares.shape[1]
    median = squares[:, min((count + objective.manifold.size // size) // 2, count - 1)]
    median = np.where(median > 0.0, median, _LEAST_VARIANCE * squares[:, -1] + 1e-280)
    return median / chi2_quantile(size, 0.5)
