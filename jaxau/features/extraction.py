"""From a study on disk to a dataset."""

import contextlib
import hashlib
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from tqdm import tqdm

from jaxau.behaviours import split_column
from jaxau.data import Dataset, InputError, Recording
from jaxau.features import pictures
from jaxau.features.recipes import LBP, Gabor, Recipe, Table
from jaxau.io import cache
from jaxau.io.coding.owners import Owner
from jaxau.io.coding.words import Words
from jaxau.io.files import existing
from jaxau.io.labels import StudyLabels, spread
from jaxau.io.manifest import Source, Study
from jaxau.io.sheet import key, read_sheet

__all__ = ["extract", "read_coding", "with_labels"]


def _labels_itself(source: Source) -> bool:
    return isinstance(source.labels, Path) and source.labels.resolve() == source.path.resolve()


def _from_table(source: Source) -> tuple[Recording, str, bool]:
    tables = source.tables(_labels_itself(source))
    if len(tables) > 1:
        raise InputError(
            f"{source.path} holds {len(tables)} recordings, such as {tables[0].recording.name}. "
            "Give each a row of the manifest, and name it in the input or face column."
        )
    return tables[0].recording, tables[0].tool, tables[0].counts_from_one


def _without_labels(recording: Recording) -> Recording:
    """The recording of a table that is also its own labels, with no label left among its features."""
    own = {split_column(column) for column in recording.labels}
    kept = [i for i, column in enumerate(recording.columns) if split_column(column) not in own]
    if not kept:
        raise InputError(f"{recording.name} has no column of numbers beside frame, time and its labels.")
    return recording.replace(features=recording.features[:, kept], columns=tuple(recording.columns[i] for i in kept))


def _from_pictures(source: Source, recipe: Recipe) -> Recording:
    if not isinstance(recipe, LBP | Gabor):
        return pictures.tracked_features(source, recipe)
    marks = pictures.landmarks_of(source)
    identity = (
        f"{recipe} {source.rotate} {source.span} {marks[2:]}".encode() + marks.frame.tobytes() + marks.points.tobytes()
    )
    arrays = cache.cached(
        pictures.files_of(source), identity, lambda: pictures.aligned_features(source, marks, {recipe: np.asarray})[0]
    )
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


def _study_labels(study: Study, words: Words | None) -> StudyLabels:
    def owner(source: Source) -> Owner:
        given = {key(column): cell for column, cell in source.columns.items()}
        face = source.face if isinstance(source.face, int) else None
        names = (source.name, source.subject or source.name, source.input or str(source.path.absolute()))
        return Owner(*names, face, given.get("participant", ""), given.get("observation", ""))

    return StudyLabels([owner(source) for source in study], [source.labels for source in study], words)


def _is_excerpt(source: Source) -> bool:
    return source.start is not None or source.end is not None


def with_labels(study: Study, recordings: Sequence[Recording], words: Words | None = None) -> list[Recording]:
    """Give recordings that were already read, one for each source, their sources' labels."""
    labels = _study_labels(study, words)
    return spread([labels.fit(i, r, excerpt=_is_excerpt(s)) for i, (s, r) in enumerate(zip(study, recordings))])


def _clock(source: Source) -> tuple[Recording, bool]:
    """A source's frames and times, and whether its table counts from 1. A frames file spares decoding a video."""
    if source.is_table:
        recording, _, from_one = _from_table(source)
        return recording.replace(features=np.zeros((len(recording), 1)), columns=()), from_one
    if source.frames is not None and source.frames.exists():
        sheet = read_sheet(source.frames, wanted=lambda names: ("frame", "time"))
        frame, time = sheet.whole(sheet.require("frame")), sheet.numbers(sheet.require("time"))
    else:
        with contextlib.closing(source.pictures()) as shown:
            frame, time = np.array([(picture.number, picture.time) for picture in shown], float).T
    known = time if np.isfinite(time).all() else None
    return Recording.of(np.zeros(len(frame)), name=source.name, frame=frame, time=known, fps=source.fps), False


def read_coding(study: Study, words: Words | None = None) -> Dataset:
    """The labels and times of every recording, as `extract` gives them, but with no features and no tracking."""
    labels, recordings = _study_labels(study, words), []
    for number, source in enumerate(study):
        recording, from_one = _clock(source)
        recording = recording.replace(subject=source.subject or recording.name)
        recordings.append(labels.fit(number, recording, from_one, _is_excerpt(source)))
    return Dataset(spread(recordings))


def extract(study: Study, recipe: Recipe | None = None, progress: bool = False, words: Words | None = None) -> Dataset:
    """Features and labels of every recording. Pictures use `recipe`, LBP by default; tables bring their own.

    `words` says what a lab's own words mean, as in {"smile": "AU12", "speech": None}.
    Features of pictures are cached on disk by content and recipe.
    """
    recipe, recordings, kinds = recipe or LBP(), [], {}
    labels = _study_labels(study, words)  # fail before the slow part
    sources = [*study, *neutral_sources(study)]
    for number, source in enumerate(tqdm(sources, "features", disable=None if progress else True)):
        existing(source.path)
        recording, kind, from_one = (
            _from_table(source) if source.is_table else (_from_pictures(source, recipe), "picture", False)
        )
        kinds[kind] = source.path
        if len(kinds) > 1:
            raise InputError(
                f"The study mixes {' and '.join(f'{k} input ({p})' for k, p in kinds.items())}. Use one kind."
            )
        if not recording.face.any():
            warnings.warn(f"{source.path} has no frame with a face.", stacklevel=2)
        recording = labels.fit(number, with_neutral(recording, source), from_one, _is_excerpt(source))
        recordings.append(_without_labels(recording) if _labels_itself(source) else recording)
    if recordings and "picture" not in kinds:
        recordings, recipe = _same_columns(recordings), Table(next(iter(kinds)))
    data = Dataset(spread(recordings), recipe)
    _refuse_copies(data.recordings)
    return data
