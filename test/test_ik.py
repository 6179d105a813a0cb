import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from robokit_ros import SE3, SO3, InputError, OptionError, Status, Tracker
from robokit_ros.examples.inputs import demo_arm
from robokit_ros.ik.motion.tracker import TrackingState
from robokit_ros.lie.groups import spatial
from test.robots import CHAINS, Judge, pose_errors, reachable_targets, sample_positions, solver


def assert_solved(name, result, targets, share, **tolerances):
    accepted = Judge.of(name).accepts(result.joint_names, result.positions, targets, **tolerances)
    assert not (np.asarray(result.success) & ~accepted).any(), "false success"
    assert np.asarray(result.success).mean() >= share


@pytest.mark.parametrize("name", CHAINS)
def test_pinocchio_accepts_the_solutions(name):
    targets = reachable_targets(name, 2000)
    assert_solved(name, solver(name).solve(targets), targets, 0.999 if targets.shape[1] == 1 else 0.99)


@pytest.mark.parametrize("name", ["panda", "ur5"])
@pytest.mark.parametrize(
    "options", [{"optimizer": "lbfgs"}, {"optimizer": "bfgs"}, {"backend": "torch", "dtype": "float32"}], ids=str
)
def test_other_optimizers_and_float32(name, options):
    targets = reachable_targets(name, 2000)
    assert_solved(name, solver(name, **options).solve(targets), targets, 0.999)


def test_float32_claims_no_tolerance_that_it_cannot_keep():
    targets = reachable_targets("ur5", 2000)[:50]
    result = solver("ur5", backend="torch", dtype="float32").solve(targets, position_tolerance=1e-7, max_attempts=4)
    assert not result.success.any()


def test_tolerances_per_call():
    targets = reachable_targets("panda", 2000)
    result = solver("panda").solve(targets, position_tolerance=1e-10, orientation_tolerance=1e-9)
    assert_solved("panda", result, targets, 0.999, metres=1e-10, radians=1e-9)


@pytest.mark.parametrize("optimizer", ["lm", "lbfgs", "bfgs"])
def test_answers_do_not_depend_on_company_or_threads(optimizer):
    ik, targets = solver("panda", optimizer=optimizer), reachable_targets("panda", 2000).copy()
    targets[1, 0, :3], targets[2, 0, :3], targets[3] = (3, 0, 0), (0, 0, -0.7), np.nan
    batch = ik.solve(targets).table
    assert_array_equal(ik.solve(targets[::-1], threads=1).table[::-1], batch)
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(np.vstack([result.table for result in pool.map(ik.solve, targets[:60])]), batch[:60])
    assert_array_equal(ik.solve(targets[:3]).table, batch[:3])


def test_failures_explain_themselves():
    ik, targets = solver("panda"), reachable_targets("panda", 2000)[:5, 0].copy()
    targets[0, :3], targets[1, :3], targets[2, 0], targets[3, 3:] = (5, 0, 0.333), (0, 0, -0.7), np.nan, 0
    targets[4, 3:] = -targets[4, 3:].round(3)
    result = ik.solve(targets)
    assert result.summary.status.tolist()[2:] == [Status.INVALID_INPUT] * 2 + [Status.CONVERGED_TOLERANCE]
    assert result.out_of_reach.tolist() == [True, False, False, False, False] and not result.summary.converged[:4].any()
    distance, angle = pose_errors(Judge.of("panda").forward(ik.joint_names, result.positions[:2])[:, 0], targets[:2])
    assert_allclose([result.position_error[:2], result.orientation_error[:2]], [distance, angle], rtol=1e-6)
    assert distance[0] < 4.2 and result.at_limit[1].any()
    assert ((ik.lower <= result.positions) & (result.positions <= ik.upper)).all()


def test_seeds():
    ik = solver("panda")
    q = sample_positions(ik, 50)
    assert_array_equal(ik.solve(ik.forward(q), q).positions, q)
    by_name = {"gripper": 0.1} | dict(reversed(list(zip(ik.joint_names, q[0], strict=True))))
    assert_array_equal(ik.solve(ik.forward(q[0]), by_name).positions, q[:1])
    assert_array_equal(ik.solve(ik.forward(ik.upper), ik.upper + 1e-3).positions[0], ik.upper)
    with pytest.raises(InputError, match="lacks joint 'panda_joint2'"):
        ik.solve(ik.forward(q[0]), {"panda_joint1": 0})
    with pytest.raises(InputError, match=r"seed must have shape \(7,\) or \(50, 7\)"):
        ik.solve(ik.forward(q), q[:3])


def test_shapes_tensors_and_refusals():
    ik, targets = solver("ur5"), reachable_targets("ur5", 2000)[:4]
    assert ik.solve(targets[0, 0]).positions.shape == (1, 6) and ik.solve(targets[:0]).positions.shape == (0, 6)
    result = ik.solve(torch.tensor(targets), backend="torch")
    assert torch.equal(result.positions, torch.tensor(ik.solve(targets).positions)) and result.success.all()
    with pytest.raises(InputError, match="targets must have shape"):
        ik.solve(np.zeros((4, 6)))
    with pytest.raises(OptionError, match="must be 'cholesky' for IK"):
        ik.solve(targets, linear_solver="cg")


def test_interruptions():
    ik, targets, cancel = solver("panda"), np.tile([0, 0, -0.7, 0, 0, 0, 1], (20_000, 1)), threading.Event()
    cancel.set()
    assert (ik.solve(targets, cancel=cancel).summary.status == Status.CANCELLED).all()
    summary = ik.solve(targets, time_limit=0.01).summary
    assert summary.status[-1] == Status.DEADLINE and (summary.final_cost <= summary.initial_cost).all()


@pytest.mark.parametrize("name", ["panda", "g1"])
def test_the_trace_ends_at_the_result(name):
    summary = solver(name).solve(reachable_targets(name, 2000)[:20], trace=True).summary
    assert_allclose([trace[-1, 0] for trace in summary.trace], summary.final_cost)


def test_tool_free_axes_and_locked_joints():
    tool, targets = SE3.exp([0.05, 0, 0.1, 0.3, 0, 0]), reachable_targets("so101", 2000)[:200, 0]
    spun = SE3.compose(SE3.compose(targets, tool), SE3.exp([0, 0, 0, 0, 0, 2.5]))
    ik, judge = solver("so101", tool=tool, free_axes="rz"), Judge.of("so101")
    result = ik.solve(spun)
    reached = SE3.compose(judge.forward(ik.joint_names, result.positions)[:, 0], tool)
    assert result.success.all() and not solver("so101", tool=tool).solve(spun).success.any()
    assert_allclose(reached[:, :3], spun[:, :3], atol=1e-5)
    assert_allclose(SO3.apply(reached[:, 3:], [0, 0, 1]), SO3.apply(spun[:, 3:], [0, 0, 1]), atol=1e-4)
    assert_allclose(result.tip_poses[:, 0, :3], reached[:, :3], atol=1e-10)

    result = solver("panda", free_axes="rx ry rz", locked={"panda_joint3": 0.25}).solve([0.4, 0.1, 0.4, 1, 0, 0, 0])
    assert (
        result.success[0] and result.positions[0, 2] == 0.25 and result.limit_margin[0] > 0 < result.manipulability[0]
    )


@pytest.mark.parametrize(("name", "kind"), [("tiago", "planar"), ("g1", "spatial")])
def test_a_free_base(name, kind):
    motions = (
        np.random.default_rng(0).normal(size=(100, 6))
        * [30, 30, 30, 1, 1, 1]
        * ([1, 1, 0, 0, 0, 2] if kind == "planar" else 1)
    )
    targets = SE3.compose(SE3.exp(motions)[:, None], reachable_targets(name, 2000)[:100])
    result = solver(name, free_base=kind).solve(targets)
    assert result.base_poses.shape == (100, 3 if kind == "planar" else 7)
    assert_solved(name, result, SE3.between(spatial(result.base_poses)[:, None], targets), 0.99)
    assert pose_errors(result.tip_poses, targets)[0][result.success].max() <= 1e-5


def test_a_posture_is_approached_without_spoiling_the_goal():
    ik = solver("panda")
    posture = sample_positions(ik, 200)
    seeds = np.clip(posture + np.random.default_rng(1).normal(0, 0.2, posture.shape), ik.lower, ik.upper)
    targets = ik.forward(posture)
    result, plain = ik.solve(targets, seeds, posture=posture), ik.solve(targets, seeds)
    assert_solved("panda", result, targets, 1.0)
    ours, others = (np.linalg.norm(r.positions - posture, axis=1) for r in (result, plain))
    assert (ours <= others).all() and np.median(ours) < 0.01 < np.median(others)


def test_distinct_and_nearest_solutions():
    ik = solver("ur5")
    target = ik.forward([0.3, -1.0, 1.5, -1.0, 1.2, 0.4])
    result = ik.solve_distinct(target, 10)
    assert result.success.tolist() == [[True] * 8 + [False] * 2]  # a UR has eight branches
    branches = result.positions[0, :8]
    assert Judge.of("ur5").accepts(ik.joint_names, branches, np.repeat(target, 8, 0)).all()
    seeds = sample_positions(ik, 40) / 2
    turns = np.where(ik.upper > 4, 2 * np.pi, 0) * np.round((seeds[:, None] - branches) / (2 * np.pi))
    best = np.linalg.norm(branches + turns - seeds[:, None], axis=2).min(axis=1)
    nearest = ik.solve_nearest(np.repeat(target, 40, 0), seeds)
    assert_allclose(np.linalg.norm(nearest.positions - seeds, axis=1), best, atol=2e-3)


@pytest.mark.parametrize("name", ["panda", "ur5"])
def test_sequences_stay_on_one_branch(name):
    ik = solver(name)
    steps = np.random.default_rng(0).uniform(-0.2, 0.2, (1000, 3, len(ik.lower)))
    paths = np.clip(sample_positions(ik, 1000)[:, None] + steps.cumsum(axis=1), ik.lower, ik.upper)
    waypoints = ik.forward(paths.reshape(3000, -1)).reshape(1000, 3, 7)
    waypoints[0, 1, 0] = 7.0
    result = ik.solve_sequences(waypoints, max_step=0.25)
    assert_solved(name, result.flat(), waypoints, 0.99)
    assert not result.success[0].all() and result.success.all(axis=1).mean() > 0.99
    assert abs(np.diff(result.positions, axis=1)).max() <= 0.25 + 1e-12


def test_tracking_through_a_wrist_singularity_and_out_of_reach_never_jumps():
    ik, dt = solver("ur5"), 0.005
    path = np.tile([0.3, -1.0, 1.5, -1.0, 0.0, 0.4], (400, 1))
    path[:, 4] = np.linspace(0.6, -0.6, 400)
    targets = ik.forward(path)[:, 0]
    away = np.repeat(targets[-1:], 1600, axis=0)
    away[:, 0] += 0.8 * np.sin(np.pi * np.linspace(0, 1.2, 1600).clip(max=1)) ** 2
    tracker = Tracker(ik, path[0])
    steps = [tracker.step(target, dt) for target in np.vstack([targets, away])]
    moves = np.diff([step.positions for step in steps], axis=0)
    assert (abs(moves) <= ik.velocity_limits * dt + 1e-12).all()
    assert abs(moves[:398]).max() < 0.01 and all(step.state is TrackingState.REACHED for step in steps[:400])
    assert steps[1066].state is TrackingState.BLOCKED and abs(moves[1040:1090]).max() < 2e-3
    assert steps[-1].state is TrackingState.REACHED
    assert_array_equal(tracker.step(np.full(7, np.nan), dt).positions, steps[-1].positions)


@pytest.mark.parametrize("target", [[0, 0.3, 0.9, 0, 0, 0, 1], [0, 0, 1.2, 0, 0, 0, 1]])
def test_tracking_leaves_an_exact_singularity(target):
    ik = demo_arm()
    tracker = Tracker(ik, np.zeros(7))
    steps = [tracker.step(target, 0.01) for _ in range(400)]
    assert steps[-1].state is TrackingState.REACHED
    moves = np.diff([np.zeros(7), *(step.positions for step in steps)], axis=0)
    assert (abs(moves) <= 0.01 * ik.velocity_limits + 1e-12).all()


def test_tracking_holds_still_beyond_reach():
    tracker = Tracker(demo_arm(), np.full(7, 0.3))
    steps = [tracker.step([3, 0, 0.3, 0, 0, 0, 1], 0.01) for _ in range(1500)]
    assert steps[-1].state is TrackingState.BLOCKED
    assert_allclose(steps[-1].positions, steps[-200].positions, atol=1e-3)


def test_tracking_refuses_a_start_that_would_jump():
    ik = demo_arm()
    assert_array_equal(Tracker(ik, ik.upper + 0.01).positions, ik.upper)
    with pytest.raises(InputError, match=r"'shoulder_lift' is at 2\.5"):
        Tracker(ik, [0, 2.5, 0, 1, 0, 1, 0])


def test_one_invalid_tip_holds_every_arm_still():
    ik = solver("baxter")
    start, goal = sample_positions(ik, 2)
    target = ik.forward(goal)[0]
    target[0, 0] = np.nan
    step = Tracker(ik, start).step(target, 0.05)
    assert step.state is TrackingState.INVALID
    assert_array_equal(step.positions, start)


def test_a_whole_turn_makes_no_distinct_solution():
    ik = solver("ur5")
    result = ik.solve_distinct(ik.forward([np.pi, -1, 1, 0, 1.2, 0]), 16)
    assert 4 <= result.success.sum() <= 8


def test_sequences_start_at_the_turn_nearest_the_seed():
    ik, random = solver("kinova"), np.random.default_rng(1)
    first, is_continuous = sample_positions(ik, 300), np.isinf(ik.lower)
    path = (first[:, None] + np.arange(4)[:, None] * random.normal(0, 0.15, (300, 1, 6))).clip(ik.lower, ik.upper)
    waypoints, seeds = ik.forward(path.reshape(-1, 6)), first + random.normal(size=first.shape) + 60 * is_continuous
    result = ik.solve_sequences(waypoints.reshape(300, 4, 7), 0.4, seeds)
    assert_solved("kinova", result.flat(), waypoints, 0.9)
    assert abs(result.positions[:, 0] - seeds)[:, is_continuous].max() <= np.pi


def test_tracking_waits_for_a_stalled_arm_and_comes_back_to_it_without_a_jump():
    ik, start = demo_arm(), np.full(7, 0.5)
    tracker, target = Tracker(ik, start), ik.forward(start + 1.0)[0]
    steps = [tracker.step(target, 0.01, measured=start - 0.8 * (count >= 100)) for count in range(200)]
    commands = np.array([step.positions for step in steps])
    assert {step.state for step in steps} == {TrackingState.LAGGING}
    assert abs(commands[:100] - start).max() <= 0.2 + 1e-12 and abs(commands[-1] - start + 0.8).max() <= 0.2 + 1e-12
    assert (abs(np.diff(commands, axis=0)) <= 0.01 * ik.velocity_limits + 1e-12).all()
    with pytest.raises(InputError, match="outside its limits"):
        tracker.step(target, 0.01, measured=ik.upper + 0.15)


@pytest.mark.parametrize("offset", [0.0, 1e-3, 0.03, 2.0])
def test_a_head_start_changes_no_answer(offset):
    ik = solver("panda")
    joints = sample_positions(ik, 100)
    targets, seeds = ik.forward(joints), joints + np.random.default_rng(0).normal(0, offset, joints.shape)
    alone = [ik.solve(target, seed).table[0] for target, seed in zip(targets, seeds, strict=True)]
    assert_array_equal(alone, ik.solve(targets, seeds).table)


@pytest.mark.parametrize("start", [-np.pi, 0.0], ids=["from −π", "from 0"])
def test_tracking_follows_a_joint_that_its_driver_wraps(start):
    ik, q = solver("kinova"), np.array([2.9, 2.5, 1.5, -0.3, 2.0, 0.2])
    turns, goal = np.isinf(ik.upper), q + [0.6, 0, 0, 0.6, 0, -0.6]
    tracker = Tracker(ik, q)
    for target in ik.forward(np.linspace(q, goal, 200)):
        step = tracker.step(target, 0.01, measured=np.where(turns, (q - start) % (2 * np.pi) + start, q))
        q = step.positions
    assert step.state is TrackingState.REACHED
    assert_allclose(q, goal, atol=1e-3)
