"""GTSAM and g2opy, each in its fastest configuration for a graph and stopped at the known optimum."""

import math
import tempfile
import time
from pathlib import Path

import g2opy
import gtsam

from benchmarks.report import repeated, timed
from robokit_ros import PoseGraph
from test.graphs import gtsam_factors, gtsam_values

WITHIN = 1.001
_MAX_ITERATIONS = 30


def _fastest(measures):
    """`measure(limit)` gives its seconds, or infinity if it misses the optimum or runs past `limit`."""
    best, winner = math.inf, None
    for measure in measures:
        if (seconds := measure(1.5 * best)) < best:
            best, winner = seconds, measure
    return repeated(lambda: winner(math.inf)) if winner else math.inf


def gtsam_time(graph, guesses, optimum):
    factors, given = gtsam_factors(graph, guesses[0], sigma=1e-3), gtsam_values(graph.keys, guesses)
    relaxed, synchronized = (
        (gtsam.lago.initialize, gtsam.fastSyncPose2)
        if graph.planar
        else (gtsam.InitializePose3.initialize, gtsam.fastSyncPose3)
    )

    def configured(initialize, ordering):
        def measure(limit):
            started, parameters = time.perf_counter(), gtsam.GaussNewtonParams()
            parameters.setOrderingType(ordering)
            try:
                optimizer = gtsam.GaussNewtonOptimizer(factors, initialize(factors), parameters)
                while not optimizer.error() <= WITHIN * optimum:
                    if optimizer.iterations() >= _MAX_ITERATIONS or time.perf_counter() - started > limit:
                        return math.inf
                    optimizer.iterate()
            except (RuntimeError, IndexError, ValueError):  # such as an indeterminate system
                return math.inf
            return time.perf_counter() - started

        return measure

    starts = (relaxed, synchronized, lambda _: given)
    return _fastest(configured(start, ordering) for start in starts for ordering in ("COLAMD", "METIS"))


def g2o_time(graph, guesses, solution):
    """g2o has a cost of its own, whose optimum it finds from our solution."""
    edges, repaired = graph.edges, PoseGraph(graph.planar)
    repaired.add_poses(graph.keys, guesses)
    repaired.extend(edges._replace(information=edges.roots.swapaxes(1, 2) @ edges.roots))
    repaired.fix(graph.keys[0])
    with tempfile.TemporaryDirectory() as folder:
        given, solved = Path(folder, "given.g2o"), Path(folder, "solved.g2o")
        repaired.save(given)
        repaired.save(solved, solution)
        goal = WITHIN * min(_g2o_costs(g2o_optimizer(solved, graph.planar), False, 6))

        def configured(from_tree):
            costs = _g2o_costs(g2o_optimizer(given, graph.planar), from_tree, _MAX_ITERATIONS // 2)
            iterations = next((count for count, cost in enumerate(costs) if cost <= goal), None)

            def measure(limit):
                if iterations is None:
                    return math.inf
                optimizer = g2o_optimizer(given, graph.planar)
                return timed(lambda: (_g2o_start(optimizer, from_tree), optimizer.optimize(iterations)))[0]

            return measure

        return _fastest(configured(from_tree) for from_tree in (False, True))


def g2o_optimizer(path, planar):
    solver = (
        g2opy.BlockSolverSE2(g2opy.LinearSolverEigenSE2())
        if planar
        else g2opy.BlockSolverSE3(g2opy.LinearSolverEigenSE3())
    )
    optimizer = g2opy.SparseOptimizer()
    optimizer.set_algorithm(g2opy.OptimizationAlgorithmGaussNewton(solver))
    assert optimizer.load(str(path))
    return optimizer


def _g2o_start(optimizer, from_tree):
    optimizer.initialize_optimization()
    if from_tree:
        optimizer.compute_initial_guess()


def _g2o_costs(optimizer, from_tree, iterations):
    _g2o_start(optimizer, from_tree)
    previous = math.inf
    for _ in range(iterations + 1):
        optimizer.compute_active_errors()
        yield (cost := optimizer.active_chi2())
        if abs(previous - cost) < 1e-5 * cost:
            return
        previous = cost
        optimizer.optimize(1)
