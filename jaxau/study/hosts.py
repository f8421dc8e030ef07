"""Sharing out training jobs over hosts.

Models travel as bytes. JAX's own multi-host arrays need one shape, and trees and SVMs differ in size from job to job.
"""

from collections.abc import Generator, Iterator, Sequence
from typing import Any

import jax

from jaxau.data import InputError
from jaxau.parallel import gather_bytes
from jaxau.study import store, train
from jaxau.study.base import Config, Job, Model


def _messages(config: Config, jobs: Sequence[Job]) -> Iterator[bytes]:
    """Each model with its diagnostics. A refusal travels too, or the other hosts would wait for ever."""
    try:
        yield from map(store.to_bytes, train.fit_all(config, jobs) if jobs else ())
    except InputError as error:
        yield store.to_bytes(str(error))


def fit_all(config: Config, jobs: Sequence[Job]) -> Generator[tuple[Model, Any], None, None]:
    """`train.fit_all`, with hosts taking the jobs in turn. Every host gets every model."""
    hosts = jax.process_count()
    if hosts == 1 or not train.parallelisable(config):
        yield from train.fit_all(config, jobs)
        return
    own = _messages(config, jobs[jax.process_index() :: hosts])
    for first in range(0, len(jobs), hosts):
        for found in map(store.from_bytes, gather_bytes(next(own, b""))[: len(jobs) - first]):
            if isinstance(found, str):
                raise InputError(found)
            yield found
