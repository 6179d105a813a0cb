"""Answers operations on live graphs. Updates that wait together are applied one by one and solved once."""

import functools
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from robokit_ros.backends.registry import select_float64_backend
from robokit_ros.errors import InputError, NodeError
from robokit_ros.lanes.preparation import NotPrepared, deferring
from robokit_ros.optimizers.watch import Watch
from robokit_ros.pose_graph.live.graph import Added, Change, LiveGraph
from robokit_ros.pose_graph.model.variables import check_poses
from robokit_ros.pose_graph.options import GraphOptions
from robokit_ros.requests.fields import keys, rows
from robokit_ros.requests.graphs import make_report, read_candidates, read_graph
from robokit_ros.requests.live import LOAD, QUERY, RESET, SAVE, UPDATE, LiveReply, LiveRequest
from robokit_ros.ros.handlers.graphs import job_options, request_options
from robokit_ros.ros.handlers.limits import check_graphs
from robokit_ros.ros.handlers.live_store import LiveStore, checked_name
from robokit_ros.ros.runtime.jobs import Job
from robokit_ros.ros.runtime.resources import Resources
from robokit_ros.ros.runtime.scheduler import WorkQueue
from robokit_ros.ros.streams.correction import Correction
from robokit_ros.ros.streams.visualization import Visualizer


def _wants_solve(request: LiveRequest, graph: LiveGraph) -> bool:
    return request.graph.wants_report or (request.solve and (graph.needs_solve or request.operation != UPDATE))


class LiveHandler:
    kind = "live graph"

    def __init__(self, resources: Resources, visualizer: Visualizer, correction: Correction) -> None:
        self._resources, self._visualizer, self._correction = resources, visualizer, correction
        self.store = LiveStore(resources.state_directory, resources.startup, resources.statistics)

    def refusal(self, request: LiveRequest) -> LiveReply:
        graph = self.store.graphs.get(request.name)
        return LiveReply(last_number=0 if graph is None else graph.last_number)

    def route(self, request: LiveRequest, size: int) -> tuple[WorkQueue, Hashable]:
        checked_name(request.name, "name")
        check_graphs(self._resources.startup, [request.graph], request_options(self._resources, request))
        can_merge = request.operation == UPDATE and not (request.graph.wants_report or len(request.remove_keys))
        return self._resources.live_queue, (request.name, request.options) if can_merge else None

    def run(self, jobs: Sequence[Job]) -> list[Any]:
        name, options = jobs[0].request.name, job_options(self._resources, jobs[0])
        with deferring(False):  # an update that went back to wait would be overtaken by the next
            select_float64_backend(options)  # an update must not apply if its solve cannot start
            outcomes: dict[Job, Any] = {job: job.provisional or self._apply_or_refuse(job.request) for job in jobs}
        applied = [job for job in jobs if not isinstance(outcomes[job], Exception)]
        graph = self.store.graphs.get(name)
        if graph is None or not len(graph) or not applied:
            return list(outcomes.values())

        # After odometry alone there is nothing to solve, and the reply stays as small as the update.
        asking = {job: outcomes[job] for job in applied if job.provisional or _wants_solve(job.request, graph)}
        for job in applied:
            if job.provisional is None:
                self._correction.note_odometry(job.request, graph)
        try:
            if asking:
                self._solve(name, graph, options, asking)
        except NotPrepared as need:
            for job, reply in asking.items():
                reply.is_late, job.provisional, outcomes[job] = True, reply, need
        except Exception as error:
            failure = NodeError(f"the graph holds update {graph.last_number}, but its solve failed: {error}")
            failure.__cause__ = error
            outcomes |= dict.fromkeys(asking, failure)
        self._correction.publish(name, graph)
        return list(outcomes.values())

    def _solve(self, name: str, graph: LiveGraph, options: GraphOptions, replies: dict[Job, LiveReply]) -> None:
        first = next(iter(replies))
        watch = Watch(options.time_limit, first.cancel)
        result = graph.solve(cancel=first.cancel, **vars(options))
        self.store.keep_solution(name)
        for job, reply in replies.items():
            reply.report, reply.is_late = make_report(result, job.request.graph, watch), False
        first.afterwards.append(functools.partial(self._visualizer.show, result, first.request.frame))

    def _apply_or_refuse(self, request: LiveRequest) -> LiveReply | Exception:
        try:
            return self._apply(request)
        except (InputError, OSError) as error:
            return error

    def _apply(self, request: LiveRequest) -> LiveReply:
        name, operation, reply = request.name, request.operation, LiveReply()
        change = Change(read_graph(request.graph), keys(request.remove_keys), keys(request.remove_edges))
        if operation == UPDATE:
            self._check_references(request, change, self.store.to_update(name, request.number, request.graph.planar))
            reply.added = self.store.update(name, request.number, change)
            if request.number == 1:
                self._correction.forget(name)
        elif not change.additions.is_empty or len(change.remove_keys) or len(change.remove_edges):
            raise InputError("only the operation UPDATE can add or remove")
        elif operation == RESET:
            self.store.reset(name)
            self._correction.forget(name)
            return reply
        elif operation == SAVE:
            self._check_references(request, change, self.store.get(name))
            self.store.save(name, request.file)
        elif operation == LOAD:
            if len(request.odometry_pose) or request.graph.wants_report:
                raise InputError("LOAD takes no odometry_pose and gives no report; send a QUERY after it")
            self.store.load(name, request.file)
            self._correction.forget(name)
        elif operation == QUERY:
            self._check_references(request, change, self.store.get(name))
            contents, numbers = self.store.get(name).contents()
            reply.added = Added(*contents.declared_poses, numbers)
        else:
            raise InputError(f"operation {operation} is not one of the message's constants")
        graph = self.store.get(name)
        reply.last_number, reply.waiting_edges = graph.last_number, graph.waiting_edges
        return reply

    def _check_references(self, request: LiveRequest, change: Change, graph: LiveGraph) -> None:
        """Whatever could fail after an update has applied is checked before."""
        wanted = [keys(request.graph.marginal_keys), read_candidates(request.graph).edges.keys.ravel()]
        if request.graph.candidates and request.graph.planar != graph.planar:
            raise InputError("the candidates and the graph must both be planar or both spatial")
        if len(request.odometry_pose):
            pose = rows(request.odometry_pose, "odometry_pose", graph.group.size)
            check_poses(graph.group, pose, lambda _: "odometry_pose")
            if len(pose) != 1:
                raise InputError("odometry_pose must be one pose")
            wanted.append(keys([request.odometry_key]))
        added, removed = set(change.additions.declared_poses[0].tolist()), set(change.remove_keys.tolist())
        for key in np.concatenate(wanted).tolist():
            if key not in added and (key not in graph or key in removed):
                raise InputError(f"there is no pose with key {key}")
