"""Running jobs side by side, one on each device or a few on one CPU, and passing messages between hosts.

Programs run this way must not batch a decomposition such as `eigh` or `qr`. On a CPU, JAX 0.10 then
waits on its own thread pool from inside that pool, and two such programs hang.
"""

import collections
import contextlib
import functools
import importlib
import itertools
import queue
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import jax
import joblib
import numpy as np
from threadpoolctl import ThreadpoolController

from jaxau.core.arrays import bucket, on_accelerator, pad

__all__ = ["gather_bytes", "map_jobs", "one_blas_thread"]

ROOM = 4e9
"""Bytes that the jobs on one CPU may take together. A job larger than half of this runs alone."""

_MOST_ON_CPU = 4  # XLA spreads each job's larger products over the cores already
J = TypeVar("J")
T = TypeVar("T")


@functools.cache
def _blas() -> ThreadpoolController:
    importlib.import_module("scipy.linalg")  # JAX's decompositions use its BLAS, and only a loaded one is found
    return ThreadpoolController().select(user_api="blas")


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    """Hold the process's BLAS to one thread. Its idle threads spin, on the cores that XLA needs."""
    with _blas().limit(limits=1):
        yield


def _places(job_bytes: float) -> list[Any]:
    """The default device of each worker; None is JAX's own choice."""
    chosen = jax.config.values["jax_default_device"]
    if chosen is None and jax.local_device_count() > 1:
        return jax.local_devices()
    return [chosen] * (1 if on_accelerator() else max(min(joblib.cpu_count(), _MOST_ON_CPU, int(ROOM / job_bytes)), 1))


def map_jobs(function: Callable[[J], T], jobs: Sequence[J], job_bytes: float = 1) -> Iterator[T]:
    """Yield `function(job)` in order, each job taking about `job_bytes`. Only a few run ahead of the reader."""
    places = _places(job_bytes)[: len(jobs)] if len(jobs) > 1 else []
    with one_blas_thread():  # in the reader's thread, since only one may set the limit
        yield from _side_by_side(function, jobs, places) if len(places) > 1 else map(function, jobs)


def _side_by_side(function: Callable[[J], T], jobs: Sequence[J], places: Sequence[Any]) -> Iterator[T]:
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


def gather_bytes(own: bytes) -> list[bytes]:
    """Every host's message, on every host. All hosts must call it together."""
    from jax.experimental.multihost_utils import process_allgather

    sizes = process_allgather(np.int32(len(own)))
    rows = process_allgather(pad(np.frombuffer(own, np.uint8), bucket(int(sizes.max()))))
    return [row[:size].tobytes() for row, size in zip(rows, sizes)]
