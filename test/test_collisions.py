"""Collision checks and collision-free IK, judged by coal."""

import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from robokit_ros import SE3, IKSolver, InputError, Robot, Scene, Status, Tracker
from robokit_ros.examples.inputs import ARM_URDF, SHELF, demo_arm, reachable_targets
from test.collisions import CoalJudge, cluttered, problem_set, robot_of, shelf, solver_in
from test.robots import CHAINS, sample_positions, urdf_path

DOWN = [0, 1, 0, 0]


def at(x, y, z):
    return [x, y, z, 0, 0, 0, 1]


@pytest.mark.parametrize("name", ["panda", "ur5", "talos"])
def test_verdicts_and_clearances_are_coals(name):
    judge = CoalJudge(name, cluttered(name) if name != "talos" else None)
    rows = sample_positions(judge.ik, 1500)
    check, free = judge.ik.check(rows), judge.free(rows)
    assert_array_equal(check.free, free)
    assert 0.05 < free.mean() < 0.95 and not check.clearance[~free].any()
    assert_array_equal([len(pair) for pair in check.colliding], 2 * ~free)
    assert_allclose(check.clearance[free][:10], [judge.clearance(row) for row in rows[free][:10]], atol=2e-6)


@pytest.mark.parametrize(("name", "kind"), [("panda", "tight"), ("ur5", "deep"), ("talos", "self")])
@pytest.mark.parametrize("options", [{}, {"optimizer": "lbfgs"}, {"backend": "torch", "dtype": "float32"}], ids=str)
def test_solutions_are_free(name, kind, options):
    judge, targets = problem_set(name, kind, 100)
    result = judge.ik.solve(targets, **options | {"position_tolerance": 1e-4, "orientation_tolerance": 1e-3})
    assert result.collision_checked and result.success.mean() >= 0.98
    assert judge.free(result.positions[result.success]).all()


def test_the_earliest_free_seed_wins_whatever_the_batch():
    judge, targets = problem_set("ur5", "deep", 100)
    together, unchecked = judge.ik.solve(targets), judge.ik.solve(targets, collisions=False)
    was_free = judge.free(unchecked.positions)
    assert not unchecked.collision_checked and 0 < was_free.mean() < 0.6
    assert_array_equal(together.positions[was_free], unchecked.positions[was_free])
    assert_array_equal(np.vstack([judge.ik.solve(target).positions for target in targets]), together.positions)
    warm = [judge.ik.solve(target, seed) for target, seed in zip(targets, unchecked.positions, strict=True)]
    assert_array_equal(
        np.vstack([own.positions for own in warm]), judge.ik.solve(targets, unchecked.positions).positions
    )


def test_every_mode_honours_the_scene():
    judge, targets = problem_set("panda", "deep", 30)
    ik = judge.ik
    for result in (
        ik.solve(targets, posture=ik.default_seed),
        ik.solve_nearest(targets),
        ik.solve_distinct(targets, 3).flat(),
        ik.solve_sequences(np.stack([targets, targets], 1)).flat(),
        ik.solve(torch.tensor(targets), backend="torch"),
    ):
        success = np.asarray(result.success)
        assert success.mean() > 0.9 and judge.free(np.asarray(result.positions)[success]).all()


def test_a_blocked_tool_fails_at_once_and_names_the_pair():
    ik = solver_in("panda", shelf())[0]
    result = ik.solve([[0.6, 0, 0.2, *DOWN], [0.3, 0, 0.4, *DOWN]])
    assert result.summary.status.tolist() == [Status.TARGET_BLOCKED, Status.CONVERGED_TOLERANCE]
    assert result.attempt[0] < 8 and "board 0.25" in result.colliding[0] and result.colliding[1] == ()
    assert pickle.loads(pickle.dumps(result)).colliding[0] == result.colliding[0]


def test_an_arm_that_must_cross_an_obstacle_fails_with_the_pair():
    scene = Scene()
    scene.add_box("collar", [0.3, 0.3, 0.02], at(0, 0, 0.2))
    result = demo_arm(scene=scene, max_attempts=16).solve([0.4, 0.1, 0.4, *DOWN])
    assert (result.summary.status[0], result.colliding[0]) == (Status.COLLISION, ("shoulder", "collar"))


def test_the_next_solve_sees_every_change():
    scene, target = Scene(), [0.4, 0.1, 0.2, *DOWN]
    ik = pickle.loads(pickle.dumps(demo_arm(scene=scene)))
    scene = ik.scene
    changes = [
        (lambda: scene.add_sphere("ball", 0.05, at(0.4, 0.1, 0.25)), False),
        (lambda: scene.move("ball", at(0.4, 0.1, 0.14)), True),
        (lambda: setattr(scene, "margin", 0.03), False),
        (lambda: scene.allow("flange", "ball"), True),
        (lambda: scene.allow("ball", "flange", False), False),
        (lambda: scene.add_box("table", [2, 2, 0.1], at(0, 0, 0)), False),
        (lambda: scene.attach("ball", "tool", pose=at(0, 0, 0)), True),
        (lambda: scene.move("ball", at(0, 0, 0.08)), False),
        (lambda: scene.detach("ball", at(1, 1, 1)), True),
        (lambda: scene.add_points("cloud", [[0.4, 0.1, 0.25], [np.nan] * 3]), False),
        (lambda: scene.remove("cloud"), True),
    ]
    for number, (change, is_solved) in enumerate(changes):
        change()
        assert ik.solve(target).success[0] == is_solved, number


def test_a_speck_inside_a_link_collides_and_an_open_bin_is_hollow():
    scene = Scene()
    ik, rest = solver_in("ur5", scene)[0], np.array([0, -1.5, 0, 0, 0, 0])
    inside = SE3.apply(IKSolver(ik.robot, "world", "upper_arm_link").forward(rest[:2])[0, 0], np.array([0, 0, 0.2]))
    scene.add_box("speck", [0.002] * 3, at(*inside))
    assert ik.check(rest).colliding[0] == ("upper_arm_link", "speck")
    corners = np.array(np.meshgrid([-2, 2], [-2, 2], [-2, 2], indexing="ij")).reshape(3, -1).T
    sides = np.array([(0, 1, 3, 2), (4, 6, 7, 5), (0, 4, 5, 1), (2, 3, 7, 6), (0, 2, 6, 4), (1, 5, 7, 3)])
    for count, is_free in ((6, False), (5, True)):
        scene.add_mesh("speck", (corners, np.vstack([sides[:count, :3], sides[:count, [0, 2, 3]]])))
        assert ik.check(rest).free[0] == is_free


def test_a_free_base_keeps_clear_of_a_scene_in_the_world():
    scene = Scene()
    scene.add_box("counter", [0.8, 3, 0.4], at(5, 2, 0.2))
    ik = demo_arm(scene=scene, free_base="planar")
    targets = [[4.7, 2 + y, 0.45, *DOWN] for y in np.linspace(-0.5, 0.5, 20)]
    result = ik.solve([*targets, [5, 2, 0.3, *DOWN]])
    assert result.success[:-1].all() and (abs(result.base_poses[:-1, 0] - 5) > 0.4).all()
    assert ik.check(result.positions, base_poses=result.base_poses).free.tolist() == [True] * 20 + [False]
    assert "counter" in result.colliding[-1]


def test_two_arms_avoid_each_other():
    ik = IKSolver(Robot.load(urdf_path("baxter")), *CHAINS["baxter"][1:])
    rows = sample_positions(ik, 40_000)
    tips = ik.forward(rows)
    targets = tips[ik.check(rows).free & (np.linalg.norm(tips[:, 0, :3] - tips[:, 1, :3], axis=1) < 0.35)]
    result, blind = ik.solve(targets), ik.solve(targets, collisions=False)
    assert result.success.mean() > 0.98 and ik.check(result.positions[result.success]).free.all()
    assert ik.check(blind.positions).free.mean() < 0.9
    several = ik.solve_distinct(targets[:5], 2).flat()
    assert ik.check(several.positions[several.success]).free.all()


def test_joints_off_the_chains_come_from_locked_the_seed_or_the_rest_pose():
    scene, finger, chain = Scene(), "panda_finger_joint1", ("panda_link0", "panda_hand_tcp")
    scene.add_box("part", [0.02] * 3, at(0.4, 0, 0.3))
    ik, grasp = IKSolver(robot_of("panda"), *chain, scene=scene), [0.4, 0, 0.3, *DOWN]
    seed = dict(zip(ik.joint_names, ik.default_seed, strict=True))
    assert not ik.solve(grasp).success[0]
    assert ik.solve([grasp] * 2, seed | {finger: [0.04, 0.0]}).success.tolist() == [True, False]
    assert ik.solve_nearest(grasp, joint_state={finger: 0.04}).success[0]
    assert IKSolver(ik.robot, *chain, scene=scene, locked={finger: 0.04}).solve(grasp, seed | {finger: 0}).success[0]


@pytest.mark.parametrize("name", ["panda", "ur5", "tiago", "baxter", "talos"])
def test_derived_pairs_leave_ordinary_targets_solvable(name):
    ik = IKSolver(Robot.load(urdf_path(name)), *CHAINS[name][1:])
    rows = sample_positions(ik, 300)
    free = ik.check(rows).free
    assert free.mean() > 0.2 and ik.solve(ik.forward(rows[free])).success.mean() > 0.99
    assert ("panda_hand", "panda_link5") not in ik.disabled_pairs and "adjacent" in ik.disabled_pairs.values()


def test_a_tracker_stops_short_of_an_obstacle_and_can_leave_a_contact():
    scene = Scene.load(SHELF)
    ik, above = demo_arm(scene=scene), [0.3, 0, 0.2, *DOWN]
    tracker = Tracker(ik, ik.solve(above).positions[0])
    steps = [tracker.step([0.3, 0, -0.2, *DOWN], 0.02) for _ in range(100)]
    assert ik.check([step.positions for step in steps]).free.all()
    assert steps[-1].state.name == "COLLIDING" and "table" in steps[-1].result.colliding[0]
    scene.move("table", at(0.25, 0, 0.03))
    held = tracker.positions
    assert_array_equal(tracker.step([0.3, 0, -0.2, *DOWN], 0.02).positions, held)
    assert [tracker.step(above, 0.02) for _ in range(100)][-1].state.name == "REACHED"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda s: s.add_box("can", [1, -1, 1]), "'can': the size of a box"),
        (lambda s: s.add_box("can", [1, 1]), "'can': the size of a box is x, y, z"),
        (lambda s: s.add_sphere("can", np.nan), "'can': the size of a sphere"),
        (lambda s: s.move("can", at(np.nan, 0, 0)), "'can': its pose has a NaN"),
        (lambda s: s.move("can", [0] * 7), "zero quaternion"),
        (lambda s: s.move("cam", at(0, 0, 0)), "unknown object 'cam'"),
        (lambda s: s.attach("can", "toll"), "unknown link 'toll'"),
        (lambda s: s.attach("can", "tool", ["finger"]), "unknown link 'finger'"),
        (lambda s: s.allow("can", "tabel"), "unknown object or link 'tabel'"),
        (lambda s: s.add_mesh("can", (np.eye(3), [[0, 1, 3]])), "indexes of the 3 vertices"),
        (lambda s: s.add_mesh("can", (np.eye(3) * np.nan, [[0, 1, 2]])), "a vertex has a NaN"),
        (lambda s: s.add_mesh("can", ARM_URDF), "must end in one of"),
        (lambda s: s.add_points("can", np.zeros((5, 2))), r"shape \(N, 3\)"),
        (lambda s: s.add_points("can", np.zeros((4_000_001, 3))), "over the limit"),
    ],
)
def test_a_bad_change_is_named_and_changes_nothing(change, message):
    scene = Scene.load(SHELF)
    ik, before = demo_arm(scene=scene), scene.snapshot()
    with pytest.raises(InputError, match=message):
        change(scene)
    assert scene.snapshot() is before and ik.solve(reachable_targets(ik, 3)).success.all()


def test_a_configuration_with_a_nan_is_not_free():
    assert demo_arm().check([np.zeros(7), np.full(7, np.nan)]).free.tolist() == [True, False]
