"""Running jobs side by side on one host: one on each device, or a few on one CPU.

Programs run this way must not batch a decomposition such as `eigh` or `qr`. On a CPU, JAX 0.10 then
waits on its own thread pool from inside that pool, and two such programs hang.
"""

import collections
import contextlib
import functools
import importlib
import itertools
import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import jax
import joblib
from threadpoolctl import ThreadpoolController

from jaxau.core.arrays import on_accelerator

__all__ = ["map_jobs", "one_blas_thread"]

ROOM = 4e9
"""Bytes that the jobs on one CPU may take together. A job larger than half of this runs alone."""

_MOST_ON_CPU = 4  # XLA spreads each job's larger products over the cores already
J = TypeVar("J")
T = TypeVar("T")


@functools.cache
def _blas() -> ThreadpoolController:
    importlib.import_module("scipy.linalg")  # JAX's decompositions use its BLAS, and only a loaded one is found
    return ThreadpoolController().select(user_api="blas")


class _OneBlasThread(contextlib.ContextDecorator):
    """Holds BLAS to one thread while any thread is inside. Its idle threads spin, on the cores that XLA needs."""

    def __init__(self) -> None:
        self.lock, self.inside = threading.Lock(), 0

    def __enter__(self) -> None:
        with self.lock:
            if not self.inside:
                self.limit = _blas().limit(limits=1)
            self.inside += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.inside -= 1
            if not self.inside:
                self.limit.restore_original_limits()


one_blas_thread = _OneBlasThread()


def _places(job_bytes: float) -> list[Any]:
    """The default device of each worker; None is JAX's own choice."""
    chosen = jax.config.values["jax_default_device"]
    if chosen is None and jax.local_device_count() > 1:
        return jax.local_devices()
    return [chosen] * (1 if on_accelerator() else max(min(joblib.cpu_count(), _MOST_ON_CPU, int(ROOM / job_bytes)), 1))


def map_jobs(function: Callable[[J], T], jobs: Sequence[J], job_bytes: float) -> Iterator[T]:
    """Yield `function(job)` in order, each job taking about `job_bytes`. Only a few run ahead of the reader."""
    function, places = one_blas_thread(function), _places(job_bytes)[: len(jobs)]
    if len(places) < 2:
        yield from map(function, jobs)
        return
    free: queue.SimpleQueue = queue.SimpleQueue()
    for place in places:
        free.put(place)
    x64 = jax.config.values["jax_enable_x64"]  # a thread does not inherit its starter's contexts

    def run(job: J) -> T:
        place = free.get()
        try:
            with jax.default_device(place), jax.enable_x64(x64):
                return function(job)
        finally:
            free.put(place)

    pool = ThreadPoolExecutor(len(places))
    try:
        waiting = (pool.submit(run, job) for job in jobs)
        started = collections.deque(itertools.islice(waiting, len(places) + 1))
        while started:
            result = started.popleft().result()
            started.extend(itertools.islice(waiting, 1))
            yield result
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
