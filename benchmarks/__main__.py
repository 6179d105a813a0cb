"""`python -m benchmarks [SUITE ...]` prints Markdown tables. docs/benchmarks.md gives the method."""

import os
import platform
import re
import subprocess
import sys
from pathlib import Path

DEFAULT_SUITES = ["graphs", "slam", "scale", "ik", "collisions", "optimizers", "stopping", "node", "interfaces"]
SUITES = [*DEFAULT_SUITES, "soak", "gpu"]

chosen = sys.argv[1:] or DEFAULT_SUITES
if unknown := set(chosen).difference(SUITES):
    sys.exit(f"unknown suite {', '.join(unknown)}; known: {', '.join(SUITES)}")
processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
print(f"{processor[1] if processor else platform.machine()}, {os.cpu_count()} cores", flush=True)
# A process each, so that one suite's libraries and memory do not slow the next. BLAS threads slow the peers down.
environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "PYTHONUNBUFFERED": "1"}
sys.exit(max([subprocess.call([sys.executable, "-m", f"benchmarks.{name}"], env=environment) != 0 for name in chosen]))
