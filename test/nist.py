"""NIST's Statistical Reference Datasets for nonlinear regression, if at hand."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy import arctan, cos, exp, pi, sin

FOLDER = Path(__file__).parents[2] / "shared" / "datasets" / "nist"


def _cycle(x, period, a, b):
    return a * cos(2 * pi * x / period) + b * sin(2 * pi * x / period)


def _peak(x, height, centre, width):
    return height * exp(-(((x - centre) / width) ** 2))


def _rational(x, *b):
    degree = len(b) // 2
    return sum(b[k] * x**k for k in range(degree + 1)) / (1 + sum(b[degree + k] * x**k for k in range(1, degree + 1)))


_MODELS = {
    "Bennett5": lambda x, a, b, c: a * (b + x) ** (-1 / c),
    "BoxBOD Misra1a": lambda x, a, b: a * (1 - exp(-b * x)),
    "Chwirut1 Chwirut2": lambda x, a, b, c: exp(-a * x) / (b + c * x),
    "DanWood": lambda x, a, b: a * x**b,
    "ENSO": lambda x, *b: b[0] + _cycle(x, 12, *b[1:3]) + _cycle(x, *b[3:6]) + _cycle(x, *b[6:]),
    "Eckerle4": lambda x, a, b, c: a / b * exp(-0.5 * ((x - c) / b) ** 2),
    "Gauss1 Gauss2 Gauss3": lambda x, *b: b[0] * exp(-b[1] * x) + _peak(x, *b[2:5]) + _peak(x, *b[5:]),
    "Hahn1 Kirby2 Thurber": _rational,
    "Lanczos1 Lanczos2 Lanczos3": lambda x, *b: sum(b[k] * exp(-b[k + 1] * x) for k in (0, 2, 4)),
    "MGH09": lambda x, a, b, c, d: a * (x**2 + x * b) / (x**2 + x * c + d),
    "MGH10": lambda x, a, b, c: a * exp(b / (x + c)),
    "MGH17": lambda x, a, b, c, d, e: a + b * exp(-x * d) + c * exp(-x * e),
    "Misra1b": lambda x, a, b: a * (1 - (1 + b * x / 2) ** -2),
    "Misra1c": lambda x, a, b: a * (1 - (1 + 2 * b * x) ** -0.5),
    "Misra1d": lambda x, a, b: a * b * x / (1 + b * x),
    "Nelson": lambda x, t, a, b, c: a - b * x * exp(-c * t),
    "Rat42": lambda x, a, b, c: a / (1 + exp(b - c * x)),
    "Rat43": lambda x, a, b, c, d: a / (1 + exp(b - c * x)) ** (1 / d),
    "Roszman1": lambda x, a, b, c, d: a - b * x - arctan(c / (x - d)) / pi,
}
MODELS = {name: model for names, model in _MODELS.items() for name in names.split()}


class Fit(NamedTuple):
    residual: object  # of (B, n) parameters
    starts: np.ndarray
    certified: np.ndarray
    deviations: np.ndarray
    cost: float

    def rescaled(self, random):
        """With each parameter and the residual in units that differ by a random power of ten."""
        units, unit = 10.0 ** random.integers(-9, 10, len(self.certified)), 10.0 ** random.integers(-9, 10)
        columns = (column * units for column in self[1:4])
        return Fit(lambda b: unit * self.residual(b / units), *columns, self.cost * unit**2)

    def is_right(self, found):
        return (abs(found / self.certified - 1) <= 1e-4).all(-1)


def load(name):
    text = (FOLDER / f"{name}.dat").read_text()
    table = np.array([line.split() for line in re.findall(r"^ +b\d+ *=(.*)", text, re.MULTILINE)], float)
    if name == "Roszman1":  # Ceres's copy of the file has a stray digit before NIST's value
        table[0, 2] = 2.0196866396e-01
    y, *x = np.loadtxt(text.rpartition("Data:")[2].splitlines()[1:]).T
    y, cost = np.log(y) if name == "Nelson" else y, 0.5 * float(re.search(r"Sum of Squares: +(\S+)", text)[1])
    return Fit(lambda b: MODELS[name](*x, *b.T[:, :, None]) - y, table.T[:2], *table.T[2:], cost)
