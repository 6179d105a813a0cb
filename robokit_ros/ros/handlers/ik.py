"""Answers IK and forward-kinematics requests."""

import dataclasses
import functools
import time
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from robokit_ros.errors import InputError
from robokit_ros.ik.options import IKOptions
from robokit_ros.ik.result import IKResult, concatenate
from robokit_ros.ik.solver import IKSolver
from robokit_ros.lanes.jit import Array
from robokit_ros.lie.groups import SE3
from robokit_ros.requests.fields import option_changes
from robokit_ros.requests.ik import (
    ANY,
    DISTINCT,
    SEQUENCE,
    ForwardReply,
    ForwardRequest,
    IKReply,
    IKRequest,
    joint_values,
    names_other_joints,
    read_targets,
    solve_ik,
)
from robokit_ros.requests.recording import RobotRecord
from robokit_ros.ros.handlers.limits import check_forward_reply, check_ik_reply, check_rows
from robokit_ros.ros.runtime.jobs import Job, TooLong
from robokit_ros.ros.runtime.resources import Resources, Setup
from robokit_ros.ros.runtime.scheduler import WorkQueue

_QUICK_TARGETS = 64
_SEARCH_COST, _SOLUTION_COST = 16, 4  # in plain targets: of one in another mode, and of each distinct solution
_QUICK_SECONDS = 0.05  # work that looked small but takes longer starts again on the bulk queue
_QUICK_BYTES = 1 << 16
_UNTRACED = IKOptions()
_TARGETS_PER_FEEDBACK = 20_000


def _is_plain(request: IKRequest) -> bool:
    return request.mode == ANY and not len(request.posture)


def _solutions_per_target(request: IKRequest) -> int:
    return request.count if request.mode == DISTINCT else 1


class IKHandler:
    kind = "ik"

    def __init__(self, resources: Resources) -> None:
        self._resources = resources

    def refusal(self, request: IKRequest) -> None:
        return None

    def route(self, request: IKRequest, size: int) -> tuple[WorkQueue, Hashable]:
        resources, poses = self._resources, len(request.targets) // 7
        changes = option_changes(IKOptions, request)
        check_rows(resources.startup, poses * _solutions_per_target(request))
        cost = 1 if _is_plain(request) else max(_SEARCH_COST, _SOLUTION_COST * _solutions_per_target(request))
        if poses * cost > _QUICK_TARGETS:
            return resources.bulk_queue, None
        chain = request.chain  # as it was sent, since the defaults may change while the request waits
        time_limit = changes.get("time_limit", resources.setup.settings.ik.time_limit)
        can_merge = _is_plain(request) and not (chain.free_base or len(request.base_seeds) or time_limit)
        return resources.quick_queue, (chain, tuple(changes.items()), len(request.seeds) > 0) if can_merge else None

    def run(self, jobs: Sequence[Job]) -> list[IKReply]:
        setup, first = self._resources.setup, jobs[0].request
        solver, changes = setup.solver(setup.chain_key(first.chain)), option_changes(IKOptions, first)
        options = solver.options.updated(changes) if changes.get("trace", solver.options.trace) else _UNTRACED
        targets = [self._targets_in_base(setup, solver, job.request) for job in jobs]
        scene, measured = self._resources.scene, self._resources.measured(solver.held_names)
        for job, own in zip(jobs, targets, strict=True):
            check_ik_reply(self._resources.startup, solver, len(own) * _solutions_per_target(job.request), options)
            self._seed_from_joint_states(setup, solver, job.request)
            job.request.measured_names, job.request.measured_positions = [*measured], [*measured.values()]
        if len(jobs) == 1:
            results = [self._solve(solver, jobs[0], targets[0], changes | {"scene": scene})]
        else:
            results = list(
                self._solve_merged(solver, jobs, targets, changes | {"scene": scene, "joint_state": measured})
            )
        for job, own, result in zip(jobs, targets, results, strict=True):
            job.afterwards.append(functools.partial(self._record, setup, job, own, result, changes))
        return [IKReply.of(result, job.request.with_quality) for job, result in zip(jobs, results, strict=True)]

    def _targets_in_base(self, setup: Setup, solver: IKSolver, request: IKRequest) -> Array:
        targets = read_targets(request, len(solver.tips))
        if solver.free_base:
            return targets
        frame = self._resources.frames.pose_in_base(
            setup.robot, solver.base, request.frame, request.stamp, setup.settings.node
        )
        with np.errstate(all="ignore"):
            return targets if frame is None else SE3.compose(frame, targets)

    def _seed_from_joint_states(self, setup: Setup, solver: IKSolver, request: IKRequest) -> None:
        """The seed goes into the request, so that a recording holds it. A posture is a seed too."""
        options = setup.settings.node
        if options.seed_from_joint_states and not (len(request.seeds) or len(request.posture)):
            measured = self._resources.joint_states.fresh(solver.joint_names, options.joint_state_timeout)
            if not (is_unknown := np.isnan(measured)).all():
                request.joint_names = solver.joint_names
                request.seeds = np.where(is_unknown, solver.default_seed, measured)

    def _within_time(self, solver: IKSolver, job: Job, changes: dict[str, Any], solve: Any) -> IKResult:
        """Call `solve` with the options that hold the job to its deadline and its queue's patience."""
        limit = job.time_limit(changes.get("time_limit", solver.options.time_limit))
        if job.queue is not self._resources.quick_queue or 0 < limit <= _QUICK_SECONDS:
            return solve(**changes | {"time_limit": limit}, cancel=job.cancel)
        result = solve(**changes | {"time_limit": _QUICK_SECONDS}, cancel=job.cancel)
        if result.solve_time >= _QUICK_SECONDS and not (_is_plain(job.request) and result.success.all()):
            raise TooLong
        return result

    def _solve(self, solver: IKSolver, job: Job, targets: Array, changes: dict[str, Any]) -> IKResult:
        def solve(part: slice) -> IKResult:
            work = functools.partial(solve_ik, solver, job.request, targets, part)
            return self._within_time(solver, job, changes, work).flat()

        if job.progress is None:
            return solve(slice(None))
        length = max(1, job.request.count) if job.request.mode == SEQUENCE else 1
        parts, size = [], max(1, _TARGETS_PER_FEEDBACK // length)
        for first in range(0, max(1, len(targets) // length), size):
            job.progress(first * length, len(targets))
            parts.append(solve(slice(first, first + size)))
        return concatenate(parts)

    def _solve_merged(
        self, solver: IKSolver, jobs: Sequence[Job], targets: list[Array], changes: dict[str, Any]
    ) -> Iterator[IKResult]:
        if solver.held_names and any(names_other_joints(solver, job.request) for job in jobs):
            raise InputError("each is solved alone, since its seed places other joints")
        given = [joint_values(solver, job.request.joint_names, job.request.seeds, "seeds") for job in jobs]
        seeds, seeded = None, [rows for rows in given if rows is not None]
        if seeded:  # if joint states came for only some, this raises, and each is solved alone
            shapes = [(len(own), len(solver.lower)) for own in targets]
            seeds = np.vstack([np.broadcast_to(rows, shape) for rows, shape in zip(seeded, shapes, strict=True)])
        work = functools.partial(solver.solve, np.concatenate(targets), seeds)
        result, end = self._within_time(solver, jobs[0], changes, work), 0
        for own in targets:
            rows, end = slice(end, end + len(own)), end + len(own)
            yield dataclasses.replace(
                result, table=result.table[rows], traces=None if result.traces is None else result.traces[rows]
            )

    def _record(self, setup: Setup, job: Job, targets: Array, result: IKResult, changes: dict[str, Any]) -> None:
        if self._resources.wants_recording(not result.success.all(), time.perf_counter() - (job.started or 0.0)):
            problem = dataclasses.replace(
                job.request, chain=setup.chain_key(job.request.chain), targets=targets.ravel()
            )
            options = result.solver.options.updated(changes | {"collisions": result.collision_checked})
            if job.has_own_deadline:
                options = options.updated({"time_limit": min(job.deadline, options.time_limit or job.deadline)})
            robot = RobotRecord.of(setup.description.urdf, setup.description.srdf, result)
            self._resources.record("ik", problem, options, robot)


class ForwardHandler:
    kind = "forward kinematics"

    def __init__(self, resources: Resources) -> None:
        self._resources = resources

    def refusal(self, request: ForwardRequest) -> None:
        return None

    def route(self, request: ForwardRequest, size: int) -> tuple[WorkQueue, Hashable]:
        return self._resources.quick_queue if size <= _QUICK_BYTES else self._resources.bulk_queue, None

    def run(self, jobs: Sequence[Job]) -> list[ForwardReply]:
        setup, request = self._resources.setup, jobs[0].request
        solver = setup.solver(setup.chain_key(request.chain))
        positions = joint_values(solver, request.joint_names, request.positions, "positions")
        if solver.free_base or positions is None or not np.isfinite(positions).all():
            raise InputError("positions must be finite and not empty, and the base must not be free")
        check_forward_reply(self._resources.startup, solver, len(positions))
        return [ForwardReply(solver.joint_names, solver.forward(positions))]
