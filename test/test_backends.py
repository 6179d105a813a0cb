import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from robokit_ros import BackendError, OptionError
from robokit_ros.backends.torch.backend import TorchBackend
from robokit_ros.conformance import CHECKS
from robokit_ros.examples.inputs import demo_arm, reachable_targets, spiral_graph
from robokit_ros.lanes.priority import move_thread_to_background
from robokit_ros.lanes.threads import share_work


@pytest.mark.parametrize("backend", ["numpy", "torch"])
@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.__name__)
def test_conformance(check, backend):
    check(backend=backend, device="cpu")


def test_a_third_party_can_run_the_suite(plugin_path):
    def check(name):
        command = [sys.executable, "-m", "robokit_ros", "check-backend", name]
        return subprocess.run(
            command, env=os.environ | {"PYTHONPATH": str(plugin_path)}, capture_output=True, text=True
        )

    assert check("tiny").stdout.count("... ok") == len(CHECKS)
    assert "the device fell off" in check("raising").stderr
    assert "backend 'broken' failed to load" in check("broken").stderr


def test_an_unknown_backend_lists_the_known():
    with pytest.raises(OptionError, match="unknown backend 'jax'; known: numpy, torch, auto"):
        spiral_graph(2, 5).optimize(backend="jax")


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
@pytest.mark.parametrize("backend", ["numpy", "torch", "auto"])
def test_missing_cuda_is_an_error_that_says_why(backend):
    with pytest.raises(BackendError, match=r"runs on the CPU|without CUDA|no GPU"):
        spiral_graph(2, 5).optimize(backend=backend, device="cuda")


def test_auto_reports_its_choice():
    ik = demo_arm(backend="auto")
    targets = reachable_targets(ik, 2)
    assert [ik.solve(given).summary.backend for given in (targets, torch.tensor(targets))] == ["numpy", "torch"]


def test_running_out_of_device_memory_is_a_clear_error(monkeypatch):
    def exhausted(*arguments):
        raise torch.cuda.OutOfMemoryError

    ik = demo_arm(backend="torch")
    with monkeypatch.context() as patch, pytest.raises(BackendError, match="ran out of memory"):
        patch.setattr(TorchBackend, "run_lanes", exhausted)
        ik.solve(reachable_targets(ik, 2))
    assert ik.solve(reachable_targets(ik, 2)).success.all()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux schedules threads one by one")
def test_background_threads_and_their_helpers_give_way_and_solve_the_same():
    ik, graph = demo_arm(), spiral_graph(40, 40)
    targets = reachable_targets(ik, 5000)

    def solve():
        policy, both = set(), threading.Barrier(2)
        share_work(lambda: (both.wait(10), policy.add(os.sched_getscheduler(0))), 2)
        return policy, ik.solve(targets).positions.tobytes(), graph.optimize().poses.tobytes()

    with ThreadPoolExecutor() as trial:
        if trial.submit(os.sched_setscheduler, 0, os.SCHED_BATCH, os.sched_param(0)).exception():
            pytest.skip("this kernel offers no SCHED_BATCH")
    with ThreadPoolExecutor(initializer=move_thread_to_background) as background:
        policy, *results = background.submit(solve).result()
    assert policy == {os.SCHED_BATCH} and solve() == ({os.SCHED_OTHER}, *results)
