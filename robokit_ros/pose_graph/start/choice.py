"""Chooses where a solve starts."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from robokit_ros.errors import InputError
from robokit_ros.lanes.jit import Array
from robokit_ros.lanes.primitives import where
from robokit_ros.optimizers.watch import Interrupted, Watch
from robokit_ros.pose_graph.model.layout import connect
from robokit_ros.pose_graph.options import GraphOptions
from robokit_ros.pose_graph.robust.corroboration import corroborated
from robokit_ros.pose_graph.solver.cost import EdgeCosts, outlier_thresholds
from robokit_ros.pose_graph.solver.edge_kernel import normalize_kernel
from robokit_ros.pose_graph.solver.linear_solvers import make_solver
from robokit_ros.pose_graph.solver.system import BlockSystem
from robokit_ros.pose_graph.start.alignment import Alignment, needs_alignment
from robokit_ros.pose_graph.start.chordal import chordal_poses
from robokit_ros.pose_graph.start.relaxation import BLOCK_SIZE


class Start(NamedTuple):
    poses: Array
    is_given: Array  # per graph
    given_costs: Array  # per graph; NaN if it lacks a guess
    is_confirmed: Array  # per edge, in a robust solve: trusted, or confirmed by its neighbours


def given_poses(system: BlockSystem) -> Array:
    """The guesses, normalized, with the identity where there is none."""
    backend, guesses = system.backend, system.layout.guesses
    poses = backend.empty(*guesses.shape)
    backend.for_each(normalize_kernel(system.layout.group), len(poses), backend.asarray(guesses), poses)
    return poses


def choose_start(system: BlockSystem, edges: EdgeCosts, options: GraphOptions, watch: Watch) -> Start:
    """For each graph the cheapest of its guesses and the estimates, under the loss that `edges` has."""
    layout, backend = system.layout, system.backend
    is_complete = ~np.logical_or.reduceat(np.isnan(layout.guesses[:, 0]), layout.pose_starts[:-1])
    if options.initialization == "given" and not is_complete.all():
        raise InputError("option initialization = 'given' needs a guess for every pose")
    best = given = given_poses(system)
    is_given, is_confirmed = np.ones(system.graph_count, bool), layout.is_trusted.copy()
    if options.initialization == "given" or watch.interruption():
        return Start(given, is_given, np.full(system.graph_count, np.nan), is_confirmed)

    def costs_of(poses: Array) -> Array:
        return backend.to_numpy(system.sum_edges(edges.evaluate(poses)))

    given_costs = np.where(is_complete, costs_of(given), np.nan)
    lowest = np.where(is_complete & (options.initialization == "auto"), given_costs, np.inf)
    with contextlib.suppress(Interrupted):
        for estimate in _estimates(system, edges, given, is_confirmed, options, watch):
            costs = costs_of(estimate)
            is_better = costs < lowest
            lowest, is_given = np.where(is_better, costs, lowest), is_given & ~is_better
            if is_better.all():
                best = estimate
            else:
                best = where(backend.asarray(is_better[layout.pose_graphs], "bool")[:, None], estimate, best)
            watch.check()
    return Start(best, is_given, given_costs, is_confirmed)


def _estimates(
    system: BlockSystem, edges: EdgeCosts, given: Array, is_confirmed: Array, options: GraphOptions, watch: Watch
) -> Iterator[Array]:
    """False closures bend an estimate from all edges, so a robust solve also tries fewer, and fills `is_confirmed`."""
    layout, backend = system.layout, system.backend

    def estimates(source: BlockSystem) -> Iterator[Array]:
        tables = edges if source is system else EdgeCosts(source.layout, backend)
        yield (chordal := chordal_poses(source, tables, make_solver("cholesky", source, 3, options, watch)[1], given))
        if (is_wanted := needs_alignment(source.layout)).any():
            poses = backend.to_numpy(chordal)
            alignment = Alignment(source, poses, options.robust != "none")
            yield backend.asarray(np.where(is_wanted[layout.pose_graphs, None], alignment.moved(), poses))
            if (is_wanted := is_wanted & alignment.is_bent()).any():
                bent = alignment.bent(make_solver("cholesky", source, BLOCK_SIZE, options, watch)[1])
                yield backend.asarray(np.where(is_wanted[layout.pose_graphs, None], bent, poses))

    if options.robust != "gnc" or system.is_cheap_to_factor:
        yield from estimates(system)
    if options.robust == "none":
        return
    order = np.argsort(~layout.is_trusted, kind="stable")
    is_kept = layout.is_trusted | ~layout.is_binary
    is_kept[order] |= connect(layout.ends[order], (layout.is_active & layout.is_link)[order], len(given))[1]
    from_odometry = estimates(BlockSystem(layout.weighted(is_kept), backend))
    yield (odometry := next(from_odometry))
    yield from from_odometry
    thresholds = outlier_thresholds(layout, options.inlier_probability)
    is_confirmed[:] = is_kept | corroborated(layout, backend.to_numpy(odometry), thresholds)
    if (is_confirmed != is_kept).any():
        yield from estimates(BlockSystem(layout.weighted(is_confirmed), backend))
