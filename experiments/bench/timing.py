"""Timing, and rows of the benchmark's table."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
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


class Process(NamedTuple):
    seconds: float
    megabytes: float  # the peak of its largest process
    output: str


def process(*arguments, check=True, **options):
    """Run a program. A small launcher stands between, since a child's peak memory starts at its parent's."""
    launcher = "import resource as r, subprocess as s, sys, time; t = time.perf_counter(); c = s.call(sys.argv[1:]); "
    launcher += "print(time.perf_counter() - t, r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss); sys.exit(c)"
    done = subprocess.run(
        [sys.executable, "-c", launcher, *map(str, arguments)], text=True, capture_output=True, **options
    )
    if check and done.returncode:
        raise RuntimeError(done.stderr)
    *output, last = done.stdout.splitlines()
    seconds, peak = map(float, last.split())
    return Process(seconds, peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024), "\n".join(output))


def python(module, call):
    """Code for another process, which makes a call of one of these modules."""
    paths = [str(Path(__file__).parents[1]), *sys.path]
    return f"import sys; sys.path[:0] = {paths!r}; from bench import {module}; {module}.{call}"


def in_a_new_process(module, call):
    """The seconds that a call prints, with an empty cache, and again with the programs that it left there."""
    with tempfile.TemporaryDirectory() as cache:
        env = os.environ | {"JAXAU_CACHE_DIR": cache, "JAXAU_CACHE_GB": "5"}
        return Timed(*(float(process(sys.executable, "-c", python(module, call), env=env).output) for _ in range(2)))


def show(seconds):
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def _both(timing, write=show):
    """Cold, then warm; one number where they were not timed apart."""
    return write(timing.cold) if timing.cold == timing.warm else f"{write(timing.cold)} / {write(timing.warm)}"


def faster(work, ours, against, theirs, agreement):
    """A row of the table. `theirs` is a `Timed`, seconds for a peer that compiles nothing, or None."""
    if theirs is None:
        return work, _both(ours), "", "", "", agreement
    theirs = theirs if isinstance(theirs, Timed) else Timed(theirs, theirs)
    ratios = Timed(theirs.cold / ours.cold, theirs.warm / ours.warm)
    return (
        work,
        _both(ours),
        against,
        _both(theirs),
        _both(ratios, lambda ratio: f"{ratio:.2g}x" if ratio < 10 else f"{ratio:.0f}x"),
        agreement,
    )


def within(work, ours, against, seconds, agreement=""):
    """A row against a floor, which nothing can beat."""
    return faster(work, ours, f"floor: {against}", seconds, agreement)
