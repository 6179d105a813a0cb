"""IK requests and results as messages."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from robokit_msgs.msg import Chain, IKProblem, IKSolution
from robokit_msgs.srv import ForwardKinematics

from robokit_ros.errors import InputError
from robokit_ros.ik.collisions import no_pairs
from robokit_ros.ik.goals.arguments import FreeAxes, free_axes_by_tip
from robokit_ros.ik.result import IKResult
from robokit_ros.inputs import as_floats
from robokit_ros.requests.ik import ChainKey, ForwardReply, ForwardRequest, IKReply, IKRequest
from robokit_ros.requests.records import Outcome, copied
from robokit_ros.ros.convert.common import Codec, fill_convergence, flat, read_convergence, request_fields, with_outcome


def chain_message(
    base: str,
    tips: Sequence[str],
    tool: Any,
    free_axes: FreeAxes,
    locked: Mapping[str, float] | None,
    free_base: str | None,
    group: str = "",
) -> Chain:
    if isinstance(free_axes, Mapping) and not tips:
        raise InputError("free_axes by tip needs tips")
    chain = Chain(base=base, tips=list(tips), locked_names=list(locked or {}), free_base=free_base or "", group=group)
    chain.tools, chain.locked_values = (
        flat(as_floats(() if tool is None else tool, "tool")),
        flat(list((locked or {}).values())),
    )
    chain.free_axes = [" ".join(axes) for axes in free_axes_by_tip(tips or [""], free_axes)] if free_axes else []
    return chain


def _decode(message: IKProblem) -> IKRequest:
    return copied(IKRequest, message, chain=ChainKey.of(message.chain), **request_fields(message))


def _encode(reply: IKReply | None, outcome: Outcome, request: IKProblem) -> IKSolution:
    return with_outcome(IKSolution() if reply is None else _solution_message(reply), outcome, request)


def _decode_forward(message: Any) -> ForwardRequest:
    return copied(ForwardRequest, message, chain=ChainKey.of(message.chain))


def _encode_forward(reply: ForwardReply | None, outcome: Outcome, request: Any) -> Any:
    message = ForwardKinematics.Response()
    if reply is not None:
        message.joint_names, message.tip_poses = reply.joint_names, flat(reply.tip_poses)
    return with_outcome(message, outcome)


IK_CODEC, FORWARD_CODEC = Codec(_decode, _encode), Codec(_decode_forward, _encode_forward)


def _solution_message(reply: IKReply) -> IKSolution:
    message, result = IKSolution(), reply.result
    message.joint_names, message.positions = result.joint_names, flat(result.positions)
    message.success, message.out_of_reach = result.success.tolist(), result.out_of_reach.tolist()
    message.position_error, message.orientation_error = flat(result.position_error), flat(result.orientation_error)
    message.at_limit, message.tip_poses = flat(result.at_limit, "B"), flat(reply.tip_poses)
    message.collision_checked, message.colliding = result.collision_checked, reply.colliding
    if result.base_poses is not None:
        message.base_poses = flat(result.base_poses)
    if reply.quality:
        message.limit_margin, message.manipulability = map(flat, reply.quality)
    fill_convergence(message.convergence, reply.summaries)
    return message


def read_solution(message: IKSolution, rows_per_problem: int | None) -> IKResult:
    """Its `limit_margin` and `manipulability` are None unless `with_quality` was set."""
    count = len(message.success)
    rows = (count,) if rows_per_problem is None else (count // rows_per_problem, rows_per_problem)

    def shaped(name: str, *shape: int, dtype: type = float) -> Any:
        values = getattr(message, name)
        return np.array(values, dtype).reshape(*rows, *shape) if len(values) else None

    colliding = no_pairs(count)
    for row, pair in enumerate(zip(message.colliding[::2], message.colliding[1::2], strict=True)):
        colliding[row] = pair if any(pair) else ()
    return IKResult.from_fields(
        message.joint_names,
        read_convergence(message.convergence, message.outcome.solve_time).reshaped(rows),
        shaped("positions", -1),
        shaped("out_of_reach"),
        collision_checked=message.collision_checked,
        colliding=colliding.reshape(rows),
        position_error=shaped("position_error"),
        orientation_error=shaped("orientation_error"),
        at_limit=shaped("at_limit", -1, dtype=bool),
        tip_poses=shaped("tip_poses", -1, 7),
        base_poses=shaped("base_poses", -1),
        limit_margin=shaped("limit_margin"),
        manipulability=shaped("manipulability"),
    )
