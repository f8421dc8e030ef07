"""Finding each person's neutral face without their labels.

A mean or median would take a held expression for neutral. Training instead learns the direction in
which features move as the AU acts; a person's neutral frames are the lowest along it.
Activity is measured along that direction, with 1 the usual distance from neutral to a peak.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxau.core import context
from jaxau.core.arrays import masked_mean, precise

__all__ = [
    "Calibration",
    "People",
    "Prior",
    "apply",
    "fit",
    "fit_prior",
    "neutral_frames",
    "person_mean",
    "resting_mean",
]

_LOW = 0.05  # the share of a person's frames that must be neutral
BAND = 0.5  # activity within this of the person's low level may be neutral
_LEAST_FRAMES = 8
_SESSION = 512  # frames from which a sequence may have a rest of its own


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
    band: Array | float = BAND  # wider where neutral frames vary as much as the behaviour moves them


class Calibration(NamedTuple):
    """What training learned about rest, for Z features."""

    direction: Array  # features times this are the activity, (Z,)
    prior: Prior
    movement: Array | None  # how the features change with one unit of activity, (Z,)
    neutral: Array | None = None  # the training subjects' mean neutral, which only format 1 model files hold


def count(mask: Array, people: People) -> Array:
    """Each person's number of frames where `mask` holds, (P,)."""
    return jax.ops.segment_sum(mask.astype(jnp.int32), people.person, len(people.slots))


@precise
def person_mean(values: Array, weight: Array, people: People) -> Array:
    """Each person's weighted mean of `values` (N, D), (P, D); zero for those with no weight."""
    if len(people.slots) > 256:  # slower than one product, but needs no people x frames matrix
        sums = jax.ops.segment_sum(
            jnp.column_stack([values * weight[:, None], weight]), people.person, len(people.slots)
        )
        return sums[:, :-1] / jnp.maximum(sums[:, -1:], 1e-12)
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
    sizes = count(mask, people)
    return ordered[jnp.cumsum(sizes) - sizes + (share * jnp.maximum(sizes - 1, 0)).astype(jnp.int32)]


def fit_prior(activity: Array, target: Array, people: People) -> Prior:
    """The range of neutral activity, widened as Student's t is when subjects are few."""
    level = resting_mean(activity[:, None], target, people)[:, 0]
    seen = count(people.usable & (target == 0), people) > 0
    centre, freedom = masked_mean(level, seen), jnp.maximum(seen.sum() - 1, 1)
    spread = jnp.sqrt(jnp.where(seen, (level - centre) ** 2, 0).sum() / freedom)
    inflation = jnp.sqrt(freedom * jnp.expm1(9 / (freedom - 0.3)))
    noise = jnp.sqrt(masked_mean((activity - level[people.person]) ** 2, people.usable & (target == 0)))
    # Among noisy frames the lowest are a poor guess at rest, so the band grows until it takes nearly all.
    band = jnp.maximum(BAND, 4 * noise * jnp.maximum(1, 4 * noise))
    return Prior(centre, jnp.where(seen.sum() > 2, spread * inflation + band, jnp.inf), band)


def neutral_frames(activity: Array, people: People, prior: Prior) -> tuple[Array, Array]:
    """Which frames show their person's neutral face (N,), and who has any (P,).

    Frames the user named always win. Otherwise a person has none if they have only a few frames,
    or if they hold one level throughout that is far above every training subject's neutral.
    """
    usable, index = people.usable, people.person
    low = person_quantile(activity, usable, people, _LOW)
    level = person_quantile(activity, usable & (activity <= low[index] + prior.band), people, 0.5)
    found = usable & (activity <= level[index] + prior.band / 2)
    moves = count(usable & (activity > level[index] + prior.band), people) > _LOW * count(usable, people)
    known = (count(usable, people) >= _LEAST_FRAMES) & (moves | (level <= prior.centre + prior.limit))
    named = people.named & usable
    told = count(named, people) > 0
    return jnp.where(told[index], named, found & known[index]), told | known


def sessions(people: People, link: Array) -> People:
    """`people`, with each long sequence as a person of its own: camera and posture differ from session to session."""
    first, last = context.runs(link, jnp.ones_like(link))
    long, room = last - first + 1 >= _SESSION, len(people.slots)
    person = jnp.where(long, room - 1 + jnp.cumsum(long & ~link), people.person)
    return people._replace(person=person, slots=jnp.arange(room + len(link) // _SESSION))


@precise
def fit(z: Array, target: Array, people: People, link: Array) -> Calibration:
    """Learn the direction of activity in features (N, Z), by ridge regression on `target` as in `resting_mean`."""
    coded, people = people.usable & (target >= 0), sessions(people, link)
    moved = jnp.where(coded[:, None], z - resting_mean(z, target, people)[people.person], 0)
    gram = moved.T @ moved
    gram += (1e-2 * jnp.diag(gram).mean() + 1e-12) * jnp.eye(len(gram))
    direction = jnp.linalg.solve(gram, jnp.where(coded, target, 0) @ moved)
    weight = jnp.where(coded, target, 0) ** 4
    movement = weight @ moved / weight.sum()
    direction /= jnp.maximum(movement @ direction, 1e-6)
    return Calibration(direction, fit_prior(z @ direction, target, people), movement)


@precise
def apply(fitted: Calibration, z: Array, people: People, link: Array) -> Array:
    """Features (N, Z) less their person's neutral, or that of their long sequence if it shows both rest and movement.

    For a person who shows no neutral, it is their mean, moved to the training subjects' neutral activity.
    """
    activity = z @ fitted.direction
    chosen, known = neutral_frames(activity, people, fitted.prior)
    rest = person_mean(z, jnp.where(known[people.person], chosen, people.usable), people)
    if fitted.movement is None:
        return z - jnp.where(known[:, None], rest, jnp.asarray(fitted.neutral)[None])[people.person]
    guess = rest - jnp.outer(rest @ fitted.direction - fitted.prior.centre, fitted.movement)
    rest, own = jnp.where(known[:, None], rest, guess)[people.person], sessions(people, link)
    chosen, moves = neutral_frames(activity, own, fitted.prior._replace(limit=jnp.array(-jnp.inf)))
    apart = moves[own.person] & (own.person != people.person) & (count(people.named, people) == 0)[people.person]
    return z - jnp.where(apart[:, None], person_mean(z, chosen, own)[own.person], rest)
