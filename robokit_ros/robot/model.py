"""The kinematic tree of a robot."""

import functools
import os
from dataclasses import dataclass, field
from pathlib import Path

from robokit_ros.errors import InputError, unknown_name
from robokit_ros.robot.urdf import XACRO_ADVICE, Joint, parse_urdf


@dataclass(frozen=True, eq=False)
class Robot:
    name: str
    links: tuple[str, ...] = field(repr=False)
    joints: tuple[Joint, ...] = field(repr=False)
    leftover_xacro: str = field(default="", repr=False)  # a tag that was passed over, as ROS does

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Robot":
        """Read a URDF file. Meshes are not needed."""
        try:
            return cls(*parse_urdf(Path(path).read_bytes()))
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    @classmethod
    def from_urdf(cls, text: str) -> "Robot":
        """Read a URDF document, such as the value of `robot_description`."""
        return cls(*parse_urdf(text))

    def joint(self, name: str) -> Joint:
        matches = self._joints_by_name.get(name, [])
        if not matches:
            raise InputError(unknown_name("joint", name, self._joints_by_name))
        if len(matches) > 1:
            raise InputError(f"joint {name!r} is defined {len(matches)} times")
        return matches[0]

    def has_joint(self, name: str) -> bool:
        return name in self._joints_by_name

    def has_link(self, name: str) -> bool:
        return name in self._parent_joints

    def root_of(self, link: str) -> str:
        ancestry = self._ancestry(link)
        return ancestry[-1].parent if ancestry else link

    def path(self, start: str, end: str) -> list[tuple[Joint, bool]]:
        """The joints from one link to another, each with whether it is crossed from parent to child."""
        up, down = self._ancestry(start), self._ancestry(end)
        if self.root_of(start) != self.root_of(end):
            raise InputError(f"no joints connect link {start!r} to link {end!r}")
        while up and down and up[-1] is down[-1]:
            up.pop()
            down.pop()
        return [(joint, False) for joint in up] + [(joint, True) for joint in reversed(down)]

    def _ancestry(self, link: str) -> list[Joint]:
        if not self.has_link(link):
            hint = f"; <{self.leftover_xacro}> is {XACRO_ADVICE}" if self.leftover_xacro else ""
            raise InputError(unknown_name("link", link, self.links) + hint)
        ancestry, visited = [], {link}
        while joints := self._parent_joints.get(link):
            link = joints[0].parent
            if len(joints) > 1 or link in visited:
                names = ", ".join(repr(joint.name) for joint in joints)
                raise InputError(f"the joints form a cycle at link {joints[0].child!r} (joint {names})")
            visited.add(link)
            ancestry.append(joints[0])
        return ancestry

    @functools.cached_property
    def _joints_by_name(self) -> dict[str, list[Joint]]:
        by_name: dict[str, list[Joint]] = {}
        for joint in self.joints:
            by_name.setdefault(joint.name, []).append(joint)
        return by_name

    @functools.cached_property
    def _parent_joints(self) -> dict[str, list[Joint]]:
        by_link: dict[str, list[Joint]] = {link: [] for link in self.links}
        for joint in self.joints:
            by_link.get(joint.child, []).append(joint)
        return by_link
