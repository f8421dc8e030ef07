"""Labels with a row for each frame, and their fit to a recording."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from jaxau import behaviours
from jaxau.data import ACTIVE, LABELS, PHASES, InputError, Recording
from jaxau.io import timing
from jaxau.io.coding.drafts import WHOLE
from jaxau.io.coding.words import GRADE_WORDS, PHASE_WORDS, SIDE_WORDS, UNSEEN, Words, naming
from jaxau.io.sheet import MISSING, Sheet, key

_PHASE_WORDS = PHASE_WORDS | {"active": ACTIVE}
_UNLIKELY = 0.05  # a phase that the model gave less than this was put there by a coder


class FrameLabels(NamedTuple):
    """Label columns at frames counted from 0. With `frame` None there is one row for each frame."""

    path: str
    frame: np.ndarray | None
    columns: Mapping[str, np.ndarray]
    surplus: int = 0  # frames past the recording's end that may be dropped
    time: np.ndarray | None = None
    clip: np.ndarray | None = None  # of each row, where the file has several
    subject: np.ndarray | None = None
    uncorrected: frozenset[str] = frozenset()

    def rows(self, which: np.ndarray) -> "FrameLabels":
        """Some of the rows."""
        arrays = {name: getattr(self, name) for name in ("frame", "time", "clip", "subject")}
        kept = {name: values[which] for name, values in arrays.items() if values is not None}
        return self._replace(columns={name: values[which] for name, values in self.columns.items()}, **kept)


def _values(sheet: Sheet, column: str, field: str) -> tuple[np.ndarray, np.ndarray, str]:
    """A column's labels, the cells that are none, and what is wrong with those."""
    if field in ("phase", "side"):
        known = _PHASE_WORDS if field == "phase" else SIDE_WORDS
        words, index = np.unique(sheet.text(column).astype(str), return_inverse=True)
        empty = [key(w) in UNSEEN or (w.lower() in MISSING and (w.lower(), field) != ("none", "phase")) for w in words]
        values = np.where(empty, np.nan, [known.get(key(word), -1.0) for word in words])[index]
        choice = ", ".join(LABELS if field == "phase" else behaviours.SIDES)
        return values, values < 0, f"is not a {field}. Write {choice}, or leave the cell empty."
    values, text = (array.copy() for array in sheet.parse(column))
    values[text] = [np.nan if key(c) in UNSEEN else GRADE_WORDS.get(key(c), -1) for c in sheet.text(column)[text]]
    return values, (values < 0) | (values > 5), "is not an intensity. Write 0-5 or A-E, or leave the cell empty."


def _as_predicted(sheet: Sheet, columns: Mapping[str, np.ndarray]) -> frozenset[str]:
    """The columns of a frames file that show no coder's hand: no phase goes against the probabilities beside it."""
    judged = {}
    for name in (column.removesuffix("_phase") for column in columns if column.endswith("_phase")):
        phase, listed = columns[f"{name}_phase"], [f"{name}_p_{word}" for word in PHASES]
        if listed[0] in sheet.columns:
            odds = [sheet.numbers(c) if c in sheet.columns else np.ones(len(sheet)) for c in listed]
            judged[name] = not (np.select([phase == i for i in range(5)], [*odds, 1 - odds[0]], 1) < _UNLIKELY).any()
    same = {column for column in columns if judged.get(column.rpartition("_")[0])}
    return frozenset({*columns, WHOLE} if judged and all(judged.values()) else same)


def label_fields(sheet: Sheet) -> dict[str, tuple[str, str]]:
    """The behaviour and field of each column that is named as labels. Sides count only beside a phase or intensity."""
    parts = {column: found for column in sheet.columns if (found := behaviours.split_column(column))}
    coded = {name for name, field in parts.values() if field in ("phase", "intensity")}
    return {column: found for column, found in parts.items() if found[0] in coded}


def _varying(sheet: Sheet, *names: str) -> np.ndarray | None:
    cells = sheet.text(sheet.find(*names))
    return cells if 1 < len(set(cells)) < len(cells) else None


def read_frame_labels(sheet: Sheet, clip: tuple[str, ...], subject: tuple[str, ...]) -> FrameLabels:
    """Columns like AU12_phase or laugh_intensity. `clip` and `subject` name columns that may say whose a row is."""
    columns: dict[str, np.ndarray] = {}
    for column, (name, field) in label_fields(sheet).items():
        values, wrong, problem = _values(sheet, column, field)
        if behaviours.au_number(name) is None and 2 * wrong.sum() > np.isfinite(values).sum():
            continue  # something else, such as trial_phase or light_intensity
        sheet.check(wrong, column, problem)
        if columns.setdefault(f"{name}_{field}", values) is not values:
            raise InputError(f"{sheet.path} has two columns for {name}_{field}. Remove one.")
    if not columns:
        raise InputError(
            f"{sheet.path} has no labels. Name columns like AU12_phase or laugh_intensity, "
            "or give behaviour, start and end."
        )
    numbered, timed, faces = sheet.find(*timing.FRAME), sheet.find("time"), _varying(sheet, "face_id")
    labels = FrameLabels(
        str(sheet.path),
        sheet.whole(numbered) if numbered else None,
        columns,
        time=sheet.parse(timed)[0] if timed else None,
        clip=_varying(sheet, "input", *clip),
        subject=_varying(sheet, *subject) if faces is None else "face" + faces,
        uncorrected=_as_predicted(sheet, columns),
    )
    if numbered:
        keys = (sheet.text(None) if part is None else part for part in (labels.frame, labels.clip, labels.subject))
        first = {row: number for number, row in reversed(list(enumerate(zip(*keys))))}
        sheet.check(
            ~np.isin(np.arange(len(sheet)), list(first.values())), numbered, "comes twice. Keep one row a frame."
        )
    return labels


def translated(labels: FrameLabels, words: Words) -> FrameLabels:
    """The labels in the user's words, with a column for one side, such as AU12L_phase, also giving its AU's."""
    columns: dict[str, np.ndarray] = {}
    for column, values in labels.columns.items():
        name, _, field = column.rpartition("_")
        meaning = words.get(name, name)
        for new in [name] if meaning == name else [found for found, _ in naming(meaning or "")[0]]:
            if columns.setdefault(f"{new}_{field}", values) is not values:
                raise InputError(f"{labels.path} has two columns that both mean {new}_{field}. Remove one.")
    for column, values in list(columns.items()):
        name, _, field = column.rpartition("_")
        whole, side = behaviours.split_side(name)
        if side is not None and f"{whole}_{field}" not in labels.columns:
            other = columns.get(f"{whole}_{field}", values * 0)
            first = values >= other if field == "intensity" else (values == 2) | (other == 0)
            columns[f"{whole}_{field}"] = np.where(first, values, other)
            sides = np.select([(values > 0) & (other > 0), values > 0], [behaviours.BOTH, side], np.nan)
            columns[f"{whole}_side"] = np.where(values > 0, sides, columns.get(f"{whole}_side", np.nan))
    return labels._replace(columns=columns)


def _counted_from(labels: FrameLabels, frame: np.ndarray, recording: Recording, from_one: bool, excerpt: bool) -> int:
    """Whether the labels count frames from 0 or 1. Their times show it, or else their covering every frame."""
    if not len(frame) or labels.surplus or frame.min() == 0:
        return 0
    for first in (0, 1) if labels.time is not None and recording.time is not None else ():
        _, rows, places = np.intersect1d(frame - first, recording.frame, return_indices=True)
        if len(rows) and np.abs(labels.time[rows] - recording.time[places]).max() < 0.001:  # type: ignore[index]
            return first
    last = recording.frame[-1]
    if (frame.max() == last + 1 and not excerpt and (from_one or frame.min() == 1)) or (
        excerpt and from_one and frame.min() == 1
    ):
        return 1
    if (from_one and (excerpt or frame.max() <= last)) or (excerpt and frame.min() == 1):
        raise InputError(
            f"The frames in {labels.path} could count from 0 or 1 for {recording.name}. "
            "Give the labels a row for every frame, empty where not coded, and count from 0."
        )
    return 0


def fitted(labels: FrameLabels, recording: Recording, from_one: bool, excerpt: bool) -> dict[str, np.ndarray]:
    """The columns at each frame of `recording`, whose own file may count `from_one`, and may run on beyond it."""
    frame = labels.frame
    if frame is None:
        count = len(next(iter(labels.columns.values()), recording.frame))
        if count == len(recording):
            return dict(labels.columns)
        if not excerpt or count <= recording.frame[-1]:
            raise InputError(
                f"{labels.path} has {count} rows for the {len(recording)} frames of {recording.name}. "
                "Add a frame column."
            )
        frame = np.arange(count)
    frame, last = frame - _counted_from(labels, frame, recording, from_one, excerpt), recording.frame[-1]
    allowed = max(labels.surplus, int(np.diff(recording.frame).max(initial=1)) - 1)
    if len(frame) and not excerpt and frame.max() > last + allowed:
        raise InputError(
            f"{labels.path} has labels up to frame {frame.max()}, but {recording.name} ends at frame {last}. "
            "Check that the labels are this recording's and count from 0."
        )
    _, rows, places = np.intersect1d(frame, recording.frame, return_indices=True)
    columns = {column: np.full(len(recording), np.nan) for column in labels.columns}
    for column, values in labels.columns.items():
        columns[column][places] = values[rows]
    return columns
