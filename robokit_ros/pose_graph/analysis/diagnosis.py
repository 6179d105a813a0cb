"""Says what is wrong with a solved graph."""

from dataclasses import dataclass

import numpy as np

from robokit_ros.lanes.jit import Array
from robokit_ros.linear.analysis import group_by
from robokit_ros.pose_graph.analysis.uncertainty import Uncertainty
from robokit_ros.pose_graph.model.contents import GraphData, edge_namer
from robokit_ros.pose_graph.solver.cost import degrees_of_freedom

_LISTED = 5
_POOR_FIT_RATIO = 3.0  # of χ² to its degrees of freedom; it must also be that high by more than chance
_POOR_FIT_CHANCE = 1e-6


@dataclass(frozen=True)
class Diagnosis:
    chi2: float  # of the edges that were not rejected
    degrees_of_freedom: int
    is_poor_fit: bool
    worst_edges: Array  # indexes, by falling χ²
    components: list[Array]  # the keys of each connected component
    free_directions: dict[int, Array]  # by key, a unit tangent along which the pose is not constrained
    findings: list[str]  # all of the above in words


def diagnose(
    graph: GraphData, edge_chi2: Array, is_outlier: Array, uncertainty: Uncertainty, edge_numbers: Array
) -> Diagnosis:
    from scipy.special import chdtri

    layout, keys = uncertainty.layout, graph.keys
    chi2 = float(edge_chi2[layout.is_active].sum())
    freedom = degrees_of_freedom(layout)
    is_poor_fit = chi2 > max(_POOR_FIT_RATIO * freedom, chdtri(max(freedom, 1), _POOR_FIT_CHANCE))
    verdict = ": far too high, so some edges are false or their weights too confident" if is_poor_fit else ""
    findings = [f"χ² is {chi2:.6g} for {freedom} degrees of freedom{verdict}"]
    rejected = is_outlier[~layout.is_binary]
    if 2 * rejected.sum() > len(rejected):
        is_poor_fit = True
        findings.append(f"{rejected.sum()} of {len(rejected)} priors were rejected, so the map may be misplaced")

    worst = np.argsort(-edge_chi2, kind="stable")[:_LISTED]
    findings += [f"{edge_namer(graph.edges.keys[[e]], edge_numbers[e])(0)} has χ² {edge_chi2[e]:.4g}" for e in worst]

    starts, members = group_by(layout.components, len(keys))
    roots = np.flatnonzero(np.diff(starts))
    components = np.split(keys[members], starts[roots[1:]])
    if len(components) > 1:
        findings.append(f"the graph has {len(components)} disconnected components")
        findings += [
            f"a component of {len(component)} pose(s) starts at key {keys[root]}"
            + " and was anchored there" * bool(layout.is_anchor[root])
            for root, component in zip(roots, components, strict=True)
        ]

    directions = uncertainty.free_directions
    free = np.flatnonzero(directions.any(axis=1))
    axes = ("x", "y", "yaw") if graph.planar else ("x", "y", "z", "rx", "ry", "rz")
    findings += [
        f"pose {keys[row]} is free to move, mostly along its {axes[abs(directions[row]).argmax()]}"
        for row in free[:_LISTED]
    ]
    if len(free) > _LISTED:
        findings.append(f"{len(free) - _LISTED} more poses have a free direction")
    by_key = dict(zip(keys[free].tolist(), directions[free], strict=True))
    return Diagnosis(chi2, freedom, bool(is_poor_fit), edge_numbers[worst], components, by_key, findings)
