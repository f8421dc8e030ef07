"""Intervals in tables with a header: one reader, and a few lines on how each tool names its columns."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from jaxau.data import PHASES, InputError
from jaxau.io.coding import boris
from jaxau.io.coding.edges import paired
from jaxau.io.intervals import Coding, Interval, Medium, Tier
from jaxau.io.sheet import MISSING, Sheet, key

CLIP = ("recording", "clip", "video", "media_file", "media_file_name", "file_path", "filename", "file", "observation")
SUBJECT = ("subject", "participant", "person", "signer")
_UNIT = r"(?:_?time)?(?:_(?:in_)?(s|secs?|seconds|sf|hmsf?|ss_msec|hh_mm_ss(?:_ms)?|ms|msec|milliseconds|frames?))?"
_BEHAVIOUR = ("au", "aus", "action_unit", "action_units", "facs", "behavior", "behaviour", "code", "score", "label")
_VALUES = re.compile(r"phase|intensity|grade|side|value|annotation|modifiers?(_\d+)?")
_TIMECODE = r"^(\d+:\d\d:\d\d):(\d\d)$"

Media = Mapping[str, tuple[Medium, ...]]


class Dialect(NamedTuple):
    """How a tool lays out intervals. Times are patterns for a column's `key`, to which a unit may be added."""

    start: str
    end: str = ""
    edge: tuple[str, ...] = ()  # with a row for each start and each stop, the column that says which
    needs: tuple[str, ...] = ()  # one of these columns marks the tool
    clip: tuple[str, ...] = CLIP
    media: Callable[[Sheet, np.ndarray, np.ndarray], Media] | None = None
    per_second: int = 1  # where a column names no unit


_BORIS = Dialect(
    "start", "stop", needs=("behavior_type", "status"), clip=("observation_id",), media=boris.exported_media
)
BORIS_AGGREGATED = _BORIS._replace(needs=("observation_id",))
BORIS_TABULAR = _BORIS._replace(start="time", end="", edge=_BORIS.needs)
OBSERVER = Dialect("time_relative", edge=("event_type",), needs=("event_type",), clip=("observation",))
DATAVYU = Dialect("onset", "offset", needs=("ordinal",), clip=(), per_second=1000)
SPREADSHEET = Dialect("start|begin|onset", "end|stop|offset")
DIALECTS = (OBSERVER, BORIS_AGGREGATED, BORIS_TABULAR, DATAVYU, SPREADSHEET)


class _Times(NamedTuple):
    values: np.ndarray
    unit: str


def _timed(sheet: Sheet, names: str) -> dict[str, str]:
    """The columns named like `names` with their units, the finest first."""
    found = {c: m[1] or "" for c in sheet.columns if names and (m := re.fullmatch(f"(?:{names}){_UNIT}", key(c)))}
    return dict(sorted(found.items(), key=lambda item: item[1] in ("hms", "frame", "frames")))


def read_times(sheet: Sheet, column: str, per_second: int = 1) -> _Times:
    """A column as seconds. Timecodes keep their frames as hundredths, until the recording shows their rate."""
    cells = sheet.cells[column].astype(str).str.strip()
    if cells.str.match(_TIMECODE).any():
        decimal = sheet.cells.assign(**{column: cells.str.replace(_TIMECODE, r"\1.\2", regex=True)})
        return _Times(Sheet(sheet.path, decimal, [], sheet.delimiter).seconds(column), "timecode")
    return _Times(sheet.seconds(column) / np.where(cells.str.contains(":"), 1, per_second), "seconds")


def _times(sheet: Sheet, names: str, dialect: Dialect) -> _Times | None:
    for column, unit in _timed(sheet, names).items():
        if unit.startswith("frame"):
            return _Times(sheet.numbers(column), "frames")
        return read_times(sheet, column, 1000 if unit.startswith(("ms", "mil")) else 1 if unit else dialect.per_second)
    return None


def _in_phases(whole: Interval, apex_start: float, apex_end: float) -> Iterable[Interval]:
    """An event as onset, apex and offset. Its grade is its peak's, so the ramps have none."""
    edges, cells = [whole.start, apex_start, apex_end, whole.end], whole.value.split("|")
    sides = [cell for cell in cells if key(cell) in ("left", "right", "both")]
    ramp = whole._replace(tier=re.sub(r"(?<=\d)[A-Ea-e](?=\s*(\+|$))", "", whole.tier))
    for phase, start, end in zip(PHASES[1:], edges, edges[1:]):
        part, more = (whole, cells) if phase == "apex" else (ramp, sides)
        if start != end:
            yield part._replace(start=start, end=end, value="|".join([phase, *more]))


def read_rows(sheet: Sheet, dialect: Dialect) -> Coding:
    """The intervals of a table. Either a column names each row's behaviour, or each behaviour has a column."""
    start, end = _times(sheet, dialect.start, dialect), _times(sheet, dialect.end, dialect)
    assert start is not None
    edge, in_frames = sheet.find(*dialect.edge), start.unit == "frames"
    status = [key(cell).removeprefix("state_") for cell in sheet.text(edge)]
    if end is None and "stop" not in status and (lasting := _times(sheet, "duration", dialect)):
        end, edge = start._replace(values=start.values + np.nan_to_num(lasting.values) - in_frames), None
    end = end or start
    if end.unit != start.unit:
        raise InputError(f"{sheet.path} gives starts in {start.unit} and ends in {end.unit}. Use one unit.")
    apex = [_times(sheet, names, dialect) for names in ("apex_start|apex", "apex_end|apex")]
    peaks = np.column_stack([np.full(len(sheet), np.nan) if times is None else times.values for times in apex])

    name, clip, subject = (
        sheet.find(*_BEHAVIOUR[:7], "tier", *_BEHAVIOUR[7:]),
        sheet.find(*dialect.clip),
        sheet.find(*SUBJECT),
    )
    described = [c for c in sheet.columns if _VALUES.fullmatch(key(c)) and not (apex[0] and key(c) == "phase")]
    if name and key(name) == "tier":
        described = [*filter(None, [sheet.find(*_BEHAVIOUR[7:])]), *described]
    timed = _timed(sheet, f"{dialect.start}|{dialect.end}|duration|apex(_start|_end)?")
    wide = [] if name else [c for c in sheet.columns if c not in (*timed, subject) and key(c) not in (*CLIP, "ordinal")]
    if not name and not wide:
        sheet.require("behaviour")
    values = [
        [cell for cell in row if cell.lower() not in MISSING] for row in zip(*map(sheet.text, [None, *described]))
    ]
    cells, (tiers, subjects, clips) = {c: sheet.text(c) for c in wide}, map(sheet.text, (name, subject, clip))

    clips = np.array([" ".join(cell.split()) for cell in clips], object)
    intervals = []
    for row, line in enumerate(sheet.cells.index):
        who = "" if key(subjects[row]) in ("no_focal_subject", "na") else subjects[row]
        span = (start.values[row], end.values[row] + in_frames)  # a last frame is part of its interval
        whole = Interval(tiers[row], *span, "|".join(values[row]), f"{sheet.path}, line {line}", who, clips[row])
        if wide:
            intervals += [whole._replace(tier=c, value=cells[c][row]) for c in wide if cells[c][row]]
        elif not whole.tier and not whole.value and not np.isnan(span).all() and not dialect.edge:
            sheet.fail(row, name or "", "is empty. Name the behaviour, or delete the row.")
        elif not np.isnan(peaks[row]).any():
            intervals += _in_phases(whole, peaks[row, 0], peaks[row, 1] + in_frames)
        else:
            intervals.append(whole)
    if edge:
        intervals = paired(zip(intervals, status))
    media = dialect.media(sheet, clips, start.values) if dialect.media else {}
    named = bool(name) and key(name or "") != "tier"
    return Coding(str(sheet.path), intervals, tuple(map(Tier, wide)), start.unit, named, media)


def dialect_of(sheet: Sheet) -> Dialect | None:
    """The first dialect whose columns the table has."""
    for dialect in DIALECTS:
        ends = sheet.find("behavior", "behaviour") if dialect.edge else _timed(sheet, f"{dialect.end}|duration")
        if _timed(sheet, dialect.start) and ends and (not dialect.needs or sheet.find(*dialect.needs)):
            return dialect
    return None
