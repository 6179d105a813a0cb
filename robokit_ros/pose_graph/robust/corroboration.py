"""Finds the loop closures that a neighbouring closure confirms.

Two closures between the same two stretches of trajectory form a short cycle with the odometry. It closes
whatever the drift, and rarely by chance.
"""

import numpy as np

from robokit_ros.lanes.jit import Array
from robokit_ros.pose_graph.model.layout import Layout

_WINDOW = 6  # poses by which the ends of two closures may differ
_NEIGHBOURS = 4


def corroborated(layout: Layout, odometry: Array, thresholds: Array) -> Array:
    """A mask over the edges. `odometry` holds poses that the trusted edges alone give."""
    group = layout.group
    closures = np.flatnonzero(layout.is_active & ~layout.is_trusted & layout.is_link)
    ends, measured = layout.ends[closures], group.normalize(layout.measurements[closures, : group.size])
    is_reversed = ends[:, 0] > ends[:, 1]
    measured[is_reversed], ends = group.inverse(measured[is_reversed]), np.sort(ends, axis=1)

    order = np.lexsort((ends[:, 1], ends[:, 0] // _WINDOW))
    shifts = range(1, _NEIGHBOURS + 1)
    a, b = np.concatenate([order[:-shift] for shift in shifts]), np.concatenate([order[shift:] for shift in shifts])
    gaps = abs(ends[a] - ends[b])
    is_near = (gaps.max(axis=1) <= _WINDOW) & gaps.any(axis=1)  # a repeat of a closure confirms nothing
    a, b, steps = a[is_near], b[is_near], gaps[is_near].sum(axis=1)

    to_start = group.between(odometry[ends[a, 0]], odometry[ends[b, 0]])
    from_end = group.between(odometry[ends[b, 1]], odometry[ends[a, 1]])
    errors = group.log(group.between(measured[a], group.compose(group.compose(to_start, measured[b]), from_end)))
    chi2 = ((layout.roots[closures[a]] @ errors[:, :, None]) ** 2).sum(axis=(1, 2))
    agrees = chi2 <= thresholds[closures[a]] * (2 + steps)  # each edge of the cycle adds its noise
    is_confirmed = np.zeros(len(layout.kinds), bool)
    is_confirmed[closures[a[agrees]]] = is_confirmed[closures[b[agrees]]] = True
    return is_confirmed
