"""Sharing out over hosts the methods whose training is not one jitted program."""

from collections.abc import Generator, Iterator, Sequence
from typing import Any

import jax

from jaxau.core.devices import gather_bytes
from jaxau.data import InputError
from jaxau.models import corf
from jaxau.study import store
from jaxau.study.base import Job, Method, Model


def _messages(config: Method, jobs: Sequence[Job]) -> Iterator[bytes]:
    """Each model with its diagnostics. A refusal travels too, or the other hosts would wait for ever."""
    try:
        yield from map(store.to_bytes, config.fit_all(jobs) if jobs else ())
    except InputError as error:
        yield store.to_bytes(str(error))


def fit_all(config: Method, jobs: Sequence[Job]) -> Generator[tuple[Model, Any], None, None]:
    """`config.fit_all`, with hosts taking the jobs in turn. Every host gets every model."""
    hosts = jax.process_count()
    if hosts == 1 or isinstance(config, corf.Config) or not config.spreads:  # the CORF family shards itself
        yield from config.fit_all(jobs)
        return
    own = _messages(config, jobs[jax.process_index() :: hosts])
    for first in range(0, len(jobs), hosts):
        for found in map(store.from_bytes, gather_bytes(next(own, b""))[: len(jobs) - first]):
            if isinstance(found, str):
                raise InputError(found)
            yield found
