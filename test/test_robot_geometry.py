"""Meshes, SRDFs and scene files."""

import numpy as np
import pytest
import trimesh
from numpy.testing import assert_allclose

from robokit_ros import IKSolver, InputError, Robot, Scene
from test.collisions import robot_of

URDF = """<robot name="slider"><link name="base"/>
<link name="block"><collision><origin xyz="0 0 1"/><geometry>{}</geometry></collision></link>
<joint name="slide" type="prismatic"><parent link="base"/><child link="block"/><limit lower="-9" upper="9"/></joint>
</robot>"""
BOX = trimesh.creation.box(bounds=[[0, 0, 0], [0.2, 0.1, 0.1]])


@pytest.fixture
def package(tmp_path):
    for folder in ("meshes", "urdf"):
        (tmp_path / "my robot" / folder).mkdir(parents=True)
    BOX.export(tmp_path / "my robot/meshes/block.stl")
    return tmp_path / "my robot"


def wall():
    scene = Scene()
    scene.add_box("wall", [2, 9, 9], [2, 0, 0, 0, 0, 0, 1])
    return scene


def clearance(robot):
    return IKSolver(robot, "base", "block", scene=wall()).check([0.0]).clearance[0]


def load(package, geometry, **keywords):
    (path := package / "urdf/robot.urdf").write_text(URDF.format(geometry))
    return Robot.load(path, **keywords)


@pytest.mark.parametrize(
    ("geometry", "expected"),
    [
        ('<mesh filename="package://my robot/meshes/block.stl"/>', 0.8),
        ('<mesh filename="package://my%20robot/meshes/block.stl" scale="2 1 1"/>', 0.6),
        ('<mesh filename="../meshes/block.stl" scale="-1 1 1"/>', 1.0),
        ('<box size="0.2 1 1"/>', 0.9),
        ('<cylinder radius="0.3" length="5"/>', 0.7),
        ('<capsule radius="0.25" length="5"/>', 0.75),
        ('<sphere radius="0.5"/>', 0.5),
    ],
)
def test_shapes(package, geometry, expected):
    assert clearance(load(package, geometry)) == pytest.approx(expected)


@pytest.mark.parametrize("suffix", ["STL", "obj", "ply", "dae"])
def test_formats(package, suffix):
    content = BOX.export(file_type=suffix.lower())
    (package / f"meshes/other.{suffix}").write_bytes(content if isinstance(content, bytes) else content.encode())
    assert clearance(load(package, f'<mesh filename="file://{package}/meshes/other.{suffix}"/>')) == pytest.approx(0.8)


def test_a_package_is_found_by_package_dirs_or_the_environment(package, monkeypatch):
    text = URDF.format('<mesh filename="package://my robot/meshes/block.stl"/>')
    for folder in (package, package.parent):
        assert clearance(Robot.from_urdf(text, package_dirs=[folder])) == pytest.approx(0.8)
    (package.parent / "share").symlink_to(package.parent)
    monkeypatch.setenv("AMENT_PREFIX_PATH", str(package.parent))
    assert clearance(Robot.from_urdf(text)) == pytest.approx(0.8)


def test_a_changed_mesh_or_a_damaged_cache_gives_the_true_shape(package, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(package))
    geometry = '<mesh filename="../meshes/block.stl"/>'
    assert clearance(load(package, geometry)) == clearance(load(package, geometry))
    (cached,) = package.glob("robokit_ros/meshes/*")
    cached.write_bytes(cached.read_bytes()[:500] + bytes(500) + cached.read_bytes()[1000:])
    assert clearance(load(package, geometry)) == pytest.approx(0.8)
    BOX.copy().apply_scale(2).export(package / "meshes/block.stl")
    assert clearance(load(package, geometry)) == pytest.approx(0.6)


def test_a_missing_mesh_turns_checks_off_only_if_nothing_asks_for_them(package):
    geometry, target = '<mesh filename="package://absent/block.stl"/>', [1, 0, 0, 0, 0, 0, 1]
    robot = load(package, geometry)
    result = (ik := IKSolver(robot, "base", "block")).solve(target)
    assert result.success[0] and not result.collision_checked
    (srdf := package / "robot.srdf").write_text('<robot name="slider"/>')
    for insisting in (
        lambda: IKSolver(robot, "base", "block", scene=Scene()),
        lambda: IKSolver(robot, "base", "block", collisions=True),
        lambda: IKSolver(load(package, geometry, srdf=srdf), "base", "block"),
        lambda: ik.check([0.0]),
        lambda: ik.solve(target, scene=wall()),
    ):
        with pytest.raises(InputError, match=r"package://absent/block\.stl"):
            insisting()


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:300], lambda data: b"version https://git-lfs"])
def test_a_broken_mesh_is_named(package, damage):
    (mesh := package / "meshes/block.stl").write_bytes(damage(mesh.read_bytes()))
    robot = load(package, '<mesh filename="../meshes/block.stl"/>')
    with pytest.raises(InputError, match=r"link 'block': mesh '../meshes/block.stl' is broken"):
        IKSolver(robot, "base", "block")
    assert IKSolver(robot, "base", "block", collisions=False).solve([1, 0, 0, 0, 0, 0, 1]).success[0]


def test_groups_and_states_of_an_srdf():
    panda, talos = robot_of("panda"), robot_of("talos")
    ik = IKSolver(panda, group="arm")
    assert (ik.base, len(ik.joint_names), set(ik.disabled_pairs.values())) == ("panda_link0", 7, {"SRDF"})
    assert ik.check(panda.state("default")).free[0]
    assert talos.state("half_sitting")["arm_left_4_joint"] == pytest.approx(-0.525366)
    with pytest.raises(InputError, match="unknown group 'leg'; known: arm"):
        IKSolver(panda, group="leg")


def test_a_scene_file(package):
    (path := package / "scene.yaml").write_text(
        "margin: 1e-3\nallow: [[on, 2]]\nobjects:\n"
        "  on: {mesh: meshes/block.stl, scale: 2, xyz: [1, 0, 1], rpy: [0, 0, 3.14159265359]}\n"
        "  2: {sphere: 5e-2, attached_to: block, pose: [0, 0, 1, 0, 0, 0, 1]}\n"
    )
    scene = Scene.load(path)
    ik = IKSolver(load(package, '<sphere radius="0.01"/>'), "base", "block", scene=scene)
    assert (scene.names, scene.margin) == (["on", "2"], 1e-3)
    assert_allclose(ik.check(np.zeros(1)).clearance, 0.59)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "must be a mapping"),
        ("object: {}", "unknown key 'object'"),
        ("objects: {a: {sphere: 1}, a: {sphere: 2}}", "'a' is given twice"),
        ("objects: {a: {box: [1, 1, 1], xyz: [0,5, 0, 0]}}", "xyz must be 3 number"),
        ("objects: {a: {box: [1, 1, 1], sphere: 1}}", "needs one of"),
        ("objects: {a: {mesh: gone.stl}}", "'gone.stl' was not found"),
        ("objects: [", "line 1"),
    ],
)
def test_a_bad_scene_file_is_named(tmp_path, text, message):
    (tmp_path / "scene.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        Scene.load(tmp_path / "scene.yaml")
