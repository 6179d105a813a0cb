"""Timing and tables."""

import statistics
import time


def timed(work):
    started = time.perf_counter()
    value = work()
    return time.perf_counter() - started, value


def repeated(measure, budget=1.0, least=3):
    """The median of what `measure` returns, over about `budget` seconds of calls."""
    samples, give_up = [], time.perf_counter() + budget
    while len(samples) < least or time.perf_counter() < give_up:
        samples.append(measure())
    return statistics.median(samples)


def median_time(work, budget=1.0, least=3):
    work()  # loads or compiles the kernels
    return repeated(lambda: timed(work)[0], budget, least)


def duration(seconds):
    unit, scale = next((pair for pair in (("s", 1), ("ms", 1e3), ("µs", 1e6)) if seconds * pair[1] >= 1), ("ns", 1e9))
    return f"{rounded(seconds * scale)} {unit}"


def rounded(number):
    return f"{number:.3g}" if number < 999.5 else f"{number:,.0f}"


def verdict(is_met):
    return "met" if is_met else "**missed**"


def speedup(ours, theirs, target, is_right=True):
    """The cells for a ratio and its target."""
    return f"{rounded(theirs / ours)}×", f"{target:g}× {verdict(is_right and theirs / ours >= target)}"


def slowdown(ours, baseline, limit):
    return f"{ours / baseline:.2f}×", f"≤ {limit:g}× {verdict(ours / baseline <= limit)}"


def table(title, *columns):
    print(f"\n### {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|")
