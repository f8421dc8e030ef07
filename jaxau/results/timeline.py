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
INKS = np.vstack([PALETTE, np.linspace((255,) * 3, 0, 256 - len(PALETTE)).round().astype(np.uint8)])
"""The colours, then greys from white to black. With one byte a pixel, a file is written three times as fast."""

_WHITE, _GREY, _BLACK = len(PALETTE), 180, 255
_STACK = np.array([1, 2, 3, ACTIVE, 0, -1])  # states from the bottom of a band up
_WIDTH, _GAP, _LEFT, _TOP = 880, 4, 100, 52  # pixels
_LONG = 3 * _WIDTH  # frames beyond which a line would be a blot


class Timeline(NamedTuple):
    """A row for each behaviour, from the top."""

    title: str
    note: str
    names: list[str]
    bands: np.ndarray  # all rows as indices into `INKS`, (H, W)
    lines: list[np.ndarray]  # points (N, 2) in `unit` and in rows from the top, NaN in gaps
    limits: tuple[float, float]
    unit: str
    cuts: np.ndarray
    keys: dict[str, str]  # each state's colour


def _band(states: np.ndarray, edges: np.ndarray, columns: int, height: int) -> np.ndarray:
    """Indices into `COLOURS`, (height, columns). Each column stacks the shares of its time, so all events show."""
    if (states == states[0]).all():
        return np.full((height, columns), int(states[0]) % len(COLOURS), np.uint8)
    bounds, lengths = np.linspace(edges[0], edges[-1], columns + 1), np.diff(edges)
    spent = np.pad(np.cumsum(lengths * (states == _STACK[:-1, None]), axis=1), ((0, 0), (1, 0)))
    shares = np.cumsum(np.diff([np.interp(bounds, edges, own) for own in spent]), axis=0) / np.diff(bounds)
    tops = np.ceil(height * shares - 1e-3).astype(int).clip(0, height)
    runs = np.diff(tops, axis=0, prepend=0, append=height).T.ravel()
    return np.repeat(np.tile((_STACK % len(COLOURS)).astype(np.uint8), columns), runs).reshape(columns, -1).T[::-1]


def layout(analysis: Analysis) -> Timeline:
    """Each behaviour's phases as colour, and as a line its intensity, or else what the phases rest on."""
    recording, names = analysis.recording, list(dict.fromkeys(name for name, _ in analysis.predictions))
    edges = np.arange(len(recording) + 1.0) if recording.time is None else frame_edges(recording.time)
    unit = "frames" if recording.time is None else "minutes" if edges[-1] - edges[0] > 600 else "seconds"
    edges, long = edges / (60 if unit == "minutes" else 1), len(recording) > _LONG
    places = (edges[1:] + edges[:-1]) / 2 if len(recording) > 1 else edges
    height, step = 72 if len(names) < 8 else 34, 4 if long else 1
    bands, lines, states_shown = np.full((len(names), height + _GAP, _WIDTH), _WHITE, np.uint8), [], {0, 1, 2, 3, -1}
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
    return Timeline(recording.name, note, names, bands.reshape(-1, _WIDTH), lines, limits, unit, cuts, keys)


@functools.cache
def font(size: int) -> ImageFont.FreeTypeFont:
    """Matplotlib's own font, which has most alphabets."""
    folder = Path(str(importlib.util.find_spec("matplotlib").origin)).parent  # type: ignore[union-attr]
    return ImageFont.truetype(folder / "mpl-data" / "fonts" / "ttf" / "DejaVuSans.ttf", size)


@functools.lru_cache(256)
def _lettering(text: str, size: int, anchor: str) -> tuple[Image.Image, int, int]:
    """A mask of the text, and its offset from the anchor. Most words recur in every timeline."""
    left, top, right, bottom = map(int, font(size).getbbox(text, anchor=anchor))
    mask = Image.new("L", (right - left, bottom - top))
    ImageDraw.Draw(mask).text((-left, -top), text, 255, font(size), anchor)
    return mask, left, top


def timeline_png(analysis: Analysis) -> bytes:
    """The timeline as a PNG file."""
    shown = layout(analysis)
    (start, end), bottom, row = shown.limits, _TOP + len(shown.bands), len(shown.bands) / len(shown.names)
    image = Image.new("L", (_LEFT + _WIDTH + 20, bottom + 42), _WHITE)
    image.paste(Image.fromarray(shown.bands), (_LEFT, _TOP))
    pen, scale = ImageDraw.Draw(image), np.array([_WIDTH / (end - start), row])

    def write(x: float, y: float, text: str, size: int, anchor: str, ink: int = _BLACK) -> None:
        mask, left, top = _lettering(" ".join(text.split()), size, anchor)
        pen.bitmap((round(x) + left, round(y) + top), mask, ink)

    for line in shown.lines:
        points = (line - (start, 0)) * scale + (_LEFT, _TOP)
        for part in np.split(points, np.flatnonzero(np.diff(np.isnan(points[:, 1]))) + 1):
            pen.line(part[~np.isnan(part[:, 1])].ravel().tolist(), _BLACK)
    for x in (shown.cuts - start) * scale[0] + _LEFT:
        pen.line((x, _TOP, x, bottom), _BLACK, 2)
    for number, name in enumerate(shown.names):
        write(_LEFT - 6, _TOP + (number + 0.45) * row, name if len(name) < 14 else f"{name[:6]}…{name[-6:]}", 12, "rm")
    power = 10 ** np.floor(np.log10((end - start) / 8))
    step = next(size * power for size in (1, 2, 5, 10) if size * power * 10 >= end - start)
    for tick in np.arange(np.ceil(start / step), np.floor(end / step) + 1) * step + 0:
        x = (tick - start) * scale[0] + _LEFT
        pen.line((x, bottom - _GAP, x, bottom), _BLACK)
        write(x, bottom + 3, f"{tick:.8g}", 12, "mt")
    write(_LEFT + _WIDTH / 2, bottom + 34, shown.unit, 12, "ms")
    write(_LEFT, 22, shown.title, 14, "ls")
    write(_LEFT, 42, shown.note, 11, "ls", _GREY)
    for number, (name, colour) in enumerate(shown.keys.items()):
        x = _LEFT + _WIDTH - 76 * (len(shown.keys) - number)
        pen.rectangle((x, 33, x + 16, 42), COLOURS.index(colour))
        write(x + 21, 42, name, 11, "ls")
    image.putpalette(INKS.tobytes())
    file = io.BytesIO()
    image.save(file, "PNG", compress_level=1)
    return file.getvalue()
