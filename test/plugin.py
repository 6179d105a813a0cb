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
from robokit_ros.backends.numpy import NumpyBackend


class Tiny(NumpyBackend):
    def sum_runs(self, values, starts):
        return np.array([values[first:end].sum() for first, end in zip(starts, starts[1:])])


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
