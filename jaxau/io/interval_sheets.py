"""Intervals in tables: typed spreadsheets, jaxau's events, ELAN's text export and BORIS's aggregated one."""

import re

import numpy as np

from jaxau.data import PHASES, InputError, split_au
from jaxau.io.boris import modifiers
from jaxau.io.facs import parse_facs
from jaxau.io.intervals import CODED, Coding, Interval
from jaxau.io.sheet import Sheet, key

_UNIT = r"(?:_time)?(?:_(s|sec|seconds|ss_msec|hh_mm_ss_ms|ms|msec|frame))?"
_SCORES = ("au", "aus", "action_unit", "action_units", "facs")
_TIER = (*_SCORES, "tier", "behavior", "behaviour", "code", "score", "label")
_VALUES = ("phase", "intensity", "grade", "value", "annotation")
_RECORDING = ("recording", "clip", "video", "media_file", "media_file_name", "filename", "file", "observation_id")
_TIME = re.compile(r"[\d:.,]+")


def _boundary(sheet: Sheet, names: str) -> tuple[np.ndarray, bool] | None:
    """The first column named like `names`, as seconds or frames, and whether it is frames."""
    for column in sheet.columns:
        if match := re.fullmatch(f"(?:{names}){_UNIT}", key(column)):
            return sheet.seconds(column) / (1000 if match[1] in ("ms", "msec") else 1), match[1] == "frame"
    return None


def is_headerless(cells: list[str]) -> bool:
    """Whether a row is one of ELAN's text export, which has a tier's name and then times."""
    return len(cells) > 3 and sum(bool(_TIME.fullmatch(cell)) for cell in cells[1:]) >= 2


def read_elan_text(sheet: Sheet) -> Coding:
    """Tier, participant, times and value, where begin and end may each come in several formats."""
    columns = sheet.columns
    timed = [c for c in columns[1:-1] if all(_TIME.fullmatch(cell) for cell in sheet.text(c))]
    if timed and timed[0] == "1" and not re.search("[:.]", sheet.text("1")[0]) and len(timed) in (4, 7, 10):
        timed = timed[1:]  # a participant with a number for a name
    style = [re.sub(r"\d", "", sheet.text(column)[0]) for column in timed]
    same = [column for column, shape in zip(timed, style) if shape == style[0]]
    if len(same) < 2:
        raise InputError(f"{sheet.path} has no header, and no begin and end times as ELAN exports. Add a header.")
    start, end = (sheet.seconds(column) / (1 if style[0] else 1000) for column in same[:2])
    after = columns[columns.index(timed[-1]) + 1]
    rows = zip(
        sheet.cells.index, sheet.text("0"), start, end, sheet.text(after), sheet.text(None if "1" in timed else "1")
    )
    intervals = [
        Interval(tier, a, b, value, f"{sheet.path}, line {line}", who) for line, tier, a, b, value, who in rows
    ]
    return Coding(str(sheet.path), intervals)


def read_interval_sheet(sheet: Sheet) -> Coding | None:
    """Rows with a start and an end, or None if the table has no such columns."""
    begin, finish = _boundary(sheet, "start|begin|onset"), _boundary(sheet, "end|stop|offset")
    if begin is None or finish is None:
        return None
    (start, in_frames), end = begin, finish[0] + finish[1]  # a last frame is part of its interval
    apex_start, apex_end = _boundary(sheet, "apex_start|apex"), _boundary(sheet, "apex_end|apex")
    tier = sheet.find(*_TIER)
    wide = [] if tier else [c for c in sheet.columns if split_au(c) or key(c) == CODED]
    if not tier and not wide:
        sheet.require("au")
    values = [sheet.text(c) for c in [*filter(None, map(sheet.find, _VALUES)), *modifiers(sheet)]]
    tiers, subjects, recordings = (
        sheet.text(c) for c in (tier, sheet.find("subject", "participant"), sheet.find(*_RECORDING))
    )
    cells = {column: sheet.text(column) for column in wide}
    intervals = []
    for row, line in enumerate(sheet.cells.index):
        value, place = " ".join(column[row] for column in values), f"{sheet.path}, line {line}"
        if np.isnan(start[row] + end[row]):
            raise InputError(f"{place}: the start or the end is missing. Fill it in.")
        whole = Interval(tiers[row], start[row], end[row], value, place, subjects[row], recordings[row])
        if (
            tier
            and key(tier) in _SCORES
            and parse_facs(whole.tier) is None
            and key(whole.tier) != CODED
            and not (split_au(whole.tier) and "+" not in whole.tier)
        ):
            sheet.fail(row, tier, "is not a FACS score. Write it like 1+2+L12C.")
        if wide:
            intervals += [whole._replace(tier=c, value=cells[c][row]) for c in wide if cells[c][row]]
        elif apex_start and apex_end and not np.isnan(apex_start[0][row] + apex_end[0][row]):
            edges = [start[row], apex_start[0][row], apex_end[0][row] + in_frames, end[row]]
            for phase, a, b in zip(PHASES[1:], edges, edges[1:]):
                # An event's grade is its peak's, so the ramps have none.
                ramp = whole._replace(tier=re.sub(r"(?<=\d)[A-Ea-e]", "", whole.tier), value=phase)
                part = whole._replace(value=f"apex {value}") if phase == "apex" else ramp
                intervals += [part._replace(start=a, end=b)] if a != b else []
        else:
            intervals.append(whole)
    return Coding(str(sheet.path), intervals, tuple(wide), in_frames)
