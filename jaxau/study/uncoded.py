"""What a trace from the coded recordings makes of the uncoded ones, for a second fit to learn from."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from jaxau.data import Recording, frame_rate
from jaxau.features.levels import COLUMNS
from jaxau.pretrained import faces, tuning
from jaxau.results.events import event_spans
from jaxau.study.tuned import visible

_MOST_ROWS = 20_000
_ACTIVE, _EVENT = 0.1, 0.35  # of the usual peak: a rise runs while the trace is above the one, and must reach the other
_GRADE_A = 0.25  # the built-in level's unit, roughly, in usual peaks
_SAY = 0.3  # the built-in level's share in a guess
_RESTING = 0.3  # the share of a recording's frames that gives its rest


def _guess(recording: Recording, au: str, lines: np.ndarray, drift: float) -> tuple[np.ndarray, np.ndarray]:
    """The trace, and the same with only its clear rises, (T,) each."""
    rate, seen = frame_rate(recording.time) or 1, visible(recording, au)
    (trace,) = tuning.above_rest([recording.features @ lines], [seen], [recording.neutral], [int(drift * rate)])
    if au in faces.AUS:
        trace = (1 - _SAY) * trace + _SAY * _GRADE_A * recording.features[:, COLUMNS.index(au)]
    smooth, rises = ndimage.gaussian_filter1d(trace, 0.04 * rate), np.zeros(len(trace), np.float32)
    for start, stop in event_spans(1.0 * (smooth > _ACTIVE)):
        rises[start:stop] = trace[start:stop].clip(0, 2) * (smooth[start:stop].max() > _EVENT)
    return trace, rises


def usable(recordings: Sequence[Recording], au: str) -> list[Recording]:
    """Those in which the behaviour could be seen to come and go."""
    return [r for r in recordings if frame_rate(r.time) and (visible(r, au) & ~r.neutral).any()]


def guesses(recordings: Sequence[Recording], au: str, weights: np.ndarray, drift: float) -> tuning.Guesses:
    """An even sample of frames, with a guess from each of the `weights` (F + 1, D, 2) that `tuning.fit` gave."""
    step, xs, ys = sum(map(len, recordings)) // _MOST_ROWS + 1, [], []
    for r in recordings:
        traces, rises = zip(*(_guess(r, au, lines, drift) for lines in weights))
        rows, trace = np.flatnonzero(visible(r, au))[::step], traces[-1]
        xs.append(r.features[rows] - r.features[rows[trace[rows] <= np.quantile(trace[rows], _RESTING)]].mean(0))
        ys.append(np.array(rises)[:, rows])
    return tuning.Guesses(np.concatenate(xs), np.hstack(ys))
