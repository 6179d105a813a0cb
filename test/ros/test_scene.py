import subprocess
import sys

import numpy as np
import pytest
import trimesh
from geometry_msgs.msg import Point, Pose
from robokit_msgs import msg
from sensor_msgs.msg import JointState, PointCloud2, PointField
from shape_msgs.msg import SolidPrimitive
from std_msgs.msg import Header, String
from visualization_msgs.msg import MarkerArray

from robokit_ros import InputError, Scene, Status
from robokit_ros.examples.inputs import SHELF, demo_arm
from robokit_ros.requests.recording import replay
from robokit_ros.ros.streams.correction import LATCHED
from test.ros.conftest import ARM
from test.ros.harness import diagnostics_say, running_solver, wait_for
from test.test_robot_geometry import BOX, URDF

TARGET, ON_THE_HAND = [0.3, 0.1, 0.2, 0, 1, 0, 0], (0.3, 0.1, 0.25)


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    with running_solver(ARM | {"scene_file": str(SHELF), "joint_state_timeout": 0.0}) as peer:
        assert "can" in peer.client.update_scene(msg.SceneUpdate())
        yield peer


def ball(name, position=None, **fields):
    pose = [] if position is None else [Pose(position=Point(**dict(zip("xyz", map(float, position), strict=True))))]
    sphere = SolidPrimitive(type=SolidPrimitive.SPHERE, dimensions=[0.03])
    return msg.SceneObject(name=name, pose=pose, primitive=[sphere], **fields)


def stand_at(node, target):
    solution = demo_arm().solve(target)
    state = JointState(name=solution.joint_names, position=solution.positions[0].tolist())
    node.publisher(JointState, "joint_states").publish(state)
    wait_for(lambda: node.client.solve_ik(target, collisions=False).summary.iterations[0] == 0)


def test_the_node_solves_as_the_library_does_in_the_same_scene(node):
    scene = Scene.load(SHELF)
    scene.add_mesh("block", BOX, [-0.3, 0, 0.4, 0, 0, 0, 1])
    scene.add_points("dust", np.random.default_rng(0).uniform(0.3, 0.5, (50, 3)))
    scene.add_cylinder("part", 0.01, 0.2)
    scene.attach("part", "tool", ["hand"])
    scene.allow("part", "table")
    node.client.set_scene(scene)
    ik = demo_arm(scene=scene)
    targets = ik.forward(np.random.default_rng(0).uniform(-2, 2, (200, 7)))
    ours, theirs = ik.solve(targets, ik.default_seed), node.client.solve_ik(targets, ik.default_seed)
    assert theirs.collision_checked and 0.2 < theirs.success.mean() < 0.9
    assert (theirs.positions == ours.positions).all() and theirs.colliding.tolist() == ours.colliding.tolist()
    spaces = {marker.ns for marker in node.listen(MarkerArray, "robokit_solver/scene/markers").get(timeout=20).markers}
    assert spaces >= {"obstacles", "attached", "cover"}


def test_an_update_applies_whole_or_not_at_all(node):
    node.client.update_scene(msg.SceneUpdate(clear=True, margin=[0.0]))
    for bad, message in [(ball("b", link="toll"), "unknown link 'toll'"), (ball("b", [np.nan] * 3), "'b': its pose")]:
        with pytest.raises(InputError, match=message):
            node.client.update_scene(msg.SceneUpdate(objects=[ball("a", ON_THE_HAND), bad]))
    assert node.client.solve_ik(TARGET).success[0]
    results = node.listen(msg.SceneUpdateResult, "robokit_solver/scene/result")
    update = msg.SceneUpdate(objects=[ball("a", ON_THE_HAND)])
    node.publisher(msg.SceneUpdate, "robokit_solver/scene/update").publish(update)
    assert results.get(timeout=10).names == ["a"]
    assert node.client.solve_ik(TARGET).colliding[0] == ("flange", "a")


def test_an_object_is_picked_and_placed_where_the_joints_are(node):
    stand_at(node, TARGET)
    update, below = node.client.update_scene, [0.3, 0.1, 0.12, 0, 1, 0, 0]
    update(msg.SceneUpdate(header=Header(frame_id="tool"), clear=True, objects=[ball("a", (0, 0, 0.05))]))
    assert not node.client.solve_ik(below).success[0]
    update(msg.SceneUpdate(objects=[ball("a", operation=msg.SceneObject.ATTACH, link="tool")]))
    assert node.client.solve_ik(below).success[0]
    stand_at(node, [0.3, -0.1, 0.2, 0, 1, 0, 0])
    update(msg.SceneUpdate(objects=[ball("a", operation=msg.SceneObject.DETACH)]))
    assert node.client.solve_ik([below, [0.3, -0.1, *below[2:]]]).success.tolist() == [True, False]


def test_a_sensors_cloud_blocks_but_for_the_robots_own_points(node):
    stand_at(node, TARGET)
    node.client.update_scene(msg.SceneUpdate(clear=True))
    points = np.array([[*ON_THE_HAND, 0], [0.3, -0.2, 0.25, 0], [np.nan] * 4], np.float32)
    fields = [PointField(name=name, offset=4 * i, datatype=PointField.FLOAT32) for i, name in enumerate("xyz")]
    cloud = PointCloud2(header=Header(frame_id="base"), height=1, width=3, fields=fields, point_step=16, row_step=48)
    cloud.data = points.tobytes()
    (publisher := node.publisher(PointCloud2, "robokit_solver/scene/points")).publish(cloud)
    wait_for(lambda: node.client.update_scene(msg.SceneUpdate()), timeout=120)
    assert node.client.solve_ik([TARGET, [0.3, -0.2, *TARGET[2:]]]).success.tolist() == [True, False]
    cloud.width = 9
    publisher.publish(cloud)
    diagnostics_say(node, "data is shorter")


def test_meshes_come_from_named_folders_only_and_a_recording_holds_them(tmp_path):
    for folder in ("named", "other"):
        (tmp_path / folder).mkdir()
        trimesh.creation.box([0.2] * 3).export(tmp_path / folder / "block.stl")
    outside, inside = (URDF.format(f'<mesh filename="package://named/{way}block.stl"/>') for way in ("../other/", ""))
    parameters = {"package_dirs": [str(tmp_path / "named")], "state_directory": str(tmp_path / "state"), "record": True}
    with running_solver(parameters | {"robot_description": outside}) as node:
        srdf = '<robot><group name="all"><chain base_link="base" tip_link="block"/></group></robot>'
        node.publisher(String, "robot_description_semantic", LATCHED).publish(String(data=srdf))
        diagnostics_say(node, "collisions cannot be checked")
        assert not node.client.solve_ik([1, 0, 0, 0, 0, 0, 1], group="all").collision_checked
        node.client.update_scene(msg.SceneUpdate(objects=[ball("a", (1, 0, 1))]))
        with pytest.raises(InputError, match=r"other/block\.stl' was not found"):
            node.client.solve_ik([1, 0, 0, 0, 0, 0, 1], group="all")
        assert node.set(robot_description=inside).successful
        assert node.client.solve_ik([1, 0, 0, 0, 0, 0, 1], group="all").colliding[0] == ("block", "a")
        (recording,) = wait_for(lambda: list(tmp_path.glob("state/recordings/request-*")))
    (tmp_path / "named/block.stl").unlink()
    assert replay(recording, {})[0].status == Status.TARGET_BLOCKED
    command = [sys.executable, "-m", "robokit_ros", "replay", recording, "--collisions", "false"]
    assert subprocess.run(command, capture_output=True).returncode == 0
