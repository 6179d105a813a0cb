import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from robokit_ros import IKSolver, InputError, Robot
from test.robots import URDFS, Judge, pose_errors, sample_positions

LIMIT = '<limit lower="-2" upper="2" velocity="1" effort="1"/>'


def joint(name, parent, child, kind="revolute", inside=LIMIT, origin='<origin xyz="0.3 0 0.1" rpy="0.2 0.4 0.6"/>'):
    return (
        f'<joint name="{name}" type="{kind}"><parent link="{parent}"/><child link="{child}"/>{origin}{inside}</joint>'
    )


def urdf(*parts):
    links = "".join(f'<link name="{name}"/>' for name in "abcde")
    return f'<robot name="r">{links}{"".join(parts)}</robot>'


def solver(*parts, base="a", tip="c", **keywords):
    return IKSolver(Robot.from_urdf(urdf(*parts)), base, tip, **keywords)


@pytest.mark.parametrize("path", URDFS, ids=lambda path: f"{path.parents[1].name}/{path.name}")
def test_forward_kinematics_is_pinocchios(path):
    try:
        Judge(path, "universe", [])
    except ValueError:
        pytest.skip("Pinocchio does not load it")
    robot = Robot.load(path)
    for base in (robot.root_of(robot.links[0]), robot.links[-1]):  # the second is no ancestor of most links
        ik = IKSolver(robot, base, robot.links)
        rows = sample_positions(ik, 3)
        values = dict(zip(ik.joint_names, rows.T, strict=True))
        followers = [j for j in robot.joints if j.mimic and j.kind != "fixed" and j.name not in values]
        for follower in followers * 3:  # Pinocchio treats these as joints of their own
            values[follower.name] = (
                follower.mimic.multiplier * values.get(follower.mimic.joint, 0) + follower.mimic.offset + 0 * rows[:, 0]
            )
        expected = Judge(path, base, robot.links).forward(list(values), np.reshape(list(values.values()), (-1, 3)).T)
        assert np.max(pose_errors(ik.forward(rows), expected)) < 1e-10


def test_a_urdf_as_shipped():
    ik = solver(
        joint("b", "a", "b", origin=""),  # named like a link, without origin or axis
        joint("mount", "b", "d", "fixed", '<axis xyz="0 0 0"/>'),
        joint("spin", "d", "c", "continuous", '<axis xyz="1 -2 -3"/><limit lower="0" upper="0"/>'),
        joint("off the chain", "a", "e", inside='<limit lower="1" upper="-1"/>'),
        '<transmission><joint name="b"/></transmission><ros2_control><joint name="spin"/></ros2_control>',
        "<gazebo><sensor:camera/><joint name='x'/></gazebo>",
    )
    assert ik.joint_names == ("b", "spin") and ik.upper.tolist() == [2, np.inf]
    assert_allclose(ik.solve(ik.forward([1.0, 3.0]), seed=[0, 15.0]).positions, [[1.0, 3.0 + 4 * np.pi]], atol=1e-3)


@pytest.mark.parametrize(
    ("lower", "upper", "seed", "expected"),
    [(0.5, 1.5, 0, 1), (1, 1, 0, 1), (-20, 20, -11, 1 - 4 * np.pi), (3, 11, 3, 1 + 2 * np.pi)],
)
def test_unusual_limits(lower, upper, seed, expected):
    ik = solver(joint("one", "a", "b", inside=f'<limit lower="{lower}" upper="{upper}"/>'), joint("two", "b", "c"))
    result = ik.solve(ik.forward([1.0, 0.3]), seed=[seed, 0])
    assert result.success[0] and result.positions[0, 0] == pytest.approx(expected, abs=1e-3)


def test_a_mimic_joint_follows_and_limits_its_source():
    mimic = '<limit lower="-0.5" upper="3"/><mimic joint="one" multiplier="-2" offset="0.5"/>'
    ik = solver(joint("one", "a", "b"), joint("two", "b", "c", inside=mimic))
    assert (ik.joint_names, ik.lower[0], ik.upper[0]) == (("one",), -1.25, 0.5)
    assert_allclose(ik.forward([0.4]), solver(joint("one", "a", "b"), joint("two", "b", "c")).forward([0.4, -0.3]))
    assert ik.solve(ik.forward([[0.4], [0.9]])).success.tolist() == [True, False]
    plain = solver(joint("one", "a", "b"), joint("two", "b", "c", "prismatic", LIMIT + '<mimic joint="one"/>'))
    numeric = (plain.forward([0.4 + 1e-6]) - plain.forward([0.4 - 1e-6]))[0, 0, :3] / 2e-6
    assert_allclose(plain.jacobian([0.4])[0, 0, :3, 0], numeric, atol=1e-8)


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        (["<xacro:arm/>"], "unexpanded xacro"),
        ([joint("j", "a", "c", origin='<origin xyz="${x} 0 0"/>')], "joint 'j'.*unexpanded xacro"),
        ([joint("j", "a", "c", origin='<xacro:insert_block name="origin"/>')], "unexpanded xacro"),
        ([joint("j", "a", "c"), joint("k", "c", "a")], "cycle"),
        ([joint("j", "a", "c"), joint("k", "a", "b"), joint("l", "b", "c")], "cycle"),
        ([joint("j", "a", "c", inside='<limit lower="1" upper="0"/>')], "lower limit 1 is above"),
        ([joint("j", "a", "c", inside="")], "needs a <limit>"),
        ([joint("j", "a", "c", origin='<origin xyz="0,1 0 0"/>')], "commas"),
        ([joint("j", "a", "c", origin='<origin xyz="1e150 0 0"/>')], "within ±1e"),
        ([joint("j", "a", "c", inside=LIMIT + '<mimic joint="k"/>')], "mimics the unknown joint 'k'"),
        ([joint("j", "a", "c", "floating")], "free_base"),
        ([joint("j", "a", "b"), joint("j", "b", "c")], "defined 2 times"),
        ([], "no joints connect"),
        (["<link"], "not well-formed"),
    ],
)
def test_a_defect_on_the_chain_is_named(parts, message):
    with pytest.raises(InputError, match=message):
        solver(*parts).solve([0, 0, 0, 0, 0, 0, 1])


def test_an_unknown_link_gets_the_nearest_names():
    with pytest.raises(InputError, match="unknown link 'panda_hand_tpc'; nearest: panda_hand_tcp"):
        IKSolver(Robot.load(next(path for path in URDFS if path.name == "panda.urdf")), "panda_link0", "panda_hand_tpc")


@given(st.lists(st.tuples(st.integers(0, 500), st.sampled_from([*' <>"-.0ab', "", "1e999", "nan"])), max_size=3))
def test_a_damaged_urdf_solves_or_is_refused(edits):
    text = urdf(joint("one", "a", "b"), joint("two", "b", "c", inside=LIMIT + '<axis xyz="0 1 0"/>'))
    for at, replacement in edits:
        text = text[:at] + replacement + text[at + 1 :]
    try:
        ik = IKSolver(Robot.from_urdf(text), "a", "c")
        assert np.isfinite(ik.solve([0, 0, 0, 0, 0, 0, 1]).positions).all()
    except InputError:
        pass
