"""From encoded frames to what the chain sees: calibrated to the person, with context."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxau.batch import Frames
from jaxau.core import calibration, context, ridge
from jaxau.core.arrays import precise, sample_evenly
from jaxau.core.calibration import Calibration
from jaxau.core.ordinal import PHASE_LEVELS
from jaxau.kcorf.config import Config
from jaxau.kcorf.labels import INNER_FOLDS, Labels, can_hold_out

_LEVEL = 0.6  # weight of a frame's own level beside each change to a neighbour
_SCORE_WINDOW, _MOTION = 0.35, 0.8  # weights of those inputs in the kernel, beside the activity
_REACH = 7  # neighbours on each side
HELD, _HELD_RUN = 192, 12  # synthetic frames of a still face, and how many in a row
_MOST_GAIN = 1.6
_SAMPLE = 2048  # frames of each inner fold that the summaries' weights are learned on
_RIDGES = (0.03, 0.5)


class Context(NamedTuple):
    """What each frame sees of its neighbours."""

    offsets: Array  # of the neighbours, in frames, (C,)
    weights: Any  # from the summaries of Z features to S scores, (scales, 5, Z, S)
    intercepts: Any  # (S,)
    clarity: Any = 1.0  # how closely the activity follows the behaviour, from 0 to 1
    swing: Array | None = None  # the usual size of the training subjects' movements, if each person's is scaled to it
    scale: Any = None  # format 1 model files weigh each feature's speeds by this, and have no summaries


class Front(NamedTuple):
    """The fitted steps between the encoder and the kernel. None leaves a step out."""

    calibration: Calibration | None
    context: Context | None


def _offsets(level: Array, link: Array) -> Array:
    """Offsets, dense near the frame, that reach a little past the training labels' mean ramp."""
    ramp = (level > 0) & (level < level.max())
    starts = ramp & ~(jnp.roll(ramp, 1) & link)
    extra = 1 + ramp.sum() / jnp.maximum(starts.sum(), 1)
    count = jnp.arange(1, _REACH + 1)
    ahead = jnp.rint(count + extra * ((count - 1) / (_REACH - 1)) ** 2.5).astype(jnp.int32)
    return jnp.concatenate([-ahead[::-1], jnp.zeros(1, jnp.int32), ahead])


def _window(z: Array, offsets: Array, runs: context.Runs) -> Array:
    """The level of each column of `z` (N, Z), and its change to each neighbour, (N, C * Z)."""
    seen = jnp.where((offsets == 0)[:, None, None], _LEVEL * z[None], context.around(z, offsets, runs) - z[None])
    return seen.swapaxes(0, 1).reshape(len(z), -1)


def _clarity(fitted: Calibration, offsets: Array, frames: Frames, target: Array) -> Array:
    """How closely changes of the activity follow those of `target`: 0 below a correlation of 0.4, and 1 from 0.6."""
    both = jnp.column_stack([frames.features @ fitted.direction, target])
    changes = context.around(both, offsets[-1:], context.runs(frames.link, target >= 0))[0] - both
    products = changes.T @ changes
    return jnp.clip(5 * products[0, 1] / jnp.sqrt(products[0, 0] * products[1, 1] + 1e-20) - 2, 0, 1)


def _swings(fitted: Calibration, offsets: Array, frames: Frames) -> Array:
    """How far each calibrated frame's activity is from that of its farthest neighbours, (N,)."""
    activity = frames.features @ fitted.direction
    around = context.around(activity, offsets[jnp.array([0, -1])], context.runs(frames.link, frames.people.usable))
    return jnp.minimum(jnp.maximum(*jnp.abs(around - activity[None])), 3)


def _sizes(swings: Array, people: calibration.People) -> tuple[Array, Array]:
    """The size of each person's large swings, and how far to trust it, from 0 to 1, (P,)."""
    weight = jnp.maximum(swings - 0.3, 0) ** 2 * people.usable
    # Not `segment_sum`: a GPU adds its terms in another order each time, and no fit would repeat.
    total = calibration.person_mean(weight[:, None], people.usable, people)[:, 0] * calibration.count(
        people.usable, people
    )
    return calibration.person_mean(swings[:, None], weight, people)[:, 0], total / (total + 100)


def _levelled(fitted: Context, swings: Array, frames: Frames) -> Array:
    """Calibrated features scaled so that a person who moves little, or a camera of another gain, looks usual."""
    size, trust = _sizes(swings, frames.people)
    gain = jnp.clip(size / fitted.swing, 1 / _MOST_GAIN, _MOST_GAIN) ** (trust * fitted.clarity)  # type: ignore[operator]
    return frames.features / gain[frames.people.person, None]


def _squashed(summaries: Array) -> Array:
    """Large values grow only as a square root, so that a tracker's slip cannot outweigh the rest."""
    return summaries * jax.lax.rsqrt(1 + jnp.abs(summaries))


def _scores(z: Array, runs: context.Runs, weights: Array) -> tuple[Array, Array]:
    """Weighted sums of the summaries, (N, S), and the log of all features' speed at the wider scales, (N, 3)."""

    def weighed(scale: Array, found: context.Summaries) -> tuple[Any, Array]:
        total = sum(_squashed(summary) @ own for summary, own in zip(found, weights[scale]))
        return total, jnp.log(0.02 + jnp.sqrt((found.speed**2).mean(1) + 1e-12))

    scores, motion = context.summaries(z, runs, weighed)
    return sum(scores), motion[1:].T  # type: ignore[return-value]


def _activity(fitted: Calibration | None, z: Array) -> Array:
    return z if fitted is None or z.shape[1] == 1 else z @ fitted.direction[:, None]


def _with_context(fitted: Context, activity: Array, runs: context.Runs, scores: Array, motion: Array) -> Array:
    """The chain's inputs: windows on the activity and on the level that the scores give, the motion, and the scores."""
    states = scores.shape[1]
    levels = np.array(PHASE_LEVELS) / 2 if states == len(PHASE_LEVELS) else np.linspace(0, 1, states)
    curves = jnp.column_stack([fitted.clarity * activity, _SCORE_WINDOW * scores @ jnp.asarray(levels, scores.dtype)])
    several = fitted.weights.shape[2] > 1
    return jnp.column_stack(
        [_window(curves, fitted.offsets, runs), _MOTION * several * fitted.clarity * motion, scores]
    )


def _calibrated(front: Front, frames: Frames) -> Frames:
    if front.calibration is None:
        return frames
    return frames._replace(features=calibration.apply(front.calibration, frames.features, frames.people, frames.link))


@precise
def apply(front: Front, frames: Frames) -> tuple[Array, Array]:
    """The chain's inputs (N, D) from encoded frames, and the features after calibration alone, (N, Z)."""
    frames = _calibrated(front, frames)
    x = z = frames.features
    fitted, runs = front.context, context.runs(frames.link, frames.people.usable)
    if fitted is not None and fitted.weights is not None:
        if front.calibration is not None and fitted.swing is not None:
            x = _levelled(fitted, _swings(front.calibration, fitted.offsets, frames), frames)
        scores, motion = _scores(x, runs, fitted.weights)
        x = _with_context(fitted, _activity(front.calibration, x), runs, scores + fitted.intercepts[None], motion)
    elif fitted is not None:
        x = _window(_activity(front.calibration, z), fitted.offsets, runs)
        if len(fitted.scale):
            speeds = jnp.diff(context.around(z, fitted.offsets, runs), axis=0) * fitted.scale[None, None]
            speeds *= jnp.diff(fitted.offsets)[:, None, None] ** -0.5
            x = jnp.column_stack([x, speeds.swapaxes(0, 1).reshape(len(z), -1)])
    elif front.calibration is not None and z.shape[1] > 1:
        x = jnp.column_stack([_activity(front.calibration, z), z])
    return jnp.where(frames.people.usable[:, None], x, 0), z


def _with_still_frames(
    config: Config, noise: Array, frames: Frames, labels: Labels, clarity: Array
) -> tuple[Frames, Labels]:
    """Add synthetic frames with no motion, half at a peak and half at rest, so that stillness means neither.

    In coded clips, events and the pauses between them are often all brief. Each run of these copies a real
    frame, with a neutral frame's noise. A behaviour with no level, such as a head shake, gets no held peaks.
    """
    level, z = config.spec().level_of(jnp.where(labels.validation, -1, labels.state)), frames.features
    peak = level == level.max() if config.task == "phase" else level > 0
    quiet = (level == 0) & frames.link & jnp.roll(frames.people.usable, 1)
    rows = sample_evenly(noise, jnp.where(peak, 1, jnp.where(quiet, 0, -1)), 2, HELD // _HELD_RUN)[0].repeat(_HELD_RUN)
    steps = sample_evenly(noise, jnp.where(quiet, 0, -1), 1, HELD)[0]
    coded = quiet[rows] | (clarity > 0.5)
    allowed, state = labels.allowed[rows] | ~coded[:, None], jnp.where(coded, labels.state[rows], -1)
    own = Labels(allowed, state, labels.validation[rows], labels.fold[rows])
    still = (z[rows] + (z[steps] - z[steps - 1]) / 2, jnp.arange(HELD) % _HELD_RUN > 0, coded, own)
    real = (z, frames.link, frames.people.usable, labels)
    z, link, usable, labels = jax.tree.map(lambda *parts: jnp.concatenate(parts), still, real)
    return Frames(z, link, frames.people._replace(usable=usable)), labels


def _fit_scores(config: Config, noise: Array, z: Array, runs: context.Runs, labels: Labels) -> tuple[Array, ...]:
    """Regress the states on the summaries: the weights, the intercepts, and `_scores` out of fold."""
    folds, states = jnp.arange(INNER_FOLDS), len(config.levels)
    active = jnp.minimum(labels.state, 1) if config.zeros else jnp.minimum(labels.state, 0)
    count = min(_SAMPLE, len(z))
    rows, real = jax.vmap(lambda fold: sample_evenly(noise, jnp.where(labels.fold == fold, active, -1), 2, count))(
        folds
    )
    x = context.summaries(z, runs, lambda _, found: jnp.stack([_squashed(summary[rows.ravel()]) for summary in found]))
    shape, x = (*x.shape[:2], z.shape[1]), x.transpose(2, 0, 1, 3).reshape(rows.size, -1)
    y, kind = (
        jax.nn.one_hot(labels.state[rows.ravel()], states),
        jax.nn.one_hot(jnp.where(real, active[rows], -1).ravel(), 2),
    )
    weight = kind @ (1 / jnp.maximum(kind.sum(0), 1))  # neutral and active frames count equally
    weight /= weight.sum()
    centre, share = weight @ x, weight @ y
    x, y = x - centre[None], y - share[None]
    # Most summaries say nothing of this behaviour, so each is scaled by how closely it follows the states.
    scale = jax.lax.rsqrt(weight @ x**2 + 1e-8)
    relevance = jnp.linalg.norm((y * weight[:, None]).T @ x, axis=0) * scale
    scale *= (relevance / (relevance.mean() + 1e-20)) ** 0.5
    x, y, weight = (part.reshape(*rows.shape, *part.shape[1:]) for part in (x * scale[None], y, weight))
    weights = (
        ridge.out_of_fold(x, y, weight, jnp.asarray(_RIDGES), can_hold_out(labels.state, labels.fold))
        * scale[None, :, None]
    )
    intercepts = share[None] - centre @ weights
    every, motion = _scores(z, runs, weights.swapaxes(0, 1).reshape(*shape, -1))
    scores = every.reshape(len(z), INNER_FOLDS, states)[jnp.arange(len(z)), labels.fold] + intercepts[labels.fold]
    return weights.mean(0).reshape(*shape, states), intercepts.mean(0), scores, motion


@precise
def fit(
    config: Config, noise: Array, frames: Frames, labels: Labels, taught: Array
) -> tuple[Front, Array, Frames, Labels]:
    """Fit the steps on encoded frames whose labels are `taught`.

    Gives the steps, the chain's inputs, and the calibrated frames and their labels with any synthetic ones in front.
    """
    level = config.spec().level_of(jnp.where(taught, labels.state, -1))
    target = jnp.where(level >= 0, level / level.max(), -1)
    front = Front(
        calibration.fit(frames.features, target, frames.people, frames.link) if config.calibrate else None, None
    )
    if not config.context:
        x, z = apply(front, frames)
        return front, x, frames._replace(features=z), labels
    fitted, frames = Context(_offsets(level, frames.link), None, None), _calibrated(front, frames)
    if front.calibration is not None:
        fitted = fitted._replace(clarity=_clarity(front.calibration, fitted.offsets, frames, target))
        if config.task == "phase":
            swings = _swings(front.calibration, fitted.offsets, frames)
            size, trust = _sizes(swings, frames.people)
            fitted = fitted._replace(swing=(size @ trust + 1e-6) / (trust.sum() + 1e-6))
            frames = frames._replace(features=_levelled(fitted, swings, frames))
        frames, labels = _with_still_frames(config, noise[: len(level)], frames, labels, fitted.clarity)
    z, usable = frames.features, frames.people.usable
    runs, seen = (
        context.runs(frames.link, usable),
        labels._replace(state=jnp.where(config.refit | ~labels.validation, labels.state, -1)),
    )
    weights, intercepts, *found = _fit_scores(config, noise[: len(z)], z, runs, seen)
    fitted = fitted._replace(weights=weights, intercepts=intercepts)
    x = _with_context(fitted, _activity(front.calibration, z), runs, *found)
    return front._replace(context=fitted), jnp.where(usable[:, None], x, 0), frames, labels
