import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from robokit_ros import IKSolver, InputError, Robot, Tracker
from test.robots import URDFS, Judge, pose_errors, sample_positions, urdf_path

LIMIT = '<limit lower="-2" upper="2" velocity="1" effort="1"/>'


def joint(name, parent, child, kind="revolute", inside=LIMIT, origin='<origin xyz="0.3 0 0.1" rpy="0.2 0.4 0.6"/>'):
    return (
        f'<joint name="{name}" type="{kind}"><parent link="{parent}"/><child link="{child}"/>{origin}{inside}</joint>'
    )


def urdf(*parts, links="abcde", version=None):
    links = "".join(f'<link name="{name}"/>' for name in links)
    attribute = f' version="{version}"' if version else ""
    return f'<robot name="r"{attribute}>{links}{"".join(parts)}</robot>'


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
        ([joint("j", "a", "c", origin='<origin quat_xyzw="1 0 0 0"/>')], 'needs <robot version="1.1">'),
        ([joint("j", "a", "c", inside=LIMIT + "<axis/>")], "axis is zero"),
        ([joint("j", "a", "c", inside=LIMIT + '<safety_controller soft_lower_limit="3"/>')], "soft limits"),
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


ARM = urdf(joint("one", "a", "b"), joint("two", "b", "c"), links="abc")


@pytest.mark.parametrize("version", ["1.1", "1.2"])
def test_a_quaternion_origin_is_pinocchios(version, tmp_path):
    origin = '<origin xyz="0.1 0.2 0.3" quat_xyzw="0.2 -1 0.6 1.4"/>'
    joints = joint("one", "a", "b", origin=origin), joint("two", "b", "c", "fixed", "", origin)
    (path := tmp_path / "arm.urdf").write_text(urdf(*joints, links="abc", version=version))
    expected = Judge(path, "a", ["c"]).forward(["one"], [[0.7]])
    assert np.max(pose_errors(IKSolver(Robot.load(path), "a", "c").forward([0.7]), expected)) < 1e-12


@pytest.mark.parametrize(
    ("version", "part", "message"),
    [
        ("1.3", {}, "version '1.3' is unknown"),
        ("1.1", {"origin": '<origin rpy="0 0 0" quat_xyzw="0 0 0 1"/>'}, "both rpy and quat_xyzw"),
        ("1.1", {"origin": '<origin quat_xyzw="0 0 0 0"/>'}, "quaternion is zero"),
        ("1.2", {"inside": '<limit upper="1"/>'}, "both lower and upper"),
    ],
)
def test_what_a_version_forbids_is_refused(version, part, message):
    with pytest.raises(InputError, match=message):
        IKSolver(Robot.from_urdf(urdf(joint("j", "a", "c", **part), version=version)), "a", "c")


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ('soft_lower_limit="0.5" soft_upper_limit="9"', (0.5, 2)),
        ('soft_upper_limit="-1"', (-2, -1)),
        ('soft_lower_limit="0" soft_upper_limit="0"', (-2, 2)),
        ('k_velocity="1"', (-2, 2)),
    ],
)
def test_soft_limits_are_the_limits(attributes, expected):
    ik = solver(joint("j", "a", "c", inside=f"{LIMIT}<safety_controller {attributes}/>"))
    assert (ik.lower[0], ik.upper[0]) == expected


@pytest.mark.parametrize("options", [{}, {"backend": "torch", "dtype": "float32"}])
def test_a_robot_that_rests_outside_its_soft_limits_moves_inside_without_a_jump(options):
    ik = IKSolver(Robot.load(urdf_path("tiago")), "base_link", "arm_tool_link", **options)
    tracker, path = Tracker(ik, np.zeros(8)), [np.zeros(8)]
    assert ik.lower[1] == 0.07
    for _ in range(30):
        step = tracker.step(ik.forward(path[0])[0], 0.002, measured=path[-1])
        is_inside = ((ik.lower <= step.positions) & (step.positions <= ik.upper)).all()
        assert is_inside or (step.state.name == "LAGGING" and not step.result.success[0])
        path.append(step.positions)
    assert is_inside and (abs(np.diff(path, axis=0)) <= 0.002 * ik.velocity_limits + 1e-7).all()
    assert IKSolver(ik.robot, ik.base, ik.tips, locked={"arm_1_joint": 0.0}).upper[1] == 0


def test_a_mimics_limits_count_only_on_the_chain_and_if_they_leave_a_range():
    def limits(parent, child, lower, upper, tip):
        mimic = f'<limit lower="{lower}" upper="{upper}" velocity="9"/><mimic joint="one" multiplier="-1"/>'
        source = joint("one", "a", "b", inside='<limit lower="0" upper="0.8"/>')
        ik = solver(source, joint("two", parent, child, inside=mimic), tip=tip)
        return ik.lower[0], ik.upper[0]

    assert limits("a", "d", -0.3, 0.3, "b") == limits("b", "c", 0, 0.9, "c") == limits("b", "c", 1, 2, "c") == (0, 0.8)
    assert limits("b", "c", -0.3, 0.3, "c") == (0, 0.3)


def test_successes_hold_within_limits_of_a_million(tmp_path):
    limit = '<limit lower="-999999" upper="999999" velocity="1" effort="1"/>'
    kinds, links = ["revolute"] * 2 + ["prismatic"] + ["revolute"] * 3, "abcdefg"
    joints = [joint(f"j{i}", links[i], links[i + 1], kind, limit) for i, kind in enumerate(kinds)]
    (path := tmp_path / "wide.urdf").write_text(urdf(*joints, links=links))
    ik, judge = IKSolver(Robot.load(path), "a", "g"), Judge(path, "a", ["g"])
    answers = np.random.default_rng(0).uniform(ik.lower, ik.upper, (300, 6))
    targets, seeds = judge.forward(ik.joint_names, answers), answers.copy()
    seeds[:, 3:] = 0.0
    results = [ik.solve(targets, seed, max_attempts=16) for seed in (None, seeds, answers)]
    assert results[-1].success.all()
    for result in results:
        assert judge.accepts(ik.joint_names, result.positions, targets, metres=1.01e-5)[result.success].all()


@pytest.mark.parametrize(
    "document",
    [
        ARM.replace("<joint", "<!-- ---- arm ---- --><joint").encode(),
        ARM.replace("<joint", "<!----- odd ---><joint").encode(),
        ARM.replace("<joint", "<!-- 90° --><gazebo>90°</gazebo><joint").encode("latin1"),
        ARM.replace("<joint", "<gazebo><plugin>a & b &nbsp;</plugin></gazebo><joint").encode(),
        ARM.replace("<joint", "<gazebo><![CDATA[ <!-- ]]></gazebo><joint").encode(),
        ARM.replace("<joint", '<xacro:sensor_d435 parent="c"><origin/></xacro:sensor_d435><joint').encode(),
        ARM.replace('name="r"', 'name="r" xmlns="http://www.ros.org" xmlns:drake="d"')
        .replace("</robot>", '<drake:joint name="one"/></robot>')
        .encode(),
        b"\n<?xml version=1.0 ?>" + ARM.encode(),
        b'<?xml version="1.0" encoding="gb2312"?>' + ARM.encode(),
        b'<?xml version="1.0" encoding="UTF-16"?>' + ARM.encode(),
        b'<!-- licence -->\n<?xml version="1.0"?>' + ARM.encode(),
        ARM.encode() + b"\0",
        ARM.encode("utf-8-sig"),
    ],
)
def test_a_file_that_ros_loads_gives_the_clean_files_robot(document, tmp_path):
    (path := tmp_path / "arm.urdf").write_bytes(document)
    for robot in (Robot.load(path), Robot.from_urdf(document.decode(errors="replace"))):
        assert robot.joints == Robot.from_urdf(ARM).joints


def test_a_file_that_has_lost_a_part_is_refused():
    noise = "<gazebo>&x;</gazebo>" * 200
    cut = [ARM[:end] for end in range(len(ARM))]
    for document in [*cut, ARM.replace("<joint", "<!-- <joint", 1), ARM.replace("<joint", noise + "<a><joint", 1)]:
        with pytest.raises(InputError, match="not well-formed"):
            Robot.from_urdf(document)


def test_xacro_that_may_hold_kinematics_is_refused():
    for extra in (f"<xacro:if>{joint('three', 'c', 'd')}</xacro:if>", '<link name="d"/><xacro:arm parent="c"/>'):
        with pytest.raises(InputError, match="unexpanded xacro"):
            Robot.from_urdf(ARM.replace("</robot>", extra + "</robot>"))
    with pytest.raises(InputError, match=r"unknown link 'tool0'.*<xacro:arm> is unexpanded"):
        IKSolver(Robot.from_urdf(ARM.replace("</robot>", "<xacro:arm/></robot>")), "a", "tool0")


def test_reading_a_long_chain_takes_linear_time():
    def seconds(count):
        text = urdf(*(joint(f"j{i}", i, i + 1) for i in range(count)), links=range(count + 1))
        started = time.process_time()
        IKSolver(Robot.from_urdf(text), "0", str(count))
        return time.process_time() - started

    assert seconds(8000) < 20 * seconds(1000)  # a square would give 64
