"""Which rows of a table are one face in one input, and their frame numbers and times."""

import re
import warnings
from pathlib import PureWindowsPath

import numpy as np
from scipy.optimize import linear_sum_assignment

from jaxau.data import InputError, frame_rate
from jaxau.io.sheet import Sheet, key
from jaxau.io.tools import Tool, stated_rate

FRAME = ("frame", "frame_idx", "frame_number", "frame_index", "frame_no")
TIME = ("time", "timestamp", "time_s", "time_sec", "time_seconds", "timestamp_s", "video_time")
MILLISECONDS = ("frame_time_in_ms", "time_ms", "timestamp_ms")
INPUT = ("input", "clip", "recording", "video", "file", "filename")
FACE = ("face_id", "face")
BOX = ("facerectx", "facerecty", "facerectwidth")
BOOKKEEPING = frozenset((*FRAME, *TIME, *MILLISECONDS, *INPUT, *FACE, "success"))
SLOWEST, FASTEST = 0.25, 500  # frames a second; outside these, times are milliseconds or made up


def frame_numbers(sheet: Sheet, tool: Tool) -> tuple[np.ndarray, int]:
    """Frames counted from 0, and the number that the file counts from."""
    column = sheet.find(*FRAME)
    if column is None:
        return np.arange(len(sheet)), 0
    frame = sheet.whole(column)
    sheet.check(np.diff(frame, prepend=-1) == 0, column, "comes twice. Keep one row a frame, or add a face_id column.")
    first = int(frame[0] == 1) if tool.first_frame is None else min(tool.first_frame, frame[0])
    return frame - first, first


def interpolate_times(wanted: np.ndarray, frame: np.ndarray, time: np.ndarray) -> np.ndarray:
    """Times of the `wanted` frames from two or more known ones, at their mean rate beyond the ends."""
    step = (time[-1] - time[0]) / (frame[-1] - frame[0])
    return np.interp(wanted, frame, time - step * frame) + step * wanted


def _written_times(sheet: Sheet, frame: np.ndarray) -> tuple[np.ndarray | None, str]:
    column = sheet.find(*TIME, *MILLISECONDS)
    if column is None:
        return None, ""
    time = sheet.seconds(column)
    known = np.isfinite(time)
    if not known.any():
        return None, column
    if key(column) in MILLISECONDS and known.sum() > 1:
        # No camera takes over 1,000 frames a second, so smaller steps are seconds despite the name.
        time = time / (1000 if np.median(np.diff(time[known]) / np.diff(frame[known])) >= 1 else 1)
    if known.sum() > 1 and not known.all():
        time = np.where(known, time, np.maximum(interpolate_times(frame, frame[known], time[known]), 0))
    return time, column


def times(sheet: Sheet, frame: np.ndarray, fps: float | None) -> np.ndarray | None:
    """Seconds: the table's own if sound, else from `fps` or the rate that the file states."""
    time, column = _written_times(sheet, frame)
    rate = fps or stated_rate(sheet)
    if time is None:
        return None if rate is None else frame / rate
    stalls = ~(np.diff(time, prepend=-np.inf) > 0)
    own = None if stalls.any() else frame_rate(time)
    if not stalls.any() and (own is None or SLOWEST <= own * np.median(np.diff(frame)) <= FASTEST):
        if fps and own and abs(own * np.median(np.diff(frame)) / fps - 1) > 0.05:
            warnings.warn(f"{sheet.path}: its own times are used, not {fps:g} frames a second.", stacklevel=2)
        return time
    if rate is None:
        sheet.check(stalls, column, "is not later than the row before. Correct the times, or give --fps.")
        raise InputError(
            f"{sheet.path}: column {column} gives {own:.4g} frames a second, so it cannot be seconds. Give --fps."
        )
    return frame / rate + (time[0] if key(column) == "video_time" else 0)


def _follow_boxes(sheet: Sheet, frame: np.ndarray) -> np.ndarray:
    """Number the faces of a table with no face ids, by nearness to where each was last seen."""
    box = np.column_stack([sheet.numbers(sheet.require(name)) for name in BOX])
    face, last = np.zeros(len(sheet), int), np.zeros((0, 3))
    order = np.lexsort((box[:, 0], frame))
    for rows in np.split(order, np.flatnonzero(np.diff(frame[order])) + 1):
        rows = rows[np.isfinite(box[rows]).all(1)]
        distance = np.linalg.norm(box[rows, None, :2] - last[None, :, :2], axis=2) / last[None, :, 2]
        matched = {i: j for i, j in zip(*linear_sum_assignment(distance)) if distance[i, j] < 1}
        for i, row in enumerate(rows):
            face[row] = matched.get(i, len(last))
            last = np.vstack([last[: face[row]], box[row], last[face[row] + 1 :]])
    return face


def _in_frame_order(sheet: Sheet) -> Sheet:
    column = sheet.find(*FRAME)
    return sheet if column is None else sheet.rows(np.argsort(sheet.whole(column), kind="stable"))


def _inputs(sheet: Sheet) -> dict[str, Sheet]:
    column, numbered = sheet.find(*INPUT), sheet.find(*FRAME)
    names, index = np.unique(sheet.text(column).astype(str), return_inverse=True)
    if len(names) == 1 or (len(names) == len(sheet) and not (numbered and sheet.whole(numbered).max() == 0)):
        return {"": sheet}  # one input, or one image file for each frame
    stems = [re.sub(r"\.\w{2,4}$", "", PureWindowsPath(name).name) for name in names]
    if len(set(stems)) < len(stems) or "" in stems:
        stems = [key(name) or "unnamed" for name in names]
    if len(set(stems)) < len(stems):
        stems = [f"{stem}_{i}" for i, stem in enumerate(stems)]
    groups = np.split(np.argsort(index, kind="stable"), np.cumsum(np.bincount(index))[:-1])
    return {stem: sheet.rows(rows) for stem, rows in zip(stems, groups)}


def parts(sheet: Sheet, face: int | None) -> dict[tuple[str, int | None], Sheet]:
    """The rows of each input and face, in frame order. A part that is the only one has no name."""
    if not len(sheet):
        raise InputError(f"{sheet.path} has a header but no rows.")
    found: dict[tuple[str, int | None], Sheet] = {}
    for name, rows in _inputs(sheet).items():
        ids, numbered = rows.find(*FACE), rows.find(*FRAME)
        frame = rows.whole(numbered) if numbered else np.zeros(len(rows), int)
        slot = np.zeros(len(rows), int)
        if ids and (key(ids) == "face_id" or len(np.unique(frame)) < len(frame)):
            slot = np.nan_to_num(rows.numbers(ids)).astype(int)
        elif numbered and rows.find(BOX[0]) and len(np.unique(frame)) < len(frame):
            slot = _follow_boxes(rows, frame)
        slots = np.unique(slot).tolist()
        if face is not None and face not in slots:
            raise InputError(f"{sheet.path} has no face {face}. Its faces are {', '.join(map(str, slots))}.")
        for number in slots if face is None else [face]:
            several = face is None and len(slots) > 1
            found[name, number if several else None] = _in_frame_order(rows.rows(slot == number))
    return found
