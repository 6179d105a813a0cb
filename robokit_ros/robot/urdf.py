"""Reads the links and joints of a URDF."""

import math
from dataclasses import dataclass
from typing import Any

from robokit_ros.errors import InputError
from robokit_ros.lie import se3, so3
from robokit_ros.lie.space import Numbers
from robokit_ros.robot.xml_reader import Element, children, first_child, parse_xml, tag_of

MAX_URDF_BYTES = 64 << 20
XACRO_ADVICE = "unexpanded xacro; run `xacro` on the file first"
FREE_KINDS = ("floating", "planar")  # joints whose position no joint state gives
_VERSIONS = {"1.0": (1, 0), "1.1": (1, 1), "1.2": (1, 2)}
_LARGEST = 1e12
_ZERO = (0.0, 0.0, 0.0)
_ROUND = {"radius": 1, "length": 1}
_SHAPE_SIZES = {"box": {"size": 3}, "sphere": {"radius": 1}, "cylinder": _ROUND, "capsule": _ROUND}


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
    kind: str = "fixed"  # or revolute, continuous, prismatic; any other is a defect
    origin: tuple[float, ...] = se3.IDENTITY  # empty if a defect hides it
    axis: tuple[float, ...] = (1.0, 0.0, 0.0)
    lower: float = -math.inf  # the soft limits, where there are any
    upper: float = math.inf
    hard_lower: float = -math.inf
    hard_upper: float = math.inf
    velocity: float = math.inf
    mimic: Mimic | None = None
    defect: str = ""  # why the joint cannot be used; an error only for a chain that needs it


@dataclass(frozen=True)
class Collision:
    link: str
    kind: str = ""  # box, sphere, cylinder, capsule or mesh
    origin: Numbers = se3.IDENTITY
    sizes: Numbers = ()  # of a mesh, its scale
    filename: str = ""
    defect: str = ""  # an error only where collisions are checked


def parse_urdf(document: str | bytes) -> tuple[str, tuple[str, ...], tuple[Joint, ...], str, tuple[Collision, ...]]:
    """The robot's name, link names and joints, the first xacro tag that was passed over, and its shapes."""
    if len(document) > MAX_URDF_BYTES:
        raise InputError(f"the URDF is larger than the limit of {MAX_URDF_BYTES >> 20} MiB")
    root = parse_xml(document)
    if tag_of(root) != "robot":
        raise InputError(f"a URDF starts with <robot>, not <{tag_of(root)}>")
    version = root.get("version", "1.0")
    if version not in _VERSIONS:
        raise InputError(f"URDF version {version!r} is unknown; this release reads {', '.join(_VERSIONS)}")

    # Only direct children count: transmission, gazebo and ros2_control blocks have <joint> tags of their own.
    links = tuple(link.get("name", "") for link in children(root, "link"))
    known_links = frozenset(links)
    joints = tuple(_read_joint(joint, known_links, _VERSIONS[version]) for joint in children(root, "joint"))
    leftover = _leftover_xacro(root, known_links, joints)
    if not links:
        raise InputError("the URDF has no <link>")
    collisions = tuple(
        _read_collision(element, link.get("name", ""), _VERSIONS[version])
        for link in children(root, "link")
        for element in children(link, "collision")
    )
    return root.get("name", ""), links, joints, leftover, collisions


def _read_collision(element: Element, link: str, version: tuple[int, int]) -> Collision:
    try:
        origin = _numbers(element, "origin", "xyz", _ZERO) + _read_rotation(element, version)
        geometry = first_child(element, "geometry")
        kind = "" if geometry is None else next((tag_of(shape) for shape in geometry), "")
        if kind == "mesh":
            scale, filename = _numbers(geometry, kind, "scale", (1.0, 1.0, 1.0)), _attribute(geometry, kind, "filename")
            return Collision(link, kind, origin, scale, (filename or "").strip())
        if kind not in _SHAPE_SIZES:
            raise InputError(
                f"its <geometry> must hold one of mesh, {', '.join(_SHAPE_SIZES)}, not {kind or 'nothing'}"
            )
        sizes = [_numbers(geometry, kind, name, (math.nan,) * count) for name, count in _SHAPE_SIZES[kind].items()]
        return Collision(link, kind, origin, sum(sizes, ()))
    except InputError as error:
        return Collision(link, defect=str(error))


def _leftover_xacro(root: Element, links: frozenset[str], joints: tuple[Joint, ...]) -> str:
    """A macro's call can only add to a finished tree, such as a sensor. Any other xacro may hold the kinematics."""
    tags = [element for element in root if tag_of(element).startswith("xacro:")]
    if not tags:
        return ""
    roots = links - {joint.child for joint in joints}
    is_one_tree = joints and len(roots) == 1 and all({joint.parent, joint.child} <= links for joint in joints)
    for element in tags:
        if not is_one_tree or any(tag_of(inner) == "joint" and inner.get("type") for inner in element.iter()):
            raise InputError(f"<{tag_of(element)}> is {XACRO_ADVICE}")
    return tag_of(tags[0])


def _read_joint(element: Element, links: frozenset[str], version: tuple[int, int]) -> Joint:
    name, kind = element.get("name", ""), element.get("type", "")
    parent, child = (_attribute(element, tag, "link") or "" for tag in ("parent", "child"))
    origin: Numbers = ()
    try:
        if parent not in links:
            raise InputError(f"its parent link {parent!r} is not defined")
        if any(tag_of(inner).startswith("xacro:") for inner in element):
            raise InputError(f"it holds {XACRO_ADVICE}")
        origin = _numbers(element, "origin", "xyz", _ZERO) + _read_rotation(element, version)
        return Joint(name, parent, child, kind, origin, **_read_motion(element, kind, version))
    except InputError as error:
        return Joint(name, parent, child, kind, origin, defect=f"joint {name!r}: {error}")


def _read_rotation(joint: Element, version: tuple[int, int]) -> Numbers:
    has_angles, has_quaternion = (_attribute(joint, "origin", name) is not None for name in ("rpy", "quat_xyzw"))
    if not has_quaternion or (has_angles and version < (1, 1)):
        return tuple(map(float, so3.from_euler(*_numbers(joint, "origin", "rpy", _ZERO))))
    if has_angles:
        raise InputError("its <origin> has both rpy and quat_xyzw")
    if version < (1, 1):
        raise InputError('its <origin quat_xyzw> needs <robot version="1.1">, without which ROS ignores it')
    quaternion = _numbers(joint, "origin", "quat_xyzw", so3.IDENTITY)
    if math.hypot(*quaternion) < 1e-9:
        raise InputError("its quaternion is zero")
    return so3.normalize(quaternion)


def _read_motion(joint: Element, kind: str, version: tuple[int, int]) -> dict[str, Any]:
    if kind == "fixed":
        return {}
    if kind not in ("revolute", "continuous", "prismatic"):
        raise InputError(f"type {kind!r} is not supported; for a moving base, start from its link with `free_base`")
    axis = (1.0, 0.0, 0.0) if first_child(joint, "axis") is None else _numbers(joint, "axis", "xyz", _ZERO)
    if math.hypot(*axis) < 1e-9:
        raise InputError("its axis is zero")
    fields: dict[str, Any] = {
        "axis": tuple(component / math.hypot(*axis) for component in axis),
        "velocity": abs(_limit(joint, "limit", "velocity", 0.0)) or math.inf,  # exporters write 0 for "not set"
    }
    if kind != "continuous":
        fields |= _read_limits(joint, kind, version)
    if first_child(joint, "mimic") is not None:
        (multiplier,) = _numbers(joint, "mimic", "multiplier", (1.0,))
        (offset,) = _numbers(joint, "mimic", "offset", (0.0,))
        fields["mimic"] = Mimic(_attribute(joint, "mimic", "joint") or "", multiplier, offset)
    return fields


def _read_limits(joint: Element, kind: str, version: tuple[int, int]) -> dict[str, float]:
    if first_child(joint, "limit") is None:
        raise InputError(f"a {kind} joint needs a <limit>")
    if version >= (1, 2) and None in (_attribute(joint, "limit", end) for end in ("lower", "upper")):
        raise InputError(f"from version 1.2 on, the <limit> of a {kind} joint needs both lower and upper")
    hard_lower, hard_upper = _limit(joint, "limit", "lower", 0.0), _limit(joint, "limit", "upper", 0.0)
    if hard_lower > hard_upper or hard_lower == math.inf or hard_upper == -math.inf:
        raise InputError(f"its lower limit {hard_lower:g} is above its upper limit {hard_upper:g}")

    soft_lower = _limit(joint, "safety_controller", "soft_lower_limit", -math.inf)
    soft_upper = _limit(joint, "safety_controller", "soft_upper_limit", math.inf)
    if soft_lower == soft_upper == 0.0:  # exporters write this for "not set"
        soft_lower, soft_upper = -math.inf, math.inf
    lower, upper = max(hard_lower, soft_lower), min(hard_upper, soft_upper)
    if lower > upper or lower == math.inf or upper == -math.inf:
        raise InputError(f"its soft limits [{soft_lower:g}, {soft_upper:g}] leave no position within its <limit>")
    return {"lower": lower, "upper": upper, "hard_lower": hard_lower, "hard_upper": hard_upper}


def _limit(joint: Element, tag: str, name: str, default: float) -> float:
    return _numbers(joint, tag, name, (default,), allow_infinite=True)[0] + 0.0  # −0 would sort below 0


def _attribute(joint: Element, tag: str, name: str) -> str | None:
    element = first_child(joint, tag)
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
        raise InputError(f'<{tag} {name}="{text}"> is {XACRO_ADVICE}')
    hint = ", with decimal points and no commas" if "," in text else ""
    raise InputError(f'<{tag} {name}="{text}"> must be {len(default)} number(s) within ±{_LARGEST:g}{hint}')
