"""Recordings from tables: plain features, or the AU traces of another tool."""

import functools
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from jaxau.data import InputError, Recording, split_au
from jaxau.io import faces, timing, tools, traces
from jaxau.io.files import PathLike, existing
from jaxau.io.sheet import SUFFIXES, Sheet, key

_NEARLY_A_NUMBER = re.compile(r"[-+]?\d[\d\s.,']*%?")


class Table(NamedTuple):
    """One recording of a file, the tool that wrote it, and whether its own labels may count frames from 1."""

    recording: Recording
    tool: str
    counts_from_one: bool
    among_faces: bool = False  # the file shows other faces at the same time
    present: float | None = None  # the tool's, on the scale of this export
    least: float = 0.0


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


def _plain_features(sheet: Sheet, holds_labels: bool) -> dict[str, np.ndarray]:
    features, failed = {}, traces.failures(sheet)
    for column in sheet.columns:
        name = column_name(column)
        is_label = holds_labels and re.fullmatch(r"AU\d+_(phase|intensity)", name)
        if key(column) in traces.BOOKKEEPING or re.fullmatch(r"unnamed_\d+", key(column)) or is_label:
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


def _tables(
    sheet: Sheet, tool: tools.Tool, name: str, fps: float | None, face: int | None, holds_labels: bool
) -> Iterator[Table]:
    """Each person in one input, over all its frames."""
    columns = _plain_features(sheet, holds_labels) if tool is tools.PLAIN else traces.traces(tool, sheet)
    traced = len(columns)
    columns |= {} if tool is tools.PLAIN else traces.angles(sheet)
    values = np.column_stack(list(columns.values()))
    line, seen = timing.timeline(sheet, tool, faces.ids(sheet), fps, holds_labels), np.isfinite(values).all(1)
    for number, rows in faces.people(sheet, line, seen, face).items():
        features = np.full((len(line.frame), len(columns)), np.nan)
        features[line.slot[rows]] = values[rows]
        own = name if number is None else f"{name}.face{number}"
        recording = Recording.of(features, name=own, time=line.time, frame=line.frame, columns=list(columns))
        if tool.smear:
            failed = np.isin(np.arange(len(recording)), line.slot[~seen]) & ~recording.face
            near = np.convolve(failed, np.ones(2 * tool.smear + 1))[tool.smear : -tool.smear] > 0
            recording = recording.replace(evidence=recording.face & ~near)
        from_one = tool.first_frame is None and line.first == 1
        thresholds = traces.thresholds(tool, recording.features[:, :traced])
        yield Table(recording, tool.name, from_one, number is not None, *thresholds)


def _inputs(path: Path, *version: int) -> tuple[dict[str, Sheet], tools.Tool]:
    sheet, tool = traces.read_tool(path, lambda tool, c: tool is tools.PLAIN or bool(tool.trace(c) or tools.angle(c)))
    return faces.inputs(sheet), tool


_last_inputs = functools.lru_cache(1)(_inputs)  # a study asks for one file's inputs one after another


def read_tables(
    path: PathLike,
    fps: float | None = None,
    face: int | Literal["all"] | None = None,
    holds_labels: bool = False,
    input: str | None = None,
) -> list[Table]:
    """Every recording in a table: one for each input and each face.

    Args:
        path: A plain table, or the output of one of `tools.TOOLS`.
        fps: The frame rate, where the table has no sound times.
        face: Read only this face.
        holds_labels: The file is also the labels file, so its label columns are not features.
        input: Read only the input of this name.
    """
    path, chosen = existing(path), None if face == "all" else face
    inputs, tool = _last_inputs(path, path.stat().st_ino, path.stat().st_ctime_ns) if input else _inputs(path)
    if input and "" not in inputs:
        if input not in inputs:
            raise InputError(f"{path} has no input {input!r}. It has {', '.join(list(inputs)[:8])}.")
        inputs = {input: inputs[input]}
    found = [
        table
        for name, rows in inputs.items()
        for table in _tables(traces.camera_rows(tool, rows), tool, name or stem(path), fps, chosen, holds_labels)
    ]
    if face is None and any(table.among_faces for table in found):
        warnings.warn(f"{path} holds several faces; each is read apart. Choose one with --face.", stacklevel=2)
    return found
