"""Times written as text: clock times, dates and timecodes."""

import numpy as np
import pandas as pd

_CLOCK = (
    r"^(?:\d{1,4}[-/.]\d\d?[-/.]\d{1,4},? +)?(?P<minus>-)?(?:(?P<h>\d+):)?(?P<m>\d+):(?P<s>\d+(?:[.,]\d+)?)"
    r"(?:(?P<mark>[:;])(?P<f>\d+(?:[.,]\d+)?))? *(?P<half>[AP]M)?$"
)
_ISO_DATE = r"\d{4}-\d\d-\d\d[T ]\d\d:"
_BASES = np.array([24, 25, 30, 48, 50, 60, 90, 100, 120, 240])


def _base(second: np.ndarray, frame: np.ndarray) -> int | None:
    """What a timecode's frames count to, where rows come densely enough to show them wrap."""
    steps, passed, bases = np.diff(frame), np.diff(second), _BASES[frame.max() < _BASES]
    within, wraps = steps[passed == 0], steps[passed == 1]
    if not len(wraps) or len(within) < 4 * len(wraps) or not len(bases):
        return None
    errors = np.abs(bases + np.quantile(wraps, 0.5, method="lower") - np.median(within))
    return int(bases[errors.argmin()]) if errors.min() <= np.median(within) / 2 else None


def _timecodes(second: np.ndarray, frame: np.ndarray, drops: bool, rate: float | None) -> np.ndarray:
    base = _base(second, frame) or (round(rate) if rate else 30 if drops else None)
    if base is None:
        return np.where(frame == 0, second, np.nan)
    count = np.where(frame < base, second * base + frame, np.nan)
    if drops:  # NTSC skips two numbers in thirty at the start of each minute but every tenth
        return (count - base // 15 * (second // 60 - second // 600)) * 1.001 / base
    return count / (rate if rate and round(rate) == base else base)


def seconds(text: np.ndarray, rate: float | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Seconds, NaN where a cell is no time, and which cells are timecodes. ISO dates count from 1970.

    >>> seconds(np.array(["1:02.5", "01:00:00,25", "00:00:02:15", "00:00:02:600"]), rate=25)[0].tolist()
    [62.5, 3600.25, 2.6, 2.6]
    """
    cells = pd.Series(text, dtype=str).str.upper()
    parts = cells.str.extract(_CLOCK)
    hour, minute, second, frame = (parts[name].str.replace(",", ".").to_numpy(float) for name in "hmsf")
    hour = np.where(parts["half"].notna(), hour % 12 + 12 * (parts["half"] == "PM"), np.nan_to_num(hour))
    values = hour * 3600 + minute * 60 + second
    thousandths = parts["f"].str.fullmatch(r"\d{3}", na=False).to_numpy(bool)
    coded = np.isfinite(frame) & ~thousandths
    values[thousandths] += frame[thousandths] / 1000
    if coded.any():
        values[coded] = _timecodes(values[coded], frame[coded], (parts["mark"] == ";").any(), rate)
    values = np.where(parts["minus"].notna(), -values, values)
    dated = cells.str.match(_ISO_DATE).to_numpy(bool) & parts["half"].isna().to_numpy()
    if dated.any():
        moments = pd.to_datetime(cells[dated].str.replace(",", "."), format="ISO8601", utc=True, errors="coerce")
        values[dated] = (moments - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
    return values, coded
