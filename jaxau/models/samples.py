"""The training rows of an intensity model, gathered with at most one copy of the features."""

from collections.abc import Iterator

import numpy as np

from jaxau.core.arrays import bucket
from jaxau.data import InputError
from jaxau.models.frames import people_of
from jaxau.study.base import Job

MOST_VALUES = 1.5e8
"""Training frames times features. Past it, frames are thinned evenly in time."""

_CHUNK = 4096


def _moments(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mean and reciprocal standard deviation, 0 for a constant column, with no copy of `x`."""
    mean = x.mean(0, dtype=np.float64).astype(np.float32)
    squares = sum(np.square(x[i : i + _CHUNK] - mean).sum(0, dtype=np.float64) for i in range(0, len(x), _CHUNK))
    deviation = np.sqrt(squares / len(x))
    return mean, np.divide(1, deviation, out=np.zeros(len(mean), np.float32), where=deviation > 1e-6 * np.abs(mean))


def working_bytes(job: Job) -> float:
    """About the most memory that a job takes: six copies of its rows, and room for a kernel."""
    return 6 * 4 * min(sum(r.features.size for r in job.data), MOST_VALUES) + 2e8


class Samples:
    """The training rows of one job."""

    def __init__(self, job: Job, zeros: bool) -> None:
        self.recordings = list(job.data)
        self.target = np.concatenate([r.target(job.au, "intensity") for r in self.recordings])
        self.people = people_of(self.recordings, bucket(len(self.target)))
        usable = np.asarray(self.people.usable)[: len(self.target)]
        rows = np.flatnonzero(usable & (self.target >= 0 if zeros else self.target > 0))
        most = int(MOST_VALUES / self.recordings[0].features[0].size)
        self.rows = rows if len(rows) <= most else rows[np.linspace(0, len(rows) - 1, most).astype(int)]
        self.y, self.person = self.target[self.rows].astype(np.float32), np.asarray(self.people.person)[self.rows]
        if len(rows) < 3 or np.ptp(self.y) == 0:
            kind = "coded frames with a face" + ("" if zeros else " and an intensity above 0")
            raise InputError(
                f"{job.au} has {len(rows)} {kind}, with {len(set(self.y))} distinct intensity. "
                "Code more; learning needs 3 frames and 2 levels."
            )

    def features(self) -> np.ndarray:
        """The rows' features, (N, D)."""
        x, done, start = np.empty((len(self.rows), self.recordings[0].features[0].size), np.float32), 0, 0
        for r in self.recordings:
            end = int(np.searchsorted(self.rows, start + len(r)))
            for i in range(done, end, _CHUNK):
                part = self.rows[i : min(i + _CHUNK, end)] - start
                x[i : i + len(part)] = r.features[part].reshape(len(part), -1)
            done, start = end, start + len(r)
        return x

    def blocks(self) -> Iterator[tuple[int, np.ndarray]]:
        """All frames in order, a block at a time: where it starts, and its flat features."""
        start = 0
        for r in self.recordings:
            for i in range(0, len(r), _CHUNK):
                block = r.features[i : i + _CHUNK]
                yield start + i, block.reshape(len(block), -1).astype(np.float32, copy=False)
            start += len(r)

    def person_means(self, weight: np.ndarray) -> np.ndarray:
        """Each person's weighted mean features, (P, D)."""
        index = np.asarray(self.people.person)
        sums = np.zeros((len(self.people.slots), self.recordings[0].features[0].size))
        for start, block in self.blocks():
            sums[index[start]] += weight[start : start + len(block)].astype(np.float32) @ block
        totals = np.bincount(index[: len(weight)], weight, len(sums))
        return (sums / np.maximum(totals, 1e-12)[:, None]).astype(np.float32)

    def standardised(
        self, baseline: np.ndarray | None, keep: np.ndarray | slice = slice(None), focus: bool = False
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows less their person's baseline, or else their mean, and scaled; the mean; the scale.

        With `focus`, columns that do not follow the target shrink, since most of a face is not this AU.
        """
        x = self.features()
        mean, scale = _moments(x)
        for i in range(0, len(x), _CHUNK):
            x[i : i + _CHUNK] -= mean if baseline is None else baseline[self.person[i : i + _CHUNK]]
        if baseline is not None:  # a column that hardly moves within people must not be blown up
            scale = np.minimum(_moments(x)[1], 1e3 * scale)
        if focus:
            centred = self.y - self.y.mean()
            relevance = np.abs(centred @ x) * scale
            scale = scale * np.sqrt(0.02 + relevance / max(relevance.max(), 1e-30))
        x *= scale
        return x[keep], mean, scale
