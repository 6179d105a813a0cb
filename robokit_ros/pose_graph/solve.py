"""Solves pose graphs, any number at once."""

import dataclasses
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from robokit_ros.backends.base import Backend
from robokit_ros.backends.registry import select_float64_backend
from robokit_ros.errors import InputError
from robokit_ros.lanes.jit import Array
from robokit_ros.lanes.primitives import where
from robokit_ros.optimizers.driver import check_dense_size, describe, minimize
from robokit_ros.optimizers.status import Status
from robokit_ros.optimizers.summary import Summary
from robokit_ros.optimizers.watch import Progress, Watch
from robokit_ros.pose_graph.cost import EdgeCosts, outlier_thresholds
from robokit_ros.pose_graph.data import GraphData
from robokit_ros.pose_graph.factors import LOSSES
from robokit_ros.pose_graph.initialization import chordal_poses
from robokit_ros.pose_graph.layout import Layout
from robokit_ros.pose_graph.linear_solvers import make_solver
from robokit_ros.pose_graph.options import GraphOptions
from robokit_ros.pose_graph.problem import GraphProblem
from robokit_ros.pose_graph.result import GraphResult
from robokit_ros.pose_graph.system import BlockSystem

DEFAULT_OPTIONS = GraphOptions()
_GPU_GRAPHS = 512  # graphs from which `auto` prefers a GPU
_CPU_BATCH_POSES = 8192  # a larger batch would leave the cache


def optimize_graphs(
    graphs: Sequence[GraphData],
    *,
    cancel: threading.Event | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> list[GraphResult]:
    """Solve graphs of any sizes and kinds as a batch. Keywords are `GraphOptions`."""
    return solve_graphs(graphs, DEFAULT_OPTIONS.updated(options), cancel, progress)


def solve_graphs(
    graphs: Sequence[GraphData],
    options: GraphOptions,
    cancel: threading.Event | None = None,
    progress: Progress | None = None,
) -> list[GraphResult]:
    watch = Watch(options.time_limit, cancel, progress)
    backend = select_float64_backend(options, graphs[0].tensor_sample if graphs else None, len(graphs) >= _GPU_GRAPHS)
    results: dict[int, GraphResult] = {}
    with backend.solving():
        for members in _batches(graphs, options, backend):
            try:
                solved = _solve_batch([graphs[index] for index in members], options, backend, watch)
            except InputError as error:
                raise error if len(graphs) == 1 else _name_bad_graph(graphs, members, error) from None
            results.update(zip(members, solved, strict=True))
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
    for index, graph in enumerate(graphs):
        check_dense_size(options, len(graph.keys) * graph.group.tangent_size, 1, is_sparse=True)
        is_bare = not len(graph.edges.kinds)
        alike.setdefault((graph.planar, len(graph.keys).bit_length(), index if is_bare else None), []).append(index)
    is_dense = options.optimizer == "bfgs" or options.linear_solver == "torch_cholesky"
    batches = []
    for (_, bits, _), members in alike.items():
        poses = _CPU_BATCH_POSES if backend.device == "cpu" else 64 * _CPU_BATCH_POSES
        size = max(1, min(poses >> bits, (1 << 21) >> 2 * bits) if is_dense else poses >> bits)
        batches += [members[first : first + size] for first in range(0, len(members), size)]
    return batches


def block_system(graphs: Sequence[GraphData], backend: Backend) -> BlockSystem:
    """A graph that is solved alone keeps its analysis until it changes."""
    if len(graphs) > 1:
        return BlockSystem(Layout(graphs), backend)
    derived = graphs[0].derived
    if "system" not in derived or derived["system"].backend is not backend:
        derived["system"] = BlockSystem(Layout(graphs), backend)
    return derived["system"]  # type: ignore[no-any-return]


@np.errstate(all="ignore")
def _solve_batch(
    graphs: Sequence[GraphData], options: GraphOptions, backend: Backend, watch: Watch
) -> list[GraphResult]:
    system = block_system(graphs, backend)
    layout, edges = system.layout, EdgeCosts(system.layout, backend)
    lacks_guess = np.isnan(layout.guesses[:, 0])
    if options.initialization == "given" and lacks_guess.any():
        raise InputError("option initialization = 'given' needs a guess for every pose")
    poses = backend.asarray(_normalized_guesses(layout, lacks_guess))
    is_given, thresholds = np.ones(len(graphs), bool), None
    if options.robust != "none":
        thresholds = outlier_thresholds(layout, options.inlier_probability)
        edges.set_loss(LOSSES.index(options.robust), thresholds)

    if system.unknown_count == 0:
        summary = _nothing_to_move(system, edges, poses, options, watch)
    else:
        is_complete = np.add.reduceat(lacks_guess, layout.pose_starts[:-1]) == 0
        poses, is_given, initial_costs = _choose_start(system, edges, poses, is_complete, options, watch)
        problem = GraphProblem(system, edges, poses, options, watch)
        summary = minimize(problem, options, watch)
        linear_solver = problem.linear_solver if options.optimizer == "lm" else ""
        initial_costs = np.where(is_complete & ~is_given, initial_costs, summary.initial_cost)
        summary = dataclasses.replace(summary, initial_cost=initial_costs, linear_solver=linear_solver)
        poses = problem.poses
        problem.linearized()

    chi2 = backend.to_numpy(edges.chi2s)
    is_outlier = np.zeros(len(chi2), bool) if thresholds is None else chi2 > thresholds
    if graphs[0].tensor_sample is None or backend.xp is np:
        poses = backend.to_numpy(poses)
    results, pose_starts, edge_starts = [], layout.pose_starts.tolist(), layout.edge_starts.tolist()
    for index, graph in enumerate(graphs):
        own_poses, own_edges = slice(*pose_starts[index : index + 2]), slice(*edge_starts[index : index + 2])
        results.append(
            GraphResult(
                graph.keys.copy(),
                poses[own_poses],
                summary[index],
                chi2[own_edges],
                is_outlier[own_edges].nonzero()[0],
                graph.edges.is_repaired.nonzero()[0],
                graph.keys[layout.is_anchor[own_poses]],
                "given" if is_given[index] else "chordal",
            )
        )
    return results


def _normalized_guesses(layout: Layout, lacks_guess: Array) -> Array:
    poses = layout.guesses.copy()
    poses[lacks_guess] = layout.group.maths.IDENTITY
    return layout.group.normalize(poses)


def _choose_start(
    system: BlockSystem, edges: EdgeCosts, given: Array, is_complete: Array, options: GraphOptions, watch: Watch
) -> tuple[Array, Array, Array]:
    """The start, the graphs for which it is the given one, and what the given one costs."""
    backend = system.backend
    given_costs = backend.to_numpy(system.sum_edges(edges.evaluate(given)))
    if options.initialization == "given" or watch.interruption():
        return given, np.ones(system.graph_count, bool), given_costs
    estimate = chordal_poses(system, edges, make_solver("cholesky", system, 3, options, watch)[1], given)
    costs = backend.to_numpy(system.sum_edges(edges.evaluate(estimate)))
    is_given = ~np.isfinite(costs) | (is_complete & (given_costs <= costs) & (options.initialization == "auto"))
    keeps = backend.asarray(is_given[system.layout.pose_graphs], "bool")
    return where(keeps[:, None], given, estimate), is_given, given_costs


def _nothing_to_move(
    system: BlockSystem, edges: EdgeCosts, poses: Array, options: GraphOptions, watch: Watch
) -> Summary:
    count, backend = system.graph_count, system.backend
    costs = backend.to_numpy(system.sum_edges(edges.evaluate(poses))) if len(edges.costs) else np.zeros(count)
    status, zeros = np.full(count, Status.CONVERGED_GRADIENT, np.uint8), np.zeros(count)
    trace = [np.array([[cost, 0.0, 0.0]]) for cost in costs] if options.trace else None
    return Summary(
        status, zeros.astype(int), costs, costs, zeros, zeros, watch.elapsed, trace=trace, **describe(options, backend)
    )
