import os
import subprocess
import sys

import pytest
from numpy.testing import assert_allclose

from robokit_ros.backends.torch.backend import TorchBackend
from robokit_ros.backends.torch.level_cholesky import LevelCholesky, plan_levels
from test.graphs import OPTIMA, dataset


def run(*arguments, simulated):
    environment = os.environ | {"NUMBA_ENABLE_CUDASIM": str(int(simulated))}
    subprocess.run([sys.executable, "-m", "test.cuda_simulation", *arguments], env=environment, check=True, timeout=600)


@pytest.mark.parametrize("variant", ["lm-float64", "lm-float32", "lbfgs-float64", "bfgs-float64"])
def test_the_ik_kernel_in_the_simulator(variant):
    run("simulate", *variant.split("-"), simulated=True)


def test_the_graph_kernels_in_the_simulator():
    run("simulate_graphs", simulated=True)


@pytest.mark.parametrize("what", ["lm-float64", "lm-float32", "lbfgs-float32", "bfgs-float32", "graphs"])
def test_kernels_compile_for_orin_and_hopper(what):
    run("compile_to_ptx", what, simulated=False)


@pytest.mark.parametrize("name", ["parking-garage", "manhattan", "MIT", "kitti_00", "sphere2500"])
def test_the_cuda_factorization_solves_ill_conditioned_graphs(name, monkeypatch):
    def by_levels(self, pairs, elimination):
        plan = plan_levels(pairs, elimination, "cpu")
        return lambda size: LevelCholesky(plan, size)

    monkeypatch.setattr(TorchBackend, "sparse_factors", by_levels)
    summary = dataset(name).optimize(backend="torch").summary
    assert summary.converged and summary.iterations <= 5
    assert_allclose(summary.final_cost, OPTIMA[name], rtol=1e-6)


@pytest.mark.parametrize("checks", ["conformance_suite", "mixed_inputs"])
def test_cpu_tensors_that_are_held_to_cudas_rules(checks):
    subprocess.run([sys.executable, "-m", "test.device_rules", checks], check=True, timeout=600)


def test_auto_stays_on_the_cpu_where_a_gpu_has_no_compiler():
    code = """
import numba.cuda, pytest, torch
from robokit_ros.examples.inputs import demo_arm, reachable_targets
torch.cuda.is_available, torch.cuda.current_device = lambda: True, lambda: 0
numba.cuda.cudadrv.nvvm.is_available = lambda: False
ik = demo_arm(backend="auto")
assert ik.solve(reachable_targets(ik, 3000)).summary.backend == "numpy"
with pytest.raises(RuntimeError, match="NVVM"):
    ik.solve(reachable_targets(ik, 1), device="cuda")
"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=600)
