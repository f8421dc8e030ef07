"""From features to what a sequence model sees: encoded, calibrated to the person, with context."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxau.core import calibration, kernels, subspace
from jaxau.core.arrays import bucket, masked_mean, precise, sample_evenly
from jaxau.core.calibration import People, Prior
from jaxau.models.frames import Frames

_LEVEL = 0.6  # weight of a frame's own level beside each change to a neighbour
_REACH = 7  # neighbours on each side
MOST_AXES = 128
MOST_AXES_WITH_CONTEXT = 32


class Linear(NamedTuple):
    """Encodes features as `(x - mean) * scale @ axes`; without PCA, `axes` is None."""

    mean: Array
    scale: Array
    axes: Array | None


class Histogram(NamedTuple):
    """Encodes histograms as H CHI scores, `chi(x, bases, regions) @ alpha.T - offset`."""

    bases: Array  # (M, R, B)
    regions: Array  # logits, (R,)
    alpha: Array  # (H, M)
    offset: Array  # (H,)


class Calibration(NamedTuple):
    """The direction of activity (Z,), the training subjects' neutral (Z,), and its spread."""

    direction: Array
    neutral: Array
    prior: Prior


class Context(NamedTuple):
    """The frame offsets that each frame sees (C,), and a scale for each column beside the activity."""

    offsets: Array
    scale: Array


class Front(NamedTuple):
    """The fitted steps between the encoder and the kernel. None leaves a step out."""

    calibration: Calibration | None
    context: Context | None


def _tables(encoder: Histogram, largest: int) -> Array:
    return jax.vmap(lambda alpha: kernels.chi_table(encoder.bases, alpha, encoder.regions, largest))(encoder.alpha)


@jax.jit
def _look_up(tables: Array, offset: Array, x: Array) -> Array:
    return jnp.stack([kernels.chi_score(x, table) for table in tables], 1) - offset[None]


@jax.jit
@precise
def _reduce(encoder: Linear, x: Array) -> Array:
    scaled = (x.reshape(len(x), -1) - encoder.mean[None]) * encoder.scale[None]
    return scaled if encoder.axes is None else scaled @ encoder.axes


def encode(encoder: Linear | Histogram, x: Array, largest: int = 255) -> Array:
    """Each frame's few numbers, (N, Z). No histogram count of a basis may be above `largest`."""
    if isinstance(encoder, Histogram):
        return _look_up(_tables(encoder, largest), encoder.offset, x)
    return _reduce(encoder, x)


def compiled(encoder: Linear | Histogram) -> Callable[..., Array]:
    """`encode` for a trained encoder, with its look-up tables built once."""
    if isinstance(encoder, Histogram):
        tables = jax.jit(_tables, static_argnums=1)(encoder, bucket(int(encoder.bases.max()) + 1, 16) - 1)
        return functools.partial(_look_up, tables, encoder.offset)
    return functools.partial(_reduce, jax.device_put(encoder))


@precise
def fit_linear(key: Array, frames: Frames, train: Array, share: float | None, context: bool, within: bool) -> Linear:
    """Z-score a table, and reduce features that are wide or when `share` asks for PCA.

    With `within`, PCA follows the variation within people, since calibration removes the rest.
    """
    x = frames.features.reshape(len(train), -1).astype(jnp.float32)
    mean, scale = subspace.standardise(x, train)
    if frames.features.ndim == 3:
        scale = jnp.ones_like(scale)
    most = MOST_AXES_WITH_CONTEXT if context else MOST_AXES
    if share is None and x.shape[1] <= most:
        return Linear(mean, scale, None)
    x = (x - mean[None]) * scale[None]
    if within:
        x -= calibration.person_mean(x, train, frames.people)[frames.people.person]
    x = jnp.where(train[:, None], x, 0)
    axes = subspace.pca(key, x, most, share or 1.0)
    spread = jnp.sqrt(masked_mean(((x @ axes) ** 2).sum(1), train) / (axes != 0).any(0).sum())
    return Linear(mean, scale, axes / (spread + 1e-20))


def _fit_calibration(z: Array, target: Array, people: People) -> Calibration:
    coded = people.usable & (target >= 0)
    rest = calibration.resting_mean(z, target, people)
    moved = jnp.where(coded[:, None], z - rest[people.person], 0)
    gram = moved.T @ moved
    gram += (1e-2 * jnp.diag(gram).mean() + 1e-12) * jnp.eye(len(gram))
    direction = jnp.linalg.solve(gram, jnp.where(coded, target, 0) @ moved)
    weight = jnp.where(coded, target, 0) ** 4
    direction /= jnp.maximum(weight @ moved @ direction / weight.sum(), 1e-6)
    neutral = masked_mean(z, coded & (target == 0))
    return Calibration(direction, neutral, calibration.fit_prior(z @ direction, target, people))


def _calibrate(fitted: Calibration, z: Array, people: People) -> Array:
    """Features less the person's neutral, with the activity in front where there are several."""
    chosen, known = calibration.neutral_frames(z @ fitted.direction, people, fitted.prior)
    neutral = jnp.where(known[:, None], calibration.person_mean(z, chosen, people), fitted.neutral[None])
    z = z - neutral[people.person]
    return z if z.shape[1] == 1 else jnp.column_stack([z @ fitted.direction, z])


@jax.jit
@precise
def activity(fitted: Calibration, z: Array, people: People) -> Array:
    """How far each encoded frame is from its person's neutral, where the labels' usual peak is 1, (N,)."""
    return _calibrate(fitted, z, people)[:, -z.shape[1] :] @ fitted.direction


def _offsets(level: Array, link: Array) -> Array:
    """Offsets, dense near the frame, that reach a little past the training labels' mean ramp."""
    ramp = (level > 0) & (level < level.max())
    starts = ramp & ~(jnp.roll(ramp, 1) & link)
    extra = 1 + ramp.sum() / jnp.maximum(starts.sum(), 1)
    count = jnp.arange(1, _REACH + 1)
    ahead = jnp.rint(count + extra * ((count - 1) / (_REACH - 1)) ** 2.5).astype(jnp.int32)
    return jnp.concatenate([-ahead[::-1], jnp.zeros(1, jnp.int32), ahead])


def _window(z: Array, lead: int, offsets: Array, link: Array, usable: Array) -> tuple[Array, Array]:
    """What each frame sees within its run of good frames.

    For the first `lead` columns, their level and their change to each neighbour, (N, C * lead).
    For the rest, whose levels differ too much between people, only their speeds, (N, C - 1, Z - lead).
    """
    frame = jnp.arange(len(z))
    fresh = ~(link & usable & jnp.roll(usable, 1))
    first = lax.cummax(jnp.where(fresh, frame, 0))
    last = lax.cummin(jnp.where(jnp.roll(fresh, -1), frame, len(z) - 1), reverse=True)
    around = z[jnp.clip(frame[:, None] + offsets[None], first[:, None], last[:, None])]
    own = z[:, None, :lead]
    main = jnp.where((offsets == 0)[None, :, None], _LEVEL * own, around[..., :lead] - own)
    return main.reshape(len(z), -1), jnp.diff(around[..., lead:], axis=1) * jnp.diff(offsets)[None, :, None] ** -0.5


def held_frames(key: Array, x: Array, level: Array, top: Array, count: int) -> tuple[Array, Array]:
    """Inputs of an expression held still, and the rows whose levels they borrow from among those in `top`.

    Coded events are often all brief. A few quiet neutral frames, lifted to the level of a peak,
    keep a model that has seen no long one from taking stillness for neutral.
    """
    quiet_key, peak_key = jax.random.split(key)
    quiet = sample_evenly(quiet_key, jnp.where(level == 0, 0, -1), 1, count, 1 / ((x**2).sum(1) + 1e-9))[0]
    peaks = sample_evenly(peak_key, jnp.where(top, 0, -1), 1, count)[0]
    peaks = peaks[jnp.argsort(x[peaks, _REACH])]
    return x[quiet].at[:, _REACH].set(x[peaks, _REACH]), peaks


@precise
def apply(front: Front, z: Array, link: Array, people: People) -> Array:
    """The sequence model's inputs, (N, D), from encoded frames (N, Z)."""
    if front.calibration is not None:
        z = _calibrate(front.calibration, z, people)
    if front.context is not None:
        offsets, scale = front.context
        main, rest = _window(z, z.shape[1] - len(scale), offsets, link, people.usable)
        z = jnp.column_stack([main, (rest * scale[None, None]).reshape(len(z), -1)])
    return jnp.where(people.usable[:, None], z, 0)


@precise
def fit(z: Array, link: Array, people: People, level: Array, calibrate: bool, context: bool) -> Front:
    """Fit the steps on encoded frames (N, Z) whose ordinal `level` is not -1."""
    coded = people.usable & (level >= 0)
    fitted = _fit_calibration(z, jnp.where(coded, level / level.max(), -1), people) if calibrate else None
    if not context:
        return Front(fitted, None)
    z = z if fitted is None else _calibrate(fitted, z, people)
    offsets = _offsets(level, link)
    main, rest = _window(z, 1 if calibrate else z.shape[1], offsets, link, people.usable)
    # The other columns together weigh as much as the activity, each as far as it moves with the AU.
    moving, still = (masked_mean((rest**2).sum(1), coded & mask) + 1e-20 for mask in (level > 0, level == 0))
    relevance = jnp.maximum(1 - still / moving, 0)
    balance = masked_mean((main**2).sum(1), coded & (level > 0)) / moving.sum()
    return Front(fitted, Context(offsets, jnp.sqrt(relevance * balance)))
