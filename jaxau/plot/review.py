"""A video to check predictions by eye: the face, the phases and a timeline."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from jaxau.data import PHASES
from jaxau.features.pictures import landmarks_of, points_at
from jaxau.io.video import read_pictures, write_video
from jaxau.plot.style import NO_FACE, PHASE_COLOURS
from jaxau.results.analysis import Analysis

_WIDTH, _ROW, _MARGIN = 640, 18, 130
_SECONDS = 8.0  # of timeline in view
_PALETTE = np.array([ImageColor.getrgb(colour) for colour in (*PHASE_COLOURS, NO_FACE)], np.uint8)


def _frames(analysis: Analysis, time: np.ndarray) -> Iterator[tuple[float, np.ndarray]]:
    source, rows, font = analysis.source, analysis.predictions, ImageFont.load_default(13)
    marks, height = landmarks_of(source), 0
    view = np.linspace(-_SECONDS / 2, _SECONDS / 2, _WIDTH - _MARGIN)
    for number, picture in enumerate(read_pictures(source.path, source.rotate)):
        pixels = picture.pixels("rgb24")
        height = height or round(pixels.shape[0] * min(_WIDTH / max(pixels.shape[:2]), 4))
        scale = height / pixels.shape[0]
        canvas = Image.new("RGB", (_WIDTH, height + _ROW * (len(rows) + 1) + 2), "white")
        canvas.paste(Image.fromarray(pixels).resize((round(pixels.shape[1] * scale), height)))
        pen, points = ImageDraw.Draw(canvas), points_at(marks, number, pixels.shape[:2])
        if points is not None:
            pen.polygon((points * scale).ravel().tolist(), outline="white")
        shown = np.searchsorted(time, time[number] + view, side="right") - 1
        outside = (shown < 0) | (time[number] + view > time[-1])
        for row, ((au, task), found) in enumerate(rows.items()):
            values, now, top = found.values[shown], found.values[number], height + row * _ROW + 1
            colours = _PALETTE[np.nan_to_num(values if task == "phase" else values * 0, nan=-1).astype(int)]
            if task == "intensity":
                colours = colours * (1 - np.nan_to_num(values).clip(0, 5)[:, None] / 5 * (0.1, 0.7, 0.9))
            band = np.where(outside[:, None], 255, colours).astype(np.uint8)
            canvas.paste(Image.fromarray(np.tile(band, (_ROW - 2, 1, 1))), (_MARGIN, top))
            state = "no face" if np.isnan(now) else PHASES[int(now)] if task == "phase" else f"{now:.1f}"
            pen.text((4, top), f"{au}  {state}", "black", font)
        middle = (_WIDTH + _MARGIN) // 2
        pen.line((middle, height, middle, height + _ROW * len(rows)), "black")
        pen.text(
            (4, height + _ROW * len(rows) + 1),
            f"{time[number]:.2f} s" + "   geometric estimates" * analysis.geometric,
            "black",
            font,
        )
        yield float(time[number]), np.asarray(canvas)


def write_review(path: Path, analysis: Analysis) -> None:
    """Write the review video of a recording of pictures. Frames with no times are shown at 25 a second."""
    recording = analysis.recording
    write_video(path, _frames(analysis, recording.frame / 25 if recording.time is None else recording.time))
