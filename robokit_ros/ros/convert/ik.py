"""IK requests and results as messages."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from robokit_msgs.msg import Chain, IKSolution

from robokit_ros.errors import InputError
from robokit_ros.ik.goals.arguments import FreeAxes, free_axes_by_tip
from robokit_ros.ik.result import IKResult
from robokit_ros.inputs import as_floats
from robokit_ros.lanes.jit import Array
from robokit_ros.optimizers.summary import Summary
from robokit_ros.ros.convert.common import fill_convergence, flat, read_convergence


def chain_message(
    base: str,
    tips: Sequence[str],
    tool: Any,
    free_axes: FreeAxes,
    locked: Mapping[str, float] | None,
    free_base: str | None,
) -> Chain:
    if isinstance(free_axes, Mapping) and not tips:
        raise InputError("free_axes by tip needs tips")
    chain = Chain(base=base, tips=list(tips), locked_names=list(locked or {}), free_base=free_base or "")
    chain.tools, chain.locked_values = (
        flat(as_floats(() if tool is None else tool, "tool")),
        flat(list((locked or {}).values())),
    )
    chain.free_axes = [" ".join(axes) for axes in free_axes_by_tip(tips or [""], free_axes)] if free_axes else []
    return chain


def solution_message(result: IKResult, with_quality: bool) -> IKSolution:
    message = IKSolution()
    message.joint_names, message.positions = result.joint_names, flat(result.positions)
    message.success, message.out_of_reach = result.success.tolist(), result.out_of_reach.tolist()
    message.position_error, message.orientation_error = flat(result.position_error), flat(result.orientation_error)
    message.at_limit, message.tip_poses = flat(result.at_limit, "B"), flat(result.tip_poses)
    if result.base_poses is not None:
        message.base_poses = flat(result.base_poses)
    if with_quality:
        message.limit_margin, message.manipulability = flat(result.limit_margin), flat(result.manipulability)
    fill_convergence(message.convergence, [result.summary])
    return message


@dataclass(frozen=True)
class RemoteIKResult:
    """The fields of `IKResult`, from a node. The last two are None unless `with_quality` was set."""

    joint_names: tuple[str, ...]
    summary: Summary
    positions: Array
    success: Array
    position_error: Array
    orientation_error: Array
    out_of_reach: Array
    at_limit: Array
    tip_poses: Array
    base_poses: Array
    limit_margin: Array
    manipulability: Array


def read_solution(message: IKSolution, rows_per_problem: int | None) -> RemoteIKResult:
    count = len(message.success)
    rows = (count,) if rows_per_problem is None else (count // rows_per_problem, rows_per_problem)

    def shaped(name: str, *shape: int, dtype: type = float) -> Array:
        values = getattr(message, name)
        return np.array(values, dtype).reshape(*rows, *shape) if len(values) else None

    return RemoteIKResult(
        tuple(message.joint_names),
        read_convergence(message.convergence, message.outcome.solve_time).reshaped(rows),
        shaped("positions", -1),
        shaped("success", dtype=bool),
        shaped("position_error"),
        shaped("orientation_error"),
        shaped("out_of_reach", dtype=bool),
        shaped("at_limit", -1, dtype=bool),
        shaped("tip_poses", -1, 7),
        shaped("base_poses", -1),
        shaped("limit_margin"),
        shaped("manipulability"),
    )
