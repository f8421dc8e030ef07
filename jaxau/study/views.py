"""Reading a source for prediction: each face in it, as each model sees it."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from jaxau.data import InputError, Recording
from jaxau.face.tracks import Track
from jaxau.features import levels, pictures
from jaxau.features.extraction import with_neutral
from jaxau.features.recipes import LBP, Aligned, BuiltIn, Gabor, Recipe, Table
from jaxau.io.files import existing
from jaxau.io.manifest import Source
from jaxau.pretrained import builtin
from jaxau.results.frames import Predictions
from jaxau.study.base import Model

Predictor = Callable[[Sequence[Recording]], list[Predictions]]
Views = dict[Predictor, Recording]
"""One face as each model sees it, already shrunk to the few numbers that the model needs."""


class Face(NamedTuple):
    """One person in one source."""

    source: Source
    views: Views
    track: Track | None = None
    among_others: bool = False

    @property
    def recording(self) -> Recording:
        """Its frames and times, with a face wherever any model has one."""
        seen = list(self.views.values())
        return seen[0].replace(face=np.any([r.face for r in seen], axis=0))


@dataclasses.dataclass(frozen=True)
class _Trained:
    model: Model

    def __call__(self, recordings: Sequence[Recording]) -> list[Predictions]:
        model, rate = self.model, getattr(self.model, "rate", None)
        if rate and model.task == "phase":
            for r in (r for r in recordings if r.time is None and not r.neutral.all()):
                raise InputError(f"{r.name} has no times, and the {model.au} model works in seconds. Give --fps.")
            recordings = [r.replace(time=r.frame / rate) if r.time is None else r for r in recordings]
        return [{(model.au, model.task): found} for found in model.finish(recordings)]


@dataclasses.dataclass(frozen=True)
class _OfTraces:
    present: float | None
    least: float

    def __call__(self, recordings: Sequence[Recording]) -> list[Predictions]:
        return builtin.from_traces(recordings, self.present, self.least)


def _projected(recording: Recording, models: Sequence[Model]) -> Views:
    return {_Trained(m): recording.replace(features=m.project(m.features_of(recording)), columns=()) for m in models}


def _in_table(source: Source, models: Sequence[Model]) -> list[Face]:
    tables = source.tables()
    for model in models:
        trained = getattr(model.recipe or Table(), "tool", "picture")
        if trained == "picture" or (trained != tables[0].tool and Table().tool not in (trained, tables[0].tool)):
            raise InputError(
                f"{source.path} is {tables[0].tool} input, but the {model.au} model was trained on {trained} "
                "input. Give it the same kind."
            )
    return [
        Face(
            source, _projected(t.recording, models) or {_OfTraces(t.present, t.least): t.recording}, None, t.among_faces
        )
        for t in tables
    ]


def _aligned(source: Source, groups: dict[Aligned, list[Model]], track: Track | None) -> Views:
    """The views of the models that read aligned crops, from one pass over the pictures."""
    views, widths = Views(), {}
    read = levels.table(source, track) if track and any(isinstance(recipe, BuiltIn) for recipe in groups) else None

    def reduce(group: list[Model], features: np.ndarray, rows: slice) -> np.ndarray:
        if read is not None and isinstance(group[0].recipe, BuiltIn):
            features = np.hstack([read[rows], features])
        parts = [model.project(features) for model in group]
        widths.update({model: part.shape[1] for model, part in zip(group, parts)})
        return np.hstack(parts)

    marks = pictures.landmarks_of(source, track)
    reducers = {recipe: functools.partial(reduce, group) for recipe, group in groups.items()}
    for group, arrays in zip(groups.values(), pictures.aligned_features(source, marks, reducers)):
        recording = pictures.recording_of(source, **arrays)
        parts = np.split(recording.features, np.cumsum([widths[model] for model in group])[:-1], axis=1)
        views |= {_Trained(model): recording.replace(features=part) for model, part in zip(group, parts)}
    return views


def _in_pictures(source: Source, models: Sequence[Model]) -> list[Face]:
    groups: dict[Recipe, list[Model]] = {}
    for model in models:
        pictures.refuse_table_recipe(source, model.recipe or Table())
        groups.setdefault(model.recipe, []).append(model)
    aligned = {recipe: group for recipe, group in groups.items() if isinstance(recipe, Aligned)}
    given = source.landmarks is not None and {type(recipe) for recipe in groups or [None]} <= {LBP, Gabor}
    tracks, faces = [None] if given else pictures.face_tracks(source, bool(source.landmarks and models)), []
    for number, track in enumerate(tracks):
        views = Views() if models else {builtin.from_faces: pictures.tracked_features(source, None, track)}
        for recipe in (recipe for recipe in groups if recipe not in aligned):
            views |= _projected(pictures.tracked_features(source, recipe, track), groups[recipe])
        views |= _aligned(source, aligned, track) if aligned else {}
        if source.face == "all":
            views = {model: r.replace(name=f"{source.name}.face{number}") for model, r in views.items()}
        faces.append(Face(source, views, track, len(tracks) > 1))
    if not faces[0].recording.face.any() and not source.is_photos:
        hint = "Check the landmarks' units" if given else "If it lies on its side, give --rotate; else check --face"
        raise InputError(f"{source.path}: no face in any of its {len(faces[0].recording)} frames. {hint}.")
    return faces


def read(source: Source, models: Sequence[Model], neutral: bool = False) -> list[Face]:
    """Each face in a source, for these models or else the built-in one. A `neutral` source only shows rest."""
    existing(source.path)
    apart = isinstance(source.neutral, tuple) and np.isfinite(source.span).any() and not neutral
    marked = source.replace(neutral=None) if apart else source
    faces = _in_table(source, models) if source.is_table else _in_pictures(source, models)
    return [face._replace(views={model: with_neutral(r, marked) for model, r in face.views.items()}) for face in faces]
