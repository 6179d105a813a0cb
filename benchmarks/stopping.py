"""How late a solve ends after a deadline, a cancel or Ctrl-C, and what watching for those costs."""

import threading

import numpy as np

from benchmarks.report import duration, median_time, row, slowdown, table, verdict
from test.test_bounded_work import ARM, JOBS, TARGETS, compile_kernels, overrun, tangled_graph

WAYS = ("deadline", "cancel", "Ctrl-C")

if __name__ == "__main__":
    compile_kernels()
    table("Ending late", "Job", *(f"After a {way}" for way in WAYS), "Target")
    for name, job in JOBS.items():
        late = [max(overrun(job, way)[0] for _ in range(3)) for way in WAYS]
        row(name, *map(duration, late), f"100 ms {verdict(max(late) <= 0.1)}")
    unsolved = tangled_graph().optimize(time_limit=1e-9)
    late = max(overrun(unsolved.marginals, "Ctrl-C")[0] for _ in range(3))
    row("marginals", "", "", duration(late), f"100 ms {verdict(late <= 0.1)}")

    table("With a time limit and a cancel", "IK job", "Without", "With", "Ratio", "Target")
    waypoints = ARM.forward(np.linspace(0.2, 1.0, 100)[:, None] + np.zeros(7))[None]
    jobs = {
        "One target": lambda **stop: ARM.solve(TARGETS[0], **stop),
        "2,000 targets": lambda **stop: ARM.solve(TARGETS[:2000], **stop),
        "100 waypoints": lambda **stop: ARM.solve_sequences(waypoints, **stop),
    }
    for name, job in jobs.items():
        cancel = threading.Event()
        plain, watched = median_time(job), median_time(lambda job=job, c=cancel: job(time_limit=9.0, cancel=c))
        row(name, duration(plain), duration(watched), *slowdown(watched, plain, 1.2))
