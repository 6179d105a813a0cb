import resource

import gtsam
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from robokit_ros import InputError, PoseGraph
from robokit_ros.examples.inputs import spiral_graph
from test.graphs import GTSAM_DATA, gtsam_cost, gtsam_values

CLEAN = """VERTEX_SE2 0 0 0 0
VERTEX_SE2 1 1.1 0 0
VERTEX_SE2 18446744073709551615 2 0.5 0
EDGE_SE2 0 1 1 0 0.1 1 0 0 1 0 1
EDGE_SE2 1 18446744073709551615 1 0 0.1 1 0 0 1 0 1
EDGE_SE2 0 18446744073709551615 2.2 0 0.1 1 0 0 1 0 1
FIX 1
"""


def load(folder, text, **keywords):
    (folder / "graph.g2o").write_bytes(text.encode())
    return PoseGraph.load(folder / "graph.g2o", **keywords)


@pytest.mark.parametrize("planar", [False, True])
@pytest.mark.parametrize("reading", ["radians", "quaternion"])
def test_a_round_trip_loses_no_digit(tmp_path, planar, reading):
    graph = spiral_graph(3, 7, planar)
    size, graph.rotation_information = graph.group.point_size, reading
    graph.add_position_priors([2, 3], np.full(size, 0.1), np.eye(size) / 3, lever_arm=[np.zeros(size), np.ones(size)])
    graph.add_priors(1, graph.poses[1], np.eye(graph.group.tangent_size) / 7 + 0.01)
    if not planar:
        graph.add_gravity(4, [0, 0.1, -1], np.eye(3))
    graph.fix([5, 6])
    graph.save(tmp_path / "out.g2o")
    back = PoseGraph.load(tmp_path / "out.g2o", reading)
    for ours, theirs in zip(
        (graph.keys, graph.poses, graph.fixed, *graph.edges),
        (back.keys, back.poses, back.fixed, *back.edges),
        strict=True,
    ):
        assert_array_equal(ours, theirs)


@pytest.mark.parametrize("planar", [False, True])
def test_gtsam_reads_our_files(tmp_path, planar):
    graph = spiral_graph(3, 7, planar)
    root = np.random.default_rng(0).normal(size=(graph.group.tangent_size,) * 2)
    graph.add_between(2, 9, graph.poses[3], root @ root.T)
    graph.save(tmp_path / "out.g2o")
    factors, values = gtsam.readG2o(str(tmp_path / "out.g2o"), not planar)
    assert factors.error(values) == pytest.approx(graph.optimize().summary.initial_cost)


def test_toro_is_read_as_gtsam_reads_it():
    graph = PoseGraph.load(GTSAM_DATA / "w100.graph", ignore_tags=["EQUIV"])
    factors, values = gtsam.load2D(str(GTSAM_DATA / "w100.graph"))
    assert factors.error(values) == pytest.approx(gtsam_cost(graph, graph.poses))
    graph = PoseGraph.load(GTSAM_DATA / "sphere2500.txt")
    first = gtsam.load3D(str(GTSAM_DATA / "sphere2500.txt"))[0].at(0)
    assert (
        first.error(gtsam_values(graph.keys[:2], np.array([graph.group.identity(), graph.edges.measurements[0]])))
        < 1e-20
    )


def test_the_quaternion_reading_scales_the_rotation_blocks():
    path = GTSAM_DATA / "pose3example-offdiagonal.txt"
    ratio = PoseGraph.load(path, "quaternion").edges.information[0] / PoseGraph.load(path).edges.information[0]
    assert_allclose(ratio, np.kron([[1, 0.5], [0.5, 0.25]], np.ones((3, 3))))


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(" ", "\t"),
        "# a comment\n\n" + CLEAN.replace("\n", "  # more\n \n  "),
        CLEAN + "VERTEX_SE2 1 1.1 0 0",
        "FIX 1\n" + CLEAN,
    ],
)
def test_files_as_people_save_them(tmp_path, text):
    result = load(tmp_path, text).optimize()
    assert_array_equal(result.poses, load(tmp_path, CLEAN).optimize().poses)
    assert result.keys[2] == 2**64 - 1 and result.poses[1].tolist() == [1.1, 0, 0]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("EDGE_SE2 0 1 nan 0 0 1 0 0 1 0 1", "NaN"),
        ("EDGE_SE2 0 1 1,5 0 0 1 0 0 1 0 1", "'1,5' has a comma"),
        ("EDGE_SE2 0 1 1 0 0 -1 0 0 1 0 1", "negative"),
        ("EDGE_SE2 0 1 1 0 0 1e308 0 0 1 0 1", "beyond 1e"),
        ("EDGE_SE2 1 1 1 0 0 1 0 0 1 0 1", "itself"),
        ("EDGE_SE2 0 1 1 0 0 1 0", "truncated"),
        ("EDGE_SE2 0 1.5 1 0 0 1 0 0 1 0 1", "'1.5' is not a key"),
        ("EDGE2 0 1 1 0 0 1 0 0 1 0 1", "wrong order"),
        ("VERTEX_SE2 1 9 9 9", "vertex 1 differs from that on line 2"),
        ("EDGE_SE2_XY 0 5 1 1 1 0 1", "cannot honour the tag 'EDGE_SE2_XY'"),
        ("VERTEX_SE3:QUAT 9 0 0 0 0 0 0 1", "spatial"),
        ("FIX 77", "no pose with key 77"),
    ],
)
def test_a_bad_line_is_named(tmp_path, line, message):
    with pytest.raises(InputError, match=f"graph.g2o: .*line 8.*{message}"):
        load(tmp_path, CLEAN + line)


@given(
    st.lists(st.tuples(st.integers(0, len(CLEAN)), st.sampled_from([*" \n-.e#0,\0x", "", "1e999", "FIX"])), max_size=4)
)
def test_a_damaged_file_solves_or_is_refused(tmp_path_factory, edits):
    text = CLEAN
    for at, replacement in edits:
        text = text[:at] + replacement + text[at + 1 :]
    try:
        result = load(tmp_path_factory.getbasetemp(), text).optimize()
    except InputError:
        return
    assert np.isfinite(result.poses).all()


def test_a_failed_save_keeps_the_old_file(tmp_path):
    graph = load(tmp_path, CLEAN)
    with pytest.raises(InputError):
        graph.save(tmp_path / "graph.g2o", np.full((3, 3), np.nan))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(OSError, match="too large"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))  # the disk fills part of the way through
        try:
            graph.save(tmp_path / "graph.g2o", np.ones((3, 3)))
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.read_text() for path in tmp_path.iterdir()] == [CLEAN]


def test_poses_with_no_guess_survive_saving(tmp_path):
    graph = PoseGraph(planar=True)
    graph.add_poses([5, 1, 9])
    graph.add_between(5, 1, [1, 0, 0], np.eye(3))
    graph.fix(9)
    graph.save(tmp_path / "graph.g2o")
    loaded = PoseGraph.load(tmp_path / "graph.g2o")
    assert loaded.keys.tolist() == [5, 1, 9]
    assert_allclose(loaded.optimize().poses, graph.optimize().poses, atol=1e-9)


def test_toros_weights_are_for_angles_in_either_reading(tmp_path):
    line = "EDGE3 0 1 1 0 0 0 0 0.1 " + " ".join(map(str, (4 * np.eye(6))[np.triu_indices(6)]))
    assert_array_equal(load(tmp_path, line, rotation_information="quaternion").edges.information[0], 4 * np.eye(6))
