"""IK against roboticstoolbox, OptIK, TRAC-IK and mink, with Pinocchio as the judge."""

import time
from typing import NamedTuple

import numpy as np

from benchmarks.ik_peers import ARM_PEERS, mink_ik
from benchmarks.report import duration, median_time, row, speedup, table, verdict
from robokit_ros import SE3, SO3
from test.robots import Judge, reachable_targets, sample_positions, solver

ARMS = ("panda", "ur5", "tiago", "so101", "xarm7", "kinova", "z1")
COUNT, TUNING_COUNT, SEED = 2000, 200, 11


class Run(NamedTuple):
    seconds: np.ndarray  # per query
    solved: float  # the share that Pinocchio accepts
    false_successes: int


def judged(name, ik, targets, seconds, answers):
    is_claimed = np.array([answer is not None for answer in answers])
    rows = [ik.core.middle if answer is None else answer for answer in answers]
    is_good = Judge.of(name).accepts(ik.joint_names, rows, targets)
    return Run(np.array(seconds), (is_claimed & is_good).mean(), (is_claimed & ~is_good).sum())


def one_by_one(name, ik, configuration, targets, seeds):
    (convert, solve), seconds, answers = configuration, [], []
    for target, seed in zip(
        convert(targets), np.array(np.broadcast_to(seeds, (len(targets), len(ik.lower)))), strict=True
    ):
        started = time.perf_counter()
        answer = solve(target, seed)
        seconds.append(time.perf_counter() - started)
        answers.append(answer)
    return judged(name, ik, targets, seconds, answers)


def public_call(ik, is_seeded):
    def solve(target, seed):
        result = ik.solve(target, seed if is_seeded else None)
        return result.positions[0] if result.success[0] else None

    return lambda targets: list(targets[:, 0]), solve


def tuned(name, ik, configurations, count=TUNING_COUNT):
    """The fastest of those that solve nearly as many as the best."""
    targets = reachable_targets(name, count, SEED + 1)
    runs = [(one_by_one(name, ik, each, targets, ik.core.middle), each) for each in configurations]
    most = max((run.solved for run, _ in runs), default=0.0)
    good = [(run.seconds.mean(), each) for run, each in runs if run.solved >= most - 0.01]
    return min(good, key=lambda pair: pair[0])[1] if good else None


def batch(name, ik, targets):
    result = ik.solve(targets)
    answers = [
        joints if is_solved else None for joints, is_solved in zip(result.positions, result.success, strict=True)
    ]
    return judged(name, ik, targets, [median_time(lambda: ik.solve(targets), 0.5) / len(targets)], answers)


def described(run, statistic=np.mean):
    return duration(statistic(run.seconds)), f"{run.solved:.2%}" + f", {run.false_successes} false" * bool(
        run.false_successes
    )


def unreachable_within_reach(ik, count):
    """Poses that our test of the links' length lets through, and that 5,000 attempts do not solve."""
    random = np.random.default_rng(SEED)
    poses = ik.forward(sample_positions(ik, 20 * count, SEED))
    poses[..., :3] *= random.uniform(0.2, 1.3, (len(poses), 1, 1))
    poses[..., 3:] = SO3.normalize(random.normal(size=(len(poses), 1, 4)))
    result = ik.solve(poses, max_attempts=5000)
    return poses[~result.success & ~result.out_of_reach][:count]


def compare_arm(name):
    """The rows of the tables."""
    ik, targets, rows = solver(name), reachable_targets(name, COUNT, SEED), {}
    configurations = {peer: list(make(name, ik)) for peer, make in ARM_PEERS.items()}
    cold = [(peer, best) for peer, each in configurations.items() if (best := tuned(name, ik, each))]
    every = [(peer, each) for peer, own in configurations.items() for each in own]
    near = sample_positions(ik, COUNT, SEED)
    nudged = Judge.of(name).forward(
        ik.joint_names, (near + np.random.default_rng(0).normal(0, 1e-3, near.shape)).clip(ik.lower, ik.upper)
    )
    far = SE3.compose(SE3.exp([5.0, 0, 0, 0, 0, 0]), targets[:20])
    cases = {
        "One cold query": (targets, ik.core.middle, np.mean, 3),
        "A warm start": (nudged, near, np.median, 1),
        "Giving up beyond reach": (far, ik.core.middle, np.mean, 25),
        "Giving up within reach": (unreachable_within_reach(ik, 20), ik.core.middle, np.mean, 2),
    }
    for case, (goals, seeds, statistic, target) in cases.items():
        ik.solve(goals[0])
        ours = one_by_one(name, ik, public_call(ik, seeds is near), goals, seeds)
        # A peer gives up in its best setting for solvable targets, since a weaker one would give up sooner.
        runs = [(peer, one_by_one(name, ik, each, goals, seeds)) for peer, each in (every if seeds is near else cold)]
        peer, theirs = min(runs, key=lambda pair: statistic(pair[1].seconds))
        mine = {case: (ours, target)} | (
            {"A batch of 2,000": (batch(name, ik, targets), 30)} if goals is targets else {}
        )
        for title, (run, target) in mine.items():
            is_right = not run.false_successes and (case.startswith("Giving up") or run.solved >= 0.999)
            ratio = speedup(statistic(run.seconds), statistic(theirs.seconds), target, is_right)
            rows[title] = (name, *described(run, statistic), peer, *described(theirs, statistic), *ratio)
    return rows


def several_tips():
    table("IK for several tips", "Robot", "Tips", "Ours per solve", "Solved", "mink", "Solved", "Speed-up", "Target")
    for name in ("g1", "talos", "tiago_dual", "baxter", "allegro"):
        ik, targets = solver(name), reachable_targets(name, 1000, SEED)
        ours = batch(name, ik, targets)
        is_right = ours.solved >= 0.99 and not ours.false_successes
        cells = ("", "", "", f"99% {verdict(is_right)}")
        if name == "g1":
            theirs = one_by_one(name, ik, tuned(name, ik, mink_ik(name, ik), 30), targets[:200], ik.core.middle)
            cells = (*described(theirs), *speedup(ours.seconds[0], theirs.seconds.mean(), 50, is_right))
        row(name, len(ik.tips), *described(ours), *cells)


if __name__ == "__main__":
    arms = [compare_arm(name) for name in ARMS]
    for title in sorted(arms[0]):
        table(
            f"IK: {title.lower()}",
            "Arm",
            "Ours per solve",
            "Solved",
            "Fastest peer",
            "Per solve",
            "Solved",
            "Speed-up",
            "Target",
        )
        for rows in arms:
            row(*rows[title])
    several_tips()
