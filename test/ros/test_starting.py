import os
import runpy
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from robokit_ros.ros.loopback import confine_to_loopback
from robokit_ros.ros.settings import NodeSettings

ROOT = Path(__file__).parents[2]
LAUNCH = """
import sys, launch
from launch.launch_description_sources import PythonLaunchDescriptionSource as Source
service = launch.LaunchService()
service.include_launch_description(Source(sys.argv[1]).get_launch_description(service.context))
sys.exit(service.run())
"""


def test_the_config_file_holds_the_defaults():
    tree = yaml.safe_load((ROOT / "config/solver.yaml").read_text())["/**"]["ros__parameters"]
    values = {f"{task}.{name}": value for task in ("graph", "ik") for name, value in tree.pop(task).items()}
    assert NodeSettings().updated(tree | values) == NodeSettings()


def test_the_demo_launch_file():
    pytest.importorskip("launch_ros", reason="launch_ros is not installed")
    confine_to_loopback()
    prefixes = os.pathsep.join(filter(None, [os.environ.get("AMENT_PREFIX_PATH"), sys.prefix]))
    command = ["timeout", "-s", "INT", "300", sys.executable, "-u", "-c", LAUNCH, ROOT / "launch/demo.launch.py"]
    missing = {"1000 of 1000 targets solved", "converged: "}
    with subprocess.Popen(
        command,
        env=os.environ | {"AMENT_PREFIX_PATH": prefixes},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        for line in process.stdout:
            if not (missing := {text for text in missing if text not in line}):
                break
        process.send_signal(signal.SIGINT)
        process.communicate()
    assert not missing


def test_the_demo(tmp_path):
    output = subprocess.check_output(
        [sys.executable, "-m", "robokit_ros", "demo"], cwd=tmp_path, text=True, timeout=300
    )
    assert output.count("2000 of 2000") == output.count("1 of 1") == 2 and (tmp_path / "demo.png").exists()


@pytest.mark.parametrize(("text", "value"), [("1", True), ("True", True), ("0", False), ("yes please", None)])
def test_the_launch_argument_use_sim_time(text, value):
    pytest.importorskip("launch_ros", reason="launch_ros is not installed")
    import launch

    context, solver = launch.LaunchContext(), runpy.run_path(ROOT / "launch/solver.launch.py")["solver"]
    arguments = {"params_file": str(ROOT / "config/solver.yaml"), "urdf": "", "name": "solver", "namespace": ""}
    context.launch_configurations.update(arguments, use_sim_time=text)
    if value is None:
        with pytest.raises(launch.conditions.InvalidConditionExpressionError):
            solver(context)
    else:
        assert list(solver(context)[0]._Node__parameters[1].values()) == [value]
