"""What a pose-graph solve returns."""

import functools
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from robokit_ros.errors import InputError
from robokit_ros.inputs import as_floats, as_keys
from robokit_ros.lanes.jit import Array
from robokit_ros.optimizers.summary import Summary
from robokit_ros.pose_graph.analysis.diagnosis import Diagnosis, diagnose
from robokit_ros.pose_graph.analysis.uncertainty import Uncertainty
from robokit_ros.pose_graph.model.contents import GraphData
from robokit_ros.pose_graph.model.layout import Layout
from robokit_ros.pose_graph.model.weights import axes_to_parent
from robokit_ros.pose_graph.options import GraphOptions


@dataclass
class GraphResult:
    """Edges are named by their number: the order in which they were added."""

    keys: Array  # (N,) uint64
    poses: Array  # (N, 7), or (N, 3) for a planar graph
    summary: Summary
    chi2: Array  # (E,) eᵀΩe of every edge at `poses`, without any robust loss
    is_outlier: Array = field(repr=False)
    anchors: Array  # keys of the poses that were held because nothing else held their component
    initialization: str  # the start that was used: "given" or "chordal"
    graph: GraphData = field(repr=False)  # as it was when solved
    options: GraphOptions = field(repr=False)
    live_numbers: Array | None = field(default=None, repr=False)  # a live graph's edge numbers have gaps

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_uncertainty"}  # it holds kernels

    @property
    def edge_numbers(self) -> Array:
        """The number of the edge behind each entry of `chi2`."""
        return np.arange(len(self.chi2)) if self.live_numbers is None else self.live_numbers

    @property
    def outliers(self) -> Array:
        """The edges that a robust solve rejected."""
        return self.edge_numbers[self.is_outlier]

    @property
    def repaired_edges(self) -> Array:
        """The edges whose indefinite information was cut to its diagonal."""
        return self.edge_numbers[self.graph.edges.is_repaired]

    def marginals(self, keys: Any = None, parent_axes: bool = False) -> Array:
        """(K, d, d) covariances of these poses, or of all, translation first and with the outliers left out.

        They are in each pose's own frame, or with `parent_axes` as a ROS message has them. A fixed or anchored
        pose has zeros, and one with a free direction has infinities.
        """
        rows = np.arange(len(self.keys))
        if keys is not None:
            rows = self.graph.indexes(as_keys(keys, "keys"), lambda _: "cannot give a marginal")
        covariances = self._uncertainty.marginals(rows)
        if parent_axes:
            is_finite = np.isfinite(covariances[:, 0, 0])
            turn = axes_to_parent(self.graph.group, self._uncertainty.poses[rows[is_finite]])
            covariances[is_finite] = turn @ covariances[is_finite] @ turn.swapaxes(1, 2)
        return covariances

    def score(self, candidates: GraphData) -> Array:
        """The squared Mahalanobis distance of each edge of `candidates`, under its own and the graph's noise."""
        if candidates.planar != self.graph.planar:
            raise InputError("the candidates and the graph must both be planar or both spatial")
        trial = GraphData(self.graph.planar)
        trial.add_guesses(self.keys, self._uncertainty.poses)
        trial.extend(candidates.edges)
        return self._uncertainty.candidate_chi2(Layout([trial]))

    def diagnose(self) -> Diagnosis:
        return diagnose(self.graph, self.chi2, self.is_outlier, self._uncertainty, self.edge_numbers)

    @functools.cached_property
    def _uncertainty(self) -> Uncertainty:
        layout = Layout([self.graph])
        layout = layout.weighted(~self.is_outlier) if self.is_outlier.any() else layout
        return Uncertainty(layout, np.array(as_floats(self.poses, "poses"), order="C"), self.options)
