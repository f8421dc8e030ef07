"""Agreement of a finished model, or of a second coder, with a study's coding."""

import dataclasses
import warnings
from collections.abc import Sequence

import numpy as np

from jaxau.data import Dataset, InputError, Recording, Task, frame_rate, subject_key
from jaxau.evaluation import coverage
from jaxau.evaluation.coverage import Aus
from jaxau.evaluation.result import Outcome, Result
from jaxau.io.coding.study import read_coding
from jaxau.io.coding.words import Words
from jaxau.io.manifest import Source, Study
from jaxau.results.frames import Prediction
from jaxau.study.base import Model
from jaxau.study.predict import analyse

__all__ = ["agree", "compare_coders", "narrowed", "paired", "score_model"]


def _at_frames(values: np.ndarray, given: Recording, wanted: Recording) -> np.ndarray:
    """Values of one reading of a recording at the frames of another; NaN where it has no such frame."""
    if np.array_equal(given.frame, wanted.frame):
        return values
    have, want, reach = given.frame, wanted.frame, 0.5
    if given.time is not None and wanted.time is not None:
        have, want, reach = given.time, wanted.time, 0.5 / (frame_rate(given.time) or 25)
    nearest = np.rint(np.interp(want, have, np.arange(len(have)))).astype(int)
    found = values[nearest].astype(float)
    found[np.abs(have[nearest] - want) > reach] = np.nan
    return found


def _unseen(models: Sequence[Model], data: Dataset, name: str) -> str:
    """Refuse people whom the models were trained on. Gives the name to score under, which owns up to any doubt."""
    subjects = list(dict.fromkeys(r.subject for r in data if r.labels))
    answers = {subject: {model.trained_on(subject) for model in models} for subject in subjects}
    if seen := [subject for subject in subjects if True in answers[subject]]:
        raise InputError(
            f"{name} was trained on {', '.join(seen[:8])}, so a score on them would not be agreement on new people. "
            "Remove them from the manifest, or rename them if they are other people."
        )
    if any(None in found for found in answers.values()):
        warnings.warn(
            f"{name} is too old to list whom it was trained on. If any are in this study, its scores are too high.",
            stacklevel=3,
        )
        return f"{name} (trainees unknown)"
    return name


def _refuse_own_output(outcomes: Sequence[Outcome], name: str) -> None:
    """An export or a copy of a model's output has no mark of its origin, but no coder matches it on every frame."""
    detailed = any(len(np.unique(o.true[o.true > 0])) > 2 for o in outcomes)
    if detailed and not any((np.abs(o.true - o.prediction.values) > 0.001).any() for o in outcomes):
        raise InputError(
            f"The labels equal the predictions of {name} on every frame, so they are its own uncorrected output. "
            "Score it against a person's coding."
        )


def score_model(
    study: Study,
    task: Task = "phase",
    models: Sequence[Model] = (),
    au: Aus = None,
    *,
    name: str = "",
    words: Words | None = None,
    coding: Dataset | None = None,
) -> Result:
    """Score finished models, or with none the built-in one, on people whom they were not trained on.

    Args:
        study: Recordings with labels. They are run through `analyse`, as `jaxau predict` runs them.
        task: What to score.
        models: Such as `load` gives.
        au: By default, every behaviour that the models predict and that has an event.
        name: What to call the models in the tables.
        words: What the lab's own words mean; see `features.extract`.
        coding: The study's labels, if they have been read already.
    """
    data = coverage.corrected(read_coding(study, words, coverage.columns(au, task)) if coding is None else coding, task)
    names, name = coverage.chosen(data, task, au)[0], name or ("model" if models else "built-in")
    used = [model for model in models if model.au in names]
    if models and not any(model.task == task for model in used):
        has = ", ".join(f"{model.au} {model.task}" for model in models[:8])
        raise InputError(
            f"{name} predicts {has}, but not the {task} of {', '.join(names[:8])}. Choose with --au and --task."
        )
    name, coded = _unseen(used, data, name), {r.name: r for r in data}
    people, outcomes = {subject_key(r.subject) for r in data if r.labels}, []
    for analysis in analyse([source for source in study if subject_key(source.subject or source.name) in people], used):
        recording = coded[analysis.source.name]
        for behaviour in names:
            true, found = recording.target(behaviour, task), analysis.predictions.get((behaviour, task))
            if found is not None and not np.isnan(true).all():
                values, odds = (
                    None if part is None else _at_frames(part, analysis.recording, recording)
                    for part in (found.values, found.probabilities)
                )
                outcomes.append(Outcome(name, behaviour, 0, recording, true, Prediction(values, values, odds)))  # type: ignore[arg-type]
    missing = [behaviour for behaviour in names if behaviour not in {outcome.au for outcome in outcomes}]
    if missing == names or (missing and au):
        raise InputError(f"{name} does not predict the {task} of {', '.join(missing[:8])} in these recordings.")
    _refuse_own_output(outcomes, name)
    return Result(task, outcomes, {name: None}, {}, [])  # type: ignore[dict-item]


def narrowed(result: Result, names: Sequence[str], zeros: bool = True) -> Result:
    """A result on what a method beside it is scored on: some behaviours and, without `zeros`, only active frames."""
    kept = [
        o if zeros else o._replace(true=np.where(o.true > 0, o.true, np.nan)) for o in result.outcomes if o.au in names
    ]
    return dataclasses.replace(result, outcomes=kept)


def _pairs(first: Study, second: Study) -> list[tuple[Source, Source]]:
    """Rows for the same file, or else, as when each coder has a copy, for recordings of the same name."""

    def place(source: Source) -> tuple[object, ...]:
        return source.path.resolve(), source.input, source.part

    by_place = {place(source): source for source in second if source.labels is not None}
    taken = {place(source) for source in first}
    by_name = {subject_key(source.name): source for where, source in by_place.items() if where not in taken}
    found = [(a, by_place.get(place(a)) or by_name.get(subject_key(a.name))) for a in first if a.labels is not None]
    return [(a, b) for a, b in found if b is not None]


def paired(first: Study, second: Study, words: Words | None = None, au: Aus = None) -> tuple[Dataset, Dataset]:
    """Two coders' labels, both on the first's recordings. What only one of them ever marks, the other saw as absent."""
    pairs = _pairs(first, second)
    if not pairs:
        raise InputError("The two manifests have labels for no recording in common. List the same files in both.")
    asked = [*coverage.columns(au, "phase"), *coverage.columns(au, "intensity")]
    mine, theirs = (read_coding(study, words, asked) for study in (first, second))
    columns = [{column for r in data for column in r.labels} for data in (mine, theirs)]
    if columns[0] != columns[1]:
        mine, theirs = (read_coding(study, words, columns[0] | columns[1]) for study in (first, second))
    partner, of_second = {a.name: b.name for a, b in pairs}, {r.name: r for r in theirs}
    unpaired = [f"{r.name} (second coder only)" for r in theirs if r.labels and r.name not in partner.values()]
    ours, others = [], []
    for r in mine:
        if r.name not in partner:
            unpaired += [f"{r.name} (first coder only)"] * bool(r.labels)
            continue
        other = of_second[partner[r.name]]
        labels = {column: _at_frames(values, other, r) for column, values in other.labels.items()}
        ours.append(r.replace(notes=(*r.notes, *other.notes)))
        others.append(r.replace(labels=labels, uncorrected=other.uncorrected))
    ours[0] = ours[0].replace(notes=(*ours[0].notes, *unpaired))
    return Dataset(ours), Dataset(others)


def compare_coders(first: Dataset, second: Dataset, task: Task, au: Aus = None, name: str = "second coder") -> Result:
    """Score the second of two `paired` codings against the first, on the frames that both coded."""
    first, second = coverage.corrected(first, task), coverage.corrected(second, task)
    both = Dataset([*first, *(r.replace(name=f"{r.name}\n") for r in second)])
    outcomes = []
    for behaviour in coverage.chosen(both, task, au)[0]:
        for recording, other in zip(first, second):
            values = other.target(behaviour, task)
            true = np.where(np.isnan(values), np.nan, recording.target(behaviour, task))
            if not np.isnan(true).all():
                values = np.where(np.isnan(true), np.nan, values)
                outcomes.append(Outcome(name, behaviour, 0, recording, true, Prediction(values, values)))
    if not outcomes:
        raise InputError(f"No frame has {task} labels from both coders. Check the behaviours' names and coded spans.")
    if any(a.uncorrected and b.uncorrected for a, b in zip(first, second)):
        warnings.warn("Both coders corrected jaxau's output, so they agree wherever neither changed it.", stacklevel=2)
    return Result(task, outcomes, {name: None}, {}, [])  # type: ignore[dict-item]


def agree(first: Study, second: Study, task: Task = "phase", au: Aus = None, words: Words | None = None) -> Result:
    """Agreement between two coders of the same recordings, with the scores and intervals of `cross_validate`.

    Recordings are paired by file, or else by name. Only frames that both coded count.
    """
    return compare_coders(*paired(first, second, words, au), task, au)
