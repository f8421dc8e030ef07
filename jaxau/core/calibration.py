"""Finding each person's neutral face without their labels.

A mean or median would take a held expression for neutral. Training instead learns the direction in
which features move as the AU acts; a person's neutral frames are the lowest along it.
Activity is measured along that direction, with 1 the usual distance from neutral to a peak.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxau.core.arrays import masked_mean, precise

__all__ = ["People", "Prior", "fit_prior", "neutral_frames", "person_mean", "person_quantile", "resting_mean"]

_LOW = 0.05  # the share of a person's frames that must be neutral
_BAND = 0.5  # activity within this of the person's low level may be neutral
_LEAST_FRAMES = 8


class People(NamedTuple):
    """Whose frames are whose."""

    person: Array  # each frame's person, (N,)
    usable: Array  # the frame has a face that can be trusted, (N,)
    named: Array  # the user named the frame as neutral, (N,)
    slots: Array  # one entry for each possible person, (P,)


class Prior(NamedTuple):
    """Where the training subjects' neutral activity lay."""

    centre: Array
    limit: Array  # a level this far above the centre is no one's neutral


def _count(mask: Array, people: People) -> Array:
    return jax.ops.segment_sum(mask.astype(jnp.int32), people.person, len(people.slots))


@precise
def person_mean(values: Array, weight: Array, people: People) -> Array:
    """Each person's weighted mean of `values` (N, D), (P, D); zero for those with no weight."""
    share = (people.person[None] == people.slots[:, None]) * weight.astype(values.dtype)[None]
    return share @ values / jnp.maximum(share.sum(1, keepdims=True), 1e-12)


def resting_mean(values: Array, target: Array, people: People) -> Array:
    """A training subject's mean over frames labelled 0, or failing those over the least active, (P, D).

    `target` (N,) is the activity that the labels give, from 0 to 1, and negative where not coded.
    """
    return person_mean(values, jnp.where(people.usable, jnp.where(target == 0, 1, 1e-6), 0), people)


def person_quantile(values: Array, mask: Array, people: People, share: float) -> Array:
    """Each person's quantile of `values` (N,) where `mask` holds, (P,)."""
    ordered = jax.lax.sort((jnp.where(mask, people.person, len(people.slots)), values), num_keys=2)[1]
    count = _count(mask, people)
    return ordered[jnp.cumsum(count) - count + (share * jnp.maximum(count - 1, 0)).astype(jnp.int32)]


def fit_prior(activity: Array, target: Array, people: People) -> Prior:
    """The range of neutral activity, widened as Student's t is when subjects are few."""
    level = resting_mean(activity[:, None], target, people)[:, 0]
    seen = _count(people.usable & (target == 0), people) > 0
    centre, freedom = masked_mean(level, seen), jnp.maximum(seen.sum() - 1, 1)
    spread = jnp.sqrt(jnp.where(seen, (level - centre) ** 2, 0).sum() / freedom)
    inflation = jnp.sqrt(freedom * jnp.expm1(9 / (freedom - 0.3)))
    return Prior(centre, jnp.where(seen.sum() > 2, spread * inflation + _BAND, jnp.inf))


def neutral_frames(activity: Array, people: People, prior: Prior) -> tuple[Array, Array]:
    """Which frames show their person's neutral face (N,), and who has any (P,).

    Frames the user named always win. Otherwise a person has none if they have only a few frames,
    or if they hold one level throughout that is far above every training subject's neutral.
    """
    usable, index = people.usable, people.person
    low = person_quantile(activity, usable, people, _LOW)
    level = person_quantile(activity, usable & (activity <= low[index] + _BAND), people, 0.5)
    found = usable & (activity <= level[index] + _BAND / 2)
    moves = _count(usable & (activity > level[index] + _BAND), people) > _LOW * _count(usable, people)
    known = (_count(usable, people) >= _LEAST_FRAMES) & (moves | (level <= prior.centre + prior.limit))
    named = people.named & usable
    told = _count(named, people) > 0
    return jnp.where(told[index], named, found & known[index]), told | known
