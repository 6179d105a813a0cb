"""Judges whether the point at which an optimizer stopped is a minimum, by tests in which every unit cancels."""

from typing import NamedTuple

import numpy as np

from robokit_ros.lanes.jit import Array
from robokit_ros.optimizers.watch import Watch
from robokit_ros.problems.curvature import Model, any_direction, gauss_newton, newton
from robokit_ros.problems.differences import EPSILON, magnitudes
from robokit_ros.problems.objective import Objective, Point
from robokit_ros.problems.options import ProblemOptions

_ROUNDING = 4 * EPSILON
_FLAT = 1e-6  # of the cost: a variable that changes it less over its whole size may be on a plateau
_LOOSE_STEP = 1e-6  # of the way travelled
_LOOSE_DIGITS = 1e-9  # of a variable's size
_SLOPE_CHECK = 1e-3  # of the length over which the cost doubles
_MODEL_MARGIN = 10.0  # by which a real drop may exceed a true model's
_SHARES = 4.0 ** -np.arange(8.0)  # of a step, at which it is tried


class Verdict(NamedTuple):
    """One row per problem, on the host."""

    is_minimum: Array
    is_near_minimum: Array  # enough, once the optimizer can do no better
    is_misled: Array  # the derivatives contradict the cost
    step: Array  # to a lower point, or zeros


class Judge:
    """`moved` is the step from the user's start to `point`, and `travel` the largest that it has been."""

    def __init__(
        self, objective: Objective, point: Point, moved: Array, travel: Array, options: ProblemOptions, watch: Watch
    ) -> None:
        self._objective, self._point, self._options, self._watch = objective, point, options, watch
        self._moved, self._travel = moved, travel
        to_numpy, manifold = objective.backend.to_numpy, objective.manifold
        self._cost, self._extents = to_numpy(point.cost), to_numpy(manifold.extents(point.values))
        self._free = to_numpy(manifold.freedom(point.values, point.gradient))
        reach = np.maximum(self._extents, travel)
        self._reach = np.where(reach > 0.0, reach, 1.0)
        self._negligible = negligible_share(options) * abs(self._cost)
        if not objective.is_scalar:
            terms = magnitudes(np.sqrt(2.0 * self._cost)[:, None], to_numpy(point.slopes), self._extents)
            self._negligible += 0.5 * (_ROUNDING * terms[:, 0]) ** 2

    def verdict(self) -> Verdict:
        if self._objective.is_scalar:
            return self._examine(None)
        model = gauss_newton(self._objective, self._point, self._free, self._watch)
        is_zero = (self._cost <= self._negligible) | (self._is_short(model) & (model.drop > 0.5 * self._cost))
        is_clear = ~(model.softest.any(1) | self._is_flat(model).any(1)) & self._travel.any(1)
        is_minimum = is_zero | ((model.drop <= self._negligible) & is_clear)
        verdict = Verdict(is_minimum, is_minimum.copy(), self._is_misled(model), np.zeros(self._moved.shape))
        if not self._objective.is_rough and len(rows := np.flatnonzero(~is_minimum)):
            for whole, part in zip(verdict, self._subset(rows)._examine(model.step[rows]), strict=True):
                whole[rows] = part
        return verdict

    def _subset(self, rows: Array) -> "Judge":
        on_device = self._objective.backend.asarray(rows, "int64")
        parts = self._objective.subset(on_device), self._point.take(on_device), self._moved[rows], self._travel[rows]
        return Judge(*parts, self._options, self._watch)

    def _examine(self, gauss_newton_step: Array | None) -> Verdict:
        """By the cost's own curvature, which tells a minimum from a saddle, and by trying other points."""
        model, sizes = newton(self._objective, self._point, self._free, self._watch)
        is_flat = self._is_flat(model)
        is_minimum = (model.drop <= self._negligible) | self._is_short(model)
        loose = _LOOSE_STEP * self._travel + _LOOSE_DIGITS * sizes
        is_close = (abs(model.step if gauss_newton_step is None else gauss_newton_step) <= loose).all(1)
        gains_little = is_minimum | (model.drop <= self._options.stall_tolerance * abs(self._cost))

        trials = [] if gauss_newton_step is None else [_along(gauss_newton_step)]
        is_doubtful = (is_close | gains_little) & (model.softest.any(1) | is_flat.any(1))
        if not is_minimum.all():
            trials.append(_along(model.step * ~is_minimum[:, None]))
        if is_doubtful.any():
            trials += [steps * is_doubtful[:, None] for steps in self._escapes(model, is_flat)]
        step = self._best(np.concatenate(trials)) if trials else np.zeros(model.step.shape)
        is_level = is_flat.all(1) & model.softest.any(1) & (self._cost != 0.0)  # a plateau, whatever the trials say
        is_lowest = ~step.any(1)
        # A cost on its way to zero can always be lowered, so there the length of the step decides.
        is_near = (gains_little & is_lowest) | (is_close & (abs(step) <= loose).all(1))
        return Verdict(is_minimum & is_lowest & ~is_level, is_near & ~is_level, self._is_misled(model), step)

    def _is_short(self, model: Model) -> Array:
        allowed = self._options.step_tolerance * self._travel + _ROUNDING * self._extents
        return np.all(abs(model.step) <= allowed, axis=1)

    def _is_flat(self, model: Model) -> Array:
        return (self._free > 0.0) & ~(model.stiffness * self._reach**2 > _FLAT * abs(self._cost)[:, None])

    def _escapes(self, model: Model, is_flat: Array) -> list[Array]:
        """Steps off a saddle or a plateau: both ways along what is soft or flat, and back towards the start."""
        softest = model.softest / (abs(model.softest) / self._reach).max(1, keepdims=True)
        flat = is_flat * self._reach * any_direction(is_flat.shape[1])
        back = -self._moved * is_flat
        return [*(_along(side * way) for way in (softest, flat) for side in (1, -1)), back - _along(back), back[None]]

    def _best(self, trials: Array) -> Array:
        trials = np.where(np.isfinite(trials), trials, 0.0)
        costs = self._objective.costs_near(self._point.values, trials)
        costs, problems = np.where(np.isfinite(costs), costs, np.inf), np.arange(trials.shape[1])
        best = costs.argmin(0)
        return trials[best, problems] * (costs[best, problems] < self._cost - self._negligible)[:, None]

    def _is_misled(self, model: Model) -> Array:
        """Whether the cost falls, along some direction, where the derivatives say that nothing is left."""
        allowed, manifold = self._options.stall_tolerance * abs(self._cost), self._objective.manifold
        size = manifold.size
        if self._objective.uses_differences:
            return np.zeros(len(allowed), bool)
        lengths = np.fmin(np.sqrt(abs(self._cost)[:, None] / model.stiffness / size), self._reach)
        step = _SLOPE_CHECK * lengths * any_direction(size)
        if manifold.bounds:
            step *= abs(step) < np.minimum(*map(manifold.backend.to_numpy, manifold.room(self._point.values)))
        ahead, behind = self._objective.costs_near(self._point.values, np.array([step, -step])) - self._cost
        drop = (ahead - behind) ** 2 / (8.0 * abs(ahead + behind))
        is_lower = np.minimum(ahead, behind) < -self._negligible
        return is_lower & (model.drop <= allowed) & (drop > allowed / size + _MODEL_MARGIN * model.drop)


def negligible_share(options: ProblemOptions) -> float:
    """Of the cost. Near a minimum, what is left to gain goes with the square of the gradient."""
    return max(options.cost_tolerance, options.stall_tolerance**2, (options.gradient_tolerance or 0.0) ** 2)


def _along(step: Array) -> Array:
    return _SHARES[:, None, None] * step
