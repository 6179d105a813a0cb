"""Reads the links and joints of a URDF."""

import math
from dataclasses import dataclass
from typing import Any
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from robokit_ros.errors import InputError
from robokit_ros.lie import se3

MAX_URDF_BYTES = 64 << 20
_LARGEST = 1e12
_XACRO_ADVICE = "unexpanded xacro; run `xacro` on the file first"


@dataclass(frozen=True)
class Mimic:
    joint: str
    multiplier: float
    offset: float


@dataclass(frozen=True)
class Joint:
    name: str
    parent: str
    child: str
    kind: str = "fixed"  # or revolute, continuous, prismatic
    origin: tuple[float, ...] = se3.IDENTITY
    axis: tuple[float, ...] = (1.0, 0.0, 0.0)
    lower: float = -math.inf
    upper: float = math.inf
    velocity: float = math.inf
    mimic: Mimic | None = None
    defect: str = ""  # why the joint cannot be used; an error only for a chain that needs it


def parse_urdf(document: str | bytes) -> tuple[str, tuple[str, ...], tuple[Joint, ...]]:
    """The robot's name, link names and joints."""
    root = _parse_xml(document)
    if root.tag != "robot":
        raise InputError(f"a URDF starts with <robot>, not <{root.tag}>")
    for element in root:
        if element.tag.startswith("xacro:"):
            raise InputError(f"<{element.tag}> is {_XACRO_ADVICE}")
    links = tuple(link.get("name", "") for link in root.findall("link"))
    if not links:
        raise InputError("the URDF has no <link>")
    # Only direct children count: transmission, gazebo and ros2_control blocks have <joint> tags of their own.
    return root.get("name", ""), links, tuple(_read_joint(joint, set(links)) for joint in root.findall("joint"))


def _parse_xml(document: str | bytes) -> Element:
    if len(document) > MAX_URDF_BYTES:
        raise InputError(f"the URDF is larger than the limit of {MAX_URDF_BYTES >> 20} MiB")
    # Without namespace processing, because shipped URDFs use prefixes that they never declare.
    parser, builder = expat.ParserCreate(), TreeBuilder()
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    try:
        parser.Parse(document.lstrip(), True)
    except (expat.ExpatError, ValueError, LookupError) as error:
        raise InputError(f"the URDF is not well-formed XML: {error}") from None
    return builder.close()


def _read_joint(element: Element, links: set[str]) -> Joint:
    name = element.get("name", "")
    parent, child = (_attribute(element, tag, "link") or "" for tag in ("parent", "child"))
    try:
        if parent not in links:
            raise InputError(f"its parent link {parent!r} is not defined")
        return Joint(name, parent, child, **_read_motion(element))
    except InputError as error:
        return Joint(name, parent, child, defect=f"joint {name!r}: {error}")


def _read_motion(element: Element) -> dict[str, Any]:
    from transforms3d.euler import euler2quat

    if any(child.tag.startswith("xacro:") for child in element):
        raise InputError(f"it holds {_XACRO_ADVICE}")
    w, x, y, z = euler2quat(*_numbers(element, "origin", "rpy", (0.0, 0.0, 0.0)), "sxyz").tolist()
    kind = element.get("type")
    fields: dict[str, Any] = {
        "kind": kind,
        "origin": (*_numbers(element, "origin", "xyz", (0.0, 0.0, 0.0)), x, y, z, w),
    }
    if kind == "fixed":
        return fields
    if kind not in ("revolute", "continuous", "prismatic"):
        raise InputError(f"type {kind!r} is not supported; for a moving base, start from its link with `free_base`")

    axis = _numbers(element, "axis", "xyz", (1.0, 0.0, 0.0))
    if math.hypot(*axis) < 1e-9:
        raise InputError("its axis is zero")
    fields["axis"] = tuple(component / math.hypot(*axis) for component in axis)
    (velocity,) = _numbers(element, "limit", "velocity", (0.0,), allow_infinite=True)
    fields["velocity"] = velocity if velocity > 0 else math.inf  # exporters write 0 for "not set"
    if kind != "continuous":
        if element.find("limit") is None:
            raise InputError(f"a {kind} joint needs a <limit>")
        (lower,), (upper,) = (
            _numbers(element, "limit", end, (0.0,), allow_infinite=True) for end in ("lower", "upper")
        )
        if lower > upper or lower == math.inf or upper == -math.inf:
            raise InputError(f"its lower limit {lower:g} is above its upper limit {upper:g}")
        fields |= {"lower": lower + 0.0, "upper": upper + 0.0}  # an upper limit of −0 would sort below 0
    if element.find("mimic") is not None:
        (multiplier,), (offset,) = (
            _numbers(element, "mimic", "multiplier", (1.0,)),
            _numbers(element, "mimic", "offset", (0.0,)),
        )
        fields["mimic"] = Mimic(_attribute(element, "mimic", "joint") or "", multiplier, offset)
    return fields


def _attribute(joint: Element, tag: str, name: str) -> str | None:
    element = joint.find(tag)
    return None if element is None else element.get(name)


def _numbers(
    joint: Element, tag: str, name: str, default: tuple[float, ...], allow_infinite: bool = False
) -> tuple[float, ...]:
    text = _attribute(joint, tag, name)
    if text is None:
        return default
    try:
        numbers = tuple(map(float, text.split()))
    except ValueError:
        numbers = ()
    if len(numbers) == len(default) and all(abs(n) <= (math.inf if allow_infinite else _LARGEST) for n in numbers):
        return numbers
    if "${" in text or "$(" in text:
        raise InputError(f'<{tag} {name}="{text}"> is {_XACRO_ADVICE}')
    hint = ", with decimal points and no commas" if "," in text else ""
    raise InputError(f'<{tag} {name}="{text}"> must be {len(default)} number(s) within ±{_LARGEST:g}{hint}')
