"""Graphs of any size."""

import numpy as np

from robokit_ros.examples.inputs import noisy_graph
from robokit_ros.lie.groups import from_euler

_BLOCK = 10  # poses along one street


def city_graph(count, planar=False, seed=0):
    """A drive through a grid of streets that grows with `count`, closing loops along every street seen before."""
    random, side = np.random.default_rng(seed), max(2, round((count / _BLOCK / 2) ** 0.5))
    corners, heading = [np.zeros(2, int)], 0
    steps = np.array([(1, 0), (0, 1), (-1, 0), (0, -1)])
    while len(corners) <= count // _BLOCK + 1:
        turned = (heading + random.choice([-1, 0, 0, 1])) % 4
        if (abs(corners[-1] + steps[turned]) <= side // 2).all():
            heading = turned
            corners.append(corners[-1] + steps[heading])
    moves = np.repeat(np.diff(corners, axis=0), _BLOCK, axis=0)[:count]
    places, yaw = np.cumsum(moves, axis=0) - moves, np.arctan2(moves[:, 1], moves[:, 0])
    order = np.lexsort(places.T)
    is_revisit = (places[order[1:]] == places[order[:-1]]).all(axis=1) & (random.random(count - 1) < 0.3)
    starts = np.append(np.arange(count - 1), order[:-1][is_revisit])
    ends = np.append(np.arange(1, count), order[1:][is_revisit])
    hills = np.sin(places / 30.0)
    rest = [yaw] if planar else [3 * hills.sum(axis=1), from_euler(np.column_stack([0.1 * hills, yaw]))]
    return noisy_graph(np.column_stack([places, *rest]), starts, ends, seed, noise=0.01)
