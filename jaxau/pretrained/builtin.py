"""The built-in segmenter: a Lap-KCORF trained on simulated traces, for use before any coding."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxau.data import InputError, Recording, frame_rate, sorted_aus, split_au
from jaxau.features.recipes import Recipe, Table, Traces
from jaxau.models.corf.model import decode_each
from jaxau.models.frames import interpolate, positions, regrid
from jaxau.pretrained import traces
from jaxau.results.events import event_spans
from jaxau.study import base, store

__all__ = ["Model", "segmenters"]

FILE = Path(__file__).with_name("segmenter.jaxau")

_LEAST_BY_TOOL = {"OpenFace": 0.5, "LibreFace": 0.5, "FaceReader": 0.5, "py-feat": 0.25, "MediaPipe": 0.1}
_LEAST_TRAVEL = {
    "AU1": 0.014,
    "AU2": 0.014,
    "AU4": 0.012,
    "AU12": 0.045,
    "AU25": 0.02,
    "AU26": 0.03,
    "AU43": 0.012,
    "AU45": 0.025,
}
"""The least geometric movement that counts, in distances between the outer eye corners: 1 to 4 mm."""

_CLOSED_LIPS = 0.01  # the mesh's lips may overlap, but no one's rest closer than this
_LEAST_BLINK = 0.4  # of the recording's median blink; less is a twitch of the lid
_LONGEST_BLINK = 0.3  # seconds at half height; a longer closure in a video is AU43


@functools.cache
def _field() -> Any:
    return store.load(FILE)[0]


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Model(base.Model):
    """Segments one AU's trace. A movement lower than `least` is no event."""

    least: float = 0.0

    def encode(self, features: np.ndarray) -> np.ndarray:
        return features

    def project(self, features: np.ndarray) -> np.ndarray:
        return features.astype(float)

    def heights(self, recordings: Sequence[Recording]) -> tuple[list[np.ndarray], float, float]:
        """One person's traces above their neutral level, their noise, and their larger events' height."""
        rate = next((rate for r in recordings if (rate := frame_rate(r.time))), traces.RATE)
        pooled = np.concatenate([r.features[r.evidence, 0] for r in recordings])
        named = np.concatenate([r.features[r.evidence & r.neutral, 0] for r in recordings])
        if not len(pooled):
            return [np.zeros(len(r)) for r in recordings], 1.0, 1.0
        sigma, geometric = traces.noise(pooled, rate), isinstance(self.recipe, Traces)
        if geometric:  # more than this is movement, as in speech, and not the tracker's noise
            sigma = min(sigma, self.least / 4)
        if len(named):
            rest = float(np.median(named))
        elif geometric and self.au != "AU25":
            rest = traces.usual_rest(pooled, rate, self.least / 4)
        else:
            rest = max(traces.lowest_rest(pooled, rate, sigma), _CLOSED_LIPS if geometric else -np.inf)
        heights = []
        for r in recordings:
            good = np.flatnonzero(r.evidence)
            x = np.interp(np.arange(len(r)), good, r.features[good, 0]) if len(good) else np.full(len(r), rest)
            heights.append(x - (traces.blink_rest(x, rate, rest, sigma) if self.au == "AU45" else rest))
        every = np.concatenate(heights)
        steps = np.diff(np.unique(pooled))
        grain = steps.min() if len(steps) > 4 else 0  # a rounded trace flickers by its last digit
        sigma = max(sigma, self.least / 8, grain / 3, 0.004 * every.max(), 1e-6 * np.abs(pooled).max(), 1e-30)
        high = every[every > 5 * sigma]
        return heights, sigma, float(np.quantile(high, 0.8)) if len(high) else 5 * sigma

    def describe(self, recordings: Sequence[Recording]) -> tuple[list[Recording], list[np.ndarray], float]:
        """One person's recordings as the field sees them, and their heights and noise."""
        heights, sigma, peak = self.heights(recordings)
        described = []
        for r, height in zip(recordings, heights):
            # Gaps in the height are filled already, so every frame is resampled; only the trust keeps its gaps.
            even = regrid(r.replace(features=height[:, None], evidence=np.ones(len(r), bool)), traces.RATE)
            trusted = even.evidence if r.evidence.all() else regrid(r, traces.RATE).evidence
            features = traces.describe(even.features[:, 0], sigma, peak)
            frame = np.arange(len(even))
            described.append(even.replace(features=features, evidence=trusted, columns=(), time=None, frame=frame))
        return described, heights, sigma

    def _counts(self, height: np.ndarray, time: np.ndarray, least: float) -> bool:
        if not height.max() >= least:
            return False
        if not isinstance(self.recipe, Traces) or self.au not in ("AU43", "AU45"):
            return True
        return bool(np.ptp(time[height >= height.max() / 2]) < _LONGEST_BLINK) == (self.au == "AU45")

    def finish(self, recordings: Sequence[Recording]) -> list[base.Prediction]:
        for r in (r for r in recordings if r.time is None and len(r) > 1 and not r.neutral.all()):
            raise InputError(f"{r.name} has no times, and the built-in segmenter works in seconds. Give --fps.")
        field, predictions = _field(), []
        described, heights, sigma = self.describe(recordings)
        silent = traces.only_noise(np.concatenate(heights), sigma)
        for r, height, even in zip(recordings, heights, field.predict(described)):
            place, known = positions(r, traces.RATE), np.arange(len(even.values))
            probabilities = interpolate(even.probabilities, known, place)
            phase = decode_each(field.config, field.weights.allowed, field.weights.gain, [probabilities])[0].astype(
                float
            )
            spans, least = event_spans(phase), max(self.least, 4 * sigma)
            if self.au == "AU45" and spans:
                least = max(least, _LEAST_BLINK * np.median([height[start:stop].max() for start, stop in spans]))
            for start, stop in spans:
                if silent or r.time is None or not self._counts(height[start:stop], r.time[start:stop], least):
                    phase[start:stop], probabilities[start:stop] = 0, (1, 0, 0, 0)
            score, level = (
                np.where(r.evidence, values, np.nan) for values in (interpolate(even.score, known, place), height)
            )
            predictions.append(
                base.Prediction(np.where(r.face, phase, np.nan), score, probabilities, even.thresholds, level)
            )
        return predictions


def segmenters(recording: Recording, recipe: Recipe | None = None) -> list[Model]:
    """A model for each AU trace among the recording's columns. `recipe` says where the traces came from."""
    recipe = recipe or Table()
    named = [(parts, column) for column in recording.columns if (parts := split_au(column))]
    columns = {au: column for suffix in ("intensity", "") for (au, rest), column in named if rest == suffix}
    if not columns:
        raise InputError(
            f"{recording.name} has no AU trace; its columns are {', '.join(recording.columns[:8])}. "
            "Name a column like AU45, higher when more active, or give --model."
        )
    least = (
        _LEAST_TRAVEL
        if isinstance(recipe, Traces)
        else dict.fromkeys(columns, _LEAST_BY_TOOL.get(getattr(recipe, "tool", ""), 0))
    )
    return [Model(au, "phase", recipe, (1,), (columns[au],), None, least[au]) for au in sorted_aus(columns)]
