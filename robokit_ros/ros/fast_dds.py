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


def _use_amended_copy(copy: Path) -> None:
    variables = profile_variables()
    given = next(filter(None, map(os.environ.get, variables)), None)
    try:
        root = ElementTree.fromstring(Path(given).read_bytes().lstrip()) if given else Element("dds")
    except (OSError, ElementTree.ParseError) as error:  # ROS itself carries on too
        get_logger("robokit_ros").error(f"cannot read {given}, so Fast DDS will keep its buffers: {error}")
        return
    copy.write_bytes(ElementTree.tostring(amended(root), "utf-8"))
    os.environ[_TRUSTS_XML] = "1"
    for name in variables:
        if name == variables[0] or (given and os.environ.get(name) == given):
            os.environ[name] = str(copy)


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

    mode = "ASYNCHRONOUS" if os.environ.get("RMW_FASTRTPS_PUBLICATION_MODE") == "ASYNCHRONOUS" else "SYNCHRONOUS"
    for profile in root.findall(".//*[@profile_name]"):
        if profile.tag in _WRITERS + _READERS:
            _replace(profile, "historyMemoryPolicy").text = "DYNAMIC"
            # ROS no longer sets these two once it trusts the XML.
            qos = profile.find("qos")
            qos = SubElement(profile, "qos") if qos is None else qos
            SubElement(_replace(qos, "data_sharing"), "kind").text = "OFF"
            if profile.tag in _WRITERS:
                SubElement(_replace(qos, "publishMode"), "kind").text = mode
    return root


def _replace(parent: Element, tag: str) -> Element:
    parent[:] = [child for child in parent if child.tag != tag]
    return SubElement(parent, tag)
