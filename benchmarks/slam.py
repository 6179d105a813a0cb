"""Streaming, false closures, marginals, many small graphs and loading, against GTSAM."""

import multiprocessing
import tempfile
from pathlib import Path

import gtsam
import numpy as np

from benchmarks.afresh import solve_afresh, solve_batch_afresh
from benchmarks.generated import city_graph
from benchmarks.graph_peers import WITHIN, g2o_optimizer
from benchmarks.report import duration, median_time, repeated, rounded, row, slowdown, speedup, table, timed
from robokit_ros import SE3, LiveGraph, PoseGraph, optimize_graphs
from robokit_ros.examples.inputs import spiral_graph
from test import graphs as shared
from test.graphs import DATASETS, OPTIMA, gtsam_factors, gtsam_values

GNC_PATIENCE = 120.0  # seconds; a peer that is cut off gives a lower bound on the ratio
G2O_STEPS = 2  # on the small graphs; one leaves them well above the optimum
ISAM_SETTINGS = [(10, 0.1), (1, 0.1), (30, 0.1), (10, 0.3)]  # relinearizeSkip and its threshold, the defaults first


def load(name):
    return PoseGraph.load(DATASETS / f"{name}.g2o")


def stream_ours(graph):
    live, seconds = LiveGraph(graph.planar), []
    for update in shared.updates(graph):
        seconds.append(timed(lambda update=update: (live.update(update), live.needs_solve and live.solve()))[0])
    return seconds, live.contents()[0].poses


def stream_isam(graph, skip, threshold):
    """Each new pose starts from the estimate of the one before. Only `update` is timed."""
    parameters, seconds = gtsam.ISAM2Params(), []
    parameters.relinearizeSkip = skip
    parameters.setRelinearizeThreshold(threshold)
    isam, pose = gtsam.ISAM2(parameters), shared.gtsam_pose(graph.group.identity())
    estimate = isam.calculateEstimatePose2 if graph.planar else isam.calculateEstimatePose3
    for update in shared.updates(graph):
        key, values = int(update.keys[0]), gtsam.Values()
        factors = gtsam_factors(update, None if seconds else graph.group.identity(), sigma=1e-3)
        if seconds:
            odometry = factors.at(update.edges.keys.tolist().index([key - 1, key]))
            pose = estimate(key - 1).compose(odometry.measured())
        values.insert(key, pose)
        seconds.append(timed(lambda factors=factors, values=values: isam.update(factors, values))[0])
    return seconds, shared.gtsam_poses(isam.calculateEstimate(), graph)


def streamed(name, graph, stream, *settings):
    """The p99 and total time, and the cost over the optimum."""
    try:
        seconds, poses = stream(graph, *settings)
    except RuntimeError:
        return None
    return np.percentile(seconds, 99), sum(seconds), max(0.0, shared.gtsam_cost(graph, poses) / OPTIMA[name] - 1)


def streaming():
    columns = ("Ours, p99 / total", "Over the optimum", "iSAM2, p99 / total")
    table("Streaming pose by pose", "Graph", *columns, "Total speed-up", "p99 speed-up", "Target")
    for name in ("sphere2500", "parking-garage", "manhattan"):
        graph = load(name)
        graph.optimize()
        tail, total, excess = streamed(name, graph, stream_ours)
        cells = [f"{duration(tail)} / {duration(total)}", f"{excess:.3%}"]
        runs = [run for settings in ISAM_SETTINGS if (run := streamed(name, graph, stream_isam, *settings))]
        if not (good := [run for run in runs if run[2] < WITHIN - 1]):
            row(name, *cells, "no optimum" if runs else "throws", "", "", "none")
            continue
        best_tail, best_total, _ = np.min(good, axis=0)
        cells += [f"{duration(best_tail)} / {duration(best_total)}", f"{rounded(best_total / total)}×"]
        row(name, *cells, *speedup(tail, best_tail, 1, excess < WITHIN - 1))


def odometry_time(count):
    live, seconds = LiveGraph(), []
    live.update(city_graph(count))
    for key in range(count, count + 500):
        update = PoseGraph()
        update.add_poses(key)
        update.add_between(key - 1, key, SE3.identity(), np.eye(6))
        seconds.append(timed(lambda update=update: live.update(update))[0])
    return np.median(seconds)


def gtsam_gnc(graph):
    parameters = gtsam.GncGaussNewtonParams()
    parameters.setScheduler(gtsam.GncScheduler.SuperLinear)
    parameters.setKnownInliers([*np.flatnonzero(graph.edges.is_trusted).tolist(), len(graph.edges.kinds)])
    factors, values = gtsam_factors(graph, graph.poses[0], sigma=1e-3), gtsam_values(graph.keys, graph.poses)
    optimizer = gtsam.GncGaussNewtonOptimizer(factors, values, parameters)
    seconds, values = timed(optimizer.optimize)
    return seconds, shared.gtsam_poses(values, graph)


def false_closures():
    columns = ("Ours", "Map error", "Gross ones kept", "GTSAM GNC", "Map error")
    table("False loop closures", "Graph, false share", *columns, "Speed-up", "Target")
    for name in ("intel", "sphere2500"):
        clean = load(name).optimize().poses
        for share in (0.1, 0.5):
            graph = shared.with_false_closures(load(name), share)
            result = graph.optimize(robust="gnc")
            ours = median_time(lambda graph=graph: solve_afresh(graph, robust="gnc"), least=1)
            chi2 = shared.with_poses(graph, clean).optimize(max_iterations=0, initialization="given").chi2
            kept, error = ((chi2 > 100) & ~result.is_outlier).sum(), shared.map_error(result.poses, clean)
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                try:
                    theirs, poses = pool.apply_async(gtsam_gnc, [shared.with_poses(graph, graph.poses)]).get(
                        GNC_PATIENCE + 10
                    )
                    their_error = shared.map_error(poses, clean)
                    cells = duration(theirs), f"{their_error:.3f} m"
                except multiprocessing.TimeoutError:
                    theirs, their_error, cells = GNC_PATIENCE, 0.0, (f"over {duration(GNC_PATIENCE)}", "cut off")
            is_right = not kept and error <= max(0.05, their_error)
            row(
                f"{name}, {share:.0%}",
                duration(ours),
                f"{error:.3f} m",
                kept,
                *cells,
                *speedup(ours, theirs, 10, is_right),
            )


def marginals():
    graph = load("sphere2500")
    result = graph.optimize()
    factors, values = gtsam_factors(graph, result.poses[0], sigma=1e-9), gtsam_values(result.keys, result.poses)

    def by_gtsam():
        peer = gtsam.Marginals(factors, values)
        return [peer.marginalCovariance(key) for key in result.keys.tolist()]

    def by_us():
        vars(result).pop("_uncertainty", None)
        return result.marginals()

    ours, (theirs, expected) = median_time(by_us), timed(by_gtsam)
    expected = shared.gtsam_order(np.array(expected))[1:]
    error = (np.linalg.norm(by_us()[1:] - expected, axis=(1, 2)) / np.linalg.norm(expected, axis=(1, 2))).max()
    name = f"All marginals of sphere2500, equal to {error:.0e}"
    row(name, duration(ours), duration(theirs), *speedup(ours, theirs, 30, error <= 1e-6))


def small_graphs():
    graphs = [spiral_graph(3, 10, seed=seed) for seed in range(1000)]
    problems = [(gtsam_factors(g, g.poses[0], sigma=1e-3), gtsam_values(g.keys, g.poses)) for g in graphs]
    goals = [1.001 * result.summary.final_cost for result in optimize_graphs(graphs)]

    def by_gtsam():
        for problem, goal in zip(problems, goals, strict=True):
            optimizer = gtsam.GaussNewtonOptimizer(*problem)
            while optimizer.error() > goal and optimizer.iterations() < 10:
                optimizer.iterate()

    def by_g2o(paths):
        optimizers = [g2o_optimizer(path, planar=False) for path in paths]
        return timed(lambda: [(each.initialize_optimization(), each.optimize(G2O_STEPS)) for each in optimizers])[0]

    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{index}.g2o") for index in range(len(graphs))]
        for graph, path in zip(graphs, paths, strict=True):
            held = graph.copy()
            held.fix(0)
            held.save(path)
        theirs = min(median_time(by_gtsam), repeated(lambda: by_g2o(paths)))
    ours = median_time(lambda: solve_batch_afresh(graphs))
    row("1,000 graphs of 30 poses", duration(ours), duration(theirs), *speedup(ours, theirs, 5))


def loading(name):
    path, is_spatial = str(DATASETS / f"{name}.g2o"), not load(name).planar
    ours, theirs = median_time(lambda: PoseGraph.load(path)), median_time(lambda: gtsam.readG2o(path, is_spatial))
    theirs = min(theirs, median_time(lambda: g2o_optimizer(path, not is_spatial)))
    row(f"Loading {name}", duration(ours), duration(theirs), *speedup(ours, theirs, 1))


if __name__ == "__main__":
    table("An update with odometry only", "At 1,000 poses", "At 100,000 poses", "Ratio", "Target")
    small, large = odometry_time(1000), odometry_time(100_000)
    row(duration(small), duration(large), *slowdown(large, small, 1.2))
    table("Other graph work", "Job", "Ours", "Fastest peer", "Speed-up", "Target")
    small_graphs()
    if DATASETS.exists():
        marginals()
        for name in ("sphere2500", "cubicle", "intel", "city10000"):
            loading(name)
        streaming()
        false_closures()
