import importlib.util
import os

import pytest

from test.plugin import install_plugin

if importlib.util.find_spec("hypothesis"):  # a bare GPU machine has none
    import hypothesis

    hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
    hypothesis.settings.load_profile("seeded")


def pytest_ignore_collect(collection_path):
    """`colcon test` has none of the judges in requirements-dev.txt, so it runs the tests that need none."""
    if "COLCON" in os.environ and collection_path.is_file():
        return collection_path.name not in ("test_cli.py", "test_starting.py")
    return None


@pytest.fixture(scope="session", autouse=True)
def ros_home(tmp_path_factory):
    os.environ["ROS_HOME"] = str(tmp_path_factory.mktemp("ros_home"))
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def plugin_path(tmp_path_factory):
    return install_plugin(tmp_path_factory.mktemp("plugin"))
