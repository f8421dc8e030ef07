"""From a study on disk to a dataset."""

import hashlib
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from tqdm import tqdm

from jaxau.data import Dataset, InputError, Recording
from jaxau.features import pictures
from jaxau.features.recipes import LBP, Gabor, Recipe, Table
from jaxau.io import cache
from jaxau.io.files import existing
from jaxau.io.intervals import EVERY_AU
from jaxau.io.labels import columns_with_defaults, read_labels
from jaxau.io.manifest import Source, Study
from jaxau.io.tables import read_tables

__all__ = ["extract"]


def _from_table(source: Source) -> tuple[Recording, str, bool]:
    own_labels = isinstance(source.labels, Path) and source.labels.resolve() == source.path.resolve()
    tables = read_tables(source.path, source.fps, source.face, own_labels)
    if len(tables) > 1:
        raise InputError(
            f"{source.path} holds {len(tables)} recordings, such as {tables[0].recording.name}. "
            "Choose a face in the manifest's face column, or split the file."
        )
    return tables[0].recording.replace(name=source.name), tables[0].tool, tables[0].counts_from_one


def _from_pictures(source: Source, recipe: Recipe) -> Recording:
    if not isinstance(recipe, LBP | Gabor):
        return pictures.tracked_features(source, recipe)
    marks = pictures.landmarks_of(source)
    identity = f"{recipe} {source.rotate} {marks[2:]}".encode() + marks.frame.tobytes() + marks.points.tobytes()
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


def _spread_defaults(recordings: Sequence[Recording]) -> list[Recording]:
    """Give each recording every column that the study codes: what a coder did not mark did not happen."""
    known = {column for r in recordings for column in r.labels if not column.startswith(EVERY_AU)}
    filled = []
    for r in recordings:
        labels = {}
        for column in sorted(known):
            choices = (column, EVERY_AU + column, f"{EVERY_AU}_{column.rpartition('_')[2]}")
            if found := next((choice for choice in choices if choice in r.labels), None):
                labels[column] = r.labels[found]
        filled.append(r.replace(labels=labels))
    return filled


def _refuse_copies(recordings: Sequence[Recording]) -> None:
    seen: dict[bytes, Recording] = {}
    for r in recordings:
        if r.labels and r.features.size > 16 and np.ptp(r.features) > 0:
            first = seen.setdefault(hashlib.sha256(np.ascontiguousarray(r.features).data).digest(), r)
            if first.subject != r.subject and (len(r) == 1 or (r.features != r.features[0]).any()):
                raise InputError(
                    f"{r.name} ({r.subject}) is a copy of {first.name} ({first.subject}). List a recording once."
                )


def extract(study: Study, recipe: Recipe | None = None, progress: bool = False) -> Dataset:
    """Features and labels of every recording. Pictures use `recipe`, LBP by default; tables bring their own.

    Features of pictures are cached on disk by content and recipe.
    """
    recipe, recordings, kinds = recipe or LBP(), [], {}
    sources = [*study, *neutral_sources(study)]
    codings = [
        read_labels(s.labels) if isinstance(s.labels, Path) else s.labels for s in sources
    ]  # fail before the slow part
    for source, coding in zip(tqdm(sources, "features", disable=None if progress else True), codings):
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
        recording = with_neutral(recording, source)
        if coding is not None:
            sharing = [
                (s.name, s.subject or s.name)
                for s in study
                if s.labels is source.labels or (isinstance(s.labels, Path) and s.labels == source.labels)
            ]
            recording = recording.replace(labels=columns_with_defaults(coding, recording, from_one, sharing))
            recording = recording.replace(uncorrected=getattr(coding, "uncorrected", frozenset()))
        recordings.append(recording)
    if recordings and "picture" not in kinds:
        recordings, recipe = _same_columns(recordings), Table(next(iter(kinds)))
    data = Dataset(_spread_defaults(recordings), recipe)
    _refuse_copies(data.recordings)
    return data
