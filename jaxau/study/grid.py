"""Recordings on an even time grid, and as batches."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxau.batch import Batch, pack
from jaxau.core.arrays import bucket
from jaxau.data import InputError, Recording, frame_rate, subject_key
from jaxau.kcorf.config import Config
from jaxau.study.base import Job

LONGEST_GAP = 1.0  # seconds; a longer jump in time is shortened to this on the grid
_SHORTEST = 12  # frames


def split(values: np.ndarray, parts: Sequence[Any]) -> list[np.ndarray]:
    """`values` cut into pieces as long as the `parts`."""
    return np.split(values, np.cumsum([len(part) for part in parts]))[:-1]


def batch_of(recordings: Sequence[Recording], labels: Sequence[np.ndarray] | None = None, **shape: int) -> Batch:
    """The recordings, frame for frame, as a batch."""
    features, subjects, evidence, neutral = zip(*((r.features, r.subject, r.evidence, r.neutral) for r in recordings))
    return pack(features, labels, subjects, evidence=evidence, neutral=neutral, **shape)


def _working_rate(job: Job, slower: bool) -> float | None:
    """The usual frame rate. With `slower`, a whole fraction of it at which nearly all phases span 12 frames."""
    rates = [rate for r in job.data if (rate := frame_rate(r.time))]
    if not rates:
        return None
    rate, seconds = float(np.quantile(rates, 0.5, method="lower")), []
    for r in job.data if slower else ():
        phase = np.nan_to_num(r.target(job.au, "phase"))
        edges = np.flatnonzero(np.diff(phase, prepend=0, append=0))
        seconds += list(np.diff(edges)[phase[edges[:-1]] > 0] / (frame_rate(r.time) or rate))
    return rate / int(np.clip(np.quantile(seconds or [0], 0.1) * rate / _SHORTEST, 1, 8))


def common_shape(jobs: Sequence[Job], config: Config) -> dict[str, int]:
    """A number of frames and of people that suits all the jobs, so that they compile once."""
    rates = (_working_rate(job, config.context and config.task == "phase") for job in jobs)
    sizes = [sum(int(positions(r, rate)[-1] + 1.5) for r in job.data) for job, rate in zip(jobs, rates)]
    return {"size": bucket(max(sizes), 512, 4), "num_groups": max(len(job.data.subjects) for job in jobs)}


def training_batch(job: Job, config: Config, shape: dict[str, int]) -> tuple[float | None, Batch, np.ndarray]:
    """A job's working frame rate, its recordings at that rate, and which of them validate. None may."""
    rate = _working_rate(job, config.context and config.task == "phase")
    held = {subject_key(subject): subject for subject in job.validation or ()}
    for key in held.keys() - set(map(subject_key, job.data.subjects)):
        raise InputError(
            f"The validation subject {held[key]!r} has no labels for {job.au}. "
            f"Choose from {', '.join(job.data.subjects[:20])}."
        )
    even = [regrid(r, rate) for r in job.data]
    batch = batch_of(even, [r.target(job.au, config.task) for r in even], **shape)
    return rate, batch, np.array([subject_key(r.subject) in held for r in even])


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
