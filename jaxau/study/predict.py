"""Running models on new recordings: people and shots are each calibrated by themselves."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from jaxau import behaviours
from jaxau.data import Dataset, InputError, subject_key
from jaxau.features import pictures
from jaxau.features.extraction import neutral_sources
from jaxau.io.manifest import Source, Study
from jaxau.pretrained import faces
from jaxau.results import events
from jaxau.results.analysis import ESTIMATE, Analysis
from jaxau.results.frames import Predictions, joined
from jaxau.study.base import Model
from jaxau.study.views import Face, Views, read

__all__ = ["analyse"]


def _together(views: Sequence[Views]) -> list[Predictions]:
    """Predictions for stretches of one person."""
    results = [Predictions() for _ in views]
    for model in dict.fromkeys(model for own in views for model in own):
        having = [i for i, own in enumerate(views) if model in own]
        for i, found in zip(having, model([views[i][model].replace(subject="person") for i in having])):
            results[i] |= found
    return results


def _cuts(face: Face) -> list[int]:
    return pictures.cuts(face.source, face.track, len(face.recording))


def _predict(person: Sequence[Face], neutrals: Sequence[Face]) -> list[Predictions]:
    """The recordings' longest shots are calibrated together. A neutral that the user names holds for all shots."""
    shots = [
        [dict(zip(face.views, parts)) for parts in zip(*(pictures.shots(r, _cuts(face)) for r in face.views.values()))]
        for face in person
    ]
    places = [(i, j) for i, own in enumerate(shots) for j in range(len(own))]
    if neutrals or any(face.recording.neutral.any() for face in person):
        pooled = places
    else:
        pooled = [(i, int(np.diff([0, *_cuts(face), len(face.recording)]).argmax())) for i, face in enumerate(person)]
    found = dict(zip(pooled, _together([*(shots[i][j] for i, j in pooled), *(face.views for face in neutrals)])))
    each = [[found.get((i, j)) or _together([shot])[0] for j, shot in enumerate(own)] for i, own in enumerate(shots)]
    return [{key: joined([shot[key] for shot in own]) for key in own[0]} for own in each]


def _analysis(face: Face, found: Predictions, built_in: bool) -> Analysis:
    names, track, recording = behaviours.ordered(name for name, _ in found), face.track, face.recording
    graded = [name for name in names if (name, "intensity") in found]
    for name in (name for name in graded if (name, "phase") in found and not built_in):
        values = events.reconcile(found[name, "phase"].values, found[name, "intensity"].values, recording.time)
        found[name, "intensity"] = found[name, "intensity"]._replace(values=values)
    units = dict.fromkeys(names, "trace" if built_in else "usual peak")
    units |= dict.fromkeys(graded, ESTIMATE if built_in else "intensity")
    ordered = dict(sorted(found.items(), key=lambda item: (names.index(item[0][0]), item[0][1] != "phase")))
    recording = recording.replace(features=np.zeros((len(recording), 0), np.float32), columns=())
    if track is None:
        return Analysis(face.source, recording, ordered, units)
    head = {name: angle.astype(float).round(1) for name, angle in pictures.head_pose(face.source, track).items()}
    head["quality"] = faces.quality(track).astype(float).round(3)
    return Analysis(face.source, recording, ordered, units, head, track.points[..., :2], tuple(track.cuts.tolist()))


def _neutrals(sources: Study, models: Sequence[Model]) -> list[Face]:
    """The neutral files that the sources name, and the neutral seconds of those that are cut to a trial."""
    ranges = {
        (source.path, source.input, source.neutral): source.replace(
            start=source.neutral[0], end=source.neutral[1] + 1e-3
        )
        for source in sources
        if isinstance(source.neutral, tuple) and np.isfinite(source.span).any()
    }
    return [
        face for source in (*neutral_sources(sources), *ranges.values()) for face in read(source, models, neutral=True)
    ]


def fail(source: Source, error: InputError) -> None:
    """Stop at the first recording that cannot be used."""
    raise error


def analyse(
    study: Study, models: Sequence[Model] = (), on_error: Callable[[Source, InputError], None] = fail
) -> Iterator[Analysis]:
    """Predict for each face in each recording, streaming its pictures. With no `models`, the built-in model runs.

    Recordings with the same subject are calibrated together. `on_error` hears of each recording
    that cannot be used; if it returns, the others go on.
    """
    if isinstance(study, Dataset):
        raise InputError("analyse takes a study of files. For a Dataset, use model.predict(data).")
    keys = [(model.au, model.task) for model in models]
    for au, task in {key for key in keys if keys.count(key) > 1}:
        raise InputError(f"Two models predict the {task} of {au}. Give only one.")
    people: dict[object, list[Source]] = {}
    for source in study:
        people.setdefault(subject_key(source.subject) if source.subject else source, []).append(source)
    for sources in people.values():
        found = []
        for source in sources:
            try:
                found += read(source, models)
            except InputError as error:
                on_error(source, error)
        # Several faces or inputs in one file are several people, unless the user says otherwise.
        together = sources[0].subject and not any(face.among_others for face in found)
        neutrals = None
        for person in [found] if together and found else [[face] for face in found]:
            try:
                neutrals = _neutrals(sources, models) if neutrals is None else neutrals
                own = [n for n in neutrals if not n.among_others or n.recording.name == person[0].recording.name]
                for face, predictions in zip(person, _predict(person, own)):
                    yield _analysis(face, predictions, built_in=not models)
            except InputError as error:
                on_error(person[0].source, error)
