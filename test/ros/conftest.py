import pytest

from robokit_ros.examples.inputs import ARM_BASE, ARM_TIP, ARM_URDF
from test.ros.harness import running_solver

ARM = {"robot_description": ARM_URDF.read_text(), "ik.base": ARM_BASE, "ik.tips": [ARM_TIP]}


@pytest.fixture(scope="module")
def state_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("state")


@pytest.fixture(scope="module")
def solver(state_directory, plugin_path):
    limits = {"state_directory": str(state_directory), "max_batch": 100_000, "max_request_megabytes": 8}
    with running_solver(ARM | limits, plugin_path) as peer:
        yield peer
    assert peer.process.returncode == 0
