"""ELAN's text exports: a row for each annotation with no header, or a column for each tier, in any language."""

import itertools
import math
import re
from collections.abc import Iterable, Sequence

import numpy as np

from jaxau.behaviours import split_column
from jaxau.data import InputError
from jaxau.io.coding.sheets import read_times
from jaxau.io.intervals import Coding, Interval, Medium, Tier
from jaxau.io.sheet import Sheet

_TIME = re.compile(r"\d[\d:;.,]*(E\+\d+)?")
_TIME_COLUMN = re.compile(r"(.+?) +- +(hh:mm:ss\S*|ss\.msec|msec|ms|(?:SMPTE|PAL|NTSC).*)", re.IGNORECASE)
_MEDIUM = re.compile(r'"*#(.*) -- offset: (-?\d+)')
_SOUND = (".wav", ".mp3", ".m4a", ".aif", ".aiff", ".flac")
_BASES = (25, 30, 50)  # PAL, NTSC and PAL at 50 frames a second


def is_headerless(cells: list[str]) -> bool:
    """Whether the best guess at a header is an annotation, or a lone line above them such as a medium's."""
    filled = [cell for cell in cells if cell]
    if len(filled) == 1 or _MEDIUM.match(cells[0]):
        return split_column(filled[0]) is None
    return len(cells) > 2 and sum(bool(_TIME.fullmatch(cell)) for cell in cells[1:]) >= 2


def _media(lines: Iterable[str], first: float) -> tuple[Medium, ...]:
    """The media listed above the table, of which the first is the master.

    An option adds the master's offset to every time, and leaves no trace. Only a time below it rules that out.
    """
    media = [Medium(m[1], -int(m[2]) / 1000) for line in lines if (m := _MEDIUM.match(line))]
    if media and 0 < -media[0].start <= first:
        media = [medium._replace(start=math.nan) for medium in media]
    return tuple([medium for medium in media if not medium.name.lower().endswith(_SOUND)] or media)


def _base(times: Sequence[np.ndarray], header: str) -> int | None:
    """What timecodes count their frames to: as the header says, or as begin and duration add up to the end."""
    if stated := re.search(r"(?i)pal.*50|pal|ntsc", header):
        return 50 if "50" in stated[0] else 30 if stated[0].lower() == "ntsc" else 25
    parts = [np.divmod(np.rint(column * 100), 100) for column in times]
    fitting = []
    for base in _BASES if len(parts) == 3 else ():
        begin, end, duration = (second * base + frame for second, frame in parts)
        if max(frame.max() for _, frame in parts) < base and (np.abs(begin + duration - end) <= 3).all():
            fitting.append(base)
    return fitting[0] if len(fitting) == 1 else None


def _span(sheet: Sheet, columns: Sequence[str], per_second: int) -> tuple[np.ndarray, np.ndarray, str]:
    """Starts, ends and their unit, from two or three of begin, end and duration in one format."""
    if len(columns) < 2:
        raise InputError(f"{sheet.path} has no end times. Export it again with begin and end.")
    found = [read_times(sheet, column, per_second) for column in columns[:3]]
    times, unit = [values for values, _ in found], found[0].unit
    if unit == "timecode" and (base := _base(times, columns[0])):
        times, unit = [np.floor(t + 1e-6) + np.rint(t * 100) % 100 / base for t in times], "seconds"
    if len(times) == 2 and len(sheet) and unit == "seconds":
        falls = np.mean(times[1] < times[0]) > 0.5
        if re.match(r"(?i)du|dauer", columns[1]) or (falls and columns[1].isdecimal()):
            return times[0], times[0] + times[1], unit
    return times[0], times[1], unit


def _mostly(cells: np.ndarray, pattern: re.Pattern[str]) -> bool:
    return 2 * sum(bool(pattern.fullmatch(cell)) for cell in cells) > len(cells)


def _files(sheet: Sheet, columns: Sequence[str]) -> list[str]:
    """The columns that name each row's file, in an export of several. The path comes last."""
    return [c for c in columns if _mostly(sheet.text(c), re.compile(r"(?is).*\.eaf"))]


def _coding(sheet: Sheet, intervals: list[Interval], tiers: Iterable[str], unit: str, lines: Iterable[str]) -> Coding:
    media = _media(lines, min((interval.start for interval in intervals), default=0))
    clips = {interval.clip for interval in intervals}
    if media and len(clips) > 1:
        media = (Medium("a video", math.nan),) if any(medium.start for medium in media) else ()
    return Coding(
        str(sheet.path), intervals, tuple(map(Tier, tiers)), unit, media=dict.fromkeys(clips, media) if media else {}
    )


def _format(cells: Iterable[str]) -> str:
    """A column's format: how many colons it has, or else whether it has decimals."""
    cells = [cell for cell in cells if _TIME.fullmatch(cell)]
    return ":" * max(len(re.findall("[:;]", cell)) for cell in cells) or "." * any(
        map(re.compile(r"[.,]\d*$").search, cells)
    )


def _time_columns(sheet: Sheet, columns: Sequence[str]) -> tuple[list[str], int]:
    """Begin, end and any duration in their first format, and the position after the last time.

    Each comes in the same formats, one after another. A participant before them, or a value after, may be a number.
    """
    timed = [_mostly(sheet.text(column), _TIME) for column in columns]
    formats = [_format(sheet.text(column)) if is_time else None for column, is_time in zip(columns, timed)]
    readings = []
    for count, at in itertools.product((3, 2), (2, 1)):
        step = next((i for i in range(1, 5) if formats[at + i : at + i + 1] == formats[at : at + 1]), 0)
        run = formats[at : at + count * step]
        if run and None not in run and run == run[:step] * count:
            chosen = list(columns[at : at + count * step : step])
            times = [read_times(sheet, column) for column in chosen]
            begin, end, *duration = (found.values for found in times)
            adds_up = (
                not duration
                or times[0].unit == "timecode"
                or np.mean(np.abs(begin + duration[0] - end) <= 0.01 + (not run[0])) >= 0.5
            )
            readings += [((count, np.mean(end >= begin) >= 0.5, step), chosen, at + len(run))] * bool(adds_up)
    if not readings:
        raise InputError(f"{sheet.path} has no labels: no header, and no begin and end times as ELAN exports them.")
    return max(readings, key=lambda reading: reading[0])[1:]


def read_rows(sheet: Sheet) -> Coding:
    """Tier, participant, times, value and file."""
    first = sheet.text("0")
    filled = np.sum([sheet.text(column) != "" for column in sheet.columns], axis=0)
    above = (filled < 2) | np.array([bool(_MEDIUM.match(cell)) for cell in first], bool)
    sheet = sheet.rows(~above)
    files = _files(sheet, sheet.columns[3:])
    columns = [column for column in sheet.columns if column not in files]
    timed, after = _time_columns(sheet, columns)
    start, end, unit = _span(sheet, timed, 1 if _format(sheet.text(timed[0])) else 1000)
    cells = ("0", [*columns, None][after], None if "1" in timed else "1", files[-1] if files else None)
    intervals = [
        Interval(tier, a, b, value, f"{sheet.path}, line {line}", who, clip)
        for line, a, b, tier, value, who, clip in zip(sheet.cells.index, start, end, *map(sheet.text, cells))
    ]
    return _coding(sheet, intervals, (), unit, first[above])


def read_columns(sheet: Sheet) -> Coding | None:
    """A column for each tier; None for any other table. Times are known by the format after the dash."""
    timed = {c: m[2] for c in sheet.columns if (m := _TIME_COLUMN.fullmatch(c))}
    if len(timed) < 2 or sheet.find("tier"):
        return None
    style = next(iter(timed.values()))
    start, end, unit = _span(
        sheet, [c for c in timed if timed[c] == style], 1000 if style.lower().startswith("ms") else 1
    )
    files = _files(sheet, sheet.columns)
    tiers, clips = [c for c in sheet.columns if c not in (*timed, *files)], sheet.text(files[-1] if files else None)
    intervals = [
        Interval(tier, a, b, value, f"{sheet.path}, line {line}", clip=clip)
        for tier in tiers
        for line, a, b, value, clip in zip(sheet.cells.index, start, end, sheet.text(tier), clips)
        if value
    ]
    return _coding(sheet, intervals, tiers, unit, (",".join(row) for row in sheet.preamble))
