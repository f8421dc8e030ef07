"""Correcting the built-in model's level of a behaviour with a lab's coding.

A trace is linear in the levels of all AUs and in the face's texture. Its unit is the usual peak of a coded event.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg, ndimage, optimize

from jaxau.data import ACTIVE, APEX, OFFSET, ONSET
from jaxau.pretrained import traces
from jaxau.results.events import event_spans, runs

__all__ = ["Guesses", "Rows", "above_rest", "event_numbers", "fit", "held_out", "shape_of"]

_RIDGES = (0.3, 0.01)  # on the levels and on the rest, each scaled to a mean squared length of 1
_RESTING = 0.25  # of the usual peak: frames this near a person's lowest are at rest
_RAMP = 0.2  # the share of an event with no phases that is taken for its rise, and for its fall
_TRUST = 1.0  # in events: how firmly the blend of lines holds to its start


class Rows(NamedTuple):
    """N coded frames."""

    x: np.ndarray  # features less the person's rest, the levels first, (N, D)
    own: np.ndarray  # 1 for the feature that is the built-in level of this behaviour, if it has one, (D,)
    y: np.ndarray  # what the trace should be, (N,)
    event: np.ndarray  # frames of one event, whose height the labels leave open, share a number above 0, (N,)
    fold: np.ndarray  # (N,)


class Guesses(NamedTuple):
    """U frames that nobody coded."""

    x: np.ndarray  # as in `Rows`, (U, D)
    y: np.ndarray  # the trace that the coded frames suggest, without each of F folds and then with all, (F + 1, U)


def shape_of(phase: np.ndarray) -> np.ndarray:
    """A trace that would fit these phases: it rises from 0 through each onset, and is 1 at the apex."""
    shape = phase * 0
    for start, stop in runs(np.nan_to_num(phase)):
        along = (np.arange(stop - start) + 0.5) / (stop - start)
        ramps = {ONSET: along, APEX: 1, OFFSET: 1 - along, ACTIVE: np.minimum(along, 1 - along) / _RAMP}
        shape[start:stop] += np.minimum(ramps.get(phase[start], 0), 1)
    return (shape + (1 - np.cos(np.pi * shape)) / 2) / 2  # muscles ease in and out


def event_numbers(phases: Sequence[np.ndarray]) -> np.ndarray:
    """The `event` of `Rows`, for recordings end to end."""
    numbers, count = [np.zeros(len(phase), int) for phase in phases], 0
    for own, phase in zip(numbers, phases):
        for count, (start, stop) in enumerate(event_spans(phase), count + 1):  # noqa: B020
            own[start:stop] = count
    return np.concatenate(numbers)


def _heights(rows: Rows, trace: np.ndarray) -> np.ndarray:
    """The target with each event's height moved towards that of `trace`, and 1 on average."""
    size = np.bincount(rows.event, rows.y**2)
    heights = np.bincount(rows.event, rows.y * trace) / np.maximum(size, 1e-9)
    usual = heights[1:][size[1:] > 0].mean() if rows.event.any() else 0
    if usual <= 0:
        return rows.y
    return rows.y * np.append(1, np.clip(heights[1:] / usual, 0.4, 2) ** 0.7)[rows.event]


def _lines(rows: Rows, levels: int, train: np.ndarray, gram: np.ndarray, more: Sequence = (0, 0, 0)) -> np.ndarray:
    """Ridge weights on the levels alone and on all features, (D, 2). `gram` is that of the `train` rows.

    `more` is what uncoded frames add: their Gram matrix, and their products with their target, plain and centred.
    """
    energy, gram, y = np.diag(gram) + 1e-9, gram + more[0], rows.y * train
    # Most of the texture says nothing of this behaviour, so each feature is scaled by how closely it follows it.
    follows = (y - y.sum() / train.sum() * train).astype(np.float32) @ rows.x + more[2]
    scale = np.square(follows) / (np.diag(gram) + 1e-9) / energy**0.5
    scale[:levels] = 1
    for block, ridge in zip((slice(levels), slice(levels, None)), _RIDGES):
        scale[block] /= np.sqrt(ridge * energy[block] @ scale[block] ** 2 + 1e-30)
    factor = linalg.cholesky(scale[:, None] * gram * scale + np.eye(len(gram)), lower=True, check_finite=False)
    weights = np.zeros((len(gram), 2), np.float32)
    for _ in range(3 if rows.event.any() else 1):
        right = scale * (y.astype(np.float32) @ rows.x + more[1])
        for line, width in enumerate((levels, len(gram))):
            solved = linalg.cho_solve((factor[:width, :width], True), right[:width], check_finite=False)
            weights[:width, line] = scale[:width] * solved
        y = _heights(rows._replace(event=rows.event * train), rows.x @ weights[:, 1]) * train
    return weights


def _shares(rows: Rows, parts: np.ndarray, prior: tuple[float, ...]) -> np.ndarray:
    """The blend of held-out traces (N, K) that follows the labels best. From few events it stays near `prior`."""
    energy = np.square(parts).sum(0) + 1e-9
    shares = start = np.maximum(rows.y @ parts, 0) / energy * prior
    pull = np.diag(np.sqrt(energy * _TRUST / max(len(event_spans(rows.y)), 1)))
    for _ in range(2):
        shares = optimize.nnls(np.vstack([parts, pull]), np.append(_heights(rows, parts @ shares), pull @ start))[0]
    return shares * (rows.y @ rows.y) / max(rows.y @ parts @ shares, 1e-9)  # least squares shrinks the peaks


def held_out(rows: Rows, weights: np.ndarray) -> np.ndarray:
    """Each row under the `weights` (F + 1, D, K) that did not see its fold, (N, K)."""
    return (rows.x @ weights)[rows.fold, np.arange(len(rows.x))].astype(float)


def fit(rows: Rows, levels: int, guesses: Guesses | None = None) -> np.ndarray:
    """Weights without each of F folds, and then from all, (F + 1, D, 2). The first `levels` features are levels.

    The two lines sum to the trace. The first is its best guess from the levels alone, which needs no rest face.
    Each of the `guesses` counts no more than a coded frame, and all together no more than all coded frames.
    """
    folds = np.arange(rows.fold.max() + 2)[:, None] == rows.fold
    grams = [(part.T @ part).astype(float) for part in (rows.x[fold] for fold in folds)]
    held = [fold & (rows.y[~fold] > 0).any() for fold in folds]
    more: list[Sequence] = [(0, 0, 0)] * len(folds)
    if guesses is not None:
        x, share = guesses.x, min(len(rows.x) / len(guesses.x), 1)
        spread = share * (x.T @ x).astype(float)
        more = [(spread, share * y @ x, share * (y - y.mean()) @ x) for y in guesses.y]
    lines = [_lines(rows, levels, ~out, sum(grams) - out.any() * gram, m) for out, gram, m in zip(held, grams, more)]
    weights = np.array([np.column_stack([rows.own, own]) for own in lines], np.float32)
    parts = held_out(rows, weights)
    plain = weights[..., :2] @ _shares(rows, parts[:, :2], (0.8, 0.2))
    return np.stack([plain, weights @ _shares(rows, parts, (0.3, 0.1, 0.6)) - plain], axis=2, dtype=np.float32)


def above_rest(
    lines: Sequence[np.ndarray], known: Sequence[np.ndarray], named: Sequence[np.ndarray], windows: Sequence[int]
) -> list[np.ndarray]:
    """The traces of one person's recordings.

    Args:
        lines: For each, the part of the trace that is 0 at rest, and the part whose rest must be found, (T, 2).
        known: The frames to trust, (T,) each.
        named: The frames that the user calls neutral, (T,) each.
        windows: For each, the frames over which rest may drift.
    """
    told = np.concatenate([both[own & seen].sum(1) for both, seen, own in zip(lines, known, named)])
    found = []
    for both, seen, window in zip(lines, known, windows):
        level, texture = traces.filled(both, seen).T
        total, size = level + texture, min(window, 2 * len(level)) | 1
        resting = level < max(np.quantile(level, 0.05), 0) + _RESTING
        resting[resting] = (still := total[resting]) < ndimage.percentile_filter(still, 25, size) + _RESTING
        rest = np.zeros(len(level))
        rest[resting] = ndimage.median_filter(texture[resting], size)
        trace = total - traces.filled(rest, resting)
        if len(told):  # it says whether the recording's lowest frames are at rest, or hold an expression
            held = np.median(total[resting]) - np.median(told)
            trace += held * (held > _RESTING) - np.median(trace[resting])
        found.append(trace)
    return found
