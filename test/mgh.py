"""Least-squares problems of Moré, Garbow and Hillstrom (1981), written from their formulas.

Each residual takes (B, n) and gives (B, m). `minima` are the published sums of squares, local ones included.
"""

from typing import NamedTuple

import numpy as np


class Case(NamedTuple):
    residual: object
    start: list
    minima: tuple


CASES = {}


def case(start, *minima):
    def register(formula):
        def residual(x):
            values = formula(*x.T[:, :, None])
            return np.hstack(values) if isinstance(values, list) else values

        CASES[formula.__name__] = Case(residual, list(start), minima or (0.0,))
        return formula

    return register


def upto(count):
    return np.arange(1.0, count + 1)


@case([-1.2, 1])
def rosenbrock(a, b):
    return [10 * (b - a**2), 1 - a]


@case([0.5, -2], 0.0, 48.9842)
def freudenstein_roth(a, b):
    return [-13 + a + ((5 - b) * b - 2) * b, -29 + a + ((b + 1) * b - 14) * b]


@case([0, 1])
def powell_badly_scaled(a, b):
    return [1e4 * a * b - 1, np.exp(-a) + np.exp(-b) - 1.0001]


@case([1, 1])
def brown_badly_scaled(a, b):
    return [a - 1e6, b - 2e-6, a * b - 2]


@case([1, 1])
def beale(a, b):
    return np.array([1.5, 2.25, 2.625]) - a * (1 - b ** upto(3))


@case([0.3, 0.4], 124.362)
def jennrich_sampson(a, b):
    i = upto(10)
    return 2 + 2 * i - np.exp(i * a) - np.exp(i * b)


@case([-1, 0, 0])
def helical_valley(a, b, c):
    angle = np.arctan(b / a) / (2 * np.pi) + 0.5 * (a < 0)
    return [10 * (c - 10 * angle), 10 * (np.hypot(a, b) - 1), c]


@case([1, 1, 1], 8.21487e-3)
def bard(a, b, c):
    y = np.array([0.14, 0.18, 0.22, 0.25, 0.29, 0.32, 0.35, 0.39, 0.37, 0.58, 0.73, 0.96, 1.34, 2.10, 4.39])
    u = upto(15)
    return y - a - u / ((16 - u) * b + np.minimum(u, 16 - u) * c)


@case([0.4, 1, 0], 1.12793e-8)
def gaussian(a, b, c):
    half = [0.0009, 0.0044, 0.0175, 0.0540, 0.1295, 0.2420, 0.3521]
    return a * np.exp(-b * ((8 - upto(15)) / 2 - c) ** 2 / 2) - np.array([*half, 0.3989, *half[::-1]])


@case([0, 10, 20])
def box_3d(a, b, c):
    t = 0.1 * upto(10)
    return np.exp(-t * a) - np.exp(-t * b) - c * (np.exp(-t) - np.exp(-10 * t))


@case([3, -1, 0, 1])
def powell_singular(a, b, c, d):
    return [a + 10 * b, 5**0.5 * (c - d), (b - 2 * c) ** 2, 10**0.5 * (a - d) ** 2]


@case([-3, -1, -3, -1])
def wood(a, b, c, d):
    return [10 * (b - a**2), 1 - a, 90**0.5 * (d - c**2), 1 - c, 10**0.5 * (b + d - 2), (b - d) / 10**0.5]


@case([0.25, 0.39, 0.415, 0.39], 3.07505e-4)
def kowalik_osborne(a, b, c, d):
    y = np.array([0.1957, 0.1947, 0.1735, 0.16, 0.0844, 0.0627, 0.0456, 0.0342, 0.0323, 0.0235, 0.0246])
    u = np.array([4, 2, 1, 0.5, 0.25, 0.167, 0.125, 0.1, 0.0833, 0.0714, 0.0625])
    return y - a * (u**2 + u * b) / (u**2 + u * c + d)


@case([25, 5, -5, -1], 85822.2)
def brown_dennis(a, b, c, d):
    t = upto(20) / 5
    return (a + t * b - np.exp(t)) ** 2 + (c + d * np.sin(t) - np.cos(t)) ** 2


@case([1, 2, 1, 1, 1, 1], 0.0, 5.65565e-3)
def biggs_exp6(a, b, c, d, e, f):
    t = 0.1 * upto(13)
    y = np.exp(-t) - 5 * np.exp(-10 * t) + 3 * np.exp(-4 * t)
    return c * np.exp(-t * a) - d * np.exp(-t * b) + f * np.exp(-t * e) - y


@case([0] * 6, 2.28767e-3)
def watson(*x):
    t = upto(29) / 29
    slope = sum(j * x[j] * t ** (j - 1) for j in range(1, 6))
    return [slope - sum(x[j] * t**j for j in range(6)) ** 2 - 1, x[0], x[1] - x[0] ** 2 - 1]


@case(upto(4), 2.24997e-5)
def penalty_1(*x):
    return [*(1e-5**0.5 * (v - 1) for v in x), sum(v**2 for v in x) - 0.25]


@case(1 - upto(10) / 10)
def variably_dimensioned(*x):
    total = sum(j * (v - 1) for j, v in enumerate(x, 1))
    return [*(v - 1 for v in x), total, total**2]


@case([-1] * 10)
def broyden_tridiagonal(*x):
    padded = [0, *x, 0]
    return [(3 - 2 * padded[i]) * padded[i] - padded[i - 1] - 2 * padded[i + 1] + 1 for i in range(1, 11)]


@case([1] * 5, 5.0)
def linear_full_rank(*x):
    shared = -0.2 * sum(x) - 1
    return [*(v + shared for v in x), *[shared] * 5]
