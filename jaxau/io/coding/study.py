"""A manifest's labels, without any features."""

import contextlib
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from jaxau.data import Dataset, InputError, Recording
from jaxau.io.coding.owners import Owner
from jaxau.io.coding.words import Words
from jaxau.io.labels import StudyLabels, spread
from jaxau.io.manifest import Source, Study
from jaxau.io.sheet import key, read_sheet


def labels_itself(source: Source) -> bool:
    """Whether a table is its own labels file."""
    return isinstance(source.labels, Path) and source.labels.resolve() == source.path.resolve()


def table_of(source: Source) -> tuple[Recording, str, bool]:
    """A source's one recording, the tool that wrote its table, and whether that counts frames from 1."""
    tables = source.tables(labels_itself(source))
    if len(tables) > 1:
        raise InputError(
            f"{source.path} holds {len(tables)} recordings, such as {tables[0].recording.name}. "
            "Give each a row of the manifest, and name it in the input or face column."
        )
    return tables[0].recording, tables[0].tool, tables[0].counts_from_one


def study_labels(study: Study, words: Words | None) -> StudyLabels:
    """Read the labels files of a study."""

    def owner(source: Source) -> Owner:
        given = {key(column): cell for column, cell in source.columns.items()}
        face = source.face if isinstance(source.face, int) else None
        names = (source.name, source.subject or source.name, source.input or str(source.path.absolute()))
        return Owner(*names, face, given.get("participant", ""), given.get("observation", ""))

    return StudyLabels([owner(source) for source in study], [source.labels for source in study], words)


def is_excerpt(source: Source) -> bool:
    """Whether a source is only part of its file."""
    return source.start is not None or source.end is not None


def with_labels(study: Study, recordings: Sequence[Recording], words: Words | None = None) -> list[Recording]:
    """Give recordings that were already read, one for each source, their sources' labels."""
    labels = study_labels(study, words)
    return spread([labels.fit(i, r, excerpt=is_excerpt(s)) for i, (s, r) in enumerate(zip(study, recordings))])


def _clock(source: Source) -> tuple[Recording, bool]:
    """A source's frames and times, and whether its table counts from 1. A frames file spares decoding a video."""
    if source.is_table:
        recording, _, from_one = table_of(source)
        return recording.replace(features=np.zeros((len(recording), 1)), columns=()), from_one
    if source.frames is not None and source.frames.exists():
        sheet = read_sheet(source.frames, wanted=lambda names: ("frame", "time"))
        frame, time = sheet.whole(sheet.require("frame")), sheet.numbers(sheet.require("time"))
    else:
        with contextlib.closing(source.pictures()) as shown:
            frame, time = np.array([(picture.number, picture.time) for picture in shown], float).T
    known = time if np.isfinite(time).all() else None
    return Recording.of(np.zeros(len(frame)), name=source.name, frame=frame, time=known, fps=source.fps), False


def read_coding(study: Study, words: Words | None = None, expected: Iterable[str] = ()) -> Dataset:
    """The labels and times of every recording, as `extract` gives them, but with no features and no tracking."""
    labels, recordings = study_labels(study, words), []
    for number, source in enumerate(study):
        recording, from_one = _clock(source)
        recording = recording.replace(subject=source.subject or recording.name)
        recordings.append(labels.fit(number, recording, from_one, is_excerpt(source)))
    return Dataset(spread(recordings, expected))
