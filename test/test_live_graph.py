import os

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from robokit_ros import InputError, LiveGraph, PoseGraph
from robokit_ros.examples.inputs import spiral_graph
from robokit_ros.pose_graph.live.journal import Journal
from test.graphs import OPTIMA, dataset, updates


def step(key, start=None, measurement=(1, 0, 0), with_pose=True):
    update = PoseGraph(planar=True)
    if with_pose:
        update.add_poses(key)
    if start is not None:
        update.add_between(start, key, measurement, np.eye(3))
    return update


@pytest.fixture
def line():
    live = LiveGraph(planar=True)
    for key in range(4):
        live.update(step(key, key - 1 if key else None))
    return live


@pytest.mark.parametrize("source", ["generated", "MIT", "intel"])
def test_streaming_ends_at_the_batch_optimum(source):
    graph = dataset(source) if source in OPTIMA else spiral_graph(4, 25)
    live = LiveGraph(graph.planar)
    for update in updates(graph):
        live.update(update)
        if live.needs_solve:
            assert live.solve().summary.converged
    assert live.solve().summary.final_cost == pytest.approx(graph.optimize().summary.final_cost, rel=1e-4)


def test_odometry_needs_no_solve(line):
    assert not line.needs_solve
    assert_allclose(line.pose(3), [3, 0, 0])


def test_an_edge_waits_for_its_pose(line):
    line.update(step(9, 3, with_pose=False))
    assert line.waiting_edges == 1 and len(line.solve().chi2) == 3
    assert_allclose(line.update(step(9)).poses, [[4, 0, 0]])
    assert line.waiting_edges == 0 and len(line.solve().chi2) == 4


def test_removals_keep_the_numbers_of_the_rest(line):
    (closure,) = line.update(step(3, 0, (7, 0, 0), with_pose=False)).edge_numbers
    assert_allclose(line.solve().poses[3], [6, 0, 0], atol=1e-6)
    line.update(remove_edges=[closure], remove_keys=[0])
    result = line.solve()
    assert result.keys.tolist() == [1, 2, 3] and result.edge_numbers.tolist() == [1, 2]
    assert result.summary.final_cost < 1e-12


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"number": 4}, "already applied; the next must be number 5"),
        ({"number": 6}, "one may be lost"),
        ({"additions": step(2, 1)}, "already in the graph"),
        ({"additions": spiral_graph(2, 3)}, "is planar"),
        ({"remove_keys": [1, 8]}, "no pose with key 8"),
        ({"remove_edges": [0, 8]}, "edge 8"),
    ],
)
def test_a_bad_update_changes_nothing(line, arguments, message):
    with pytest.raises(InputError, match=message):
        line.update(**{"additions": step(4, 3), "remove_edges": [1]} | arguments)
    assert (len(line), line.edge_count, line.last_number) == (4, 3, 4)


def assert_same(a, b):
    (one, numbers), (other, other_numbers) = a.contents(with_waiting=True), b.contents(with_waiting=True)
    for ours, theirs in zip(
        (numbers, one.keys, one.poses, one.fixed, *one.edges),
        (other_numbers, other.keys, other.poses, other.fixed, *other.edges),
        strict=True,
    ):
        assert_array_equal(ours, theirs)
    assert (a.last_number, a.next_edge_number, a.waiting_edges) == (b.last_number, b.next_edge_number, b.waiting_edges)


def test_a_saved_graph_comes_back_whole(line, tmp_path):
    more = step(9, 3, with_pose=False)
    more.add_position_priors(2, [2, 0], np.eye(2), lever_arm=[0.1, 0])
    more.fix(1)
    line.update(more, remove_edges=[0])
    line.save(tmp_path / "map")
    assert_same(LiveGraph.load(tmp_path / "map"), line)


def test_damage_and_newer_versions_are_named(line, tmp_path):
    path = tmp_path / "map.npz"
    line.save(path)
    whole, arrays = path.read_bytes(), dict(np.load(path))
    flags = whole.index(b"PK\x01\x02") + 8  # its lowest bit marks a member as encrypted
    for damaged in (whole[: len(whole) // 2], whole[:flags] + b"\x01" + whole[flags + 1 :]):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match="damaged"):
            LiveGraph.load(path)
    np.savez(path, **arrays | {"version": 2})
    with pytest.raises(InputError, match="format version 2"):
        LiveGraph.load(path)
    np.savez(path, **arrays | {"keys": np.array([object()])})
    with pytest.raises(InputError, match="pickle"):
        LiveGraph.load(path)


def test_the_journal_recovers_across_snapshots(tmp_path):
    live, journal = LiveGraph(planar=True), Journal(tmp_path / "map.sqlite")
    for key in range(230):
        live.update(step(key, key - 1 if key else None), journal=lambda change: journal.append(live, change))
    assert_same(Journal(journal.path).recover(), live)


@pytest.mark.parametrize("removed", [[], [0, 1]], ids=["fixing", "a sliding window"])
def test_the_journal_keeps_the_map_where_solves_put_it(tmp_path, removed):
    live, journal = LiveGraph(planar=True), Journal(tmp_path / "map.sqlite")
    pinning = PoseGraph(planar=True)
    pinning.fix([] if removed else [2])
    for update in (step(0), step(1, 0), step(2, 1), step(3, 2), step(3, 0, (7, 0, 0), with_pose=False)):
        live.update(update, journal=lambda change: journal.append(live, change))
    live.solve()
    live.update(pinning, remove_keys=removed, journal=lambda change: journal.append(live, change))
    assert_allclose(Journal(journal.path).recover().solve().poses, live.solve().poses, atol=1e-6)


def test_a_pose_is_in_the_map_only_once_it_is_tied_to_it(line):
    line.update(step(5, 4))
    line.update(step(6, 5))
    assert line.is_in_map(3) and not line.is_in_map(6)
    line.solve()
    assert line.is_in_map(3) and not line.is_in_map(6)
    line.update(step(4, 3))
    line.solve()
    assert line.is_in_map(6) and line.pose(6)[0] == pytest.approx(6)


def test_the_journal_brings_back_the_solution_and_what_came_after(tmp_path):
    live, journal = LiveGraph(planar=True), Journal(tmp_path / "map.sqlite")
    for update in (step(0), step(1, 0), step(2, 1), step(2, 0, (7, 1, 0), with_pose=False), step(8), None, step(3, 2)):
        if update is None:
            live.solve(robust="cauchy")
            journal.keep_estimate(live)
        else:
            live.update(update, journal=lambda change: journal.append(live, change))
    recovered = Journal(journal.path).recover()
    assert_same(recovered, live)
    assert recovered.is_in_map(3) and not recovered.is_in_map(8)


def test_what_is_acknowledged_has_been_synced(line, tmp_path, monkeypatch):
    with Journal(tmp_path / "map.sqlite")._transaction() as database:
        assert database.execute("PRAGMA synchronous").fetchone() == (3,)  # EXTRA
    synced = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(os.fstat(descriptor).st_ino))
    line.save(tmp_path / "map.npz")
    assert synced == [(tmp_path / "map.npz").stat().st_ino, tmp_path.stat().st_ino]
