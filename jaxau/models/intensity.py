"""What the intensity methods share: z-scoring, and calibrating to the person."""

import abc
import dataclasses
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxau.core import calibration, threads
from jaxau.core.arrays import bucket, precise, static
from jaxau.data import InputError, Recording, Task
from jaxau.models import linear
from jaxau.models.frames import join, people_of, unpack
from jaxau.models.samples import Samples, working_bytes
from jaxau.models.splits import inner_folds
from jaxau.study import base


class Regressor(Protocol):
    """A fitted regression. `encode` must be linear, so that calibration can follow it."""

    def encode(self, x: Array) -> Array: ...

    def finish(self, z: Array) -> Array: ...


class Personal(NamedTuple):
    """How to find a person's neutral face, and what to answer for a person who shows none."""

    direction: Array  # of activity, (D,)
    prior: calibration.Prior
    plain: linear.Line  # PLS on features that are not calibrated


class Info(NamedTuple):
    """Each training row's intensity and person, whether the model calibrates, and the method's diagnostics."""

    target: np.ndarray
    person: np.ndarray
    calibrated: bool
    method: Any


@jax.jit
@precise
def _encode(regressor: Regressor, personal: Personal | None, mean: Array, scale: Array, features: Array) -> Array:
    x = (features.reshape(len(features), -1) - mean[None]) * scale[None]
    z = regressor.encode(x)
    return (
        z
        if personal is None
        else jnp.column_stack([x @ personal.direction, personal.plain.finish(personal.plain.encode(x)), z])
    )


@jax.jit
@precise
def _finish(regressor: Regressor, personal: Personal | None, z: Array, people: calibration.People) -> Array:
    if personal is None:
        return regressor.finish(z)
    chosen, known = calibration.neutral_frames(z[:, 0], people, personal.prior)
    neutral = calibration.person_mean(z[:, 2:], chosen, people)
    return jnp.where(known[people.person], regressor.finish(z[:, 2:] - neutral[people.person]), z[:, 1])


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Model(base.Model):
    """A regressor on `(features - mean) * scale`, less the person's neutral if `personal` is set."""

    mean: np.ndarray
    scale: np.ndarray
    regressor: Any
    personal: Personal | None
    clip: bool

    def encode(self, features: np.ndarray) -> Array:
        return _encode(self.regressor, self.personal, self.mean, self.scale, features)

    def finish(self, recordings: Sequence[Recording]) -> list[base.Prediction]:
        size = bucket(sum(map(len, recordings)))
        values = _finish(
            self.regressor, self.personal, join([r.features for r in recordings], size), people_of(recordings, size)
        )
        values = np.clip(values, 0, 5) if self.clip else values
        shown = [np.where(r.face, v.astype(float), np.nan) for r, v in zip(recordings, unpack(values, recordings))]
        return [base.Prediction(v, v) for v in shown]


def _calibrated(
    samples: Samples, fold: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, Personal] | None:
    """Calibrated rows, their mask, mean and scale; or None if inner folds do better without."""
    y, people, count = samples.y, samples.people, len(samples.target)
    usable = np.asarray(people.usable)[:count]
    x, _, plain_scale = samples.standardised(None)
    plain, plain_error = linear.fit_line(x, y, fold)
    del x
    x, mean, scale = samples.standardised(samples.person_means(usable * np.where(samples.target == 0, 1, 1e-6)))
    direction = np.asarray(linear.fit_line(x, y, fold)[0].weights) * scale / np.quantile(y[y > 0], 0.75)
    del x
    activity: Any = join([(block - mean) @ direction for _, block in samples.blocks()], len(people.person))
    prior = calibration.fit_prior(
        activity, jnp.asarray(join([np.nan_to_num(samples.target / 5, nan=-1)], len(activity), -1)), people
    )
    chosen, known = map(np.asarray, calibration.neutral_frames(activity, people, prior))
    keep = known[samples.person]
    if keep.mean() < 0.5 or np.ptp(y[keep]) == 0:
        return None
    x, mean, scale = samples.standardised(
        samples.person_means(chosen[:count]), slice(None) if keep.all() else keep, True
    )
    if linear.fit_line(x, y[keep], fold[keep])[1] > plain_error:
        return None
    # The model scales features once, so the other two lines move to that scale.
    scale = np.where(scale > 0, scale, plain_scale)
    undo = np.divide(1, scale, out=np.zeros_like(scale), where=scale > 0)
    return (
        x,
        keep,
        mean,
        scale,
        Personal(direction * undo, prior, plain._replace(weights=plain.weights * plain_scale * undo)),
    )


@dataclasses.dataclass(frozen=True)
class Config(base.Method):
    """Settings common to the intensity methods.

    Attributes:
        calibrate: Take features relative to the person's neutral face, if inner folds gain by it.
        zeros: Train and score on intensity 0 too. The paper leaves it out.
        clip: Keep predictions within 0 to 5.
    """

    calibrate: bool = static(True)
    zeros: bool = static(True)
    clip: bool = static(True)
    task: Task = dataclasses.field(default="intensity", init=False, repr=False)

    @classmethod
    def paper(cls, **changes: Any) -> Self:
        """The model and protocol of Gehrig et al."""
        return cls(**{"calibrate": False, "zeros": False, "clip": False} | changes)

    @abc.abstractmethod
    def regress(self, key: Array, x: np.ndarray, y: np.ndarray, fold: np.ndarray) -> tuple[Any, Any]:
        """A `Regressor` and its diagnostics, from z-scored rows (N, D), targets and inner folds 0-4."""

    def fit_all(self, jobs: Sequence[base.Job]) -> Iterator[tuple[Model, Info]]:
        return (
            threads.map_jobs(self.fit_job, jobs, max(map(working_bytes, jobs), default=1))
            if self.spreads
            else map(self.fit_job, jobs)
        )

    def fit_job(self, job: base.Job) -> tuple[Model, Info]:
        samples = Samples(job, self.zeros)
        if (samples.y > 0).sum() < 10:
            warnings.warn(
                f"{job.au} has only {(samples.y > 0).sum()} active frames. Code more before trusting it.", stacklevel=2
            )
        y, person, fold = samples.y, samples.person, inner_folds(samples.person, samples.y > 0, linear.INNER_FOLDS)
        found = _calibrated(samples, fold) if self.calibrate and (samples.target == 0).any() else None
        if found is None:
            (x, mean, scale), personal = samples.standardised(None), None
        else:
            x, keep, mean, scale, personal = found
            y, person, fold = y[keep], person[keep], fold[keep]
        if not scale.any():
            raise InputError(f"Every feature is constant in the frames coded for {job.au}, so nothing can be learned.")
        regressor, info = self.regress(job.key, x, y, fold)
        model = Model(
            *base.described(job, "intensity"),
            mean,
            scale,
            jax.device_get(regressor),
            jax.device_get(personal),
            self.clip,
        )
        return model, Info(y, person, personal is not None, info)
