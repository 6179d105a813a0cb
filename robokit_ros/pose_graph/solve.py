"""Solves pose graphs, any number at once."""

import contextlib
import dataclasses
import threading
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from robokit_ros.backends.base import Backend
from robokit_ros.backends.options import BackendOptions
from robokit_ros.backends.registry import select_float64_backend
from robokit_ros.errors import InputError
from robokit_ros.lanes.jit import Array
from robokit_ros.lanes.threads import share_work
from robokit_ros.optimizers.driver import check_dense_size
from robokit_ros.optimizers.losses import CAUCHY, LOSSES
from robokit_ros.optimizers.status import Status
from robokit_ros.optimizers.summary import Summary
from robokit_ros.optimizers.watch import Interrupted, Progress, Watch
from robokit_ros.pose_graph.model.contents import GraphData
from robokit_ros.pose_graph.model.layout import Layout
from robokit_ros.pose_graph.options import GraphOptions
from robokit_ros.pose_graph.result import GraphResult
from robokit_ros.pose_graph.robust.gnc import GraduatedSolve
from robokit_ros.pose_graph.solver.cost import EdgeCosts, outlier_thresholds
from robokit_ros.pose_graph.solver.gauge import Gauge
from robokit_ros.pose_graph.solver.problem import GraphProblem, unmoved_summary
from robokit_ros.pose_graph.solver.system import BlockSystem
from robokit_ros.pose_graph.start.choice import choose_start, given_poses
from robokit_ros.pose_graph.start.restarts import other_starts, was_hard

DEFAULT_OPTIONS = GraphOptions()
_GPU_GRAPHS = 512  # graphs from which `auto` prefers a GPU
_CPU_BATCH_POSES = 2048  # a larger batch would leave the cache
_GPU_BATCH_POSES = 256 * _CPU_BATCH_POSES
_DENSE_BLOCKS = 1 << 21  # in the dense matrices of a batch


def optimize_graphs(
    graphs: Sequence[GraphData],
    *,
    cancel: threading.Event | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> list[GraphResult]:
    """Solve graphs of any sizes and kinds as a batch. Keywords are `GraphOptions`."""
    check_graphs(graphs)
    return solve_graphs(graphs, DEFAULT_OPTIONS.updated(options), cancel, progress)


def check_graphs(graphs: Any) -> None:
    if not isinstance(graphs, Sequence) or not all(isinstance(graph, GraphData) for graph in graphs):
        raise InputError("graphs must be a list of PoseGraph; `PoseGraph.load` reads a file")


def solve_graphs(
    graphs: Sequence[GraphData],
    options: GraphOptions,
    cancel: threading.Event | None = None,
    progress: Progress | None = None,
) -> list[GraphResult]:
    watch = Watch(options.time_limit, cancel, progress)
    backend = select_float64_backend(options, graphs[0].tensor_sample if graphs else None, len(graphs) >= _GPU_GRAPHS)
    batches = _batches(graphs, options, backend)
    # Batches side by side keep the cores busier than the kernels of one can. Large ones would multiply the memory.
    are_small = len(batches) >= 2 * backend.threads and all(len(graph.keys) < _CPU_BATCH_POSES for graph in graphs)
    threads = backend.threads if backend.device == "cpu" and are_small else 1
    if threads > 1:
        backend = select_float64_backend(BackendOptions(backend.name, "cpu", threads=1))
    results: dict[int, GraphResult] = {}
    unclaimed = iter(batches)

    def solve_batches() -> None:
        try:
            for members in unclaimed:
                batch = [graphs[index] for index in members]
                solved = _solve_batch(_block_system(batch, backend), options, watch)
                results.update(zip(members, _results(batch, solved, options, backend), strict=True))
                for place in np.flatnonzero(was_hard(solved.summary, options)).tolist():
                    with contextlib.suppress(Interrupted):
                        results[members[place]] = _best_of_restarts(results[members[place]], backend, watch)
        except InputError as error:
            raise error if len(graphs) == 1 else _name_bad_graph(graphs, members, error) from None
        finally:
            batches.clear()  # after an error or Ctrl-C, the other threads stop too

    with backend.solving(), watch:
        share_work(solve_batches, threads)
    return [results[index] for index in range(len(graphs))]


def _name_bad_graph(graphs: Sequence[GraphData], members: list[int], error: InputError) -> InputError:
    for index in members:
        try:
            Layout([graphs[index]])
        except InputError as own:
            return InputError(f"graph {index}: {own}")
    return error


def _batches(graphs: Sequence[GraphData], options: GraphOptions, backend: Backend) -> list[list[int]]:
    """Graphs of one kind whose sizes are within a factor of two, since a batch is padded to its largest."""
    alike: dict[Any, list[int]] = {}
    unknowns = 0
    for index, graph in enumerate(graphs):
        count, is_alone = len(graph.keys), options.robust == "gnc" or not len(graph.edges.kinds)
        alike.setdefault((graph.planar, count.bit_length(), index if is_alone else None), []).append(index)
        unknowns = max(unknowns, count * graph.group.tangent_size)
    check_dense_size(options, unknowns, 1, is_sparse=True)
    is_dense = options.optimizer == "bfgs" or options.linear_solver == "torch_cholesky"
    batches = []
    poses = _CPU_BATCH_POSES if backend.device == "cpu" else _GPU_BATCH_POSES
    for (_, bits, _), members in alike.items():
        widest = 2**bits
        size = max(1, min(poses // widest, _DENSE_BLOCKS // widest**2) if is_dense else poses // widest)
        batches += [members[first : first + size] for first in range(0, len(members), size)]
    return batches


def _block_system(graphs: Sequence[GraphData], backend: Backend) -> BlockSystem:
    """A graph that is solved alone keeps its analysis until it changes."""
    if len(graphs) > 1:
        return BlockSystem(Layout(graphs), backend)
    derived = graphs[0].derived
    if "system" not in derived or derived["system"].backend is not backend:
        derived["system"] = BlockSystem(Layout(graphs), backend)
    return derived["system"]


class _SolvedBatch(NamedTuple):
    layout: Layout
    poses: Array
    summary: Summary
    chi2: Array
    is_outlier: Array
    is_given: Array  # per graph, whether it started from its guesses


@np.errstate(all="ignore")
def _solve_batch(system: BlockSystem, options: GraphOptions, watch: Watch) -> _SolvedBatch:
    backend = system.backend
    layout, edges = system.layout, EdgeCosts(system.layout, backend)
    thresholds = np.full(len(layout.kinds), np.inf)
    if options.robust != "none":
        thresholds = outlier_thresholds(layout, options.inlier_probability)
        edges.set_loss(LOSSES.get(options.robust, CAUCHY), thresholds)  # GNC compares its starts by Cauchy's

    is_outlier = None
    if system.unknown_count == 0:
        poses, is_given = given_poses(system), np.ones(system.graph_count, bool)
        summary = unmoved_summary(system, edges, poses, options, watch, Status.CONVERGED_GRADIENT)
    else:
        poses, is_given, given_costs, is_confirmed = choose_start(system, edges, options, watch)
        if options.robust == "gnc":
            solve = GraduatedSolve(system, edges, thresholds, poses, options, watch)
            initial_cost = solve.truncated_cost(poses if np.isnan(given_costs[0]) else given_poses(system))
            summary = dataclasses.replace(solve.run(is_confirmed), initial_cost=np.array([initial_cost]))
            poses, is_outlier = solve.poses, solve.is_outlier
            layout = layout.weighted(~is_outlier)  # what lost its edges or priors was anchored
        else:
            summary, poses = _minimize(system, edges, poses, options, watch)
            summary = dataclasses.replace(
                summary, initial_cost=np.where(np.isnan(given_costs), summary.initial_cost, given_costs)
            )

    if layout.is_weak.any() and len((gauge := Gauge(layout)).roots):
        settled, gains = gauge.settled(edges, backend.to_numpy(poses), summary.converged)
        edges.evaluate(poses := backend.asarray(settled))
        summary = dataclasses.replace(summary, final_cost=(summary.final_cost - gains).clip(min=0.0))
    chi2 = backend.to_numpy(edges.chi2s)
    is_outlier = chi2 > thresholds if is_outlier is None else is_outlier
    return _SolvedBatch(layout, poses, summary, chi2, is_outlier, is_given)


def _results(
    graphs: Sequence[GraphData], solved: _SolvedBatch, options: GraphOptions, backend: Backend
) -> Iterator[GraphResult]:
    layout = solved.layout
    poses = backend.to_numpy(solved.poses) if graphs[0].tensor_sample is None else solved.poses
    keys, pose_starts, edge_starts = layout.keys.copy(), layout.pose_starts.tolist(), layout.edge_starts.tolist()
    for index, (graph, summary) in enumerate(zip(graphs, solved.summary, strict=True)):
        own_poses, own_edges = slice(*pose_starts[index : index + 2]), slice(*edge_starts[index : index + 2])
        yield GraphResult(
            keys=keys[own_poses],
            poses=poses[own_poses],
            summary=summary,
            chi2=solved.chi2[own_edges],
            is_outlier=solved.is_outlier[own_edges],
            anchors=keys[own_poses][layout.is_anchor[own_poses]],
            initialization="given" if solved.is_given[index] else "chordal",
            graph=graph.copy(),
            options=options,
        )


def _best_of_restarts(result: GraphResult, backend: Backend, watch: Watch) -> GraphResult:
    starts = other_starts(BlockSystem(Layout([result.graph]), backend), result, watch)
    graphs, options = [*map(result.graph.with_guesses, starts)], result.options.updated({"initialization": "given"})
    for members in _batches(graphs, options, backend):
        batch = [graphs[index] for index in members]
        for other in _results(batch, _solve_batch(_block_system(batch, backend), options, watch), options, backend):
            is_lower = other.summary.final_cost < (1.0 - options.stall_tolerance) * result.summary.final_cost
            if is_lower and other.summary.status not in (Status.DEADLINE, Status.CANCELLED):
                summary = dataclasses.replace(other.summary, initial_cost=result.summary.initial_cost)
                result = dataclasses.replace(result, poses=other.poses, summary=summary, chi2=other.chi2)
    return dataclasses.replace(result, summary=dataclasses.replace(result.summary, solve_time=watch.elapsed))


def _minimize(
    system: BlockSystem, edges: EdgeCosts, poses: Array, options: GraphOptions, watch: Watch
) -> tuple[Summary, Array]:
    try:
        watch.check()
        problem = GraphProblem(system, edges, poses, options, watch)
        return problem.minimize(watch), problem.poses
    except Interrupted as stop:  # before the first step
        return unmoved_summary(system, edges, poses, options, watch, stop.status), poses
