"""From a study on disk to a dataset."""

import hashlib
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from tqdm import tqdm

from jaxau.behaviours import split_column
from jaxau.data import Dataset, InputError, Recording
from jaxau.features import levels, pictures
from jaxau.features.recipes import LBP, Aligned, BuiltIn, Recipe, Table
from jaxau.io import cache
from jaxau.io.coding.study import is_excerpt, labels_itself, study_labels, table_of
from jaxau.io.coding.words import Words
from jaxau.io.files import existing
from jaxau.io.labels import spread
from jaxau.io.manifest import Source, Study

__all__ = ["extract"]


def _without_labels(recording: Recording) -> Recording:
    """The recording of a table that is also its own labels, with no label left among its features."""
    own = {split_column(column) for column in recording.labels}
    kept = [i for i, column in enumerate(recording.columns) if split_column(column) not in own]
    if not kept:
        raise InputError(f"{recording.name} has no column of numbers beside frame, time and its labels.")
    return recording.replace(features=recording.features[:, kept], columns=tuple(recording.columns[i] for i in kept))


def _from_pictures(source: Source, recipe: Recipe, read: np.ndarray | None) -> Recording:
    """`read` is the source's `levels.table`, if that is known already."""
    if not isinstance(recipe, Aligned):
        return pictures.tracked_features(source, recipe)
    track = pictures.face_track(source) if source.landmarks is None else None
    marks = pictures.landmarks_of(source, track)
    identity = (
        f"{recipe} {source.rotate} {source.span} {marks[2:]}".encode() + marks.frame.tobytes() + marks.points.tobytes()
    )
    whole = {recipe: lambda features, _: features}
    arrays = cache.cached(
        pictures.files_of(source), identity, lambda: pictures.aligned_features(source, marks, whole)[0]
    )
    if isinstance(recipe, BuiltIn):
        read = levels.table(source, track or pictures.face_track(source)) if read is None else read
        arrays["features"] = np.hstack([read, arrays["features"]])
    return pictures.recording_of(source, **arrays)


def with_neutral(recording: Recording, source: Source) -> Recording:
    """Give a recording its subject, and mark the frames that the source names as neutral."""
    recording = recording.replace(subject=source.subject or recording.name)
    if not isinstance(source.neutral, tuple):
        return recording
    start, end = source.neutral
    if recording.time is None and end < np.inf:
        raise InputError(f"{source.path} has no times, so the neutral range cannot be found. Give --fps.")
    named = (
        recording.evidence
        if recording.time is None
        else recording.evidence & (recording.time >= start) & (recording.time <= end)
    )
    if not named.any():
        span = f" from {start:g} to {end:g} seconds" if end < np.inf else ""
        raise InputError(f"{source.path} shows no face{span}, so that cannot be the neutral. Name another.")
    return recording.replace(neutral=named)


def neutral_sources(study: Study) -> list[Source]:
    """The neutral files that a study names, as unlabelled recordings of their subjects."""
    named = {
        (source.subject or source.name, source.neutral): source for source in study if isinstance(source.neutral, Path)
    }
    return [
        Source(
            path, subject, fps=source.fps, neutral=(-np.inf, np.inf), name=f"neutral of {subject}: {path}"
        ).with_landmarks_beside()  # type: ignore[arg-type]
        for (subject, path), source in named.items()
    ]


def _same_columns(recordings: Sequence[Recording]) -> list[Recording]:
    """Put every table's columns in one order, whatever order the files have."""
    columns = tuple(sorted(recordings[0].columns))
    for r in recordings:
        for column in sorted(set(r.columns) ^ set(columns)):
            has, lacks = (r, recordings[0]) if column in r.columns else (recordings[0], r)
            raise InputError(
                f"{has.name} has numbers in a column {column!r}, but {lacks.name} has none. "
                "Give all tables the same columns."
            )
    return [
        r.replace(features=r.features[:, [r.columns.index(c) for c in columns]], columns=columns) for r in recordings
    ]


def _refuse_copies(recordings: Sequence[Recording]) -> None:
    seen: dict[bytes, Recording] = {}
    for r in recordings:
        if r.labels and r.features.size > 16 and np.ptp(r.features) > 0:
            first = seen.setdefault(hashlib.sha256(np.ascontiguousarray(r.features).data).digest(), r)
            if first.subject != r.subject and (len(r) == 1 or (r.features != r.features[0]).any()):
                raise InputError(
                    f"{r.name} ({r.subject}) is a copy of {first.name} ({first.subject}). List a recording once."
                )


def extract(
    study: Study,
    recipe: Recipe | None = None,
    progress: bool = False,
    words: Words | None = None,
    expected: Iterable[str] = (),
) -> Dataset:
    """Features and labels of every recording. Pictures use `recipe`, LBP by default; tables bring their own.

    `words` says what a lab's own words mean, as in {"smile": "AU12", "speech": None}.
    `expected` lists columns such as "AU4_phase" that were coded, even if no file marks an event.
    Features of pictures are cached on disk by content and recipe.
    """
    recipe, recordings, kinds = recipe or LBP(), [], {}
    labels = study_labels(study, words)  # fail before the slow part
    recipe, read = levels.recipe_for(study, recipe) if isinstance(recipe, BuiltIn) else (recipe, {})
    sources = [*study, *neutral_sources(study)]
    for number, source in enumerate(tqdm(sources, "features", disable=None if progress else True)):
        existing(source.path)
        recording, kind, from_one = (
            table_of(source)
            if source.is_table
            else (_from_pictures(source, recipe, read.get(source)), "picture", False)
        )
        kinds[kind] = source.path
        if len(kinds) > 1:
            raise InputError(
                f"The study mixes {' and '.join(f'{k} input ({p})' for k, p in kinds.items())}. Use one kind."
            )
        if not recording.face.any():
            warnings.warn(f"{source.path} has no frame with a face.", stacklevel=2)
        recording = labels.fit(number, with_neutral(recording, source), from_one, is_excerpt(source))
        recordings.append(_without_labels(recording) if labels_itself(source) else recording)
    if recordings and "picture" not in kinds:
        recordings, recipe = _same_columns(recordings), Table(next(iter(kinds)))
    data = Dataset(spread(recordings, expected), recipe)
    _refuse_copies(data.recordings)
    return data
