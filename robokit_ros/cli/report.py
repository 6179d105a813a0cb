"""Tables and progress for a terminal."""

import contextlib
import threading
from collections.abc import Iterator, Sequence

from tqdm import tqdm

from robokit_ros.optimizers.watch import Progress

_QUIET_SECONDS = 2.0


def print_table(rows: Sequence[Sequence[object]]) -> None:
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(str(cell).ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


@contextlib.contextmanager
def progress_line() -> Iterator[Progress]:
    """A clock on a terminal's stderr once a solve, or a first compilation, takes a while."""
    finished = threading.Event()
    with tqdm(
        desc="solving (a first run compiles)",
        bar_format="{desc} {elapsed}",
        delay=_QUIET_SECONDS,
        leave=False,
        disable=None,
    ) as bar:

        def tick() -> None:
            while not finished.wait(0.5):
                bar.update(0)

        threading.Thread(target=tick, daemon=True).start()
        try:
            yield lambda iteration, cost: bar.set_description_str(
                f"iteration {iteration}, cost {cost:.6g}", refresh=False
            )
        finally:
            finished.set()
