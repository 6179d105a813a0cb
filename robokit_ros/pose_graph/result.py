from dataclasses import dataclass

from robokit_ros.lanes.jit import Array
from robokit_ros.optimizers.summary import Summary


@dataclass(frozen=True)
class GraphResult:
    keys: Array  # (N,) uint64
    poses: Array  # (N, 7), or (N, 3) for a planar graph
    summary: Summary
    chi2: Array  # (E,) eᵀΩe of every edge at `poses`, without any robust loss
    outliers: Array  # indexes of the edges that a robust solve rejected
    repaired_edges: Array  # indexes of the edges whose indefinite information was cut to its diagonal
    anchors: Array  # keys of the poses that were held because nothing else held their component
    initialization: str  # the start that was used: "given" or "chordal"
