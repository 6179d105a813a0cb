"""Answers pose-graph requests."""

import functools
from collections.abc import Hashable, Sequence
from typing import Any

from robokit_msgs.msg import GraphSolution, PoseGraphSolution

from robokit_ros.optimizers.watch import Watch
from robokit_ros.pose_graph.options import GraphOptions
from robokit_ros.pose_graph.result import GraphResult
from robokit_ros.pose_graph.solve import solve_graphs
from robokit_ros.requests.fields import option_changes
from robokit_ros.requests.graphs import read_graphs
from robokit_ros.ros.convert.common import fill_convergence
from robokit_ros.ros.convert.graphs import fill_solution
from robokit_ros.ros.handlers.limits import check_graphs
from robokit_ros.ros.runtime.jobs import Job
from robokit_ros.ros.runtime.resources import Resources
from robokit_ros.ros.runtime.scheduler import WorkQueue
from robokit_ros.ros.streams.visualization import Visualizer

_MERGED_BYTES = 1 << 18  # of a request and its reply; a larger one gains nothing from company


def request_options(resources: Resources, request: Any) -> GraphOptions:
    return resources.setup.settings.graph.updated(option_changes(GraphOptions, request.options))


def job_options(resources: Resources, job: Job) -> GraphOptions:
    options = request_options(resources, job.request)
    return options.updated({"time_limit": job.time_limit(options.time_limit)}) if job.deadline else options


class GraphHandler:
    kind = "pose graph"

    def __init__(self, resources: Resources, visualizer: Visualizer) -> None:
        self._resources, self._visualizer = resources, visualizer

    def refusal(self, request: Any) -> PoseGraphSolution:
        return PoseGraphSolution()

    def route(self, request: Any, size: int) -> tuple[WorkQueue, Hashable]:
        options = request_options(self._resources, request)
        reply_size = check_graphs(self._resources.startup, request.graphs, options)
        can_merge = size + reply_size <= _MERGED_BYTES and not options.time_limit
        return self._resources.bulk_queue, tuple((o.name, o.value) for o in request.options) if can_merge else None

    def run(self, jobs: Sequence[Job]) -> list[PoseGraphSolution]:
        graphs = [graph for job in jobs for graph in read_graphs(job.request)]
        options = job_options(self._resources, jobs[0])
        watch = Watch(options.time_limit, jobs[0].cancel)
        results, replies = iter(solve_graphs(graphs, options, jobs[0].cancel, jobs[0].progress)), []
        for job in jobs:
            own, reply = [next(results) for _ in job.request.graphs], PoseGraphSolution()
            reply.graphs = [GraphSolution() for _ in own]
            summaries = [
                fill_solution(*parts, watch) for parts in zip(reply.graphs, own, job.request.graphs, strict=True)
            ]
            fill_convergence(reply.convergence, summaries)
            job.afterwards.append(functools.partial(self._follow_up, job.request, own))
            replies.append(reply)
        return replies

    def _follow_up(self, request: Any, results: list[GraphResult]) -> None:
        self._visualizer.show(results[-1], request.header.frame_id)
        has_failed = not all(result.summary.converged for result in results)
        if self._resources.wants_recording(has_failed, max(result.summary.solve_time for result in results)):
            self._resources.record("graph", request, results[0].options)
