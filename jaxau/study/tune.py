"""Training that starts from the built-in model.

The labels first correct its level of a behaviour, into a trace, which uncoded recordings refine. For phases, held-out
labels then choose among the built-in model as it is, its segmenter on that trace, and the method's own model on the
trace and all levels.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import linalg, special

from jaxau.batch import inner_folds
from jaxau.data import ACTIVE, APEX, Dataset, InputError, Recording, Task, frame_rate
from jaxau.features.levels import COLUMNS
from jaxau.features.recipes import texture_blur
from jaxau.kcorf.labels import INNER_FOLDS
from jaxau.kcorf.train import macro_f1
from jaxau.pretrained import faces, tuning
from jaxau.results.events import event_spans
from jaxau.study import base, grid, uncoded
from jaxau.study.tuned import TunedModel, excursions, second_view, segmented, visible

_LEVELS = COLUMNS.index("yaw")
_THRESHOLDS = np.array([0.12, 0.18, 0.27, 0.4, 0.6])  # of the usual peak
_LEAST_DRIFT = 12.0  # seconds; rest follows nothing quicker, nor anything under four times the longest event
_MOST_ROWS = 20_000  # resting frames that the trace is learned on, and as many active ones
_BLUR = 2.0  # in blocks of the texture, for one person
_HARM = 0.02  # in held-out PCC: past this loss, the uncoded recordings are left out
_EVENTS = 3  # from this many, the corrected trace counts for more than the built-in level
_LEAD = 0.08  # in F1
_ENOUGH = 10  # validation events, for the chain to take the segmenter's place on an AU that the built-in model knows
_PEOPLE = 10  # from this many, the method's own intensities count for more than the trace

Warn = Callable[[base.Job, str], None]
Fit = Callable[[base.Job, Warn], tuple[base.Model, Any]]


def _evenly(chosen: np.ndarray) -> np.ndarray:
    return chosen & (np.arange(len(chosen)) % (chosen.sum() // _MOST_ROWS + 1) == 0)


def _pcc(true: np.ndarray, found: np.ndarray) -> float:
    return float(np.corrcoef(true, found)[0, 1]) if np.ptp(found) else 0.0


def _lines(
    job: base.Job, task: Task, labels: Sequence[np.ndarray], drift: float
) -> tuple[np.ndarray, np.ndarray, float]:
    """What `tuning.fit` gives, each frame's inner fold, and the labels' usual peak."""
    au, data = job.au, job.data
    shapes = [tuning.shape_of(own) if task == "phase" else own for own in labels]
    shapes = [shape - np.nanmin(shape, initial=np.inf) for shape in shapes]  # above each recording's rest
    if not ((y := np.concatenate(shapes)) > 0).any():
        raise InputError(f"{au}: No recording has both active and quieter coded frames with a face. Code both.")
    peak = 1.0 if task == "phase" else float(np.quantile(y[y > 0], 0.75))
    person = np.repeat(np.unique([r.subject for r in data], return_inverse=True)[1], list(map(len, data)))
    fold, kept = inner_folds(person, y > 0, data.subjects, INNER_FOLDS), _evenly(y == 0) | _evenly(y > 0)
    parts = zip(data, shapes, grid.split(kept, shapes))
    x = np.concatenate([r.features[own] - r.features[shape == 0].mean(0) for r, shape, own in parts if own.any()])
    own = np.pad(np.equal(COLUMNS, au), (0, x.shape[1] - len(COLUMNS)))
    event = tuning.event_numbers(labels) * (task == "phase")
    # From few people the texture's weights are kept smooth: fine ones would follow, and so betray, those faces.
    blur = linalg.block_diag(np.eye(len(COLUMNS), dtype=np.float32), texture_blur(_BLUR / len(data.subjects) ** 0.5))
    blur[_LEVELS : len(COLUMNS)] = 0  # the pose is for the method's own model, which sees it through time
    rows = tuning.Rows(x @ blur, own, y[kept] / peak, event[kept], fold[kept])
    weights = tuning.fit(rows, _LEVELS)
    if others := uncoded.usable(job.uncoded, au):
        x, guessed = uncoded.guesses(others, au, blur @ weights, drift)
        again = tuning.fit(rows, _LEVELS, tuning.Guesses(x @ blur, guessed))
        before, after = (_pcc(rows.y, tuning.held_out(rows, found).sum(1)) for found in (weights, again))
        weights = again if after > before - _HARM else weights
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
        return np.concatenate([found.values for found in segmented(held, model.au, each, least)])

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


def _blended(
    model: TunedModel, second: base.Model, held: Sequence[Recording], traces: Sequence[np.ndarray], true: np.ndarray
) -> TunedModel:
    """A model of intensity, in which `second` counts for more the more people taught it."""
    coded, people = ~np.isnan(true), len({r.subject for r in held})
    true, found = true[coded], {"trained": np.concatenate(traces)[coded]}
    if model.au in faces.AUS:
        found["built-in"] = level = np.concatenate([r.features[:, COLUMNS.index(model.au)] for r in held])[coded]
        model = dataclasses.replace(model, unit=float(true @ true / max(true @ level, true @ true / 3)) / model.scale)
    held_out = {name: _pcc(true, own) for name, own in found.items()}
    return dataclasses.replace(model, second=second, share=people / (people + _PEOPLE), held_out=held_out)


def fit(task: Task, fit_second: Fit, warn: Warn, job: base.Job) -> tuple[TunedModel, Any]:
    """A model of a job on the `BuiltIn` recipe, and the diagnostics of `fit_second`, which trains the method's own."""
    au, data = job.au, job.data
    labels = [np.where(visible(r, au), r.target(au, task), np.nan) for r in data]
    rate = max(frame_rate(r.time) or 1 for r in data)
    longest = max((stop - start for own in labels for start, stop in event_spans(own)), default=0) / rate
    weights, fold, peak = _lines(job, task, labels, drift := max(_LEAST_DRIFT, 4 * longest))
    true, folds = np.concatenate(labels), grid.split(fold, labels)
    reach = np.quantile(np.vstack([excursions(r, au) for r in data]), 0.9995, axis=0) // 1 + 1
    model = TunedModel(**base.described(job, task), lines=weights[-1], reach=reach, rate=rate, drift=drift, scale=peak)
    held = []  # each frame as the lines that never saw its fold project it
    for r, own in zip(data, folds):
        lines = (r.features @ weights)[np.minimum(own, len(weights) - 1), np.arange(len(r))]
        held.append(r.replace(features=np.hstack([r.features[:, : len(COLUMNS)], lines])))
    traces, last = model.traces(held), fold[true > 0].max()
    validation = job.validation or [r.subject for r, own in zip(data, folds) if (own == last).all()]
    shown = Dataset([second_view(r, au, task, trace) for r, trace in zip(held, traces)])
    remarks: list[str] = []
    note = warn if task == "intensity" else lambda _, remark: remarks.append(remark)
    second, info = fit_second(job._replace(data=shown, validation=validation, uncoded=()), note)
    second = dataclasses.replace(second, trainees=())
    if task == "intensity":
        return _blended(model, second, held, traces, true), info
    model, path = _with_threshold(model, held, traces, true)
    validates = np.repeat([r.subject in validation for r in data], list(map(len, data))) if validation else fold == last
    true = np.where(validates, true, np.nan)
    # The chain's steps before its solver have seen these labels, so it must lead clearly, the more so on few events.
    lead, events = np.max(info.validation_f1) - _f1(true, path), max(len(event_spans(true)), 1)
    if lead > _LEAD * (1 + (au in faces.AUS)) * (0.25 + events**-0.5) and (events >= _ENOUGH or au not in faces.AUS):
        held_out = {**model.held_out, "trained": float(np.max(info.validation_f1))}
        model = dataclasses.replace(model, second=second, share=1.0, held_out=held_out)
    for remark in remarks if model.second or model.held_out["trained"] < np.max(info.validation_f1) + _LEAD else ():
        warn(job, remark)
    return model, info


def comparison(models: Sequence[base.Model]) -> list[str]:
    """For each model that started from the built-in one, a line on how the two compare."""
    lines = []
    for model in (model for model in models if isinstance(model, TunedModel)):
        ours, theirs = model.held_out["trained"], model.held_out.get("built-in")
        line = f"{model.au}: {'macro F1' if model.task == 'phase' else 'PCC'} {ours:.2f} on held-out labels"
        line += "; the built-in model lacks it." if theirs is None else f", against the built-in model's {theirs:.2f}."
        lines.append(line + " So the built-in model is kept." * (model.task == "phase" and ours < (theirs or 0)))
    return lines
