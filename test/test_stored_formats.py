"""What a release wrote must open whole in every later one. Never regenerate the samples; add new ones."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from robokit_ros import LiveGraph
from robokit_ros.pose_graph.live.journal import Journal
from robokit_ros.requests.recording import replay

STORED = Path(__file__).parent / "stored"
FIRST_KEY = 2**63


@pytest.mark.parametrize(
    ("name", "load"),
    [("v1-live-graph.npz", LiveGraph.load), ("v1-journal.sqlite", lambda path: Journal(path).recover())],
)
def test_a_live_graph(name, load, tmp_path):
    live = load(Path(shutil.copy(STORED / name, tmp_path)))
    graph, numbers = live.contents(with_waiting=True)
    assert (live.last_number, live.next_edge_number, live.waiting_edges) == (2, 7, 1)
    assert graph.keys.tolist() == [FIRST_KEY, FIRST_KEY + 1, FIRST_KEY + 2] and graph.fixed.tolist() == [FIRST_KEY]
    assert numbers.tolist() == [0, 1, 3, 4, 5, 6] and graph.edges.kinds.tolist() == [0, 0, 1, 2, 3, 0]
    assert graph.edges.information[:, 0, 0].tolist() == [1, 1, 2, 3, 4, 5]
    assert graph.edges.is_trusted.tolist() == [True, True, True, False, False, False]
    result = live.solve()
    assert result.summary.final_cost < 1e-20
    assert_allclose(result.poses[:, :3], np.outer(range(3), [1, 0, 0]), atol=1e-9)


def test_an_ik_request():
    assert [summary.converged for summary in replay(STORED / "v1-request-ik.npz", {})] == [True, False]


def test_a_graph_request():
    (summary,) = replay(STORED / "v1-request-graph.npz", {})
    assert summary.optimizer == "lbfgs" and summary.final_cost == pytest.approx(49 / 6)
