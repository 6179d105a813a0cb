"""Twenty minutes of every kind of request, watching the node's memory, threads and open files."""

import contextlib
import os
import tempfile
import time

import numpy as np
from robokit_msgs import msg, srv

from benchmarks.report import row, table, verdict
from benchmarks.traffic import (
    caller,
    graph_request,
    ik_request,
    paced,
    quiet_solver,
    single_ik_caller,
    tracking_caller,
    transports,
)
from robokit_ros import InputError
from robokit_ros.examples.inputs import spiral_graph
from test.graphs import updates
from test.processes import megabytes

MINUTES = 20

if __name__ == "__main__":
    table("Soak", "Minute", "Requests", "Private memory", "All resident", "Threads", "Open files")
    with (
        tempfile.TemporaryDirectory() as state,
        quiet_solver(state_directory=state, record=True, max_recording_megabytes=1.0, joint_state_timeout=0.0) as peer,
    ):
        graphs = [graph_request(spiral_graph(laps, 40, planar=laps % 2 == 0)) for laps in range(3, 12)]
        bulk = (
            caller(peer, srv.SolvePoseGraph, "solve_pose_graph", graphs),
            caller(peer, srv.SolveIK, "solve_ik", [ik_request(3000)]),
        )
        quick, stream = (single_ik_caller(peer), tracking_caller(peer)), list(updates(spiral_graph(3, 8)))
        ik_routes, graph_routes = transports(peer)
        routed = [(ik_routes, ik_request(count).problem) for count in (1, 3000)] + [(graph_routes, graphs[0].problem)]
        started, requests, memory, pid = time.monotonic(), 0, [], peer.process.pid
        for minute in range(2, MINUTES + 1, 2):
            while time.monotonic() - started < 60 * minute:
                requests += sum(len(paced(call, 200, 0.4)) for call in quick) + len([call() for call in bulk])
                for routes, problem in routed:
                    routes.by_topic(problem)
                    routes.by_action(problem)
                for number, update in enumerate(stream, 1):
                    peer.client.update_graph("soak", number, update)
                peer.client.send_update(msg.GraphUpdate(name="soak", operation=msg.GraphUpdate.RESET))
                peer.client.solve_ik([5.0, 0, 0, 0, 0, 0, 1], deadline=1.0)  # fails, and so is recorded
                with contextlib.suppress(InputError):
                    peer.client.solve_ik(np.zeros(7), tips=f"link{requests}")
                peer.set(ik__max_attempts=500 + requests % 12)
                requests += len(stream) + 2 * len(routed) + 4
            # The rest is code and DDS's shared memory, which the kernel pages in and out.
            memory.append(megabytes("RssAnon", pid))
            row(
                minute,
                f"{requests:,}",
                f"{memory[-1]:.1f} MB",
                f"{megabytes(process=pid):.1f} MB",
                *(len(os.listdir(f"/proc/{pid}/{kind}")) for kind in ("task", "fd")),
            )
    print(
        f"\nGrowth after minute 4: {memory[-1] - memory[1]:.1f} MB; under 1% {verdict(memory[-1] < 1.01 * memory[1])}"
    )
