"""What a timeline shows, and its PNG file. Matplotlib would take longer to load than a short recording to analyse."""

import functools
import importlib.util
import io
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from jaxau.data import ACTIVE, LABELS
from jaxau.results.analysis import ESTIMATE, Analysis
from jaxau.results.events import frame_edges

__all__ = ["COLOURS", "Timeline", "layout", "timeline_png"]

COLOURS = ("#e8e8e8", "#009e73", "#e69f00", "#56b4e9", "#cc79a7", "#666666")
"""Of each label, and last of a frame that is not seen."""

PALETTE = np.array([ImageColor.getrgb(colour) for colour in COLOURS], np.uint8)
_STACK = np.array([1, 2, 3, ACTIVE, 0, -1])  # states from the bottom of a band up
_WIDTH, _GAP, _LEFT, _TOP = 880, 4, 100, 52  # pixels
_LONG = 3 * _WIDTH  # frames beyond which a line would be a blot


class Timeline(NamedTuple):
    """A row for each behaviour, from the top."""

    title: str
    note: str
    names: list[str]
    bands: np.ndarray  # all rows as RGB pixels, (H, W, 3)
    lines: list[np.ndarray]  # points (N, 2) in `unit` and in rows from the top, NaN in gaps
    limits: tuple[float, float]
    unit: str
    cuts: np.ndarray
    keys: dict[str, str]  # each state's colour


def _band(states: np.ndarray, edges: np.ndarray, columns: int, height: int) -> np.ndarray:
    """Pixels (height, columns, 3). Each column stacks the shares of its time, so no event is too brief to show."""
    bounds, lengths = np.linspace(edges[0], edges[-1], columns + 1), np.diff(edges)
    spent = [np.interp(bounds, edges, np.append(0, np.cumsum(lengths * (states == state)))) for state in _STACK]
    tops = np.ceil(height * np.cumsum(np.diff(spent), axis=0) / np.diff(bounds) - 1e-3)
    return PALETTE[_STACK[(np.arange(height)[::-1, None, None] >= tops[:-1]).sum(1)]]


def layout(analysis: Analysis) -> Timeline:
    """Each behaviour's phases as colour, and as a line its intensity, or else what the phases rest on."""
    recording, names = analysis.recording, list(dict.fromkeys(name for name, _ in analysis.predictions))
    edges = np.arange(len(recording) + 1.0) if recording.time is None else frame_edges(recording.time)
    unit = "frames" if recording.time is None else "minutes" if edges[-1] - edges[0] > 600 else "seconds"
    edges, long = edges / (60 if unit == "minutes" else 1), len(recording) > _LONG
    places = (edges[1:] + edges[:-1]) / 2 if len(recording) > 1 else edges
    height, step = 72 if len(names) < 8 else 34, 4 if long else 1
    bands, lines, states_shown = np.full((len(names), height + _GAP, _WIDTH, 3), 255, np.uint8), [], {0, 1, 2, 3, -1}
    for row, name in enumerate(names):
        phase, graded = (analysis.predictions.get((name, task)) for task in ("phase", "intensity"))
        shown = graded or analysis.predictions[name, "phase"]
        states = np.nan_to_num(phase.values if phase else np.where(shown.values >= 1, ACTIVE, shown.values * 0), nan=-1)
        bands[row, :height] = _band(states, edges, _WIDTH // step, height).repeat(step, 1)
        states_shown |= {int(states.max())}
        values = shown.values if graded else shown.score if shown.level is None else shown.level
        # The scale takes in the thresholds, so that noise does not fill the row.
        marks = [0, 5] if graded else [0, *([] if shown.thresholds is None else 2 * shown.thresholds)]
        extent = np.append(values[np.isfinite(values)], marks)
        line = row + (0.96 - 0.92 * (values - extent.min()) / max(np.ptp(extent), 1e-6)) * height / (height + _GAP)
        lines += [] if long else [np.column_stack([places, np.resize(line, len(places))])]
    measure = ESTIMATE if ESTIMATE in analysis.units.values() else "intensity"
    measure = f"{measure}, 0 to 5" if any(task == "intensity" for _, task in analysis.predictions) else "level"
    note = ("Height: share of the time." if long else f"Line: {measure}.") + " Bar: a cut." * bool(analysis.cuts)
    keys = {(*LABELS, "not seen")[i]: COLOURS[i] for i in (*range(len(LABELS)), -1) if i in states_shown}
    limits, cuts = (float(edges[0]), float(edges[-1])), edges[list(analysis.cuts)]
    return Timeline(recording.name, note, names, bands.reshape(-1, _WIDTH, 3), lines, limits, unit, cuts, keys)


@functools.cache
def font(size: int) -> ImageFont.FreeTypeFont:
    """Matplotlib's own font, which has most alphabets."""
    folder = Path(str(importlib.util.find_spec("matplotlib").origin)).parent  # type: ignore[union-attr]
    return ImageFont.truetype(folder / "mpl-data" / "fonts" / "ttf" / "DejaVuSans.ttf", size)


def timeline_png(analysis: Analysis) -> bytes:
    """The timeline as a PNG file."""
    shown = layout(analysis)
    (start, end), bottom, row = shown.limits, _TOP + len(shown.bands), len(shown.bands) / len(shown.names)
    image = Image.new("RGB", (_LEFT + _WIDTH + 20, bottom + 42), "white")
    image.paste(Image.fromarray(shown.bands), (_LEFT, _TOP))
    pen, scale = ImageDraw.Draw(image), np.array([_WIDTH / (end - start), row])
    for line in shown.lines:
        points = (line - (start, 0)) * scale + (_LEFT, _TOP)
        for part in np.split(points, np.flatnonzero(np.diff(np.isnan(points[:, 1]))) + 1):
            pen.line(part[~np.isnan(part[:, 1])].ravel().tolist(), "black")
    for x in (shown.cuts - start) * scale[0] + _LEFT:
        pen.line((x, _TOP, x, bottom), "black", 2)
    for number, name in enumerate(shown.names):
        short = name if len(name) < 14 else f"{name[:6]}…{name[-6:]}"
        pen.text((_LEFT - 6, _TOP + (number + 0.45) * row), " ".join(short.split()), "black", font(12), "rm")
    power = 10 ** np.floor(np.log10((end - start) / 8))
    step = next(size * power for size in (1, 2, 5, 10) if size * power * 10 >= end - start)
    for tick in np.arange(np.ceil(start / step), np.floor(end / step) + 1) * step + 0:
        x = (tick - start) * scale[0] + _LEFT
        pen.line((x, bottom - _GAP, x, bottom), "black")
        pen.text((x, bottom + 3), f"{tick:.8g}", "black", font(12), "mt")
    pen.text((_LEFT + _WIDTH / 2, bottom + 34), shown.unit, "black", font(12), "ms")
    pen.text((_LEFT, 22), " ".join(shown.title.split()), "black", font(14), "ls")
    pen.text((_LEFT, 42), shown.note, "#4d4d4d", font(11), "ls")
    for number, (name, colour) in enumerate(shown.keys.items()):
        x = _LEFT + _WIDTH - 76 * (len(shown.keys) - number)
        pen.rectangle((x, 33, x + 16, 42), colour)
        pen.text((x + 21, 42), name, "black", font(11), "ls")
    file = io.BytesIO()
    image.save(file, "PNG", compress_level=1)
    return file.getvalue()
