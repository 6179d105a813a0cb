"""Installs out-of-tree backends, as a third party would."""

import subprocess
import sys

_PROJECT = """
[project]
name = "tiny-backend"
version = "1"
[project.entry-points."robokit_ros.backends"]
tiny = "tiny_backend:Tiny"
raising = "tiny_backend:Raising"
broken = "tiny_backend:Missing"
"""
_MODULE = """
import numpy as np
from robokit_ros.backends import cpu_kernels
from robokit_ros.backends.base import Backend
from robokit_ros.backends.numpy import NumpyBackend
from robokit_ros.linear.analysis import analyze
from robokit_ros.linear.sparse_cholesky import SparseCholesky


class Tiny(Backend):
    xp, device, lane_capacity = np, "cpu", cpu_kernels.WIDTH

    def asarray(self, values, dtype=None):
        return np.require(values, dtype or float, "CW")

    def to_numpy(self, array):
        return array

    def zeros(self, *shape, dtype=None):
        return np.zeros(shape, dtype)

    def empty(self, *shape):
        return np.full(shape, np.nan)

    def for_each(self, kernel, count, *arrays):
        cpu_kernels.for_each(kernel, count, arrays, threads=1)

    def run_lanes(self, kernel, lanes, rows, *arrays):
        cpu_kernels.run_lanes(kernel, lanes, rows, arrays, threads=1)

    def sum_runs(self, values, starts):
        return np.array([values[first:end].sum() for first, end in zip(starts, starts[1:])])

    def solve_dense(self, matrices, vectors):
        values, axes = np.linalg.eigh(matrices)
        return np.einsum("bij,bj,bkj,bk->bi", axes, 1 / np.where(values > 0, values, np.nan), axes, vectors)

    def sparse_factors(self, pairs, elimination):
        return lambda size: SparseCholesky(analyze(pairs, elimination), size, threads=1)


class Raising(NumpyBackend):
    def run_lanes(self, *arguments):
        raise RuntimeError("the device fell off")

    sparse_factors = run_lanes
"""


def install_plugin(folder):
    """The folder to add to PYTHONPATH."""
    (folder / "source").mkdir()
    (folder / "source/pyproject.toml").write_text(_PROJECT)
    (folder / "source/tiny_backend.py").write_text(_MODULE)
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-index", "--no-build-isolation"]
    subprocess.run([*pip, "--target", folder / "site", folder / "source"], check=True)
    return folder / "site"
