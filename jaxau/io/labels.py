"""Labels files of every kind, and their fit to a recording's frames."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jaxau.data import PHASES, InputError, Recording, split_au
from jaxau.io import boris, elan, interval_sheets, intervals, timing
from jaxau.io.files import PathLike
from jaxau.io.intervals import GRADE_WORDS, PHASE_WORDS, Coding
from jaxau.io.sheet import MISSING, Sheet, key, read_sheet


class FrameLabels(NamedTuple):
    """Label columns at frames counted from 0. With `frame` None there is one row for each frame."""

    path: str
    frame: np.ndarray | None
    columns: Mapping[str, np.ndarray]
    surplus: int = 0  # frames past the recording's end that may be dropped


def _phases(sheet: Sheet, column: str) -> np.ndarray:
    words, index = np.unique(sheet.text(column).astype(str), return_inverse=True)
    values = np.array(
        [np.nan if w.lower() in MISSING and w.lower() != "none" else PHASE_WORDS.get(key(w), -1) for w in words], float
    )
    sheet.check(values[index] < 0, column, f"is not a phase. Write {', '.join(PHASES)}, or leave the cell empty.")
    return values[index]


def _intensities(sheet: Sheet, column: str) -> np.ndarray:
    values = sheet.numbers(column, GRADE_WORDS)
    sheet.check((values < 0) | (values > 5), column, "is not an intensity. Write 0-5 or A-E, or leave the cell empty.")
    return values


def _frame_labels(sheet: Sheet) -> FrameLabels:
    columns = {}
    for column in sheet.columns:
        au, task = split_au(column) or ("", "")
        if task in ("phase", "intensity"):
            if f"{au}_{task}" in columns:
                raise InputError(f"{sheet.path} has two columns for {au}_{task}. Remove one.")
            columns[f"{au}_{task}"] = (_phases if task == "phase" else _intensities)(sheet, column)
    if not columns:
        raise InputError(
            f"{sheet.path} has no labels. Name columns like AU12_phase or AU12_intensity, or give au, start and end."
        )
    numbered = sheet.find(*timing.FRAME)
    if numbered is None:
        return FrameLabels(str(sheet.path), None, columns)
    frame = sheet.whole(numbered)
    repeated = np.ones(len(frame), bool)
    repeated[np.unique(frame, return_index=True)[1]] = False
    sheet.check(repeated, numbered, "comes twice. Keep one row a frame.")
    return FrameLabels(str(sheet.path), frame, columns)


def read_labels(path: PathLike) -> FrameLabels | Coding:
    """Read frame labels, or coded intervals from ELAN, BORIS or a spreadsheet."""
    suffix = Path(path).suffix.lower()
    if suffix == ".eaf":
        return elan.read_eaf(path)
    if suffix == ".boris":
        return boris.read_project(path)
    if suffix == ".opf":
        raise InputError(f"{path}: Datavyu files are not read. Export a sheet with au, start_ms and end_ms.")
    sheet = read_sheet(path, text=True, headerless=interval_sheets.is_headerless)
    if sheet.columns[:1] == ["0"]:
        return interval_sheets.read_elan_text(sheet)
    coding = interval_sheets.read_interval_sheet(sheet)
    if coding is not None:
        return coding
    return boris.read_edges(sheet) if sheet.find("behavior") else _frame_labels(sheet)


def label_columns(
    labels: FrameLabels | Coding, recording: Recording, counts_from_one: bool = False
) -> dict[str, np.ndarray]:
    """The columns that a file itself codes, for each frame of `recording`, whose own file may count frames from 1."""
    columns = columns_with_defaults(labels, recording, counts_from_one)
    return {name: values for name, values in columns.items() if not name.startswith(intervals.EVERY_AU)}


def columns_with_defaults(
    labels: FrameLabels | Coding, recording: Recording, counts_from_one: bool, sharing: Sequence[tuple[str, str]] = ()
) -> dict[str, np.ndarray]:
    """As `label_columns`, with the `EVERY_AU` columns that say where all else is neutral."""
    if isinstance(labels, Coding):
        return intervals.frame_labels(labels, recording, sharing)
    last, frame = recording.frame[-1], labels.frame
    if frame is None:
        count = len(next(iter(labels.columns.values())))
        if count != len(recording):
            raise InputError(
                f"{labels.path} has {count} rows for the {len(recording)} frames of {recording.name}. "
                "Add a frame column."
            )
        return dict(labels.columns)
    if len(frame) and not labels.surplus:
        if frame.min() >= 1 and frame.max() == last + 1 and (counts_from_one or frame.min() == 1):
            frame = frame - 1
        elif counts_from_one and frame.min() >= 1 and frame.max() <= last:
            raise InputError(
                f"{recording.name} counts its frames from 1, and {labels.path} could count from 0 or 1. "
                "Give the labels a row for every frame, empty where not coded."
            )
    if len(frame) and frame.max() > last + max(labels.surplus, int(np.diff(recording.frame).max(initial=1)) - 1):
        raise InputError(
            f"{labels.path} has labels up to frame {frame.max()}, but {recording.name} ends at frame {last}. "
            "Check that the labels are this recording's and count from 0."
        )
    _, rows, places = np.intersect1d(frame, recording.frame, return_indices=True)
    columns = {column: np.full(len(recording), np.nan) for column in labels.columns}
    for column, values in labels.columns.items():
        columns[column][places] = values[rows]
    return columns
