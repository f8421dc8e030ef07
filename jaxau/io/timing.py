"""The frames of one input in a table: their numbers, their times, and those that have no row."""

import re
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxau.data import InputError, frame_rate
from jaxau.io.sheet import Sheet, key
from jaxau.io.tools import PLAIN, Tool

FRAME = ("frame", "frame_idx", "frame_number", "frame_index", "frame_no")
TIME = ("time", "timestamp", "time_s", "time_sec", "time_seconds", "timestamp_s", "video_time", "timecode")
MILLISECONDS = ("frame_time_in_ms", "time_ms", "timestamp_ms")
SLOWEST, FASTEST = 0.25, 500  # frames a second; outside these, times are milliseconds or made up
MOST_FRAMES = 20_000_000

_HOUR, _DAY = 3600, 86400
_SHORTEST_HOLE = 0.25  # seconds; a shorter wait between rows may be a clock's jitter


class Timeline(NamedTuple):
    """Frames counted from 0, their seconds if known, and the place of each row among them."""

    frame: np.ndarray
    time: np.ndarray | None
    slot: np.ndarray
    first: int  # the number that the file counts from


def numbered(sheet: Sheet, tool: Tool, ids: np.ndarray | None) -> Timeline:
    """The frames that have rows, without times. With no frame column, rows count, and faces share them."""
    column, timed = sheet.find(*FRAME), sheet.find(*TIME, *MILLISECONDS)
    if column is not None:
        frame, slot = np.unique(sheet.whole(column), return_inverse=True)
        first = int(frame[0] == 1) if tool.first_frame is None else min(tool.first_frame, frame[0])
        return Timeline(frame - first, None, slot, first)
    if ids is None or not np.ptp(ids):
        slot = np.arange(len(sheet))
    elif timed is None:
        slot = pd.Series(ids).groupby(ids).cumcount().to_numpy()
    else:
        slot = np.unique(sheet.seconds(timed), return_inverse=True)[1]
    return Timeline(np.arange(slot.max() + 1), None, slot, 0)


def _interpolate(wanted: np.ndarray, frame: np.ndarray, time: np.ndarray) -> np.ndarray:
    """Times of the `wanted` frames from two or more known ones, at their mean rate beyond the ends."""
    inside = wanted.clip(frame[0], frame[-1])
    return np.interp(inside, frame, time) + (wanted - inside) * (time[-1] - time[0]) / (frame[-1] - frame[0])


def _elapsed(time: np.ndarray, frame: np.ndarray, column: str, is_text: bool, tool: Tool) -> np.ndarray:
    """Written times as seconds into the recording. Those of a wall clock count from the first row."""
    if is_text:  # a clock starts again at midnight, and a spreadsheet's mm:ss on the hour
        fall = -np.diff(time, prepend=time[0])
        time = time + np.cumsum(_DAY * (fall > _DAY - _HOUR) + _HOUR * ((fall > _HOUR - 60) & (fall <= _HOUR)))
    step, unit = np.median(np.diff(time) / np.diff(frame)) if len(time) > 1 else 0, 1
    if time[0] > 1e11:  # since 1970, which was some 1e9 seconds ago
        unit = 1000 ** round(np.log10(time[0] / 1e9) / 3)
    elif key(column) in MILLISECONDS and step >= 1:
        unit = 1000  # no camera takes over 1,000 frames a second, so smaller steps are seconds despite the name
    late = time[0] / unit >= (_HOUR if is_text and key(column) != "video_time" else _DAY)
    is_excerpt = abs(frame[0] * step - time[0]) < 0.1 * time[0]
    return ((time - time[0]) / unit).round(6) if tool.timecode or (late and not is_excerpt) else time / unit


def _written(sheet: Sheet, frame: np.ndarray, tool: Tool, fps: float | None) -> tuple[np.ndarray | None, str]:
    column = sheet.find(*TIME, *MILLISECONDS)
    if column is None:
        return None, ""
    time = sheet.seconds(column, tool.timecode or fps).copy()
    known = np.isfinite(time)
    if not known.any():
        return None, column
    is_text = ":" in str(sheet.cells[column].iloc[known.argmax()])
    time[known] = _elapsed(time[known], frame[known], column, is_text, tool)
    if known.sum() > 1 and not known.all():
        time = _interpolate(frame, frame[known], time[known])
    return time, column


def _stated_rate(sheet: Sheet) -> float | None:
    """The frame rate in a preamble, such as FaceReader's."""
    for row in sheet.preamble:
        if len(row) > 1 and key(row[0]) == "frame_rate" and re.fullmatch(r"[1-9]\d*([.,]\d+)?", row[1]):
            return float(row[1].replace(",", "."))
    return None


def _counted(rounded: np.ndarray, rate: float) -> np.ndarray:
    """Frames of rows that have only rounded times, which still show long holes and a stride."""
    steps = np.diff(rounded)
    if not (steps >= 0).all() or not steps.any():
        return np.arange(len(rounded))
    holes = steps > 2.5 * np.median(steps[steps > 0])
    stride = max(round(steps[~holes].mean() * rate), 1)
    return np.append(0, np.cumsum(np.where(holes, np.maximum(np.round(steps * rate), 1), stride)))


def _times(sheet: Sheet, frame: np.ndarray, tool: Tool, fps: float | None) -> np.ndarray | None:
    """Seconds of rows, one a frame: the table's own if sound, else from `fps` or the rate that the file states."""
    time, column = _written(sheet, frame, tool, fps)
    rate = fps or _stated_rate(sheet)
    if time is None:
        return None if rate is None else frame / rate
    stalls = ~(np.diff(time, prepend=-np.inf) > 0)
    own = None if stalls.any() else frame_rate(time)
    own = own and own * float(np.median(np.diff(frame)))
    if not stalls.any() and (own is None or SLOWEST <= own <= FASTEST):
        if fps and own and abs(own / fps - 1) > 0.05:
            warnings.warn(f"{sheet.path}: its own times are used, not {fps:g} frames a second.", stacklevel=2)
        return time
    if rate is None:
        sheet.check(stalls, column, "is not later than the row before. Correct the times, or give --fps.")
        raise InputError(
            f"{sheet.path}: column {column} gives {own:.4g} frames a second, so it cannot be seconds. Give --fps."
        )
    if key(column) == "video_time":
        return time[0] + (frame if sheet.find(*FRAME) else _counted(time, rate)) / rate
    return frame / rate


def _absent_by_time(time: np.ndarray, tool: Tool) -> np.ndarray:
    """How many frames are missing after each row but the last, in a table with no frame numbers."""
    seconds = np.diff(time)
    steps = seconds * (frame_rate(time) or 1)
    steady = np.quantile(np.abs(steps - np.round(steps).clip(1)), 0.8) < 0.15
    holes = (steps > (1.6 if steady else 4)) & ((seconds > _SHORTEST_HOLE) | (steady and tool is not PLAIN))
    return np.where(holes, np.round(steps) - 1, 0)


def timeline(sheet: Sheet, tool: Tool, ids: np.ndarray | None, fps: float | None, by_row: bool = False) -> Timeline:
    """Every frame from the first row's to the last's, at the table's own stride, with times.

    With `by_row`, a table with no frame numbers gains no frames, as its rows are matched with labels.
    """
    frame, _, slot, first = numbered(sheet, tool, ids)
    time = _times(sheet.rows(np.unique(slot, return_index=True)[1]), frame, tool, fps)
    has_numbers, stride, absent = bool(sheet.find(*FRAME)), 1, np.zeros(len(frame) - 1)
    if len(frame) > 1 and has_numbers:
        stride = 1 if tool.drops_failures else int(np.quantile(np.diff(frame), 0.1, method="lower"))
        absent = np.maximum(np.floor(np.diff(frame) / stride + 0.25) - 1, 0)
    elif len(frame) > 1 and time is not None and not by_row:
        absent = _absent_by_time(time, tool)
    before = frame[0] if tool.drops_failures and (len(frame) > 1 or time is None) else 0
    if (before + absent.sum()) * max(len(sheet.columns) / 32, 1) > MOST_FRAMES:
        column = sheet.require(*FRAME, *TIME, *MILLISECONDS)
        row = int(np.argmax(slot == (0 if before > absent.sum() else absent.argmax() + 1)))
        sheet.fail(row, column, "leaves a gap over the limit of frames. Correct it, or split the table.")
    place = before + np.append(0, np.cumsum(absent + 1)).astype(int)
    every = np.arange(place[-1] + 1)
    if len(every) == len(frame):
        return Timeline(frame, time, slot, first)
    filled = np.rint(np.interp(every, place, frame)).astype(int) if has_numbers and stride > 1 else every
    filled = filled + (frame[0] - before if stride == 1 else 0)
    time = None if time is None else _interpolate(filled, filled[place], time)
    return Timeline(filled, time, place[slot], first)
