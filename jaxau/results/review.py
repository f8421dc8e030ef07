"""A video to check predictions by eye: the face with its points, each behaviour's phases and level, and the sound."""

import tempfile
from collections.abc import Iterator, Mapping
from fractions import Fraction
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from jaxau.data import ACTIVE, LABELS
from jaxau.features.pictures import landmarks_of, points_at
from jaxau.io.video import is_video, open_video, write_video
from jaxau.results.analysis import Analysis
from jaxau.results.timeline import PALETTE, font

_WIDTH, _ROW, _MARGIN = 640, 18, 170
_SECONDS = 8.0  # of timeline in view
_SAMPLE_RATE = 48000


def _rows(analysis: Analysis, coding: Mapping[str, np.ndarray]) -> list[tuple[str, np.ndarray, np.ndarray]]:
    """Each row's name, its labels with -1 for not seen, and its intensities or NaN. Coding follows its prediction."""
    rows, blank = [], np.full(len(analysis.recording), np.nan)
    found = {f"{name}_{task}": prediction.values for (name, task), prediction in analysis.predictions.items()}
    for name in dict.fromkeys(name for name, _ in analysis.predictions):
        for title, columns in ((name, found), ("  coded", coding)):
            if f"{name}_phase" in columns or f"{name}_intensity" in columns:
                intensity = columns.get(f"{name}_intensity", blank)
                phase = columns.get(f"{name}_phase", np.where(intensity >= 1, ACTIVE, intensity * 0))
                rows.append((title, np.nan_to_num(phase, nan=-1).astype(int), intensity))
    return rows


def _frames(
    analysis: Analysis, time: np.ndarray, coding: Mapping[str, np.ndarray]
) -> Iterator[tuple[float, np.ndarray]]:
    rows = _rows(analysis, coding)
    marks = landmarks_of(analysis.source) if analysis.points is None else None
    view, height = np.linspace(-_SECONDS / 2, _SECONDS / 2, _WIDTH - _MARGIN), 0
    for number, picture in enumerate(analysis.source.pictures()):
        height = height or round(picture.shape[0] * min(_WIDTH / max(picture.shape), 4))
        scale, bottom = height / picture.shape[0], height + _ROW * len(rows)
        canvas = Image.new("RGB", (_WIDTH, bottom + _ROW + 2), "white")
        canvas.paste(Image.fromarray(picture.pixels("rgb24")).resize((round(picture.shape[1] * scale), height)))
        pen = ImageDraw.Draw(canvas)
        points = points_at(marks, picture) if marks else analysis.points[number]  # type: ignore[index]
        for point in points * scale if points is not None and np.isfinite(points).all() else ():
            pen.circle(point.tolist(), 1.2, "white")
        shown = np.searchsorted(time, time[number] + view, side="right") - 1
        outside = (shown < 0) | (time[number] + view > time[-1])
        for row, (title, states, intensity) in enumerate(rows):
            band, top = np.tile(PALETTE[states[shown]], (_ROW - 2, 1, 1)), height + row * _ROW + 1
            acting = np.flatnonzero(intensity[shown] > 0)
            band[((1 - intensity[shown][acting].clip(0, 5) / 5) * (_ROW - 3)).astype(int), acting] = 0
            band[:, outside] = 255
            canvas.paste(Image.fromarray(band), (_MARGIN, top))
            level = f" {intensity[number]:.1f}" if intensity[number] > 0 else ""
            pen.text((4, top), f"{title[:12]}  {(*LABELS, 'not seen')[states[number]]}{level}", "black", font(12))
        pen.line(((_WIDTH + _MARGIN) // 2, height, (_WIDTH + _MARGIN) // 2, bottom), "black")
        pen.text((4, bottom + 1), f"{time[number]:.2f} s", "black", font(12))
        yield float(time[number] - time[0]), np.asarray(canvas)


def _add_sound(path: Path, silent: Path, original: Path, start: float, end: float) -> None:
    """Write the silent video with the original's sound from `start` to `end`, in seconds from its first picture."""
    import av

    with (
        open_video(original) as old,
        av.open(str(silent)) as drawn,
        path.open("wb") as file,
        av.open(file, "w", "mp4") as new,
    ):
        pictures = new.add_stream_from_template(drawn.streams.video[0])
        sound = new.add_stream("aac", _SAMPLE_RATE, layout="stereo") if old.streams.audio else None
        for packet in (packet for packet in drawn.demux() if packet.size):
            packet.stream = pictures
            new.mux(packet)
        if sound is None:
            return
        first, resampler = old.streams.video[0], av.AudioResampler("fltp", "stereo", _SAMPLE_RATE)
        origin = start + float((first.start_time or 0) * (first.time_base or 0))
        for frame in (part for whole in old.decode(audio=0) for part in resampler.resample(whole)):
            if (at := (frame.time or 0) - origin) > end - start:
                break
            if at >= 0:
                frame.pts, frame.time_base = round(at * _SAMPLE_RATE), Fraction(1, _SAMPLE_RATE)
                new.mux(sound.encode(frame))
        new.mux(sound.encode())


def write_review(path: Path, analysis: Analysis, coding: Mapping[str, np.ndarray] | None = None) -> None:
    """Write the review video of a recording of pictures, with a further row for each behaviour in `coding`.

    `coding` holds label columns like AU12_phase. Frames with no times are shown at 25 a second.
    """
    recording, source = analysis.recording, analysis.source.path
    time = recording.frame / 25 if recording.time is None else recording.time
    if not is_video(source):
        return write_video(path, _frames(analysis, time, coding or {}))
    with tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as scratch:
        write_video(silent := Path(scratch, "silent.mp4"), _frames(analysis, time, coding or {}))
        _add_sound(path, silent, source, time[0], time[-1])
