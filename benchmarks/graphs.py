"""Whole pose graphs, against GTSAM and g2opy."""

import math

import numpy as np

from benchmarks.afresh import solve_afresh
from benchmarks.generated import city_graph
from benchmarks.graph_peers import WITHIN, g2o_time, gtsam_time
from benchmarks.report import duration, median_time, row, slowdown, speedup, table
from robokit_ros import LiveGraph, PoseGraph
from robokit_ros.examples.inputs import spiral_graph
from test.graphs import DATASETS, GTSAM_DATA, OPTIMA, gtsam_cost, gtsam_refined_cost, updates

LOOP_DENSE = ("sphere2500", "torus3D", "cubicle", "sphere_smallnoise.graph", "generated 3D spiral")


def graphs():
    for name in OPTIMA:
        if (path := DATASETS / f"{name}.g2o").exists():
            yield name, PoseGraph.load(path)
    for name in ("w10000.graph", "sphere_smallnoise.graph"):
        yield name, PoseGraph.load(GTSAM_DATA / name, ignore_tags=["EQUIV"])
    yield "generated 3D spiral", spiral_graph(40, 100)
    yield "generated 3D city", city_graph(20_000)
    yield "generated 2D city", city_graph(3_000, planar=True)


def guesses_of(graph):
    """Its own, or odometry for a peer that needs a start."""
    if not np.isnan(graph.poses).any():
        return graph.poses
    live = LiveGraph(graph.planar)
    for update in updates(graph):
        live.update(update)
    return live.contents()[0].poses


def with_priors(graph, kind):
    """The same edges with no guesses, and in a turned world noisy GNSS at every tenth pose, or 8 pose priors."""
    group, size, solved = graph.group, graph.group.point_size, graph.optimize()
    rows = slice(None, None, 10 if kind == "GNSS" else len(graph.keys) // 8)
    poses = group.compose(group.exp(np.linspace(300, 2, group.tangent_size)), solved.poses[rows])
    poses[:, :size] += np.random.default_rng(0).normal(0, 0.5, (len(poses), size))
    other = PoseGraph(graph.planar)
    other.extend(graph.edges)
    if kind == "GNSS":
        other.add_position_priors(solved.keys[rows], poses[:, :size], 4 * np.eye(size))
    else:
        other.add_priors(solved.keys[rows], poses, 4 * np.eye(group.tangent_size))
    return other


def priors():
    table("What priors add", "Graph", "Without", "With GNSS", "Target", "With pose priors", "Target")
    for name, graph in graphs():
        if name in ("sphere2500", "parking-garage", "intel", "city10000", "kitti_00", "generated 3D city"):
            variants = graph, with_priors(graph, "GNSS"), with_priors(graph, "poses")
            plain, *others = (median_time(lambda own=own: solve_afresh(own), 0.3) for own in variants)
            row(name, duration(plain), *(cell for seconds in others for cell in slowdown(seconds, plain, 2)))


if __name__ == "__main__":
    table("Pose graphs", "Graph", "Poses", "Ours", "One thread", "GTSAM", "g2opy", "Speed-up", "Target")
    for name, graph in graphs():
        result, guesses = graph.optimize(), guesses_of(graph)
        optimum = OPTIMA.get(name) or gtsam_refined_cost(graph, result.poses)
        is_right = result.summary.converged and gtsam_cost(graph, result.poses) <= WITHIN * optimum
        ours = median_time(lambda graph=graph: solve_afresh(graph))
        alone = median_time(lambda graph=graph: solve_afresh(graph, threads=1), budget=0.5)
        peers = gtsam_time(graph, guesses, optimum), g2o_time(graph, guesses, result.poses)
        ratio, target = speedup(ours, min(peers), 4 if name in LOOP_DENSE else 2, is_right)
        cells = (duration(seconds) if seconds < math.inf else "no optimum" for seconds in (ours, alone, *peers))
        row(name, f"{len(graph.keys):,}", *cells, ratio, target if len(graph.keys) > 1000 or not is_right else "none")
    priors()
