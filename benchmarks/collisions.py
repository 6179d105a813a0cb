"""Collision-free IK and plain checks, against roboticstoolbox, mink and coal."""

import numpy as np

from benchmarks.ik_peers import chain_of, matrices, mink_ik
from benchmarks.report import duration, median_time, row, speedup, table, timed, verdict
from test.collisions import ROBOTS, CoalJudge, cluttered, problem_set, shelf
from test.robots import sample_positions

SETS = [(name, kind) for name in ("panda", "ur5") for kind in ("self", "shelf", "tight", "deep")] + [("ur10", "shelf")]
COUNT, REPEATS, SEEDS = 1000, 10, 512


def rejecting(judge, gain, iterations):
    """roboticstoolbox for one seed at a time, until coal passes its answer."""
    ik, chain, mask = judge.ik, chain_of(judge.ik), np.array([1, 1, 1, 0.1, 0.1, 0.1])
    seeds = [ik.default_seed, *sample_positions(ik, SEEDS - 1)]

    def solve(target):
        for seed in seeds:
            solution = chain.ik_LM(target, seed, iterations, 1, 5e-11, mask, True, gain, "chan")
            if solution.success and not judge.touches(solution.q):
                return True
        return False

    return solve


def peer_time(judge, targets):
    poses = [np.asfortranarray(matrix) for matrix in matrices(targets)]
    peers = [rejecting(judge, gain, iterations) for gain in (0.1, 0.3) for iterations in (12, 20, 30)]
    best = min(peers, key=lambda peer: timed(lambda: [*map(peer, poses[:100])])[0])
    seconds, solved = timed(lambda: [*map(best, poses)])
    return seconds / len(poses), np.mean(solved)


def our_time(judge, targets):
    """Per solve, the share solved, and whether coal passes them all."""
    result, repeated = judge.ik.solve(targets), np.tile(targets, (REPEATS, 1, 1))
    seconds = median_time(lambda: judge.ik.solve(repeated), 0.3) / len(repeated)
    return seconds, result.success.mean(), judge.free(result.positions[result.success]).all()


def solves():
    table(
        "Collision-free IK",
        "Set",
        "Ours",
        "Solved",
        "Peer",
        "Solved",
        "Speed-up",
        "Target",
        "One query",
        "Speed-up",
        "Target",
    )
    for name, kind in SETS:
        judge, targets = problem_set(name, kind, COUNT)
        (ours, solved, is_free), (theirs, their_share) = our_time(judge, targets), peer_time(judge, targets)
        single = median_time(lambda ik=judge.ik, targets=targets: [ik.solve(t).success for t in targets], 0.1) / COUNT
        ratio = speedup(ours, theirs, 30 if kind in ("self", "shelf") else 20, is_free and solved >= 0.999)
        cells = duration(ours), f"{solved:.1%}", duration(theirs), f"{their_share:.1%}"
        row(f"{name} `{kind}`", *cells, *ratio, duration(single), *speedup(single, theirs, 3))

    judge, targets = problem_set("talos", "self", COUNT)
    ours, solved, is_free = our_time(judge, targets)
    runs = []
    for convert, solve in mink_ik("talos", judge.ik, accepts=lambda q, judge=judge: not judge.touches(q)):
        poses, seed = convert(targets[:50]), judge.ik.default_seed
        seconds, answers = timed(lambda solve=solve, poses=poses, seed=seed: [solve(pose, seed) for pose in poses])
        runs.append((seconds / len(poses), np.mean([answer is not None for answer in answers])))
    cells = duration(ours), f"{solved:.1%}", f"{duration(min(runs)[0])} (mink)", f"{min(runs)[1]:.1%}"
    row("talos `self`", *cells, *speedup(ours, min(runs)[0], 100, is_free and solved >= 0.999), "", "", "")


def checks():
    table(
        "Checking configurations",
        "Scene",
        "Free",
        "Ours",
        "coal",
        "Speed-up",
        "Target",
        "Falsely free",
        "Falsely colliding",
    )
    scenes = [("panda", "self", None), ("talos", "self", None)]
    scenes += [(name, "shelf", shelf(ROBOTS[name][5])) for name in ("panda", "ur5")]
    for name, title, scene in scenes + [(name, "cluttered", cluttered(name)) for name in ("panda", "ur5")]:
        judge = CoalJudge(name, scene)
        rows = sample_positions(judge.ik, 20_000)
        ours = median_time(lambda ik=judge.ik, rows=rows: ik.check(rows).free, 0.3) / len(rows)
        theirs = timed(lambda judge=judge, rows=rows: [*map(judge.touches, rows)])[0] / len(rows)
        found, truth = judge.ik.check(rows).free, judge.free(rows)
        cells = f"{truth.mean():.0%}", duration(ours), duration(theirs), *speedup(ours, theirs, 20)
        row(f"{name} `{title}`", *cells, (found & ~truth).sum(), (truth & ~found).sum())


def changes():
    table("Changing a scene, until it is ready for a solve", "Change", "Time", "Target")
    scene, points = shelf(), np.random.default_rng(0).uniform(-1, 1, (100_000, 3))
    seconds = median_time(lambda: (scene.move("tin", [0.6, 0, 0.3, 0, 0, 0, 1]), scene.snapshot()), 0.2)
    row("Moving an object", duration(seconds), "none")
    seconds = median_time(lambda: (scene.add_points("cloud", points), scene.snapshot()), 0.5)
    row("A cloud of 100,000 points", duration(seconds), f"30 ms {verdict(seconds <= 0.03)}")


if __name__ == "__main__":
    solves()
    checks()
    changes()
