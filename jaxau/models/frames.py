"""Recordings laid end to end as flat arrays, on an even time grid."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxau.core.arrays import bucket, pad
from jaxau.core.calibration import People
from jaxau.data import Recording, frame_rate

__all__ = ["Frames", "pack", "regrid"]

LONGEST_GAP = 1.0  # seconds; a longer jump in time is shortened to this on the grid


class Frames(NamedTuple):
    """N frames, with trailing padding that has no evidence and no links."""

    features: Any  # (N, D) or (N, R, B)
    link: Any  # the frame continues the one before, (N,)
    people: People


def join(parts: Sequence[np.ndarray], size: int, fill: Any = 0) -> np.ndarray:
    """Concatenate and pad to `size` rows."""
    return np.concatenate([*parts, pad(parts[0][:0], size - sum(map(len, parts)), fill)])


def people_of(recordings: Sequence[Recording], size: int, num_people: int | None = None) -> People:
    """Who is in each of the recordings' frames, padded to `size`."""
    number = {subject: i for i, subject in enumerate(dict.fromkeys(r.subject for r in recordings))}
    arrays: list[Any] = [
        join([np.full(len(r), number[r.subject], np.int32) for r in recordings], size),
        join([r.evidence for r in recordings], size),
        join([r.neutral for r in recordings], size),
        np.arange(bucket(num_people or len(number), 4), dtype=np.int32),
    ]
    return People(*arrays)


def pack(recordings: Sequence[Recording], size: int, num_people: int | None = None) -> Frames:
    """Flat arrays of `size` frames."""
    features = join([r.features for r in recordings], size)
    link = join([np.arange(len(r)) > 0 for r in recordings], size)
    features = features.astype(np.float32) if features.ndim == 2 else features
    return Frames(features, link, people_of(recordings, size, num_people))


def unpack(values: Any, recordings: Sequence[Recording]) -> list[np.ndarray]:
    """Each recording's rows of a packed array."""
    return np.split(np.asarray(values), np.cumsum([len(r) for r in recordings]))[:-1]


def positions(recording: Recording, rate: float | None) -> np.ndarray:
    """Where each frame falls on a grid of `rate` frames a second, counted in grid frames.

    Without times, frames are taken to come at that rate. Rates within 2% count as equal.
    """
    own = frame_rate(recording.time)
    if rate is None or own is None or recording.time is None:
        steps = np.diff(recording.frame).astype(float)
        steps = np.minimum(steps / (1 if rate else np.median(steps) if len(steps) else 1), 30)
    else:
        steps = np.minimum(np.diff(recording.time), max(LONGEST_GAP, 4 / own)) * rate
        whole = np.round(steps * own / rate)
        if abs(own / rate - 1) < 0.02 and (whole > 0).all() and (abs(steps - whole) < 0.3).all():
            steps = whole
    return np.concatenate([[0], np.cumsum(steps)])


def interpolate(values: np.ndarray, known: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Linear interpolation of the rows of `values`, which lie at the increasing places `known`."""
    place = np.interp(wanted, known, np.arange(len(known)))
    before = place.astype(int)
    share = (place - before).astype(np.float32).reshape(-1, *[1] * (values.ndim - 1))
    return values[before] * (1 - share) + values[np.minimum(before + 1, len(known) - 1)] * share


def regrid(recording: Recording, rate: float | None) -> Recording:
    """The recording at an even `rate`. Faster frames are averaged, and gaps stay gaps."""
    place = positions(recording, rate)
    if (np.diff(place) == 1).all():
        return recording
    grid = np.arange(int(place[-1] + 0.5) + 1)
    nearest = np.rint(np.interp(grid, place, np.arange(len(place)))).astype(int)
    near = abs(place[nearest] - grid) <= max(0.5, 0.75 * np.median(np.diff(place)))
    source, good = recording.features, recording.evidence
    features = source[nearest]
    if good.any():
        at, values = place[good], source[good]
        if np.median(np.diff(place)) < 0.75 and source.ndim == 2:
            cell = np.rint(at).astype(int)
            first = np.flatnonzero(np.diff(cell, prepend=-1))
            count = np.diff(first, append=len(at))
            at, values = np.add.reduceat(at, first) / count, np.add.reduceat(values, first) / count[:, None]
        features = interpolate(values, at, grid)
    return recording.replace(
        features=features if source.ndim == 2 else np.rint(features).astype(source.dtype),
        frame=grid,
        time=None if rate is None else grid / rate,
        face=recording.face[nearest] & near,
        evidence=good[nearest] & near,
        neutral=recording.neutral[nearest] & near,
        labels={column: np.where(near, values[nearest], np.nan) for column, values in recording.labels.items()},
    )
