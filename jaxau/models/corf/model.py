"""A trained field, and training on datasets."""

import dataclasses
import functools
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxau.core import devices, ordinal
from jaxau.core.arrays import bucket
from jaxau.core.lbfgs import Status
from jaxau.data import InputError, Recording
from jaxau.models.corf import arrays, inputs, problems
from jaxau.models.corf.config import Config
from jaxau.models.frames import interpolate, join, pack, positions, regrid, unpack
from jaxau.study import base

_CHANCE = 0.38  # guessing scores a macro F1 of about 0.25

_infer = jax.jit(arrays.infer)
_decode = jax.jit(arrays.decode)


def decode_each(config: Config, allowed: Array, gain: Array, probabilities: Sequence[np.ndarray]) -> list[np.ndarray]:
    """The best legal path through each array of probabilities (T, S)."""
    size = bucket(sum(map(len, probabilities)), 1024)
    link = join([np.arange(len(p)) > 0 for p in probabilities], size)
    path = _decode(config, allowed, gain, join(probabilities, size).astype(np.float32), link)
    return np.split(np.asarray(path), np.cumsum([len(p) for p in probabilities]))[:-1]


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Model(base.Model):
    """A field that works at `rate` frames a second; recordings at other rates are resampled."""

    config: Config
    rate: float | None
    weights: arrays.Weights

    @property
    def region_weights(self) -> np.ndarray:
        """Beta of the CHI kernel, (R,)."""
        if not isinstance(self.weights.encoder, inputs.Histogram):
            raise InputError("Only a model with the CHI kernel has region weights.")
        return np.asarray(jax.nn.softmax(self.weights.encoder.regions))

    @functools.cached_property
    def _encoder(self) -> Any:
        return inputs.compiled(self.weights.encoder)

    def encode(self, features: np.ndarray) -> Array:
        return self._encoder(features)

    def finish(self, recordings: Sequence[Recording]) -> list[base.Prediction]:
        even = [regrid(r, self.rate) for r in recordings]
        frames = pack(even, bucket(sum(map(len, even)), 1024))
        path, marginals, scores = map(np.asarray, _infer(self.config, self.weights, *frames))
        bounds, calibration = np.asarray(ordinal.thresholds(self.weights.params.bounds)), self.weights.front.calibration
        if self.config.spec().state_term:  # f is then only part of the evidence, and need not follow the level
            scores, bounds = marginals @ self.config.levels, np.arange(len(bounds)) + 0.5
        heights = scores if calibration is None else inputs.activity(calibration, frames.features, frames.people)
        outputs = (unpack(part, even) for part in (path, marginals, scores, heights))
        predictions = []
        for recording, grid, states, probabilities, score, height in zip(recordings, even, *outputs):
            if grid is not recording:
                place, known = positions(recording, self.rate), np.arange(len(grid))
                probabilities, score, height = (interpolate(v, known, place) for v in (probabilities, score, height))
                if self.config.decoding == "viterbi" or np.diff(place).min() >= 1:
                    states = states[np.rint(place).astype(int)]
                else:
                    (states,) = decode_each(self.config, self.weights.allowed, self.weights.gain, [probabilities])
            if self.task == "intensity" and self.config.decoding == "marginal":
                states = probabilities @ np.arange(6)
            values, score = np.where(recording.face, states, np.nan), np.where(recording.evidence, score, np.nan)
            level = None if calibration is None else np.where(recording.evidence, height, np.nan)
            predictions.append(base.Prediction(values.astype(float), score, probabilities, bounds, level))
        return predictions


def fit_all(config: Config, jobs: Sequence[base.Job]) -> Iterator[tuple[Model, arrays.Info]]:
    """Train on each job, over all devices, with one compilation."""
    plans = [problems.plan(config, job) for job in jobs]
    makers = [functools.partial(plan.problem, *problems.common_shape(plans)) for plan in plans]
    for plan, (weights, info) in zip(plans, devices.run_jobs(arrays.solve, config, makers, problems.promises(plans))):
        if info.solver.status == Status.NOT_FINITE or not all(np.isfinite(p).all() for p in weights.params):
            raise InputError(f"Training for {plan.job.au} did not stay finite. Check the features for huge values.")
        if config.task == "phase" and plan.validation.any() and info.validation_f1.max() < _CHANCE:
            warnings.warn(
                f"{plan.job.au}: on held-out frames the model is hardly better than chance. "
                "Check that labels and recordings belong together, or code more.",
                stacklevel=2,
            )
        yield Model(*base.described(plan.job, config.task), config, plan.rate, weights), info
