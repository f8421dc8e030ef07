"""Trained models of a study: fitted arrays, with what it takes to run them on recordings."""

import abc
import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxau import regression
from jaxau.batch import Frames
from jaxau.core import ordinal
from jaxau.core.arrays import bucket, pad
from jaxau.core.programs import compiled
from jaxau.data import Recording
from jaxau.kcorf import encoders
from jaxau.kcorf import model as kcorf
from jaxau.kcorf.config import Config
from jaxau.results.frames import Prediction
from jaxau.study import base, grid

_best_path = compiled(kcorf.best_path, once=True)


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SequenceModel(base.Model):
    """A model that works at `rate` frames a second; recordings at other rates are resampled."""

    rate: float | None

    @abc.abstractmethod
    def infer(self, frames: Frames) -> tuple[kcorf.Inference, np.ndarray | None]:
        """What it says of encoded frames at its own rate, and the thresholds of the score."""

    def states_between(self, probabilities: np.ndarray, nearest: np.ndarray) -> np.ndarray:
        """The states of frames that come faster than `rate`, given those of the `nearest` resampled ones."""
        return nearest

    def finish(self, recordings: Sequence[Recording]) -> list[Prediction]:
        even = [grid.regrid(r, self.rate) for r in recordings]
        batch = grid.batch_of(even, size=bucket(sum(map(len, even)), 1024))
        found, bounds = self.infer(batch.frames)
        outputs = (batch.split(part) if part is not None else [None] * len(even) for part in found)
        predictions = []
        for recording, resampled, states, *curves in zip(recordings, even, *outputs):
            if resampled is not recording:
                place, known = grid.positions(recording, self.rate), np.arange(len(resampled))
                curves = [None if curve is None else grid.interpolate(curve, known, place) for curve in curves]
                states = states[np.rint(place).astype(int)]
                if self.task == "phase" and np.diff(place).min() < 1:
                    states = self.states_between(curves[0], states)
            states = self.values(states, curves[0])
            score, level = (None if c is None else np.where(recording.evidence, c, np.nan) for c in curves[1:])
            values = np.where(recording.face, states, np.nan).astype(float)
            predictions.append(Prediction(values, score, curves[0], bounds, level))  # type: ignore[arg-type]
        return predictions

    def values(self, states: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        """What to report for each frame."""
        return states


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FieldModel(SequenceModel):
    """A model of the CORF family."""

    weights: kcorf.Model

    @property
    def config(self) -> Config:
        return self.weights.config

    @property
    def region_weights(self) -> np.ndarray:
        """Beta of the CHI kernel, (R,)."""
        return np.asarray(self.weights.region_weights)

    @functools.cached_property
    def _encoder(self) -> Any:
        return encoders.streaming(self.weights.encoder)

    def encode(self, features: np.ndarray) -> Array:
        return self._encoder(features)

    def infer(self, frames: Frames) -> tuple[kcorf.Inference, np.ndarray]:
        found = jax.device_get(kcorf.infer_encoded(self.weights._replace(encoder=None), frames))  # type: ignore[arg-type]
        if not self.config.spec().state_term:
            return found, np.asarray(ordinal.thresholds(self.weights.params.bounds))
        # f is then only part of the evidence, and need not follow the level.
        levels = self.config.levels if self.weights.phased else np.minimum(self.config.levels, 1)
        return found._replace(score=found.probabilities @ levels), np.arange(max(levels)) + 0.5

    def states_between(self, probabilities: np.ndarray, nearest: np.ndarray) -> np.ndarray:
        if self.config.decoding == "viterbi":
            return nearest
        size, count = bucket(len(nearest), 1024), len(nearest)
        path = _best_path(self.weights, pad(probabilities.astype(np.float32), size), pad(np.arange(count) > 0, size))
        return np.asarray(kcorf.named(np.asarray(path)[:count], self.weights.phased))

    def values(self, states: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        expected = self.task == "intensity" and self.config.decoding == "marginal"
        return probabilities @ np.arange(6) if expected else states


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class IntensityModel(base.Model):
    """A model of the PLS family. With `clip`, its answers stay within 0 to 5."""

    weights: regression.Model
    clip: bool

    @property
    def regressor(self) -> Any:
        return self.weights.regressor

    def encode(self, features: np.ndarray) -> Array:
        return regression.encode(self.weights, features)

    def finish(self, recordings: Sequence[Recording]) -> list[Prediction]:
        batch = grid.batch_of(recordings, size=bucket(sum(map(len, recordings))))
        values = np.asarray(regression.finish(self.weights, batch.frames.features, batch.frames.people), float)
        parts = batch.split(np.clip(values, 0, 5) if self.clip else values)
        return [Prediction(v, v) for v in (np.where(r.face, part, np.nan) for r, part in zip(recordings, parts))]
