"""Synthetic movements and drawn faces, for the demo, the tests and the benchmarks."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from skimage import draw, filters, transform

from jaxau.data import APEX, OFFSET, ONSET
from jaxau.io.files import atomic, write_csv
from jaxau.io.landmarks import POINTS
from jaxau.io.video import write_video
from jaxau.results.frames import phase_names

__all__ = ["face_frames", "movements", "write_study"]

SIZE = 160
_ANCHORS = np.array([[56.0, 62.0], [104.0, 62.0], [80.0, 114.0]])


def movements(rng: np.random.Generator, frames: int, pace: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
    """Phases and intensities of a few events with ramps of about six frames, times `pace`."""
    phase, level = np.zeros(frames), np.zeros(frames)
    start = int(rng.integers(5, 25) * pace)
    while True:
        rise, hold, fall = np.maximum(rng.integers((4, 4, 5), (9, 14, 10)) * pace, 1).astype(int)
        if start + rise + hold + fall >= frames:
            return phase, level
        shape = np.concatenate(
            [np.arange(1, rise + 1) / (rise + 1), np.ones(hold), np.arange(fall, 0, -1) / (fall + 1)]
        )
        phase[start : start + len(shape)] = np.repeat([ONSET, APEX, OFFSET], [rise, hold, fall])
        level[start : start + len(shape)] = shape * rng.uniform(2.5, 5)
        start += len(shape) + int(rng.integers(12, 40) * pace)


def _stroke(image: np.ndarray, x: np.ndarray, y: np.ndarray, half: np.ndarray | float, shade: float) -> None:
    """Paint a soft-edged band along the curve y(x), for whole x."""
    cover = np.clip(half + 0.5 - np.abs(np.arange(SIZE)[:, None] - y), 0, 1)
    image[:, x] += cover * (shade - image[:, x])


def face_frames(rng: np.random.Generator, levels: Mapping[str, np.ndarray]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Grey frames of one drawn person and their alignment points. AU1, AU12 and AU43 move."""
    skin = np.full((SIZE, SIZE), 0.25)
    skin[draw.ellipse(84, 80, 72, rng.uniform(52, 58), skin.shape)] = rng.uniform(0.6, 0.8)
    skin += 0.25 * filters.gaussian(rng.normal(size=skin.shape), 2)
    _stroke(skin, np.arange(72, 89), np.full(17, 97.0), 1, 0.4)
    brow, lid, mouth, sway = rng.uniform(46, 49), rng.uniform(4, 5), rng.uniform(19, 22), rng.uniform(0, 6, 3)
    along = np.linspace(-1, 1, 25)
    for frame in range(len(next(iter(levels.values())))):
        au1, au12, au43 = (levels[au][frame] / 5 if au in levels else 0 for au in ("AU1", "AU12", "AU43"))
        image = skin.copy()
        for centre, inward in ((56, along), (104, -along)):
            x, opening = np.arange(centre - 12, centre + 13), lid * (1 - along**2)
            _stroke(image, x, brow + 2 * along**2 - 4 * au1 * (1 + inward), 1.8, 0.15)
            _stroke(image, x, 62 + au43 * opening, (1 - au43) * opening, 0.95)
            _stroke(image, x[9:16], 62 + au43 * opening[9:16], (1 - au43) * opening[9:16], 0.1)
        across = np.arange(-28, 29) / (mouth + 6 * au12)
        _stroke(image, np.arange(52, 109), 116 - 9 * au12 * across**2, (2.5 + 2 * au12) * (1 - across**4), 0.2)
        turn, *shift = np.sin(frame / 25 + sway) * (0.04, 3, 3)
        pose = transform.SimilarityTransform(rotation=turn, translation=shift)
        image = transform.warp(image, pose.inverse, mode="edge") + rng.normal(0, 0.01, image.shape)
        yield (255 * image.clip(0, 1)).astype(np.uint8), pose(_ANCHORS)


def write_study(
    folder: Path, people: int = 6, frames: int = 120, aus: tuple[str, ...] = ("AU12", "AU43"), seed: int = 0
) -> Path:
    """Write synthetic videos at 25 fps with landmarks and labels, and give the path of their manifest."""
    rng, rows = np.random.default_rng(seed), []
    for name in (f"synthetic{number + 1}" for number in range(people)):
        labels: dict[str, object] = {"frame": np.arange(frames)}
        levels = {}
        for au in aus:
            phase, levels[au] = movements(rng, frames)
            labels |= {f"{au}_phase": phase_names(phase), f"{au}_intensity": levels[au].round(2)}
        images, points = zip(*face_frames(rng, levels))
        with atomic(folder / f"{name}.mp4") as partial:
            write_video(partial, ((i / 25, np.dstack([image] * 3)) for i, image in enumerate(images)))
        marks = pd.DataFrame(
            np.reshape(points, (frames, 6)).round(2), columns=[f"{p}_{axis}" for p in POINTS for axis in "xy"]
        )
        write_csv(folder / f"{name}.landmarks.csv", marks.rename_axis("frame").reset_index())
        write_csv(folder / f"{name}.labels.csv", pd.DataFrame(labels))
        rows.append((f"{name}.mp4", name, f"{name}.labels.csv", f"{name}.landmarks.csv"))
    write_csv(folder / "manifest.csv", pd.DataFrame(rows, columns=["recording", "subject", "labels", "landmarks"]))
    return folder / "manifest.csv"
