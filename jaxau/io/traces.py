"""The one reader of AU traces: any tool's table, by its description in `tools`."""

import collections
import dataclasses
import itertools
import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from jaxau.data import GRADES, InputError, sorted_aus
from jaxau.io import faces, timing
from jaxau.io.files import PathLike
from jaxau.io.sheet import MISSING, Sheet, key, read_sheet
from jaxau.io.tools import ANGLES, PLAIN, Tool, angle, as_written, recognise

BOOKKEEPING = frozenset((*timing.FRAME, *timing.TIME, *timing.MILLISECONDS, *faces.INPUT, *faces.FACE, "success"))

_LEVELS = {"notactive": 0.0, "not_active": 0.0} | {grade.lower(): i + 1.0 for i, grade in enumerate(GRADES)}
_NUMBER = re.compile(r"(?<![\w.])[-+]?(?:\d+\.?\d*(?:e[-+]?\d+)?|nan)")


def _is_measure(tool: Tool, column: str) -> bool:
    return bool(
        tool.measures and any(re.fullmatch(tool.measures, k) for k in (key(column), key(column).replace("_", "")))
    )


def _unpacked(sheet: Sheet, column: str, names: tuple[str, ...], exact: bool) -> pd.DataFrame:
    cells = sheet.text(column)
    lists = [["nan"] * len(names) if cell.lower() in MISSING else _NUMBER.findall(cell) for cell in cells]
    counts = np.array([len(numbers) for numbers in lists])
    wrong = (counts != len(names)) if exact else (counts < len(names))
    sheet.check(wrong, column, f"is not a list of {len(names)} numbers. Export it again.")
    values = np.array([numbers[: len(names)] for numbers in lists], float)
    if exact and (ranks := sheet.find(*faces.FACE)):
        later = sheet.numbers(ranks) > 0
        if (cells == np.roll(cells, 1))[later].all():  # OpenFace 3's script gives every face the first one's values
            values[later] = np.nan
    return pd.DataFrame(values, sheet.cells.index, names)


def _usual(tool: Tool, column: str) -> str:
    column = column if tool is PLAIN else as_written(column)
    return tool.renames.get(key(column), column)


def read_tool(path: PathLike, also: Callable[[Tool, str], bool]) -> tuple[Sheet, Tool]:
    """A table with its columns under their usual names, and its tool. `also` picks further columns to read."""
    tool = PLAIN

    def wanted(header: list[str]) -> list[str]:
        nonlocal tool
        tool = recognise(header)
        named = {*BOOKKEEPING, *tool.renames, *tool.lists}
        return [c for c in header if key(as_written(c)) in named or _is_measure(tool, c) or also(tool, c)]

    sheet = read_sheet(path, wanted=wanted)
    if not len(sheet):
        raise InputError(f"{sheet.path} has a header but no rows.")
    lists = [_unpacked(sheet, sheet.require(c), names, bool(tool.trace(names[0]))) for c, names in tool.lists.items()]
    cells = pd.concat([sheet.cells, *lists], axis=1).rename(columns=lambda c: _usual(tool, c))
    return dataclasses.replace(sheet, cells=cells.loc[:, (cells.columns != "") & ~cells.columns.duplicated()]), tool


def camera_rows(tool: Tool, sheet: Sheet) -> Sheet:
    """Leave out other sensors' rows, which have no frame, or repeat one with nothing new."""
    if not tool.interleaved:
        return sheet
    values = pd.DataFrame({c: sheet.numbers(c) for c in sheet.columns if tool.trace(c)})
    measured, column = values.notna().any(axis=1).to_numpy(), sheet.find(*timing.FRAME)
    if column is not None:
        frame = sheet.numbers(column)
        repeats = values.assign(frame=frame).duplicated().to_numpy()
        measured = (frame >= 0) & ~repeats & (measured | ~np.isin(frame, frame[measured]))
    if not measured.any():
        raise InputError(f"{sheet.path} has no row of the camera's. Export it again with action units.")
    return sheet.rows(measured)


def failures(sheet: Sheet) -> np.ndarray:
    """Rows that a `success` column or a box of no size marks as failed."""
    success, boxes = sheet.find("success"), faces.boxes(sheet)
    failed = np.zeros(len(sheet), bool) if success is None else ~(sheet.numbers(success) >= 1)
    return failed if boxes is None else failed | (boxes[:, 2] <= 0)


def _placeholders(tool: Tool, values: np.ndarray, witnesses: np.ndarray) -> np.ndarray:
    """Rows of zeros that stand for no face, given the traces and any other measures of the face, both (rows, columns).

    With no other measure to ask, zeros are rest if the traces are grades, or ease into them as a face does.
    """
    total = np.abs(np.nan_to_num(values)).sum(1)
    zero = (total == 0) & np.isfinite(values).any(1)
    if np.nan_to_num(witnesses).any():
        return zero & ~np.nan_to_num(witnesses).any(1)
    if tool.scale(np.zeros(1)).any():  # a signed trace does not rest at 0
        return zero
    edges = [(t[1:-1], t[2:], z[:-2] & (t[1:-1] > 0)) for t, z in ((total, zero), (total[::-1], zero[::-1]))]
    abrupt = np.concatenate([(here > 2 * np.abs(beyond - here))[edge] for here, beyond, edge in edges])
    return zero & bool(np.nan_to_num(values % 1).any() and 2 * abrupt.sum() > len(abrupt))


def traces(tool: Tool, sheet: Sheet) -> dict[str, np.ndarray]:
    """Each AU's trace, then its sides as AU12_left and AU12_right; NaN where the tool found no face."""
    named = {column: name for column in sheet.columns if (name := tool.trace(column))}
    if not named:
        raise InputError(f"{sheet.path} is {tool.name} output with no AU columns. Export it again with action units.")
    values = np.column_stack([sheet.numbers(column, _LEVELS) for column in named])
    if (filled := np.isfinite(values).any(0)).any():  # an empty column is an AU that was not measured
        named, values = dict(itertools.compress(named.items(), filled)), values[:, filled]
    others = [sheet.parse(c)[0] for c in sheet.columns if c not in named and _is_measure(tool, c)]
    failed = failures(sheet) | _placeholders(tool, values, np.reshape(others, (len(others), len(sheet))).T)
    values = tool.scale(np.where(failed[:, None], np.nan, values))
    parts: dict[str, dict[str, list[np.ndarray]]] = collections.defaultdict(lambda: collections.defaultdict(list))
    for (au, side), trace in zip(named.values(), values.T):
        parts[au][side].append(trace)
    whole, sided = dict[str, np.ndarray](), dict[str, np.ndarray]()
    for au in sorted_aus(parts):
        means = {side: np.mean(columns, axis=0) for side, columns in parts[au].items()}
        of_sides = np.mean([trace for side, trace in means.items() if side] or [means[""]], axis=0)
        whole[au] = np.where(np.isnan(means[""]), of_sides, means[""]) if "" in means else of_sides
        if {"left", "right"} <= means.keys():
            sided |= {f"{au}_{s}": np.where(np.isnan(means[s]), whole[au], means[s]) for s in ("left", "right")}
    return whole | sided


def angles(sheet: Sheet) -> dict[str, np.ndarray]:
    """Those of the head's and the eyes' angles that the table has. A missing value is no gap: it takes the median."""
    columns, found = {angle(column): column for column in sheet.columns}, {}
    for name in (name for name in ANGLES if name in columns):
        values = sheet.parse(columns[name])[0]
        if (known := np.isfinite(values)).any():
            found[name] = np.where(known, values, np.median(values[known]))
    return found


def thresholds(tool: Tool, features: np.ndarray) -> tuple[float | None, float]:
    """The tool's `present` and `least`, on the scale of this export."""
    fractions = features.max() <= 1 and (features * 2 % 1).any()  # the mean of two grades may end in a half
    return tool.unit_range if tool.unit_range and fractions else (tool.present, tool.least)
