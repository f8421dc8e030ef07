"""What a frame sees of its neighbours in time. Nothing reaches across a gap or into another sequence."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

__all__ = ["Runs", "Summaries", "around", "runs", "summaries"]

STRIDES = (1, 3, 9, 27)
"""Each time scale joins three windows of the one before, this many frames apart."""


class Runs(NamedTuple):
    """The first and last frame of the run that each frame is in, (N,)."""

    first: Array
    last: Array


class Summaries(NamedTuple):
    """Each feature over a window around each frame, (N, Z)."""

    mean: Array
    slope: Array
    spread: Array
    speed: Array  # the mean size of its frame-to-frame changes
    height: Array  # of the frame above the running median, a rest that follows drift


def runs(link: Array, member: Array) -> Runs:
    """Runs of linked frames where `member` holds. Any other frame is a run of its own."""
    frame = jnp.arange(len(link))
    fresh = ~(link & member & jnp.roll(member, 1))
    first = lax.cummax(jnp.where(fresh, frame, 0))
    return Runs(first, lax.cummin(jnp.where(jnp.roll(fresh, -1), frame, len(link) - 1), reverse=True))


def around(values: Array, offsets: Array, within: Runs) -> Array:
    """The rows of `values` (N, ...) at `offsets` (C,) from each frame, (C, N, ...). A run's ends repeat."""
    rows = jnp.clip(jnp.arange(len(values))[None] + offsets[:, None], within.first[None], within.last[None])
    return jnp.asarray(values).at[rows].get(mode="promise_in_bounds")


def summaries(z: Array, within: Runs, reduce: Callable[[Array, Summaries], Any]) -> Any:
    """`Summaries` of features (N, Z) over windows of 3, 9, 27 and 81 frames.

    The running median is that of three medians of the scale before, which is near the true one and far quicker.
    `reduce(scale, summaries)` shrinks each scale's at once, to save memory; its results are stacked.
    """

    def widen(finer: Any, scale: Array) -> tuple[Any, Any]:
        offsets = jnp.array([-1, 1]) * jnp.asarray(STRIDES)[scale]
        sides = [around(part, offsets, within) for part in finer]
        mean, variance, speed = ((before + own + after) / 3 for own, (before, after) in zip(finer[:3], sides))
        variance += sum((part - mean) ** 2 for part in (finer[0], *sides[0])) / 3
        slope = sides[0][1] - sides[0][0]
        speed = jnp.where(scale == 0, jnp.abs(slope), speed)
        median = jnp.clip(finer[3], jnp.minimum(*sides[3]), jnp.maximum(*sides[3]))
        return (mean, variance, speed, median), reduce(
            scale, Summaries(mean, slope, jnp.sqrt(variance + 1e-12), speed, z - median)
        )

    return lax.scan(widen, (z, 0 * z, 0 * z, z), jnp.arange(len(STRIDES)))[1]
