"""Models that start from the built-in one.

The labels first correct its level of a behaviour, into a trace. For phases, held-out labels then choose among the
built-in model as it is, its segmenter on that trace, and the method's own model on the trace and all levels.
"""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import linalg, ndimage, special

from jaxau import behaviours
from jaxau.batch import inner_folds
from jaxau.data import ACTIVE, APEX, Dataset, InputError, Recording, Task, frame_rate, subject_key
from jaxau.face.muscles import PARTS
from jaxau.features.levels import COLUMNS
from jaxau.features.recipes import texture_blur
from jaxau.kcorf.labels import INNER_FOLDS
from jaxau.kcorf.train import macro_f1
from jaxau.pretrained import builtin, faces, tuning
from jaxau.results.events import event_spans
from jaxau.results.frames import Prediction
from jaxau.study import base, grid

_LEVELS, _POSE = COLUMNS.index("yaw"), slice(COLUMNS.index("yaw"), COLUMNS.index("roll") + 1)
_THRESHOLDS = np.array([0.12, 0.18, 0.27, 0.4, 0.6])  # of the usual peak
_LEAST_DRIFT = 12.0  # seconds; rest follows nothing quicker, nor anything under four times the longest event
_MOST_ROWS = 20_000  # resting frames that the trace is learned on, and as many active ones
_BLUR = 2.0  # in blocks of the texture, for one person
_EVENTS = 3  # from this many, the corrected trace counts for more than the built-in level
_TURN = 4.0  # degrees
_LEAD = 0.08  # in F1
_PEOPLE = 10  # from this many, the method's own intensities count for more than the trace

Warn = Callable[[base.Job, str], None]
Fit = Callable[[base.Job, Warn], tuple[base.Model, Any]]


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
        held_out: The macro F1 or the PCC of the `built-in` and the `trained` model on those labels.
    """

    lines: np.ndarray
    drift: float
    scale: float
    reach: np.ndarray
    rate: float
    second: base.Model | None = None
    share: float = 0.0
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
            found |= dict(zip(own, tuning.above_rest(lines, [_seen(r, self.au) for r in person], named, windows)))
        return [found[i] for i in range(len(recordings))]

    def _trust(self, recording: Recording) -> np.ndarray:
        """1 where the face does only what the training recordings showed, and 0 well beyond that, (T,)."""
        beyond, size = (_excursions(recording, self.au) / self.reach).max(1), int(frame_rate(recording.time) or 0) | 1
        return ndimage.uniform_filter1d(ndimage.minimum_filter1d(np.clip(3 - 2 * beyond, 0, 1), size), size)

    def finish(self, recordings: Sequence[Recording]) -> list[Prediction]:
        traces, trust = self.traces(recordings), [np.ones(len(r)) for r in recordings]
        if self.au in faces.AUS:  # where the labels taught nothing, the built-in level takes over
            unit, trust = self.scale if self.task == "phase" else 1 / self.scale, list(map(self._trust, recordings))
            levels = (unit * r.features[:, COLUMNS.index(self.au)] for r in recordings)
            traces = [own * trace + (1 - own) * level for own, trace, level in zip(trust, traces, levels)]
        if self.second is None:
            return _phases(recordings, self.au, traces, self.scale)
        found = self.second.predict([_shown(r, self.au, self.task, trace) for r, trace in zip(recordings, traces)])
        if self.task == "phase":
            return list(map(_event_by_event, found, _phases(recordings, self.au, traces, self.scale), trust))
        lines = ((self.scale * trace * _acting(trace)).clip(0, 5) for trace in traces)
        values = (line + self.share * share * (own.values - line) for own, line, share in zip(found, lines, trust))
        return [Prediction(intensity, intensity) for intensity in values]


def _event_by_event(chain: Prediction, segmenter: Prediction, trust: np.ndarray) -> Prediction:
    """The chain's phases, but the segmenter's through any event that is mostly not trusted."""
    other = np.zeros(len(trust), bool)
    for start, stop in event_spans(np.fmax(chain.values, segmenter.values)):
        other[start:stop] = trust[start:stop].mean() < 0.5
    probabilities = np.where(other[:, None], segmenter.probabilities, chain.probabilities)  # type: ignore[arg-type]
    values = np.where(other, segmenter.values, chain.values)
    return chain._replace(
        values=np.where(values > 0, ACTIVE, values) if ACTIVE in values else values, probabilities=probabilities
    )


def _seen(recording: Recording, au: str) -> np.ndarray:
    """The frames with a face in which the AU's part is not hidden."""
    au = {"AU45": "AU43", "AU46": "AU43"}.get(whole := behaviours.split_side(au)[0], whole)
    parts = [COLUMNS.index(f"{part}_seen") for part, aus in PARTS.items() if au in aus]
    return recording.evidence & (recording.features[:, parts] > 0).all(1)


def _excursions(recording: Recording, au: str) -> np.ndarray:
    """How far the other AUs act, in grades A, and the head turns from its usual pose, in units of `_TURN`."""
    levels, pose = recording.features[:, : len(faces.AUS)], recording.features[:, _POSE]
    usual = np.median(pose[recording.face], axis=0) if recording.face.any() else 0
    found = np.hstack([levels.clip(0) * np.not_equal(faces.AUS, au), np.abs(pose - usual) / _TURN])
    return found * recording.face[:, None]


def _acting(trace: np.ndarray) -> np.ndarray:
    """From 0 where a trace is only noise to 1 where it is clearly above rest."""
    return special.expit((trace - 0.2) / 0.06)


def _shown(recording: Recording, au: str, task: Task, trace: np.ndarray) -> Recording:
    """What the method's own model sees. A model of intensity has no context, so it is told of the nearest peak."""
    seen, levels = _seen(recording, au), recording.features[:, : len(faces.AUS)]
    pose = recording.features[:, _POSE]  # its speed shows a shake even where the chain works at a lower frame rate
    features = np.column_stack([trace, levels, pose, np.abs(np.diff(pose, axis=0, prepend=pose[:1]))])
    if task == "intensity":
        rate = frame_rate(recording.time) or 1
        peak, smooth = ndimage.maximum_filter1d(trace, int(rate) | 1), ndimage.gaussian_filter1d(trace, 0.08 * rate)
        shape = [trace, trace**2, smooth, peak, trace / (peak.clip(0) + 0.1), np.ones_like(trace)]
        features = np.column_stack([*shape, levels]) * _acting(trace)[:, None]
    return recording.replace(features=np.float32(features * seen[:, None]), face=seen, evidence=seen, portrait=None)


def _phases(recordings: Sequence[Recording], au: str, traces: Sequence[np.ndarray], least: float) -> list[Prediction]:
    readings = [{au: faces.Reading(t, None, _seen(r, au), least)} for r, t in zip(recordings, traces)]
    return [found[au, "phase"]._replace(rest=None) for found in builtin.segmented(recordings, readings)]


def _evenly(chosen: np.ndarray) -> np.ndarray:
    return chosen & (np.arange(len(chosen)) % (chosen.sum() // _MOST_ROWS + 1) == 0)


def _lines(data: Dataset, au: str, task: Task, labels: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray, float]:
    """What `tuning.fit` gives, each frame's inner fold, and the labels' usual peak."""
    shapes = [tuning.shape_of(own) if task == "phase" else own for own in labels]
    shapes = [shape - np.nanmin(shape, initial=np.inf) for shape in shapes]  # above each recording's rest
    if not ((y := np.concatenate(shapes)) > 0).any():
        raise InputError(f"{au}: No recording has both active and quieter coded frames with a face. Code both.")
    peak = 1.0 if task == "phase" else float(np.quantile(y[y > 0], 0.75))
    person = np.repeat(np.unique([r.subject for r in data], return_inverse=True)[1], list(map(len, data)))
    fold, kept = inner_folds(person, y > 0, data.subjects, INNER_FOLDS), _evenly(y == 0) | _evenly(y > 0)
    parts = zip(data, shapes, grid.split(kept, shapes))
    x = np.concatenate([r.features[own] - r.features[shape == 0].mean(0) for r, shape, own in parts if own.any()])
    x[:, _LEVELS : len(COLUMNS)] = 0  # the pose is for the method's own model, which sees it through time
    own = np.pad(np.equal(COLUMNS, au), (0, x.shape[1] - len(COLUMNS)))
    event = tuning.event_numbers(labels) * (task == "phase")
    # From few people the texture's weights are kept smooth: fine ones would follow, and so betray, those faces.
    blur = linalg.block_diag(np.eye(len(COLUMNS), dtype=np.float32), texture_blur(_BLUR / len(data.subjects) ** 0.5))
    weights = tuning.fit(tuning.Rows(x @ blur, own, y[kept] / peak, event[kept], fold[kept]), _LEVELS)
    return blur @ weights, fold, peak


def _f1(true: np.ndarray, path: np.ndarray) -> float:
    """Macro F1, as the chain's validation takes it. A frame coded as active may have any active phase."""
    if not ((true > 0) & (true < ACTIVE)).any():
        true, path = true.clip(0, 1), path.clip(0, 1)
    return float(macro_f1(np.where(true == ACTIVE, np.where(path > 0, path, APEX), true), path, ACTIVE))


def _with_threshold(
    model: TunedModel, held: Sequence[Recording], traces: Sequence[np.ndarray], true: np.ndarray
) -> tuple[TunedModel, np.ndarray]:
    """The model with the threshold that suits held-out traces, or else the built-in one; and its phases there."""

    def path(each: Sequence[np.ndarray], least: float) -> np.ndarray:
        return np.concatenate([found.values for found in _phases(held, model.au, each, least)])

    scores = np.array([_f1(true, path(traces, least)) for least in _THRESHOLDS])
    # Few events leave many thresholds level, and the middle of those is the safest.
    least = float(np.exp(special.softmax(scores / 0.02) @ np.log(_THRESHOLDS)))
    options = {}
    if model.au in faces.AUS:
        alone, column = np.zeros_like(model.lines), COLUMNS.index(model.au)
        alone[column, 0], levels = 1, [r.features[:, column] for r in held]
        unit = 1 / max(float(np.quantile(np.concatenate(levels)[true > 0], 0.75)), 1)  # so that the usual peak is 1
        options["built-in"] = dataclasses.replace(model, lines=unit * alone, scale=unit), path(levels, 1.0)
        # A few events cannot show all that disturbs the trace, so the built-in level keeps a say.
        say = _EVENTS / (_EVENTS + len(event_spans(true)))
        model = dataclasses.replace(model, lines=(1 - say) * model.lines + say * least * alone)
        traces = [(1 - say) * trace + say * least * level for trace, level in zip(traces, levels)]
    options = {"trained": (dataclasses.replace(model, scale=least), path(traces, least))} | options
    held_out = {name: _f1(true, found) for name, (_, found) in options.items()}
    model, found = options[max(held_out, key=held_out.__getitem__)]
    return dataclasses.replace(model, held_out=held_out), found


def fit(task: Task, fit_second: Fit, warn: Warn, job: base.Job) -> tuple[TunedModel, Any]:
    """A model of a job on the `BuiltIn` recipe, and the diagnostics of `fit_second`, which trains the method's own."""
    au, data = job.au, job.data
    labels = [np.where(_seen(r, au), r.target(au, task), np.nan) for r in data]
    weights, fold, peak = _lines(data, au, task, labels)
    rate = max(frame_rate(r.time) or 1 for r in data)
    longest = max(stop - start for own in labels for start, stop in event_spans(own)) / rate
    drift, true, folds = max(_LEAST_DRIFT, 4 * longest), np.concatenate(labels), grid.split(fold, labels)
    reach = np.quantile(np.vstack([_excursions(r, au) for r in data]), 0.995, axis=0) // 1 + 1
    model = TunedModel(**base.described(job, task), lines=weights[-1], reach=reach, rate=rate, drift=drift, scale=peak)
    held = []  # each frame as the lines that never saw its fold project it
    for r, own in zip(data, folds):
        lines = (r.features @ weights)[np.minimum(own, len(weights) - 1), np.arange(len(r))]
        held.append(r.replace(features=np.hstack([r.features[:, : len(COLUMNS)], lines])))
    traces, last = model.traces(held), fold[true > 0].max()
    validation = job.validation or [r.subject for r, own in zip(data, folds) if (own == last).all()]
    shown = Dataset([_shown(r, au, task, trace) for r, trace in zip(held, traces)])
    remarks: list[str] = []
    note = warn if task == "intensity" else lambda _, remark: remarks.append(remark)
    second, info = fit_second(job._replace(data=shown, validation=validation), note)
    second = dataclasses.replace(second, trainees=())
    if task == "intensity":
        found = {"trained": traces} | (
            {"built-in": [r.features[:, COLUMNS.index(au)] for r in held]} if au in faces.AUS else {}
        )
        coded, people = ~np.isnan(true), len(data.subjects)
        held_out = {name: _correlation(true[coded], np.concatenate(each)[coded]) for name, each in found.items()}
        return dataclasses.replace(model, second=second, share=people / (people + _PEOPLE), held_out=held_out), info
    model, path = _with_threshold(model, held, traces, true)
    validates = np.repeat([r.subject in validation for r in data], list(map(len, data))) if validation else fold == last
    true = np.where(validates, true, np.nan)
    # The chain's steps before its solver have seen these labels, so it must lead clearly: the more so on few events,
    # and for an AU that the built-in model knows.
    lead = np.max(info.validation_f1) - _f1(true, path)
    if lead > _LEAD * (0.25 + (1 + 4 * (au in faces.AUS)) / max(len(event_spans(true)), 1) ** 0.5):
        held_out = {**model.held_out, "trained": float(np.max(info.validation_f1))}
        model = dataclasses.replace(model, second=second, share=1.0, held_out=held_out)
    for remark in remarks if model.second or model.held_out["trained"] < np.max(info.validation_f1) + _LEAD else ():
        warn(job, remark)
    return model, info


def _correlation(true: np.ndarray, found: np.ndarray) -> float:
    return float(np.corrcoef(true, found)[0, 1]) if np.ptp(found) else 0.0


def comparison(models: Sequence[base.Model]) -> list[str]:
    """For each model that started from the built-in one, a line on how the two compare."""
    lines = []
    for model in (model for model in models if isinstance(model, TunedModel)):
        ours, theirs = model.held_out["trained"], model.held_out.get("built-in")
        line = f"{model.au}: {'macro F1' if model.task == 'phase' else 'PCC'} {ours:.2f} on held-out labels"
        line += "; the built-in model lacks it." if theirs is None else f", against the built-in model's {theirs:.2f}."
        lines.append(line + " So the built-in model is kept." * (model.task == "phase" and ours < (theirs or 0)))
    return lines
