"""What the node adds to a solve, and how it holds up under load. Real processes, on loopback."""

import collections
import contextlib
import gc
import multiprocessing
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from lifecycle_msgs.srv import GetState
from rcl_interfaces.srv import GetParameters
from rclpy.serialization import serialize_message
from robokit_msgs import msg, srv

from benchmarks.afresh import solve_afresh
from benchmarks.echo import SERVICES
from benchmarks.generated import city_graph
from benchmarks.report import duration, median_time, row, slowdown, table, timed, verdict
from benchmarks.traffic import (
    IK,
    caller,
    graph_request,
    ik_request,
    paced,
    quiet_solver,
    single_ik_caller,
    tracking_caller,
)
from robokit_ros import PoseGraph
from robokit_ros.examples.inputs import reachable_targets, spiral_graph
from test.graphs import DATASETS
from test.processes import megabytes
from test.ros.harness import Peer, wait_for


@contextlib.contextmanager
def echo_node(namespace, replies):
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(Peer(namespace)) as peer:
        for name, reply in replies.items():
            Path(folder, name).write_bytes(serialize_message(reply))
        with subprocess.Popen([sys.executable, "-m", "benchmarks.echo", namespace, folder]) as process:
            try:
                yield peer
            finally:
                process.kill()


def in_turns(*calls, rounds):
    """The median time of each, taken in turns so that a noisy moment hits all alike."""

    def after_a_pause(call):
        time.sleep(1e-3)  # until the last server has finished its turn
        return timed(call)[0]

    return np.median([[after_a_pause(call) for call in calls] for _ in range(rounds)], axis=0)


def overhead(peer):
    table("What the node adds", "Request", "Through the node", "Baseline", "The baseline is", "Ratio", "Target")
    graph, targets = city_graph(10_000), reachable_targets(IK, 10_000)
    jobs = {
        "solve_ik": ("10,000 IK targets", ik_request(10_000), lambda: IK.solve(targets)),
        "solve_pose_graph": ("A graph of 10,000 poses", graph_request(graph), lambda: solve_afresh(graph)),
    }
    calls = {name: caller(peer, SERVICES[name], name, [request]) for name, (_, request, _) in jobs.items()}
    single = single_ik_caller(peer)
    # Each in its own process, since a second call in a row would find the caches warm.
    with (
        echo_node(f"{peer.namespace}_single", {"solve_ik": single()}) as echo,
        echo_node(f"{peer.namespace}_empty", {}) as bare,
    ):
        ours, empty, transport = in_turns(
            single,
            caller(bare, GetState, "empty", [GetState.Request()]),
            caller(echo, srv.SolveIK, "solve_ik", [ik_request(1)]),
            rounds=3000,
        )
    row("One IK target", duration(ours), duration(empty), "an empty service call", *slowdown(ours, empty, 1.5))
    row(
        "One IK target",
        duration(ours),
        duration(transport),
        "an echo of its messages",
        f"{ours / transport:.2f}×",
        "none",
    )
    with echo_node(f"{peer.namespace}_echo", {name: call() for name, call in calls.items()}) as echo:
        for name, (title, request, solve) in jobs.items():
            ours, library, transport = in_turns(
                calls[name], solve, caller(echo, SERVICES[name], name, [request]), rounds=40
            )
            parts = f"the library's {duration(library)} plus an echo's {duration(transport)}"
            row(title, duration(ours), duration(library + transport), parts, *slowdown(ours, library + transport, 1.25))


def solve_over_and_over(namespace, is_running, stop):
    path = DATASETS / "torus3D.g2o"
    request = graph_request(PoseGraph.load(path) if path.exists() else spiral_graph(70, 70))
    with contextlib.closing(Peer(namespace)) as peer:
        call, give_up = caller(peer, srv.SolvePoseGraph, "solve_pose_graph", [request]), time.monotonic() + 120
        while not stop.is_set() and time.monotonic() < give_up:
            assert call().solution.outcome.code == msg.Outcome.HANDLED
            is_running.set()


def under_load(peer):
    table(
        "While torus3D is solved over and over",
        "Calls",
        "Idle median",
        "Median",
        "p99",
        "p99 over idle median",
        "Target",
    )
    calls = {
        "Tracking at 200 Hz": (tracking_caller(peer), 200),
        "Single IK at 200 Hz": (single_ik_caller(peer), 200),
        "Parameter reads at 50 Hz": (
            caller(peer, GetParameters, "get_parameters", [GetParameters.Request(names=["record"])]),
            50,
        ),
    }
    idle = {title: np.median(paced(call, hertz, 3)) for title, (call, hertz) in calls.items()}
    context = multiprocessing.get_context("spawn")
    is_running, stop = context.Event(), context.Event()
    load = context.Process(target=solve_over_and_over, args=(peer.namespace, is_running, stop))
    load.start()
    assert is_running.wait(60)
    for title, (call, hertz) in calls.items():
        median, tail = np.percentile(paced(call, hertz, 10), [50, 99])
        ratio, target = slowdown(tail, idle[title], 5)
        row(title, duration(idle[title]), duration(median), duration(tail), ratio, target if hertz == 200 else "none")
    stop.set()
    load.join()


def overload(seconds=60):
    table(
        "8 clients at twice the capacity, for a minute",
        "Sent",
        "Solved",
        "Busy",
        "Lost or misrouted",
        "Memory at 15 s",
        "At the end",
        "Target",
    )
    with quiet_solver(max_queued_requests=100) as solver, contextlib.ExitStack() as stack:
        peers = [stack.enter_context(contextlib.closing(Peer(solver.namespace))) for _ in range(8)]
        clients, requests = (
            [p.service(srv.SolveIK, "solve_ik") for p in peers],
            [ik_request(20_000, seed) for seed in range(8)],
        )
        period = median_time(caller(solver, srv.SolveIK, "solve_ik", requests)) / 2
        sent, answers, started, memory = round(seconds / period), [], time.perf_counter(), []

        def check(reply, number):
            is_own = reply.id == str(number)
            if reply.outcome.code == msg.Outcome.HANDLED:
                is_own &= np.allclose(reply.tip_poses[:3], requests[number % 8].problem.targets[:3], atol=1e-4)
            answers.append(reply.outcome.code if is_own else None)

        for number in range(sent):
            time.sleep(max(0.0, started + number * period - time.perf_counter()))
            requests[number % 8].problem.id = str(number)
            future = clients[number % 8].call_async(requests[number % 8])
            future.add_done_callback(lambda done, number=number: check(done.result().solution, number))
            memory.append(megabytes(process=solver.process.pid))
        with contextlib.suppress(AssertionError):
            wait_for(lambda: len(answers) >= sent)
    counts = collections.Counter(answers)
    solved, busy = counts[msg.Outcome.HANDLED], counts[msg.Outcome.BUSY]
    early, late = (np.median(part) for part in np.array_split(memory, 8)[2::5])
    is_met = solved + busy == sent == len(answers) and busy and late < 1.05 * early
    row(sent, solved, busy, sent - solved - busy, f"{early:.0f} MB", f"{late:.0f} MB", verdict(is_met))


if __name__ == "__main__":
    with quiet_solver(joint_state_timeout=0.0) as peer:
        gc.freeze()  # a full collection in this process would count as the node's latency
        overhead(peer)
        under_load(peer)
    overload()
