"""The optimizers as plain dense code, written from the rules in docs/optimizers.md."""

from collections import Counter

import numpy as np


class Reference:
    """Yields (x, cost, damping) after each iteration. `events` counts the rare branches that were taken."""

    def __init__(self, residual, jacobian, start, lower=-np.inf, upper=np.inf):
        self.residual, self.jacobian, self.lower, self.upper = residual, jacobian, lower, upper
        self.x, self.events = np.array(start, float), Counter()

    def cost(self, x):
        return 0.5 * self.residual(x) @ self.residual(x)

    def gradient(self, x):
        return self.jacobian(x).T @ self.residual(x)

    def free(self):
        g = self.gradient(self.x)
        held = ((self.x <= self.lower) & (g > 0)) | ((self.x >= self.upper) & (g < 0))
        self.events["held"] += held.any()
        return ~held

    def moved(self, step):
        return np.clip(self.x + step, self.lower, self.upper)

    def lm(self, initial_damping, damping_factor, min_damping, max_damping, min_gain_ratio=1e-3, gain_epsilon=1e-8):
        damping = initial_damping
        while True:
            r, J, free, delta = self.residual(self.x), self.jacobian(self.x), self.free(), np.zeros(len(self.x))
            delta[free] = np.linalg.solve(J[:, free].T @ J[:, free] + damping * np.eye(free.sum()), -J[:, free].T @ r)
            candidate = self.moved(delta)
            image = J @ (candidate - self.x)
            predicted = -r @ image - 0.5 * image @ image
            gain = (self.cost(self.x) - self.cost(candidate)) / (predicted + gain_epsilon)
            if predicted > 0 and gain >= min_gain_ratio:
                self.x, damping = candidate, damping / damping_factor
            else:
                damping *= damping_factor
                self.events["rejected"] += 1
            self.events["clipped"] += not min_damping <= damping <= max_damping
            damping = np.clip(damping, min_damping, max_damping)
            yield self.x, self.cost(self.x), damping

    def decreases(self, direction, size, c1):
        step = self.moved(size * direction) - self.x
        slope = self.gradient(self.x) @ step
        return slope < 0 and self.cost(self.x + step) <= self.cost(self.x) + c1 * slope

    def armijo(self, direction, step_sizes, c1=1e-4):
        return max((size for size in step_sizes if self.decreases(direction, size, c1)), default=0.0)

    def wolfe(self, direction, has_history, trials, c1=1e-4, c2=0.9):
        short, long, size = 0.0, np.inf, 1.0 if has_history else min(1.0, 1 / np.linalg.norm(direction))
        for _ in range(trials):
            step = size * direction
            slope = self.gradient(self.x) @ step
            if not self.decreases(direction, size, c1):
                long = size
            elif self.gradient(self.x + step) @ step >= c2 * slope:
                return size
            else:
                short = size
            if short == 0:
                size *= np.clip(-slope / (2 * (self.cost(self.x + step) - self.cost(self.x) - slope)), 0.1, 0.5)
            else:
                size = 4 * size if long == np.inf else (short + long) / 2
        return short

    def quasi_newton(self, search, history_size=10**6, gamma=1.0, scaling="fixed", normalize_direction=False):
        """The dense update over the kept pairs, which for L-BFGS is what the two-loop recursion must equal."""
        pairs, identity = [], np.eye(len(self.x))
        while True:
            A = identity * (
                pairs[-1][0] @ pairs[-1][1] / (pairs[-1][1] @ pairs[-1][1])
                if pairs and scaling == "adaptive"
                else gamma
            )
            for s, y in pairs:
                V = identity - np.outer(s, y) / (y @ s)
                A = V @ A @ V.T + np.outer(s, s) / (y @ s)
            free = self.free()
            direction = -(A @ (self.gradient(self.x) * free)) * free
            direction /= np.linalg.norm(direction) if normalize_direction else 1.0
            size = search(direction, bool(pairs))
            if size == 0:
                self.events["failed search"] += 1
                if not pairs:
                    yield self.x, self.cost(self.x), 0.0
                    return
                pairs = []
            else:
                candidate = self.moved(size * direction)
                s, y = candidate - self.x, (self.gradient(candidate) - self.gradient(self.x)) * free
                pairs = [*pairs, (s, y)][-history_size:] if y @ s > 0 else pairs
                self.events["dropped pair"] += y @ s <= 0
                self.x = candidate
            yield self.x, self.cost(self.x), 0.0
