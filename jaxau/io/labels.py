"""Labels files of every kind, and what a study's files say of each of its recordings."""

import collections
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from jaxau.data import InputError, Recording, subject_key
from jaxau.io import frame_labels, timing
from jaxau.io.coding import boris, datavyu, eaf, elan_text, frames, owners, sheets
from jaxau.io.coding.drafts import WHOLE
from jaxau.io.coding.marks import Reading, read_marks
from jaxau.io.coding.owners import Owner
from jaxau.io.coding.words import Words, standard
from jaxau.io.files import PathLike
from jaxau.io.folder import unchanged
from jaxau.io.frame_labels import FrameLabels
from jaxau.io.intervals import EVERY, Coding
from jaxau.io.sheet import read_sheet

Labels = FrameLabels | Coding

_PROJECTS = {
    ".eaf": eaf.read_eaf,
    ".boris": boris.read_project,
    ".boris.gz": boris.read_project,
    ".opf": datavyu.read_project,
}


def read_labels(path: PathLike) -> Labels:
    """Read frame labels, or coded intervals from ELAN, BORIS, The Observer XT, Datavyu or a spreadsheet."""
    for ending, read in _PROJECTS.items():
        if str(path).lower().endswith(ending):
            return read(path)
    if coding := datavyu.read_text(Path(path)):
        return coding
    sheet = read_sheet(path, text=True, headerless=elan_text.is_headerless, needs=("behaviour", "au", "start", "frame"))
    if sheet.columns[:1] == ["0"]:
        return elan_text.read_rows(sheet)
    if not (sheet.find(*timing.FRAME) and frame_labels.label_fields(sheet)):
        if coding := elan_text.read_columns(sheet) or datavyu.read_export(sheet):
            return coding
        if dialect := sheets.dialect_of(sheet):
            return sheets.read_rows(sheet, dialect)
    return frame_labels.read_frame_labels(sheet, sheets.CLIP, sheets.SUBJECT)


class StudyLabels:
    """The labels of a study's recordings. Files are read, and divided among those that share them, at once."""

    def __init__(
        self, everyone: Sequence[Owner], files: Sequence[Path | Labels | None], words: Words | None = None
    ) -> None:
        words, sharing = standard(words), collections.defaultdict(list)
        for number, file in enumerate(files):
            if file is not None:
                sharing[file.resolve() if isinstance(file, Path) else id(file)].append(number)
        self._tables: dict[int, FrameLabels] = {}
        self._shares: dict[int, tuple[Coding, Reading, owners.Share]] = {}
        self._as_written, codings = set[int](), []
        for numbers in sharing.values():
            file, mine = files[numbers[0]], [everyone[number] for number in numbers]
            labels = read_labels(file) if isinstance(file, Path) else file
            if isinstance(file, Path) and unchanged(file):
                self._as_written.update(numbers)
            if isinstance(labels, Coding):
                codings.append((labels, numbers, mine))
            elif labels is not None:
                self._tables.update(zip(numbers, _divided(frame_labels.translated(labels, words), mine, everyone)))
        subjects = [{name for owner in mine for name in owner.people} for *_, mine in codings]
        readings = read_marks([coding for coding, *_ in codings], subjects, words)
        named = [frozenset(subject_key(mark.interval.subject) for mark in r.marks) for r in readings if r.marks]
        template = len(named) > 1 and len(set(named)) == 1 and len(named[0]) == 1
        for (coding, numbers, mine), reading in zip(codings, readings):
            for number, share in zip(numbers, owners.shares(coding, reading, mine, everyone, template)):
                self._shares[number] = coding, reading, share

    def fit(self, number: int, recording: Recording, from_one: bool = False, excerpt: bool = False) -> Recording:
        """Recording `number` with its own file's labels, and its `EVERY` columns for `spread`.

        Its table may count frames `from_one`. An `excerpt` is part of what the file codes.
        """
        if number in self._tables:
            table = self._tables[number]
            labels, same, notes = frame_labels.fitted(table, recording, from_one, excerpt), table.uncorrected, []
        elif number in self._shares:
            coding, reading, share = self._shares[number]
            labels = frames.frame_labels(coding, reading.declared, share, recording, excerpt)
            same, notes = frames.uncorrected(coding, reading.declared, share), [*reading.notes, *share.notes]
        else:
            return recording
        same = frozenset({*labels, WHOLE}) if number in self._as_written else same
        return recording.replace(labels=labels, uncorrected=same, notes=tuple(dict.fromkeys(notes)))


def _divided(labels: FrameLabels, mine: Sequence[Owner], everyone: Sequence[Owner]) -> list[FrameLabels]:
    """Each owner's rows of a table that has several clips or people."""
    parts = [labels] * len(mine)
    if labels.clip is not None:
        names, index = np.unique(labels.clip.astype(str), return_inverse=True)
        listing = Coding(labels.path, [], media=dict.fromkeys(map(str, names), ()), complete=True)
        parts = [labels.rows(np.isin(names, clips)[index]) for clips in owners.clips_of(listing, mine, ())]
    for number, (part, owner) in enumerate(zip(parts, mine)):
        if part.subject is not None and len(people := set(part.subject)) > 1:
            if not (spellings := owners.spelt(people, owner, everyone)):
                raise owners.unknown_person(labels.path, people, owner)
            parts[number] = part.rows(np.isin(part.subject, list(spellings)))
        if (frame := parts[number].frame) is not None and len(np.unique(frame)) < len(frame):
            raise InputError(f"{labels.path} has a frame of {owner.name} twice. Keep one row a frame.")
    return parts


def spread(recordings: Sequence[Recording], expected: Iterable[str] = ()) -> list[Recording]:
    """Give each recording every column that the study codes or `expected` lists: the unmarked did not happen."""
    known = sorted({column for r in recordings for column in r.labels if not column.startswith(EVERY)}.union(expected))
    filled = []
    for r in recordings:
        labels = {}
        for column in known:
            choices = (column, EVERY + column, f"{EVERY}_{column.rpartition('_')[2]}")
            if found := next((choice for choice in choices if choice in r.labels), None):
                labels[column] = r.labels[found]
        filled.append(r.replace(labels=labels))
    return filled


def label_columns(
    labels: Labels, recording: Recording, counts_from_one: bool = False, words: Words | None = None
) -> dict[str, np.ndarray]:
    """The columns that one file codes, for each frame of `recording`, whose own file may count frames from 1."""
    study = StudyLabels([Owner(recording.name, recording.subject)], [labels], words)
    return dict(spread([study.fit(0, recording, counts_from_one)])[0].labels)
