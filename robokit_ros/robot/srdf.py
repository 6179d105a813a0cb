"""Reads an SRDF: which links may touch, and named groups and states."""

import math
from dataclasses import dataclass

from robokit_ros.errors import InputError
from robokit_ros.robot.urdf import MAX_URDF_BYTES, XACRO_ADVICE
from robokit_ros.robot.xml_reader import Element, children, first_child, parse_xml, tag_of

Pairs = frozenset[frozenset[str]]


@dataclass(frozen=True)
class Group:
    chains: tuple[tuple[str, str], ...]  # base and tip
    joints: tuple[str, ...]
    links: tuple[str, ...]
    groups: tuple[str, ...]


@dataclass(frozen=True)
class Semantics:
    disabled_pairs: Pairs
    disabled_links: frozenset[str]  # against every other, but for the pairs enabled
    enabled_pairs: Pairs
    groups: dict[str, Group]
    states: dict[tuple[str, str], dict[str, float]]  # by name and group

    def disables(self, pair: frozenset[str]) -> bool:
        return pair in self.disabled_pairs or bool(pair & self.disabled_links and pair not in self.enabled_pairs)


def parse_srdf(document: str | bytes) -> Semantics:
    if len(document) > MAX_URDF_BYTES:
        raise InputError(f"the SRDF is larger than the limit of {MAX_URDF_BYTES >> 20} MiB")
    root = parse_xml(document)
    if tag_of(root) != "robot" or first_child(root, "link") is not None:
        raise InputError("it is no SRDF, which is a <robot> of groups and pairs, with no <link>")
    for element in root.iter():
        if tag_of(element).startswith("xacro:"):
            raise InputError(f"<{tag_of(element)}> is {XACRO_ADVICE}")

    def pairs(tag: str) -> Pairs:
        return frozenset(frozenset((pair.get("link1", ""), pair.get("link2", ""))) for pair in children(root, tag))

    return Semantics(
        pairs("disable_collisions"),
        frozenset(element.get("link", "") for element in children(root, "disable_default_collisions")),
        pairs("enable_collisions"),
        {group.get("name", ""): _read_group(group) for group in children(root, "group")},
        {
            (state.get("name", ""), state.get("group", "")): _read_state(state)
            for state in children(root, "group_state")
        },
    )


def _read_group(group: Element) -> Group:
    chains = tuple((chain.get("base_link", ""), chain.get("tip_link", "")) for chain in children(group, "chain"))
    names = (tuple(member.get("name", "") for member in children(group, tag)) for tag in ("joint", "link", "group"))
    return Group(chains, *names)


def _read_state(state: Element) -> dict[str, float]:
    positions = {}
    for joint in children(state, "joint"):
        try:
            values = [float(word) for word in joint.get("value", "").split()]
        except ValueError:
            values = []
        if not values or not all(map(math.isfinite, values)):
            raise InputError(f"state {state.get('name')!r}: the value of joint {joint.get('name')!r} is no number")
        if len(values) == 1:  # more belong to a floating joint
            positions[joint.get("name", "")] = values[0]
    return positions
