"""Refuses, before any work, a request whose solve or reply would not fit the node's limits."""

from collections.abc import Sequence

from robokit_ros.errors import InputError
from robokit_ros.ik.solver import IKSolver
from robokit_ros.optimizers.options import SolverOptions
from robokit_ros.optimizers.summary import TRACE_COLUMNS
from robokit_ros.pose_graph.options import GraphOptions
from robokit_ros.requests.graphs import GraphRecord
from robokit_ros.ros.settings import StartupOptions

_NUMBER = 8  # bytes
_POSE, _KEY = 7 * _NUMBER, 8
_DIAGNOSTICS = 10 * _NUMBER  # of one problem
_EDGES_PER_POSE = 3


def check_rows(limits: StartupOptions, rows: int) -> None:
    if rows > limits.max_batch:
        raise InputError(f"the request has {rows} rows, over max_batch = {limits.max_batch}")


def check_forward_reply(limits: StartupOptions, solver: IKSolver, rows: int) -> None:
    check_rows(limits, rows)
    _check_reply(limits, rows * len(solver.tips) * _POSE)


def check_ik_reply(limits: StartupOptions, solver: IKSolver, rows: int, options: SolverOptions) -> None:
    row = len(solver.joint_names) * (_NUMBER + 1) + len(solver.tips) * _POSE + _DIAGNOSTICS
    _check_reply(limits, rows * (row + _trace_bytes(options)))


def check_graphs(limits: StartupOptions, graphs: Sequence[GraphRecord], options: GraphOptions) -> int:
    """Returns the most bytes that the reply can have."""
    poses = edges = unknowns = reply = 0
    for graph in graphs:
        own_edges = sum(len(group.to_keys) for group in (*graph.edges, *graph.candidates))
        own_poses, size = len(graph.keys) + len(graph.keys_without_guess) or own_edges, 3 if graph.planar else 6
        poses, edges, unknowns = poses + own_poses, edges + own_edges, max(unknowns, own_poses * size)
        reply += own_poses * (_POSE + _KEY) + _NUMBER * (own_edges + len(graph.marginal_keys) * size**2)
    if poses > limits.max_batch:
        raise InputError(f"the request has {poses} poses, over max_batch = {limits.max_batch}")
    if edges > _EDGES_PER_POSE * limits.max_batch:
        raise InputError(f"the request has {edges} edges, over {_EDGES_PER_POSE} × max_batch = {limits.max_batch}")
    history = 2e-9 * _NUMBER * options.history_size * unknowns
    if options.optimizer == "lbfgs" and history > max(options.max_factor_gigabytes, 1.0):
        raise InputError(f"option history_size = {options.history_size} needs {history:.1f} GB; use a smaller one")
    reply += len(graphs) * (_DIAGNOSTICS + _trace_bytes(options))
    _check_reply(limits, reply)
    return reply


def _trace_bytes(options: SolverOptions) -> int:
    return (options.iteration_cap + 1) * len(TRACE_COLUMNS) * _NUMBER if options.trace else 0


def _check_reply(limits: StartupOptions, size: int) -> None:
    if size > 1e6 * limits.max_reply_megabytes:
        limit = f"max_reply_megabytes = {limits.max_reply_megabytes:g}"
        raise InputError(f"the reply could have {size / 1e6:.3g} MB, over {limit}; ask for less at once")
