"""A robot as its URDF and SRDF describe it."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from robokit_ros.errors import InputError, unknown_name
from robokit_ros.files import PathLike
from robokit_ros.robot.mesh_files import MeshFiles
from robokit_ros.robot.srdf import Semantics, parse_srdf
from robokit_ros.robot.urdf import XACRO_ADVICE, Collision, Joint, parse_urdf

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Robot:
    name: str
    links: tuple[str, ...] = field(repr=False)
    joints: tuple[Joint, ...] = field(repr=False)
    leftover_xacro: str = field(default="", repr=False)  # a tag that was passed over, as ROS does
    collisions: tuple[Collision, ...] = field(default=(), repr=False)
    semantics: Semantics | None = field(default=None, repr=False)
    meshes: MeshFiles = field(default_factory=MeshFiles, repr=False)
    needs_meshes: bool = field(default=False, repr=False)  # else a missing one only turns collision checks off
    derived: dict[str, Any] = field(default_factory=dict, init=False, repr=False)  # what solvers have worked out

    @classmethod
    def load(cls, path: PathLike, srdf: PathLike | None = None, *, package_dirs: Sequence[PathLike] = ()) -> "Robot":
        """Read a URDF file, and an SRDF if given. Meshes are read when a solver first checks collisions."""
        semantics = None if srdf is None else _read(srdf, parse_srdf)
        return cls(*_read(path, parse_urdf), semantics, MeshFiles.beside(path, package_dirs), srdf is not None)

    @classmethod
    def from_urdf(cls, text: str, srdf: str = "", *, package_dirs: Sequence[PathLike] = ()) -> "Robot":
        """Read documents, such as the values of `robot_description` and `robot_description_semantic`."""
        semantics = parse_srdf(srdf) if srdf else None
        return cls(*parse_urdf(text), semantics, MeshFiles.beside(None, package_dirs), bool(srdf))

    def state(self, name: str, group: str | None = None) -> dict[str, float]:
        """The joint positions of a named state of the SRDF, over all groups that have one by that name."""
        states = self.semantics.states if self.semantics else {}
        parts = [positions for (own, owner), positions in states.items() if own == name and group in (None, owner)]
        if not parts:
            raise InputError(unknown_name("state", name, {own: 0 for own, owner in states if group in (None, owner)}))
        return {joint: position for positions in parts for joint, position in positions.items()}

    def group(self, name: str) -> tuple[str, tuple[str, ...]]:
        """The base and the tips of a group of the SRDF."""
        joints = self._joints_of_group(name, ())
        parents, children = {joint.parent for joint in joints}, {joint.child for joint in joints}
        if all(joint.kind == "fixed" for joint in joints):
            raise InputError(f"group {name!r} has no joint that moves")
        paths = [self._ancestry(link)[::-1] for link in sorted(parents - children)]
        common = [step[0] for step in zip(*paths, strict=False) if all(joint is step[0] for joint in step)]
        tips = dict.fromkeys(joint.child for joint in joints if joint.child not in parents)
        return common[-1].child if common else self.root_of(joints[0].parent), tuple(tips)

    def _joints_of_group(self, name: str, within: tuple[str, ...]) -> list[Joint]:
        groups = self.semantics.groups if self.semantics else {}
        if name not in groups or name in within:
            cause = f"group {name!r} contains itself" if name in within else unknown_name("group", name, groups)
            raise InputError(cause if self.semantics else "a group needs an SRDF")
        group = groups[name]
        joints = [joint for base, tip in group.chains for joint, _ in self.path(base, tip)]
        joints += [self.joint(joint) for joint in group.joints if self.has_joint(joint)]  # not a virtual one
        joints += [joint for link in group.links for joint in self._ancestry(link)[:1]]
        return joints + [joint for inner in group.groups for joint in self._joints_of_group(inner, (*within, name))]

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


def _read(path: PathLike, parse: Callable[[bytes], T]) -> T:
    try:
        return parse(Path(path).read_bytes())
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
