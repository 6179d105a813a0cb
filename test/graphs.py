"""Public pose graphs, and GTSAM as the judge of their cost."""

from pathlib import Path

import gtsam
import numpy as np

from robokit_ros import PoseGraph
from robokit_ros.pose_graph.factors import BETWEEN

DATASETS = Path(__file__).parents[2] / "shared" / "datasets"  # SE-Sync's and Kimera-RPGO's graphs, if at hand
GTSAM_DATA = Path(gtsam.__file__).parent / "Data"
OPTIMA = {
    "sphere2500": 675.70096,
    "parking-garage": 0.63419240,
    "torus3D": 12117.637,
    "cubicle": 1454.6556,
    "smallGrid3D": 517.92533,
    "intel": 22.502117,
    "manhattan": 1774.5205,
    "city10000": 255.99373,
    "MIT": 20.603474,
    "kitti_00": 49.161069,
}


def dataset(name):
    import pytest

    path = DATASETS / f"{name}.g2o"
    if not path.exists():
        pytest.skip(f"{path.name} is not at hand")
    return PoseGraph.load(path)


def gtsam_pose(row):
    return gtsam.Pose2(*row) if len(row) == 3 else gtsam.Pose3(gtsam.Rot3.Quaternion(row[6], *row[3:6]), row[:3])


def gtsam_order(matrices):
    """GTSAM's Pose3 puts the rotation first; the same swap leads back."""
    return matrices if matrices.shape[-1] == 3 else np.roll(matrices, 3, axis=(-2, -1))


def gtsam_values(keys, poses):
    values = gtsam.Values()
    for key, pose in zip(keys.tolist(), poses, strict=True):
        values.insert(key, gtsam_pose(pose))
    return values


def gtsam_poses(values, graph):
    if graph.planar:
        return np.array([(p.x(), p.y(), p.theta()) for p in map(values.atPose2, graph.keys.tolist())])
    poses = map(values.atPose3, graph.keys.tolist())
    return np.array([(*p.translation(), *p.rotation().toQuaternion().coeffs()) for p in poses])


def gtsam_factor_list(graph):
    between, prior = (
        (gtsam.BetweenFactorPose2, gtsam.PriorFactorPose2)
        if graph.planar
        else (gtsam.BetweenFactorPose3, gtsam.PriorFactorPose3)
    )
    edges, factors = graph.edges, []
    information = np.where(
        edges.is_repaired[:, None, None], edges.information * np.eye(graph.group.tangent_size), edges.information
    )
    measurements = graph.group.normalize(edges.measurements[:, : graph.group.size])
    for kind, (start, end), measured, matrix in zip(
        edges.kinds, edges.keys.tolist(), measurements, gtsam_order(information), strict=True
    ):
        noise, pose = gtsam.noiseModel.Gaussian.Information(matrix), gtsam_pose(measured)
        factors.append(between(start, end, pose, noise) if kind == BETWEEN else prior(end, pose, noise))
    return factors


def gtsam_anchor(graph, pose, sigma=1e-6):
    prior = gtsam.PriorFactorPose2 if graph.planar else gtsam.PriorFactorPose3
    return prior(
        int(graph.keys[0]), gtsam_pose(pose), gtsam.noiseModel.Isotropic.Sigma(graph.group.tangent_size, sigma)
    )


def gtsam_factors(graph, anchor=None, sigma=1e-6):
    factors = gtsam.NonlinearFactorGraph()
    for factor in gtsam_factor_list(graph) + ([] if anchor is None else [gtsam_anchor(graph, anchor, sigma)]):
        factors.add(factor)
    return factors


def gtsam_cost(graph, poses):
    return gtsam_factors(graph).error(gtsam_values(graph.keys, poses))


def gtsam_refined_cost(graph, poses):
    """The cost that GTSAM's own LM reaches from these poses."""
    parameters = gtsam.LevenbergMarquardtParams()
    parameters.setRelativeErrorTol(1e-10)
    parameters.setAbsoluteErrorTol(0)
    optimizer = gtsam.LevenbergMarquardtOptimizer(
        gtsam_factors(graph, poses[0]), gtsam_values(graph.keys, poses), parameters
    )
    return gtsam_factors(graph).error(optimizer.optimize())


def with_poses(graph, poses, keys=None):
    other = PoseGraph(graph.planar)
    other.add_poses(graph.keys if keys is None else keys, poses)
    other.extend(graph.edges)
    return other


def with_false_closures(graph, share, seed=0):
    """Add random closures, weighted like real ones, until they are this share of all closures."""
    random, edges, poses = np.random.default_rng(seed), graph.edges, len(graph.keys)
    closures = np.flatnonzero(~edges.is_trusted)
    count = round(len(closures) * share / (1 - share))
    starts = random.integers(0, poses, count)
    ends = (starts + random.integers(2, poses - 1, count)) % poses
    measurements = graph.group.exp(random.normal(0, 1, (count, graph.group.tangent_size)))
    spoiled = graph.copy()
    spoiled.add_between(
        graph.keys[starts],
        graph.keys[ends],
        measurements,
        edges.information[random.choice(closures, count)],
        trusted=False,
    )
    return spoiled


def map_error(poses, reference):
    size = 2 if poses.shape[1] == 3 else 3
    return np.sqrt(((poses - reference)[:, :size] ** 2).sum(axis=1).mean())


def updates(graph):
    """The graph pose by pose, each with the edges that it completes."""
    last = graph.indexes(graph.edges.keys, str).max(axis=1)
    order = np.argsort(last, kind="stable")
    for key, rows in zip(
        graph.keys, np.split(order, np.searchsorted(last[order], np.arange(1, len(graph.keys)))), strict=True
    ):
        update = PoseGraph(graph.planar)
        update.add_poses(key)
        update.extend(graph.edges.take(rows))
        yield update
