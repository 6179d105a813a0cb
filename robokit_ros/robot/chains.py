"""Flattens the paths from a base to its tips into segments that each turn about or slide along z."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from robokit_ros.errors import InputError, unknown_name
from robokit_ros.lie import se3, so3
from robokit_ros.lie.space import Numbers
from robokit_ros.robot.model import Robot
from robokit_ros.robot.urdf import Joint

REVOLUTE, PRISMATIC, FIXED = range(3)
TURN = 2.0 * math.pi


@dataclass(frozen=True)
class Segment:
    """A fixed transform, then a motion about or along z by `multiplier·q[variable] + offset`."""

    origin: Numbers
    kind: int
    variable: str = ""
    multiplier: float = 1.0
    offset: float = 0.0


@dataclass
class Variable:
    """An independent joint, within the limits of the joints on the chains that follow it."""

    lower: float
    upper: float
    hard_lower: float  # the robot may rest between these and the limits, but is never sent there
    hard_upper: float
    velocity: float
    is_angle: bool
    is_periodic: bool  # a full turn leaves every link where it was
    defect: str = ""  # why it can be evaluated but not solved for

    @property
    def sampled_range(self) -> tuple[float, float]:
        span = TURN if self.is_angle else 2.0
        if self.upper - self.lower <= span or (not self.is_periodic and self.upper - self.lower < 1e3):
            return self.lower, self.upper
        start = min(max(-span / 2, self.lower), self.upper - span)
        return start, start + span


@dataclass
class Chains:
    """One list of segments per tip, each ending with the tip's own."""

    segments: list[list[Segment]] = field(default_factory=list)
    variables: dict[str, Variable] = field(default_factory=dict)

    def independent_tips(self) -> list[list[int]]:
        """The tips, grouped so that groups share no joint that can move."""
        groups: list[tuple[list[int], set[str]]] = []
        for tip, chain in enumerate(self.segments):
            tips, names = [tip], {s.variable for s in chain[:-1] if self._can_move(s.variable)}
            for other in [group for group in groups if group[1] & names]:
                groups.remove(other)
                tips, names = other[0] + tips, other[1] | names
            groups.append((sorted(tips), names))
        return [tips for tips, _ in groups]

    def _can_move(self, name: str) -> bool:
        return self.variables[name].lower < self.variables[name].upper

    def subset(self, tips: Sequence[int]) -> "Chains":
        segments = [self.segments[tip] for tip in tips]
        used = {segment.variable for chain in segments for segment in chain}
        return Chains(segments, {name: variable for name, variable in self.variables.items() if name in used})

    def reach(self, tip: int) -> tuple[Numbers, float]:
        """A ball, as centre and radius, that the tip cannot leave."""
        chain = self.segments[tip]
        radius = sum(math.hypot(*segment.origin[:3]) for segment in chain[1:])
        for segment in chain:
            if segment.kind == PRISMATIC:
                variable = self.variables[segment.variable]
                radius += max(abs(segment.multiplier * q + segment.offset) for q in (variable.lower, variable.upper))
        return chain[0].origin[:3], radius


def build_chains(
    robot: Robot, base: str, tools: Mapping[str, Numbers], locked: Mapping[str, float], base_joints: Sequence[Joint]
) -> Chains:
    """`tools` maps each tip to its tool point. `base_joints` move the base itself."""
    chains = Chains()
    for tip, tool in tools.items():
        pending, chain = se3.IDENTITY, []
        for joint, is_forward in [*((joint, True) for joint in base_joints), *robot.path(base, tip)]:
            if joint.defect:
                raise InputError(joint.defect)
            if joint not in base_joints:
                robot.joint(joint.name)  # refuses a name that two joints share
            if is_forward:
                pending = se3.compose(pending, joint.origin)
            if joint.kind != "fixed":
                name, multiplier, offset = _add_variable(chains, robot, joint)
                alignment, sign = _z_onto(joint.axis), 1.0 if is_forward else -1.0
                kind = PRISMATIC if joint.kind == "prismatic" else REVOLUTE
                origin = se3.normalize(se3.compose(pending, alignment))
                chain.append(Segment(origin, kind, name, sign * multiplier, sign * offset))
                pending = se3.inverse(alignment)
            if not is_forward:
                pending = se3.compose(pending, se3.inverse(joint.origin))
        chains.segments.append([*chain, Segment(se3.normalize(se3.compose(pending, tool)), FIXED)])
    for name, value in locked.items():
        _lock(chains, robot, name, value)
    return chains


def _z_onto(axis: Numbers) -> Numbers:
    x, y, z = axis
    if z >= 0:
        return (0.0, 0.0, 0.0, *so3.normalize((-y, x, 0.0, 1.0 + z)))
    return se3.compose(_z_onto((-x, -y, -z)), (0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0))


def _follow_mimics(robot: Robot, joint: Joint) -> tuple[Joint, float, float]:
    """The independent joint that moves this one, with the multiplier and offset that lead from it."""
    multiplier, offset, followed = 1.0, 0.0, [joint.name]
    while joint.mimic and robot.has_joint(joint.mimic.joint):
        if joint.mimic.joint in followed:
            raise InputError(f"mimic joints form a cycle: {', '.join(followed)}")
        multiplier, offset = multiplier * joint.mimic.multiplier, offset + multiplier * joint.mimic.offset
        joint = robot.joint(joint.mimic.joint)
        followed.append(joint.name)
        if joint.defect or joint.kind == "fixed":
            raise InputError(joint.defect or f"joint {followed[0]!r} mimics the fixed joint {joint.name!r}")
    return joint, multiplier, offset


def _add_variable(chains: Chains, robot: Robot, joint: Joint) -> tuple[str, float, float]:
    source, multiplier, offset = _follow_mimics(robot, joint)
    if source.name not in chains.variables:
        is_angle = source.kind != "prismatic"
        variable = Variable(
            source.lower, source.upper, source.hard_lower, source.hard_upper, source.velocity, is_angle, is_angle
        )
        if source.mimic:
            variable.defect = f"joint {source.name!r} mimics the unknown joint {source.mimic.joint!r}; mend or lock it"
        chains.variables[source.name] = variable
    if joint is not source and multiplier != 0:
        _limit_by_follower(chains.variables[source.name], joint, multiplier, offset)
    return source.name, multiplier, offset


def _limit_by_follower(variable: Variable, follower: Joint, multiplier: float, offset: float) -> None:
    lower, upper = sorted((limit - offset) / multiplier + 0.0 for limit in (follower.lower, follower.upper))
    lower, upper = max(variable.lower, lower), min(variable.upper, upper)
    if lower < upper:  # ROS never checks a mimic's limits, so those that leave no range are a slip in the URDF
        variable.lower, variable.upper = lower, upper
    variable.velocity = min(variable.velocity, follower.velocity / abs(multiplier))
    variable.is_periodic &= follower.kind != "prismatic" and multiplier == round(multiplier)


def _lock(chains: Chains, robot: Robot, name: str, value: float) -> None:
    """A joint off the chains is only checked here. It matters for collisions."""
    others = {j.name: j for j in robot.joints if j.kind != "fixed" and not j.defect and not j.mimic}
    if name not in chains.variables and name not in others:
        raise InputError(f"cannot lock {unknown_name('joint', name, others | chains.variables)}")
    variable = chains.variables.get(name) or others[name]
    lowest, highest = variable.hard_lower, variable.hard_upper
    if not lowest <= value <= highest or not math.isfinite(value):
        raise InputError(f"joint {name!r} cannot be locked at {value}: its limits are [{lowest}, {highest}]")
    if isinstance(variable, Variable):
        variable.lower = variable.upper = variable.hard_lower = variable.hard_upper = value
