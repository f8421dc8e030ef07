"""Timing, and rows of the benchmark's table."""

import os
import subprocess
import sys
import time
from typing import Any, NamedTuple

import jax
from threadpoolctl import threadpool_limits

from jaxau import parallel


class Timed(NamedTuple):
    """Seconds of the first call, with compilation, and of the best later one."""

    cold: float
    warm: float
    result: Any = None


def timed(function, repeats=5):
    seconds = []
    for _ in range(1 + repeats):
        start = time.perf_counter()
        result = jax.block_until_ready(function())
        seconds.append(time.perf_counter() - start)
    return Timed(seconds[0], min(seconds[1:] or seconds), result)


def at_best_threads(function, repeats=2):
    """A peer at whichever of one thread and all cores is faster."""
    runs = []
    for count in {1, os.cpu_count()}:
        with threadpool_limits(count):
            runs.append(timed(function, repeats))
    return min(runs, key=lambda run: run.warm)


def at_best_spread(function, repeats):
    """A peer, given a `map` for its jobs: in turn at its best thread count, or side by side as ours run."""
    together = timed(lambda: function(side_by_side), repeats)
    return min(at_best_threads(lambda: function(map), repeats), together, key=lambda run: run.warm)


def side_by_side(function, jobs):
    return parallel.map_jobs(function, jobs, job_bytes=1)


def peak_megabytes(*arguments):
    """Peak resident memory of a Python process, and what it printed.

    A small launcher stands between, since a child's peak starts at its parent's.
    """
    launcher = "import resource as r, subprocess as s, sys; s.check_call(sys.argv[1:]); "
    launcher += "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
    command = [sys.executable, "-c", launcher, sys.executable, *map(str, arguments)]
    *output, peak = subprocess.check_output(command, text=True).splitlines()
    return int(peak) / (1e6 if sys.platform == "darwin" else 1e6 / 1024), "\n".join(output)


def show(seconds):
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def _row(work, ours, against, seconds, ratio, agreement):
    return work, show(ours.cold), show(ours.warm), against, show(seconds), ratio, agreement


def faster(work, ours, against, seconds, agreement):
    return _row(work, ours, against, seconds, f"{seconds / ours.warm:.1f}x as fast", agreement)


def within(work, ours, against, seconds, agreement=""):
    return _row(work, ours, against, seconds, f"{ours.warm / seconds:.2f}x the time", agreement)
