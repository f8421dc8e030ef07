"""What the PLS family shares: z-scoring, calibrating to the person, and fitting on a batch."""

import abc
import dataclasses
import functools
import warnings
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxau.batch import Batch, as_batch, inner_folds
from jaxau.core import calibration, nodes, subspace
from jaxau.core.arrays import Settings, bucket, masked_mean, pad, static, traced
from jaxau.core.calibration import People
from jaxau.core.programs import compiled
from jaxau.errors import InputError


class Personal(NamedTuple):
    """How to find a person's neutral face, and what to answer for a person who shows none."""

    direction: Array  # of activity, (D,)
    prior: calibration.Prior
    plain: nodes.Line  # PLS on features that are not calibrated


class Model(NamedTuple):
    """A regressor on scaled features, less the person's neutral if `personal` is set. It is a pytree."""

    scale: Array  # (D,)
    offset: Array  # the encoding of the training frames' mean. The mean itself would be their face.
    regressor: Any  # has a linear `encode`, so that calibration can follow it, and `finish`
    personal: Personal | None


class Info(NamedTuple):
    """Each training row's target and person, whether the model calibrates, and the method's diagnostics."""

    target: np.ndarray
    person: Any
    calibrated: bool
    method: Any


@dataclasses.dataclass(frozen=True)
class Config(Settings, abc.ABC):
    """Settings common to the PLS family.

    Attributes:
        calibrate: Where the least target is 0, take features relative to the person's neutral face, if inner
            folds gain by it.
        zeros: Train and score on target 0 too. The paper leaves it out.
        clip: Keep a study's intensities within 0 to 5. Predictions on arrays are never clipped.
    """

    calibrate: bool = static(True)
    zeros: bool = static(True)
    clip: bool = static(True)
    task: ClassVar = "intensity"
    linear: ClassVar = False  # whether its regressor reads the features only through `weights` (..., D)

    @classmethod
    def paper(cls, **changes: Any) -> Self:
        """The model and protocol of Gehrig et al."""
        return cls(**{"calibrate": False, "zeros": False, "clip": False} | changes)

    @abc.abstractmethod
    def regress(self, key: Array, x: np.ndarray, y: np.ndarray, fold: np.ndarray) -> tuple[Any, Any]:
        """A regressor and its diagnostics, from z-scored rows (N, D), targets and inner folds 0-4."""


def thinned(y: np.ndarray, most: int) -> np.ndarray:
    """At most `most` rows, evenly spaced, with a warning. Rows whose `y` is not 0 all stay, up to half of that."""
    active, rest = np.flatnonzero(y), np.flatnonzero(y == 0)
    count = min(len(active), max(most // 2, most - len(rest)))
    if len(y) > most:
        kept = "every active frame" if count == len(active) else "an even share of the active ones"
        warnings.warn(
            f"This method trains on at most {most:,} frames. It keeps {kept}, and thins the rest.", stacklevel=2
        )
    parts = ((active, count), (rest, min(most - count, len(rest))))
    return np.sort(np.concatenate([rows[np.linspace(0, len(rows) - 1, n).astype(int)] for rows, n in parts]))


@functools.partial(compiled, once=True)
def encode(model: Model, features: Array) -> Array:
    """Each frame's few numbers, (N, Z)."""
    x, personal = features.reshape(len(features), -1) * model.scale[None], model.personal
    z = model.regressor.encode(x)
    z = z if personal is None else jnp.column_stack([x @ personal.direction, personal.plain.encode(x), z])
    return z - jnp.reshape(model.offset, (1, -1))


@functools.partial(compiled, once=True)
def finish(model: Model, z: Array, people: People) -> Array:
    """Predictions (N,) from encoded frames."""
    regressor, personal = model.regressor, model.personal
    if personal is None:
        return regressor.finish(z)
    chosen, known = calibration.neutral_frames(z[:, 0], people, personal.prior)
    neutral = calibration.person_mean(z[:, 2:], chosen, people)[people.person]
    return jnp.where(known[people.person], regressor.finish(z[:, 2:] - neutral), personal.plain.finish(z[:, 1:2]))


def centred_on(mean: Any, scale: Any, regressor: Any, personal: Personal | None) -> Model:
    """The model of a regressor that was fitted on `(features - mean) * scale`."""
    model = jax.device_get(Model(scale, np.zeros((), np.float32), regressor, personal))  # type: ignore[arg-type]
    return model._replace(offset=np.asarray(encode(model, mean[None]))[0])


def predict(model: Model, x: Batch | Array) -> Array:
    """The target of each frame: (T,) for one person's frames (T, D), and (B, T) for a batch. NaN has no evidence."""
    if not isinstance(model, Model):
        raise InputError(f"model is a {type(model).__name__}. Give the first result of fit on a batch.")
    batch = as_batch(x, model.scale.shape)
    features, _, people = batch.frames
    values = jnp.where(people.usable, finish(model, encode(model, features), people), jnp.nan)
    return batch.padded(values, jnp.nan) if batch is x else values


@functools.partial(compiled, static_argnums=5)
def _scaled(
    x: Array, y: Array, used: Array, people: People, rest: Array | None, focus: bool
) -> tuple[Array, Array, Array]:
    """The rows less their mean, or less their person's mean over `rest`, and z-scored; the mean; the scale.

    With `focus`, columns that do not follow the target shrink, since most of a face is not this AU.
    """
    mean, scale = subspace.standardise(x, used)
    x -= mean[None]
    if rest is not None:  # a column that hardly moves within people must not be blown up
        x -= calibration.person_mean(x, rest, people)[people.person]
        scale = jnp.minimum(subspace.standardise(x, used)[1], 1e3 * scale)
    if focus:
        relevance = jnp.abs(jnp.where(used, y - masked_mean(y, used), 0) @ x) * scale
        scale *= jnp.sqrt(0.02 + relevance / jnp.maximum(relevance.max(), 1e-30))
    return jnp.where(used[:, None], x * scale[None], 0), mean, scale


@functools.partial(compiled, once=True)
def _neutral(activity: Array, target: Array, people: People) -> tuple[calibration.Prior, Array, Array]:
    prior = calibration.fit_prior(activity, target, people)
    return prior, *calibration.neutral_frames(activity, people, prior)


def _calibrated(x: Any, y: Any, fold: np.ndarray, people: People) -> tuple[Any, Any, Any, np.ndarray, Personal] | None:
    """`_scaled` for calibrated rows, which rows, and how to calibrate; or None if inner folds do better without."""
    used = fold >= 0
    rows, mean, plain_scale = _scaled(x, y, used, people, None, False)
    plain, plain_error = nodes.fit_line(rows, y, fold)
    rows, _, scale = _scaled(x, y, used, people, people.usable * np.where(used & (y == 0), 1, 1e-6), False)
    direction = nodes.fit_line(rows, y, fold)[0].weights * np.asarray(scale) / np.quantile(y[used & (y > 0)], 0.75)
    prior, chosen, known = jax.device_get(
        _neutral(x @ direction - np.asarray(mean) @ direction, np.where(used, y, -1), people)
    )
    keep = used & known[people.person]
    if keep.sum() < used.sum() / 2 or np.ptp(y[keep]) == 0:
        return None
    rows, mean, scale = _scaled(x, y, keep, people, chosen, True)
    if nodes.fit_line(rows, y, np.where(keep, fold, -1))[1] > plain_error:
        return None
    # The model scales features once, so the other two lines move to that scale.
    scale, plain_scale = jax.device_get((scale, plain_scale))
    scale = np.where(scale > 0, scale, plain_scale)
    undo = np.divide(1, scale, out=np.zeros_like(scale), where=scale > 0)
    personal = Personal(direction * undo, prior, plain._replace(weights=plain.weights * plain_scale * undo))
    return rows, mean, scale, keep, personal


def fit(key: Array, config: Config, batch: Batch, *, train: Any = None) -> tuple[Model, Info]:
    """Train on real targets in any unit. `train` (B,) picks sequences; the others leave no trace in the model.

    The size of a model depends on the data, so this runs compiled steps but cannot itself be traced.
    """
    if traced(key, config, batch, train):
        raise InputError(
            "The PLS family's fit cannot run under jit or vmap. Loop over the folds; predict can be traced."
        )
    (features, _, people), target = jax.device_get((batch.frames, batch.target))
    if target.ndim != 1:
        raise InputError("The PLS family needs one number for each frame, not a mask of states.")
    usable = people.usable & (True if train is None else np.asarray(batch.per_frame(train, "train")))
    coded = usable & np.isfinite(target) & (config.zeros | (target != 0))
    if coded.sum() < 3 or np.ptp(target[coded]) == 0:
        raise InputError(
            f"There are {coded.sum()} coded frames with a face{'' if config.zeros else ' and an intensity above 0'}, "
            f"with {len(set(target[coded]))} distinct intensity. Code more; learning needs 3 frames and 2 levels."
        )
    calibrate = config.calibrate and target[coded].min() == 0
    rows = np.flatnonzero(usable if calibrate else coded)
    size, person = bucket(len(rows), steps=4), np.unique(people.person[rows], return_inverse=True)[1].astype(np.int32)
    x = nodes.aligned(features.reshape(len(features), -1), size, rows)
    y, used = pad(np.where(coded, target, 0)[rows], size), pad(coded[rows], size)
    own: list[Any] = [pad(part, size) for part in (person, usable[rows], people.named[rows])]
    people = People(own[0], own[1], own[2], people.slots)
    fold = np.where(used, inner_folds(people.person, y != 0, people.slots, nodes.INNER_FOLDS), -1).astype(np.int32)

    found = _calibrated(x, y, fold, people) if calibrate else None
    if found is None:
        found = *_scaled(x, y, used, people, None, False), used, None  # type: ignore[assignment]
    x, mean, scale, used, personal = jax.device_get(found)
    if not scale.any():
        raise InputError("Every feature is constant in the training frames, so nothing can be learned.")
    regressor, info = config.regress(key, x[used], y[used], fold[used])
    return centred_on(mean, scale, regressor, personal), Info(y[used], people.person[used], personal is not None, info)
