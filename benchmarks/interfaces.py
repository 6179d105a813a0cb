"""Every feature through every interface, on a tiny and a large input."""

import itertools
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.afresh import solve_afresh
from benchmarks.generated import city_graph
from benchmarks.report import duration, median_time, repeated, row, table, timed, verdict
from benchmarks.traffic import IK, graph_request, ik_request, quiet_solver, transports
from robokit_ros import LiveGraph
from robokit_ros.examples.inputs import ARM_TIP, ARM_URDF, reachable_targets
from robokit_ros.ros.convert.common import option_messages
from test.graphs import updates


def cell(work):
    try:
        return duration(median_time(work, 0.3, least=1))
    except ValueError:
        return "refused"


def command(*arguments):
    done = subprocess.run([sys.executable, "-m", "robokit_ros", *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        raise ValueError(done.stderr)


def solves(peer, folder):
    table("Solves by interface", "Job", "Options", "Python", "`SolverClient`", "Topic", "Action", "Command")
    ik, graphs = transports(peer)
    jobs = {}
    for count in (1, 100_000):
        targets, path = reachable_targets(IK, count), folder / f"{count}.csv"
        np.savetxt(path, targets[:, 0], delimiter=",", header="x,y,z,qx,qy,qz,qw")
        arguments = ["ik", ARM_URDF, path, "--tip", ARM_TIP, "--collisions=false", "-o", folder / "out.csv"]
        jobs[f"IK, {count:,}"] = targets, IK.solve, peer.client.solve_ik, ik, ik_request(count).problem, arguments
    for count in (30, 30_000):
        graph, path = city_graph(count, seed=3), folder / f"{count}.g2o"
        graph.save(path)
        arguments = ["graph", path, "-o", folder / "out.g2o"]
        jobs[f"Graph, {count:,}"] = (
            graph,
            solve_afresh,
            peer.client.optimize,
            graphs,
            graph_request(graph).problem,
            arguments,
        )
    choices = [{"optimizer": name} for name in ("lm", "lbfgs", "bfgs")] + [{"backend": "torch"}]
    for (title, job), options in itertools.product(jobs.items(), choices):
        row(title, *options.values(), *_solve_cells(*job, options))


def _solve_cells(given, library, client, routes, problem, arguments, options):
    problem.options = option_messages(type(IK.options), options)
    return map(
        cell,
        (
            lambda: library(given, **options),
            lambda: client(given, **options),
            lambda: routes.by_topic(problem),
            lambda: routes.by_action(problem),
            lambda: command(*arguments, *(f"--{name}={value}" for name, value in options.items())),
        ),
    )


def _ik_features(count, client):
    joints = np.random.default_rng(0).uniform(-1.5, 1.5, (count, 7))
    targets = IK.forward(joints)
    waypoints = np.stack([IK.forward(joints + 0.05 * step) for step in range(3)], 1)
    return {
        "Forward kinematics": (lambda: IK.forward(joints), lambda: client.forward(joints)),
        "Posture": (
            lambda: IK.solve(targets, posture=np.zeros(7)),
            lambda: client.solve_ik(targets, posture=np.zeros(7)),
        ),
        "Nearest": (lambda: IK.solve_nearest(targets), lambda: client.solve_ik(targets, mode="nearest")),
        "4 distinct": (
            lambda: IK.solve_distinct(targets, 4),
            lambda: client.solve_ik(targets, mode="distinct", count=4),
        ),
        "3 waypoints": (lambda: IK.solve_sequences(waypoints), lambda: client.solve_ik(waypoints, mode="sequence")),
    }


def _graph_features(count, client):
    graph = city_graph(count, seed=4)
    return {
        f"Graph, {loss}": (
            lambda loss=loss: solve_afresh(graph, robust=loss),
            lambda loss=loss: client.optimize(graph, robust=loss),
        )
        for loss in ("huber", "gnc")
    } | {"Graph and marginals": (lambda: solve_afresh(graph).marginals(), lambda: client.optimize(graph).marginals())}


def features(peer):
    table("Other features", "Feature", "Size", "Python", "`SolverClient`")
    for make, sizes in ((_ik_features, (1, 2000)), (_graph_features, (100, 10_000))):
        for size in sizes:
            for title, calls in make(size, peer.client).items():
                row(title, f"{size:,}", *map(cell, calls))
    live, stream = LiveGraph(), list(enumerate(updates(city_graph(2000)), 1))
    local = timed(lambda: [(live.update(update), live.needs_solve and live.solve()) for _, update in stream])[0]
    remote = timed(lambda: [peer.client.update_graph("bench", *numbered) for numbered in stream])[0]
    row("Live update, mean", "2,000", duration(local / len(stream)), duration(remote / len(stream)))


def start_time():
    def measure():
        solver = quiet_solver()
        seconds = timed(solver.__enter__)[0]
        solver.__exit__(None, None, None)
        return seconds

    return repeated(measure)


if __name__ == "__main__":
    table("Starting", "What", "Time", "Target")  # first, since endpoints left by other runs slow DDS's discovery
    row("`robokit-ros --help`", cell(lambda: command("--help")), "none")
    row("The node, until it answers", duration(seconds := start_time()), f"3 s {verdict(seconds <= 3)}")
    with quiet_solver() as peer, tempfile.TemporaryDirectory() as folder:
        solves(peer, Path(folder))
        features(peer)
