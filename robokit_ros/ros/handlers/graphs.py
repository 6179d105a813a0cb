"""Answers pose-graph requests."""

import functools
from collections.abc import Hashable, Sequence

from robokit_ros.optimizers.watch import Watch
from robokit_ros.pose_graph.options import GraphOptions
from robokit_ros.pose_graph.result import GraphResult
from robokit_ros.pose_graph.solve import solve_graphs
from robokit_ros.requests.fields import option_changes
from robokit_ros.requests.graphs import GraphReply, GraphRequest, make_report, read_graphs
from robokit_ros.requests.records import Request
from robokit_ros.ros.handlers.limits import check_graphs
from robokit_ros.ros.runtime.jobs import Job
from robokit_ros.ros.runtime.resources import Resources
from robokit_ros.ros.runtime.scheduler import WorkQueue
from robokit_ros.ros.streams.visualization import Visualizer

_MERGED_BYTES = 1 << 18  # of a request and its reply; a larger one gains nothing from company


def request_options(resources: Resources, request: Request) -> GraphOptions:
    return resources.setup.settings.graph.updated(option_changes(GraphOptions, request))


def job_options(resources: Resources, job: Job) -> GraphOptions:
    options = request_options(resources, job.request)
    return options.updated({"time_limit": job.time_limit(options.time_limit)}) if job.deadline else options


class GraphHandler:
    kind = "pose graph"

    def __init__(self, resources: Resources, visualizer: Visualizer) -> None:
        self._resources, self._visualizer = resources, visualizer

    def refusal(self, request: GraphRequest) -> None:
        return None

    def route(self, request: GraphRequest, size: int) -> tuple[WorkQueue, Hashable]:
        options = request_options(self._resources, request)
        reply_size = check_graphs(self._resources.startup, request.graphs, options)
        can_merge = size + reply_size <= _MERGED_BYTES and not options.time_limit
        return self._resources.bulk_queue, request.options if can_merge else None

    def run(self, jobs: Sequence[Job]) -> list[GraphReply]:
        graphs = [graph for job in jobs for graph in read_graphs(job.request)]
        options = job_options(self._resources, jobs[0])
        watch = Watch(options.time_limit, jobs[0].cancel)
        results, replies = iter(solve_graphs(graphs, options, jobs[0].cancel, jobs[0].progress)), []
        for job in jobs:
            own = [next(results) for _ in job.request.graphs]
            replies.append(
                GraphReply([make_report(*pair, watch) for pair in zip(own, job.request.graphs, strict=True)])
            )
            job.afterwards.append(functools.partial(self._follow_up, job.request, own))
        return replies

    def _follow_up(self, request: GraphRequest, results: list[GraphResult]) -> None:
        self._visualizer.show(results[-1], request.frame)
        has_failed = not all(result.summary.converged for result in results)
        if self._resources.wants_recording(has_failed, max(result.summary.solve_time for result in results)):
            self._resources.record("graph", request, results[0].options)
