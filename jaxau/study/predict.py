"""Running models on new recordings."""

import functools
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jaxau.data import InputError, Recording, Task, sorted_aus, subject_key
from jaxau.features import pictures
from jaxau.features.extraction import neutral_sources, with_neutral
from jaxau.features.recipes import LBP, Gabor, Recipe, Table, Traces
from jaxau.io.files import existing
from jaxau.io.manifest import Source, Study
from jaxau.io.tables import read_tables
from jaxau.pretrained import builtin
from jaxau.results import events
from jaxau.results.analysis import GEOMETRIC, Analysis
from jaxau.study.base import Model, Prediction

__all__ = ["analyse"]


Views = dict[tuple[str, Task], tuple[Model, Recording]]
"""One recording as each model sees it, already projected."""


class _Read(NamedTuple):
    source: Source
    views: Views
    among_faces: bool = False


def _unit(model: Model) -> str:
    if not isinstance(model, builtin.Model):
        return "usual peak"
    return GEOMETRIC if isinstance(model.recipe, Traces) else "trace"


def _views(recording: Recording, recipe: Recipe, models: Sequence[Model]) -> Views:
    chosen = models or builtin.segmenters(recording, recipe)
    return {
        (m.au, m.task): (m, recording.replace(features=m.project(m.features_of(recording)), columns=())) for m in chosen
    }


def _table_views(source: Source, models: Sequence[Model]) -> list[_Read]:
    tables = read_tables(source.path, source.fps, source.face)
    for model in models:
        trained = getattr(model.recipe or Table(), "tool", "picture")
        if trained == "picture" or (trained != tables[0].tool and Table().tool not in (trained, tables[0].tool)):
            raise InputError(
                f"{source.path} is {tables[0].tool} input, but the {model.au} model was trained on {trained} "
                "input. Give it the same kind."
            )
    recordings = [t.recording if len(tables) > 1 else t.recording.replace(name=source.name) for t in tables]
    return [_Read(source, _views(r, Table(t.tool), models), t.among_faces) for r, t in zip(recordings, tables)]


def _picture_views(source: Source, models: Sequence[Model]) -> list[_Read]:
    groups: dict[Recipe, list[Model]] = {} if models else {Traces(): []}
    for model in models:
        groups.setdefault(model.recipe, []).append(model)
    views: Views = {}
    aligned = {recipe: group for recipe, group in groups.items() if isinstance(recipe, LBP | Gabor)}
    for recipe in (recipe for recipe in groups if recipe not in aligned):
        views |= _views(pictures.tracked_features(source, recipe), recipe, groups[recipe])
    if aligned:
        widths = {}

        def reduce(group: list[Model], features: np.ndarray) -> np.ndarray:
            parts = [model.project(features) for model in group]
            widths.update({model: part.shape[1] for model, part in zip(group, parts)})
            return np.hstack(parts)

        reducers = {recipe: functools.partial(reduce, group) for recipe, group in aligned.items()}
        for group, arrays in zip(
            aligned.values(), pictures.aligned_features(source, pictures.landmarks_of(source), reducers)
        ):
            recording = pictures.recording_of(source, **arrays)
            parts = np.split(recording.features, np.cumsum([widths[model] for model in group])[:-1], axis=1)
            views |= {(m.au, m.task): (m, recording.replace(features=part)) for m, part in zip(group, parts)}
    return [_Read(source, views)]


def _read(source: Source, models: Sequence[Model]) -> list[_Read]:
    existing(source.path)
    found = _table_views(source, models) if source.is_table else _picture_views(source, models)
    for _, views, _ in found:
        model, recording = next(iter(views.values()))
        if not recording.face.any() and not source.is_table:
            hint = (
                "Check the landmarks' units"
                if source.landmarks is not None
                else "If it lies on its side, give --rotate; else check --face"
            )
            raise InputError(f"{source.path}: no face in any of its {len(recording)} frames. {hint}.")
        for key, (model, recording) in views.items():
            if recording.time is None and key[1] == "phase" and (rate := getattr(model, "rate", None)):
                recording = recording.replace(time=recording.frame / rate)
            views[key] = (model, with_neutral(recording, source))
    return found


def _finish(person: Sequence[_Read], neutrals: Sequence[_Read]) -> Iterator[Analysis]:
    results: list[dict[tuple[str, Task], Prediction]] = [{} for _ in person]
    for key in dict.fromkeys(key for read in person for key in read.views):
        having = [(i, views[key]) for i, (_, views, _) in enumerate([*person, *neutrals]) if key in views]
        predicted = having[0][1][0].finish([recording.replace(subject="person") for _, (_, recording) in having])
        for (i, _), prediction in zip(having, predicted):
            if i < len(person):
                results[i][key] = prediction
    for (source, views, _), predictions in zip(person, results):
        order = sorted_aus(au for au, _ in views)
        keys = sorted(views, key=lambda key: (order.index(key[0]), key[1] != "phase"))
        seen = [recording for _, recording in views.values()]
        recording = next((r for r in seen if r.time is not None), seen[0]).replace(
            face=np.any([r.face for r in seen], axis=0)
        )
        if recording.time is None and len(recording) > 1 and any(task == "phase" for _, task in keys):
            warnings.warn(f"{source.path} has no times, so its events cannot be listed. Give --fps.", stacklevel=2)
        for au, task in keys:
            if task == "intensity" and (au, "phase") in predictions:
                values = events.reconcile(predictions[au, "phase"].values, predictions[au, task].values, recording.time)
                predictions[au, task] = predictions[au, task]._replace(values=values)
        yield Analysis(
            source,
            recording,
            {key: predictions[key] for key in keys},
            {au: _unit(views[au, task][0]) for au, task in keys if task == "phase"},
        )


def _raise(source: Source, error: InputError) -> None:
    raise error


def analyse(
    study: Study, models: Sequence[Model] = (), on_error: Callable[[Source, InputError], None] = _raise
) -> Iterator[Analysis]:
    """Predict for each recording, streaming its pictures. With no `models`, the built-in segmenter runs.

    Recordings with the same subject are calibrated together. `on_error` hears of each recording
    that cannot be used; if it returns, the others go on.
    """
    keys = [(model.au, model.task) for model in models]
    for au, task in {key for key in keys if keys.count(key) > 1}:
        raise InputError(f"Two models predict the {task} of {au}. Give only one.")
    people: dict[object, list[Source]] = {}
    for source in study:
        people.setdefault(subject_key(source.subject) if source.subject else source, []).append(source)
    for sources in people.values():
        read = []
        for source in sources:
            try:
                read += _read(source, models)
            except InputError as error:
                on_error(source, error)
        # Several faces or inputs in one table are several people, unless the user says otherwise.
        together = sources[0].subject and not any(entry.among_faces for entry in read)
        neutrals = None
        for person in [read] if together and read else [[entry] for entry in read]:
            try:
                if neutrals is None:
                    neutrals = [entry for source in neutral_sources(sources) for entry in _read(source, models)]
                yield from _finish(person, neutrals)
            except InputError as error:
                on_error(person[0].source, error)
