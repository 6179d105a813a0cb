import os
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from robokit_ros.examples.inputs import demo_arm, reachable_targets
from robokit_ros.ros.runtime.fast_dds import amended, freeing_buffers, profile_variables
from test.processes import megabytes
from test.ros.conftest import ARM
from test.ros.harness import running_solver

USERS_PROFILES = """<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <publisher profile_name="service">
    <qos>
      <publishMode><kind>ASYNCHRONOUS</kind><flow_controller_name>slow</flow_controller_name></publishMode>
    </qos>
    <historyMemoryPolicy>PREALLOCATED</historyMemoryPolicy>
  </publisher>
</profiles>"""


@pytest.fixture(scope="module")
def solver():
    with running_solver(ARM) as peer:
        yield peer


def test_small_replies_between_large_ones_do_not_grow_the_memory(solver):
    targets, memory = reachable_targets(demo_arm(), 20_000), []
    for count in np.random.default_rng(0).permutation(30):
        for target in targets[:count]:
            solver.client.solve_ik(target)
        solver.client.solve_ik(targets)
        memory.append(megabytes("RssAnon", solver.process.pid))
    assert min(memory[-5:]) - max(memory[:5]) < 15  # a large reply has 4 MB


def test_the_profile_that_the_node_was_given_still_applies(solver):
    process = Path(f"/proc/{solver.process.pid}")
    own = {os.path.basename(os.path.realpath(path)) for path in (process / "fd").iterdir()}
    rows = [line.split() for line in (process / "net/udp").read_text().splitlines()[1:]]
    assert {row[1].partition(":")[0] for row in rows if f"socket:[{row[9]}]" in own} == {"0100007F"}  # 127.0.0.1


@pytest.mark.parametrize(("mode", "kind"), [("", "SYNCHRONOUS"), ("AUTO", "ASYNCHRONOUS")])
def test_a_users_endpoint_profile_changes_only_in_what_ros_would_override(mode, kind, monkeypatch):
    monkeypatch.setenv("RMW_FASTRTPS_PUBLICATION_MODE", mode)
    (profile,) = amended(ElementTree.fromstring(USERS_PROFILES)).findall("profiles/publisher")
    assert " ".join(profile.itertext()).split() == [kind, "slow", "OFF", "DYNAMIC"]


def test_a_profile_file_in_the_working_directory_is_amended_too(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.chdir(tmp_path)
    for library in ("FASTDDS", "FASTRTPS"):
        Path(f"DEFAULT_{library}_PROFILES.xml").write_text("\n" + USERS_PROFILES)
    with freeing_buffers():
        copy = ElementTree.parse(os.environ[profile_variables()[0]])
    assert copy.findtext("profiles/publisher/historyMemoryPolicy") == "DYNAMIC"
    assert os.environ["SKIP_DEFAULT_XML_FILE"] == "1"
