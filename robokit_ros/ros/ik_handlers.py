"""Answers IK and forward-kinematics requests."""

import copy
import dataclasses
import functools
import time
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np
from robokit_msgs.msg import IKSolution
from robokit_msgs.srv import ForwardKinematics

from robokit_ros.errors import InputError
from robokit_ros.ik.options import IKOptions
from robokit_ros.ik.result import IKResult, concatenate
from robokit_ros.ik.solver import IKSolver
from robokit_ros.lanes.jit import Array
from robokit_ros.lie.groups import SE3
from robokit_ros.requests.fields import option_changes
from robokit_ros.requests.ik import ANY, DISTINCT, SEQUENCE, ChainKey, joint_values, read_targets, solve_ik
from robokit_ros.ros.ik_messages import solution_message
from robokit_ros.ros.messages import flat
from robokit_ros.ros.scheduler import Job, WorkQueue
from robokit_ros.ros.workbench import Setup, Workbench

_QUICK_NUMBERS = 64 * 7  # of targets
_QUICK_BYTES = 1 << 16
_QUICK_STEPS = 250_000  # attempts times iterations, which bounds the time of a target that fails
_KERNEL_OPTIONS = ("optimizer", "backend", "device", "dtype")
_TARGETS_PER_FEEDBACK = 20_000


def kernel_key(options: IKOptions, changes: dict[str, Any]) -> tuple[str, ...]:
    return tuple(changes.get(name, getattr(options, name)) for name in _KERNEL_OPTIONS)


class IKHandler:
    kind = "ik"

    def __init__(self, bench: Workbench) -> None:
        self._bench = bench

    def refusal(self, request: Any) -> IKSolution:
        return IKSolution()

    def route(self, request: Any, size: int) -> tuple[WorkQueue, Hashable]:
        bench, setup = self._bench, self._bench.setup
        # The chain as it was sent, since the defaults may change while the request waits.
        chain, options = ChainKey.of(request.chain), setup.settings.ik
        changes = option_changes(IKOptions, request.options)
        rows = len(request.targets) // 7 * (request.count if request.mode == DISTINCT else 1)
        if rows > bench.startup.max_batch:
            raise InputError(f"the request has {rows} rows, over max_batch = {bench.startup.max_batch}")
        is_plain = request.mode == ANY and not len(request.posture)
        steps = changes.get("max_attempts", options.max_attempts) * (
            changes.get("max_iterations") or options.iteration_cap
        )
        is_small = len(request.targets) * (1 if is_plain else 16) <= _QUICK_NUMBERS and steps <= _QUICK_STEPS
        if not (is_small and kernel_key(options, changes) in bench.compiled_for_ik):
            return bench.bulk_queue, None
        time_limit = changes.get("time_limit", options.time_limit)
        can_merge = is_plain and not (chain.free_base or len(request.base_seeds) or time_limit)
        return bench.quick_queue, (chain, tuple(changes.items()), len(request.seeds) > 0) if can_merge else None

    def run(self, jobs: Sequence[Job]) -> list[IKSolution]:
        setup, first = self._bench.setup, jobs[0].request
        solver, changes = setup.solver(setup.chain_key(first.chain)), option_changes(IKOptions, first.options)
        targets = [self._targets_in_base(setup, solver, job.request) for job in jobs]
        if len(jobs) == 1:
            results = [self._solve(solver, jobs[0], targets[0], changes)]
        else:
            results = list(self._solve_merged(solver, jobs, targets, changes))
        self._bench.compiled_for_ik.add(kernel_key(solver.options, changes))
        for job, own, result in zip(jobs, targets, results, strict=True):
            job.afterwards.append(functools.partial(self._record, setup, job, own, result, changes))
        return [solution_message(result, job.request.with_quality) for job, result in zip(jobs, results, strict=True)]

    def _targets_in_base(self, setup: Setup, solver: IKSolver, request: Any) -> Array:
        targets = read_targets(request, len(solver.tips))
        if solver.free_base:
            return targets
        frame = self._bench.frames.pose_in_base(
            setup.robot, solver.base, request.header, setup.settings.node.joint_state_timeout
        )
        with np.errstate(all="ignore"):
            return targets if frame is None else SE3.compose(frame, targets)

    def _solve(self, solver: IKSolver, job: Job, targets: Array, changes: dict[str, Any]) -> IKResult:
        def solve(part: slice) -> IKResult:
            options = dict(changes)
            if job.deadline:
                options["time_limit"] = job.time_limit(changes.get("time_limit", solver.options.time_limit))
            if job.queue is not self._bench.quick_queue:  # watching for a cancel costs more than a quick solve
                options["cancel"] = job.cancel
            return solve_ik(solver, job.request, targets, part, **options).flat()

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
        seeds = None
        if len(jobs[0].request.seeds):
            given: Iterator[Array] = (
                joint_values(solver, job.request.joint_names, job.request.seeds, "seeds") for job in jobs
            )
            seeds = np.vstack(
                [np.broadcast_to(rows, (len(own), len(solver.lower))) for rows, own in zip(given, targets, strict=True)]
            )
        result, end = solver.solve(np.concatenate(targets), seeds, **changes), 0
        for own in targets:
            rows, end = slice(end, end + len(own)), end + len(own)
            yield dataclasses.replace(
                result, table=result.table[rows], traces=None if result.traces is None else result.traces[rows]
            )

    def _record(self, setup: Setup, job: Job, targets: Array, result: IKResult, changes: dict[str, Any]) -> None:
        if self._bench.wants_recording(not result.success.all(), time.perf_counter() - (job.started or 0.0)):
            problem, solver = copy.deepcopy(job.request), result.solver
            problem.chain.base, problem.chain.tips, problem.targets = solver.base, list(solver.tips), flat(targets)
            options = solver.options.updated(changes)
            if job.deadline:
                options = options.updated({"time_limit": min(job.deadline, options.time_limit or job.deadline)})
            self._bench.record("ik", problem, options, setup.urdf)


class ForwardHandler:
    kind = "forward kinematics"

    def __init__(self, bench: Workbench) -> None:
        self._bench = bench

    def refusal(self, request: Any) -> Any:
        return ForwardKinematics.Response()

    def route(self, request: Any, size: int) -> tuple[WorkQueue, Hashable]:
        rows, limit = len(request.positions) // max(1, len(request.joint_names)), self._bench.startup.max_batch
        if rows > limit:
            raise InputError(f"the request has {rows} rows, over max_batch = {limit}")
        return self._bench.quick_queue if size <= _QUICK_BYTES else self._bench.bulk_queue, None

    def run(self, jobs: Sequence[Job]) -> list[Any]:
        setup, request = self._bench.setup, jobs[0].request
        solver = setup.solver(setup.chain_key(request.chain))
        positions = joint_values(solver, request.joint_names, request.positions, "positions")
        if solver.free_base or positions is None or not np.isfinite(positions).all():
            raise InputError("positions must be finite and not empty, and the base must not be free")
        reply = ForwardKinematics.Response()
        reply.joint_names, reply.tip_poses = solver.joint_names, flat(solver.forward(positions))
        return [reply]
