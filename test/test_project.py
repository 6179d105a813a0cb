"""Rules about the source and the docs."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

from robokit_ros.cli.reference import reference_page
from robokit_ros.lanes.fingerprint import imported_modules

ROOT = Path(__file__).parents[1]
# Each part may import only those before it.
LAYERS = [
    "errors",
    "options",
    "files",
    "process",
    "lanes",
    "inputs",
    "archive",
    "lie",
    "linear",
    "backends",
    "optimizers",
    "problems",
    "robot",
    "collision",
    "ik",
    "pose_graph",
    "requests",
    "warm_up",
    "ros",
    "examples",
    "conformance",
    "cli",
]
TASKS = {"problems", "ik", "pose_graph"}
ROS = re.compile(r"rclpy|tf2_ros|rcl_interfaces|\w+_msgs")


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module.split(".")


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_one_way(layer):
    paths = [*ROOT.glob(f"robokit_ros/{layer}.py"), *ROOT.glob(f"robokit_ros/{layer}/**/*.py")]
    assert paths
    for path in paths:
        for package, *rest in imports(path):
            if package == "robokit_ros" and rest:
                assert rest[0] in LAYERS[: LAYERS.index(layer) + 1], path
                assert rest[0] == layer or not {layer, rest[0]} <= TASKS, path
            assert package != "torch" or path.parent.name == "torch", path
            assert not ROS.fullmatch(package) or layer in ("ros", "examples"), path
            assert not package.endswith("_msgs") or path.parent.name != "handlers", path


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("from robokit_ros import *", {"rclpy", "torch", "matplotlib", "click"}),
        ("import robokit_ros.cli.main", {"numpy", "numba"}),
    ],
)
def test_heavy_packages_load_only_when_used(code, absent):
    loaded = subprocess.check_output([sys.executable, "-c", f"{code}\nimport sys; print(*sys.modules)"], text=True)
    assert not absent & set(loaded.split())


def test_the_kernel_cache_sees_callees_in_other_files():
    reached = imported_modules("robokit_ros.ik.kernel.loop")
    assert {"robokit_ros.lie.so3", "robokit_ros.optimizers.line_search", "robokit_ros.lanes.simd"} <= reached


def test_the_parameter_page_is_current():
    assert (ROOT / "docs/parameters.md").read_text() == reference_page(), "run `make docs`"


def test_every_message_field_has_a_comment():
    for path in ROOT.glob("robokit_msgs/*/*.*"):
        assert [line for line in path.read_text().splitlines() if line.strip("-") and "#" not in line] == []


@pytest.mark.parametrize("page", ["README.md", *sorted(f"docs/{path.name}" for path in ROOT.glob("docs/*.md"))])
def test_the_docs_examples_run_and_their_links_resolve(page, tmp_path, monkeypatch):
    text, scope = (ROOT / page).read_text(), {}
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert ((ROOT / page).parent / target).exists(), target
    monkeypatch.chdir(tmp_path)
    for example in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        if "robokit_ros.ros" not in example:  # test/ros runs those against a node
            exec(compile(example, page, "exec"), scope)
