"""Makes Fast DDS free each message's buffer once it has been delivered.

ROS has it keep a pool of buffers, each at the largest size that it ever held. Where small and large replies share
an endpoint, hundreds of them grow to the largest reply. Only an XML profile can change that.
"""

import contextlib
import importlib.metadata
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from rclpy.logging import get_logger
from rclpy.utilities import get_rmw_implementation_identifier

_TRUSTS_XML = "RMW_FASTRTPS_USE_QOS_FROM_XML"
_SKIPS_LOCAL_FILE = "SKIP_DEFAULT_XML_FILE"
_KILTED_RCLPY = 9
_WRITERS, _READERS = ("data_writer", "publisher"), ("data_reader", "subscriber")


def profile_variables() -> list[str]:
    """The environment variables that can name a profile file, the preferred one first."""
    has_new_name = int(importlib.metadata.version("rclpy").split(".")[0]) >= _KILTED_RCLPY
    return ["FASTDDS_DEFAULT_PROFILES_FILE"] * has_new_name + ["FASTRTPS_DEFAULT_PROFILES_FILE"]


@contextlib.contextmanager
def freeing_buffers() -> Iterator[None]:
    """Create the process's first node in here. A user who has set ROS to trust their XML stays in charge."""
    with tempfile.TemporaryDirectory() as folder:
        if "fastrtps" in get_rmw_implementation_identifier() and os.environ.get(_TRUSTS_XML) != "1":
            _use_amended_copy(Path(folder, "profiles.xml"))
        yield


def _profile_files() -> set[Path]:
    """Those that Fast DDS would load."""
    variables = profile_variables()
    files = {Path(name).resolve() for name in filter(None, map(os.environ.get, variables))}
    local = Path(f"DEFAULT_{variables[0].partition('_')[0]}_PROFILES.xml")
    return files | {local.resolve()} if local.is_file() and os.environ.get(_SKIPS_LOCAL_FILE) != "1" else files


def _use_amended_copy(copy: Path) -> None:
    files = _profile_files()
    try:
        if len(files) > 1:
            raise ValueError("there is more than one")
        root = ElementTree.fromstring(min(files).read_bytes().lstrip()) if files else Element("dds")
    except (OSError, ValueError, LookupError, ElementTree.ParseError) as error:  # ROS itself carries on too
        names = " and ".join(map(str, sorted(files)))
        get_logger("robokit_ros").error(f"Fast DDS will keep its buffers, as {names} cannot be amended: {error}")
        return
    copy.write_bytes(ElementTree.tostring(amended(root), "utf-8"))
    preferred, *others = profile_variables()
    for name in others:
        os.environ.pop(name, None)
    os.environ.update({preferred: str(copy), _TRUSTS_XML: "1", _SKIPS_LOCAL_FILE: "1"})


def amended(root: Element) -> Element:
    """The same profiles, with every writer's and reader's buffers freed."""
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]  # Fast DDS knows no namespaces
    if root.tag != "dds":
        root, only = Element("dds"), root
        root.append(only)
    if root.find("profiles") is None:
        SubElement(root, "profiles")
    # Fast DDS reads only the first <profiles>, in which a later default replaces an earlier one.
    root.findall("profiles")[0][:0] = [
        Element(tag, profile_name=f"robokit_{tag}", is_default_profile="true") for tag, _ in (_WRITERS, _READERS)
    ]

    mode = os.environ.get("RMW_FASTRTPS_PUBLICATION_MODE")
    for profile in root.findall(".//*[@profile_name]"):
        if profile.tag in _WRITERS + _READERS:
            _set(profile, "historyMemoryPolicy", "DYNAMIC")
            # ROS no longer sets these two once it trusts the XML.
            _set(profile, "qos/data_sharing/kind", "OFF")
            if profile.tag in _WRITERS and mode != "AUTO":
                _set(profile, "qos/publishMode/kind", "ASYNCHRONOUS" if mode == "ASYNCHRONOUS" else "SYNCHRONOUS")
    return root


def _set(element: Element, path: str, text: str) -> None:
    for tag in path.split("/"):
        child = element.find(tag)
        element = SubElement(element, tag) if child is None else child
    element.text = text
