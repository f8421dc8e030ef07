"""Spreading equal-shaped jobs over all devices and hosts."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxau.core.arrays import bucket, pad
from jaxau.core.threads import map_jobs, one_blas_thread

__all__ = ["LANE_AXIS", "gather_bytes", "run_jobs"]

LANE_AXIS = "lane"
"""The mesh axis whose devices share one job, each taking some of its penalty settings."""


@functools.cache
def _program(function: Callable[..., Any], options: tuple, mesh: Mesh | None) -> Any:
    if mesh is None:
        return jax.jit(lambda shared, job: function(shared, job, *options))

    def on_device(shared: Any, job: Any) -> Any:
        result = function(shared, jax.tree.map(lambda leaf: leaf[0], job), *options, lanes=mesh.shape[LANE_AXIS])
        return jax.tree.map(lambda leaf: leaf[None], result)

    specs = (PartitionSpec(), PartitionSpec("job"))
    return jax.jit(jax.shard_map(on_device, mesh=mesh, in_specs=specs, out_specs=specs[1], check_vma=False))


def run_jobs(
    function: Callable[..., Any], shared: Any, jobs: Sequence[Callable[[], Any]], *options: Any
) -> Iterator[Any]:
    """Yield `function(shared, job(), *options)` for each job, as NumPy arrays on every host.

    Jobs run a wave at a time, one on each device, and a host builds only those of its own devices.
    Where devices outnumber jobs, several share each: `function` is then passed their number as
    `lanes`, and splits its work over `LANE_AXIS`. `options` are static. A lone CPU takes a few
    jobs at once, as memory allows.
    """
    if jax.device_count() == 1:
        program = _program(function, options, None)
        memory = program.lower(shared, jobs[0]()).compile().memory_analysis() if len(jobs) > 1 else None
        size = np.inf if memory is None else memory.temp_size_in_bytes + 2 * memory.argument_size_in_bytes
        yield from map_jobs(lambda job: jax.device_get(program(shared, job())), jobs, size)
        return
    count = jax.device_count()
    lanes = max(n for n in range(1, count + 1) if count % n == 0 and (n == 1 or n * len(jobs) <= count))
    mesh = Mesh(np.array(jax.devices()).reshape(-1, lanes), ("job", LANE_AXIS))
    width, sharding = count // lanes, NamedSharding(mesh, PartitionSpec("job"))
    rows = sorted({index[0].start or 0 for index in sharding.addressable_devices_indices_map((width,)).values()})  # type: ignore[index]
    for first in range(0, len(jobs), width):
        wave = jobs[first : first + width]

        def spread(*leaves: Any) -> jax.Array:
            own = {row: np.asarray(leaf)[None] for row, leaf in zip(rows, leaves)}
            shape = (width, *np.shape(leaves[0]))
            return jax.make_array_from_callback(shape, sharding, lambda index: own[index[0].start or 0])  # type: ignore[index]

        stacked = jax.tree.map(spread, *(wave[row % len(wave)]() for row in rows))
        with one_blas_thread():
            result = multihost_utils.process_allgather(_program(function, options, mesh)(shared, stacked), tiled=True)
        for row in range(len(wave)):
            yield jax.tree.map(functools.partial(np.take, indices=row, axis=0), result)


def gather_bytes(own: bytes) -> list[bytes]:
    """Every host's message, on every host. All hosts must call it together."""
    sizes = multihost_utils.process_allgather(np.int32(len(own)))
    rows = multihost_utils.process_allgather(pad(np.frombuffer(own, np.uint8), bucket(int(sizes.max()))))
    return [row[:size].tobytes() for row, size in zip(rows, sizes)]
