"""A model that starts from the built-in one: a trace that corrects its level, and what reads that trace."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np
from scipy import ndimage, special

from jaxau import behaviours
from jaxau.data import ACTIVE, Recording, Task, frame_rate, subject_key
from jaxau.face.muscles import PARTS
from jaxau.features.levels import COLUMNS
from jaxau.pretrained import builtin, faces, tuning
from jaxau.results.events import event_spans
from jaxau.results.frames import Prediction
from jaxau.study import base

_POSE = slice(COLUMNS.index("yaw"), COLUMNS.index("roll") + 1)
_TURN = 4.0  # degrees


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TunedModel(base.Model):
    """The built-in model, corrected for one behaviour.

    Attributes:
        lines: From the features to the two parts of the trace, (D, 2).
        drift: Seconds over which rest may drift.
        scale: For phases the least trace that counts as an event, and else the intensity of a trace of 1.
        reach: How far the other AUs and the pose went in the training recordings.
        rate: The training recordings' frames a second.
        second: The method's own model, if it is used.
        share: Its share of the answer; for phases, all or none.
        unit: For intensities, the trace that goes with a built-in level of 1.
        held_out: The macro F1 or the PCC of the `built-in` and the `trained` model on those labels.
    """

    lines: np.ndarray
    drift: float
    scale: float
    reach: np.ndarray
    rate: float
    second: base.Model | None = None
    share: float = 0.0
    unit: float = 1.0
    held_out: Mapping[str, float] = dataclasses.field(default_factory=dict)

    @property
    def texture_weights(self) -> np.ndarray:
        """The trace's weight on each feature of the texture."""
        return self.lines[len(COLUMNS) :].sum(1)

    def encode(self, features: np.ndarray) -> np.ndarray:
        return np.hstack([features[:, : len(COLUMNS)], features @ self.lines])

    def traces(self, recordings: Sequence[Recording]) -> list[np.ndarray]:
        """The trace of each projected recording. Those of one subject share their named neutral."""
        people, found = dict[str, list[int]](), dict[int, np.ndarray]()
        for i, r in enumerate(recordings):
            people.setdefault(subject_key(r.subject), []).append(i)
        for own in people.values():
            person = [recordings[i] for i in own]
            windows = [int(self.drift * (frame_rate(r.time) or 0)) for r in person]
            lines, named = [r.features[:, -2:] for r in person], [r.neutral for r in person]
            found |= dict(zip(own, tuning.above_rest(lines, [visible(r, self.au) for r in person], named, windows)))
        return [found[i] for i in range(len(recordings))]

    def _trust(self, recording: Recording) -> np.ndarray:
        """1 where the face does only what the training recordings showed, and 0 well beyond that, (T,)."""
        beyond, size = (excursions(recording, self.au) / self.reach).max(1), int(frame_rate(recording.time) or 0) | 1
        return ndimage.uniform_filter1d(ndimage.minimum_filter1d(np.clip(3 - 2 * beyond, 0, 1), size), size)

    def finish(self, recordings: Sequence[Recording]) -> list[Prediction]:
        traces, trust = self.traces(recordings), [np.ones(len(r)) for r in recordings]
        if self.au in faces.AUS:  # where the labels taught nothing, the built-in level takes over
            unit, trust = self.scale if self.task == "phase" else self.unit, list(map(self._trust, recordings))
            levels = (unit * r.features[:, COLUMNS.index(self.au)] for r in recordings)
            traces = [own * trace + (1 - own) * level for own, trace, level in zip(trust, traces, levels)]
        if self.second is None:
            return segmented(recordings, self.au, traces, self.scale)
        found = self.second.predict([second_view(r, self.au, self.task, trace) for r, trace in zip(recordings, traces)])
        if self.task == "phase":
            return list(map(_event_by_event, found, segmented(recordings, self.au, traces, self.scale), trust))
        lines = ((self.scale * trace * _acting(trace)).clip(0, 5) for trace in traces)
        values = (line + self.share * share * (own.values - line) for own, line, share in zip(found, lines, trust))
        return [Prediction(intensity, intensity) for intensity in values]


def _event_by_event(chain: Prediction, segmenter: Prediction, trust: np.ndarray) -> Prediction:
    """The chain's phases, but the segmenter's through any event that is mostly not trusted."""
    other = np.zeros(len(trust), bool)
    for start, stop in event_spans(np.fmax(chain.values, segmenter.values)):
        other[start:stop] = trust[start:stop].mean() < 0.5
    probabilities = np.where(other[:, None], np.asarray(segmenter.probabilities), np.asarray(chain.probabilities))
    values = np.where(other, segmenter.values, chain.values)
    return chain._replace(
        values=np.where(values > 0, ACTIVE, values) if ACTIVE in values else values, probabilities=probabilities
    )


def visible(recording: Recording, au: str) -> np.ndarray:
    """The frames with a face in which the AU's part is not hidden."""
    au = {"AU45": "AU43", "AU46": "AU43"}.get(whole := behaviours.split_side(au)[0], whole)
    parts = [COLUMNS.index(f"{part}_seen") for part, aus in PARTS.items() if au in aus]
    return recording.evidence & (recording.features[:, parts] > 0).all(1)


def excursions(recording: Recording, au: str) -> np.ndarray:
    """How far the other AUs act, in grades A, and the head turns from its usual pose, in units of `_TURN`."""
    levels, pose = recording.features[:, : len(faces.AUS)], recording.features[:, _POSE]
    usual = np.median(pose[recording.face], axis=0) if recording.face.any() else 0
    found = np.hstack([levels.clip(0) * np.not_equal(faces.AUS, au), np.abs(pose - usual) / _TURN])
    return found * recording.face[:, None]


def _acting(trace: np.ndarray) -> np.ndarray:
    """From 0 where a trace is only noise to 1 where it is clearly above rest."""
    return special.expit((trace - 0.2) / 0.06)


def second_view(recording: Recording, au: str, task: Task, trace: np.ndarray) -> Recording:
    """What the method's own model sees. A model of intensity has no context, so it is told of the nearest peak."""
    seen, levels = visible(recording, au), recording.features[:, : len(faces.AUS)]
    pose = recording.features[:, _POSE]  # its speed shows a shake even where the chain works at a lower frame rate
    features = np.column_stack([trace, levels, pose, np.abs(np.diff(pose, axis=0, prepend=pose[:1]))])
    if task == "intensity":
        rate = frame_rate(recording.time) or 1
        peak, smooth = ndimage.maximum_filter1d(trace, int(rate) | 1), ndimage.gaussian_filter1d(trace, 0.08 * rate)
        shape = [trace, trace**2, smooth, peak, trace / (peak.clip(0) + 0.1), np.ones_like(trace)]
        features = np.column_stack([*shape, levels]) * _acting(trace)[:, None]
    return recording.replace(features=np.float32(features * seen[:, None]), face=seen, evidence=seen, portrait=None)


def segmented(recordings: Sequence[Recording], au: str, traces: Sequence[np.ndarray], least: float) -> list[Prediction]:
    """The built-in segmenter's phases of traces, in which an event must reach `least`."""
    readings = [{au: faces.Reading(t, None, visible(r, au), least)} for r, t in zip(recordings, traces)]
    return [found[au, "phase"]._replace(rest=None) for found in builtin.segmented(recordings, readings)]
