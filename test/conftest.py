import importlib.util

import pytest

from test.plugin import install_plugin

if importlib.util.find_spec("hypothesis"):  # a bare GPU machine has none
    import hypothesis

    hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
    hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def plugin_path(tmp_path_factory):
    return install_plugin(tmp_path_factory.mktemp("plugin"))
