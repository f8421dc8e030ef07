"""Recordings from tables: plain features, or the AU traces of another tool."""

import re
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.ndimage import binary_dilation

from jaxau.data import InputError, Recording, split_au
from jaxau.io import timing, tools
from jaxau.io.files import PathLike
from jaxau.io.sheet import SUFFIXES, Sheet, key, read_sheet

MOST_FRAMES = 20_000_000
_NEARLY_A_NUMBER = re.compile(r"[-+]?\d[\d\s.,']*%?")


class Table(NamedTuple):
    """One recording of a file, the tool that wrote it, and whether its own labels may count frames from 1."""

    recording: Recording
    tool: str
    counts_from_one: bool
    among_faces: bool = False  # the file shows other faces at the same time


def is_table(path: Path) -> bool:
    """Whether a recording's name says that it is a table."""
    return path.suffix.lower() in SUFFIXES and not path.is_dir()


def stem(path: Path) -> str:
    """A file's name without its type; a folder's whole name."""
    if path.is_dir():
        return path.resolve().name
    return Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem


def column_name(name: str) -> str:
    """The spelling by which a model finds a column: AU traces as AU4, all else in lower case."""
    parts = split_au(name)
    if parts is None:
        return " ".join(name.casefold().split())
    return parts[0] if parts[1] in ("", "r") else f"{parts[0]}_{parts[1]}"


def _wanted(header: list[str]) -> list[str]:
    tool = tools.recognise(header)
    if tool is tools.PLAIN:
        return header
    traces = [column for columns in tools.trace_columns(tool, header).values() for column in columns]
    marks = {*timing.BOOKKEEPING, *timing.BOX, "confidence", "facescore", "au_1", "pose_tx", "x_67"}
    return traces + [column for column in header if key(column) in marks]


def _plain_features(sheet: Sheet, holds_labels: bool) -> dict[str, np.ndarray]:
    features, failed = {}, tools.failures(sheet)
    for column in sheet.columns:
        name = column_name(column)
        is_label = holds_labels and re.fullmatch(r"AU\d+_(phase|intensity)", name)
        if key(column) in timing.BOOKKEEPING or re.fullmatch(r"unnamed_\d+", key(column)) or is_label:
            continue
        values, text = sheet.parse(column)
        if np.isnan(values).all() and not any(
            _NEARLY_A_NUMBER.fullmatch(cell) for cell in sheet.text(column)[text][:5]
        ):
            continue  # empty, or words, dates or codes
        if 0 < np.isfinite(values).sum() < text.sum() / 4 and not split_au(column):
            continue  # notes, a few of which are numbers
        if name in features:
            raise InputError(f"{sheet.path} has two columns for {name}. Remove one.")
        features[name] = np.where(failed, np.nan, sheet.numbers(column))
    if not features:
        raise InputError(f"{sheet.path} has no column of numbers beside frame and time.")
    return features


def _table(sheet: Sheet, tool: tools.Tool, name: str, fps: float | None, holds_labels: bool) -> Table:
    frame, first = timing.frame_numbers(sheet, tool)
    time = timing.times(sheet, frame, fps)
    columns = _plain_features(sheet, holds_labels) if tool is tools.PLAIN else tools.traces(tool, sheet)
    features = np.column_stack(list(columns.values()))
    if tool.drops_failures and len(frame) <= frame[-1] < MOST_FRAMES:
        every = np.arange(frame[-1] + 1)
        time = timing.interpolate_times(every, frame, time) if time is not None and len(frame) > 1 else None
        restored = np.full((len(every), len(columns)), np.nan)
        restored[frame] = features
        features, frame = restored, every
    recording = Recording.of(features, name=name, time=time, frame=frame, columns=list(columns))
    if tool.smear:
        recording = recording.replace(evidence=~binary_dilation(~recording.face, iterations=tool.smear))
    return Table(recording, tool.name, tool.first_frame is None and first == 1)


def read_tables(
    path: PathLike, fps: float | None = None, face: int | None = None, holds_labels: bool = False
) -> list[Table]:
    """Every recording in a table: one for each input and each face.

    Args:
        path: A plain table, or output of OpenFace, py-feat, LibreFace, FaceReader or MediaPipe.
        fps: The frame rate, where the table has no sound times.
        face: Read only this face.
        holds_labels: The file is also the labels file, so its label columns are not features.
    """
    sheet = read_sheet(path, wanted=_wanted)
    tool, found = tools.recognise(sheet.columns), timing.parts(sheet, face)
    if any(number is not None for _, number in found):
        warnings.warn(f"{path} holds several faces; each is read apart. Choose one with --face.", stacklevel=2)
    names = [(part or stem(sheet.path)) + ("" if number is None else f".face{number}") for part, number in found]
    return [
        _table(rows, tool, name, fps, holds_labels)._replace(among_faces=number is not None)
        for name, ((_, number), rows) in zip(names, found.items())
    ]
