"""Reading one AU trace in any unit: its noise, its neutral level, and its shape at many time scales."""

import numpy as np
from scipy import ndimage

RATE = 50.0
"""Frames a second at which the built-in segmenter works."""

_BLINK_WINDOW = 1.0  # seconds of running median that an AU45 trace is measured against
_SCALES = (0, 1, 2, 4, 7, 12, 22, 40, 80)  # edges of the boxes on each side, in frames at RATE


def _smooth(x: np.ndarray, rate: float, seconds: float) -> np.ndarray:
    return ndimage.median_filter(x, int(seconds * rate) | 1, mode="nearest")


def noise(x: np.ndarray, rate: float) -> float:
    """Standard deviation of the noise, from the quieter half-seconds, so that slow noise counts too."""
    size = min(max(int(rate / 2), 8), len(x))
    windows = np.lib.stride_tricks.sliding_window_view(x, size)[:: max(size // 4, 1)]
    return 1.25 * float(np.quantile(windows.std(1), 0.25))


def only_noise(height: np.ndarray, sigma: float) -> bool:
    """Whether a trace stays within what noise alone reaches in so many frames.

    Slow noise is wider than `sigma` says, but spreads as far below the middle as above it. Noise
    that a tool clipped at zero shows only half its width.
    """
    reach = 1.5 + np.sqrt(2 * np.log(len(height) + 1))
    low, middle = np.quantile(height, [0.16, 0.5])
    clipped = (height == 0).mean() > 0.2 or (height == height.min()).mean() > 0.2
    return bool(
        height.max() < reach * sigma * (1 + clipped)
        or np.abs(height - middle).max() < reach * min(middle - low, 2 * sigma)
    )


def lowest_rest(x: np.ndarray, rate: float, sigma: float) -> float:
    """The lowest level at which a trace rests, however long an expression is held above it."""
    smooth = _smooth(x, rate, 0.12)
    low, high = np.quantile(smooth, [min(0.03, 1.0 * rate / len(x)), 1])
    return float(np.median(x[smooth <= low + max(4 * sigma, 0.2 * (high - low))]))


def usual_rest(x: np.ndarray, rate: float, band: float) -> float:
    """The level that a trace keeps returning to, for a distance that can move both ways.

    A stay within `band` of a level counts for at most a second, and the opening one for more.
    """
    levels = np.quantile(x, np.linspace(0.01, 0.99, 50))
    smooth, scores = _smooth(x, rate, 0.12), []
    for level in levels:
        near = np.abs(smooth - level) <= band
        stays = np.diff(np.flatnonzero(np.diff(near, prepend=False, append=False)))[::2]
        scores.append(np.minimum(stays, rate).sum() + (min(int(stays[0]), rate) / 2 if near[0] else 0))
    near = np.abs(x - levels[np.argmax(scores)])
    return float(np.median(x[near <= max(band, near.min())]))


def blink_rest(x: np.ndarray, rate: float, rest: float, sigma: float) -> np.ndarray:
    """The level that blinks rise from. It follows gaze and pose, but not a closure of nearly full height."""
    running = _smooth(x, rate, _BLINK_WINDOW)
    closed = running - rest > 0.85 * (_smooth(x, rate, 0.06).max() - rest)
    wide = ndimage.maximum_filter1d(closed, int(2 * _BLINK_WINDOW * rate) | 1) & (running.max() - rest > 10 * sigma)
    return np.where(wide, np.minimum(running, rest), running)


def describe(height: np.ndarray, sigma: float, peak: float) -> np.ndarray:
    """The segmenter's features, free of any unit, (T, 20).

    Args:
        height: The trace above its neutral level, at `RATE`, (T,).
        sigma: Its noise, above 0.
        peak: The height of its larger events.
    """
    height = np.maximum(height, -2 * sigma)
    here = ndimage.gaussian_filter1d(height, 0.7, mode="nearest")
    near, far = (np.maximum(ndimage.maximum_filter1d(here, int(s * RATE) | 1), 0) for s in (0.5, 4.0))
    unit = np.sqrt((near + 3 * sigma) * (far + 3 * sigma))
    reach = _SCALES[-1]
    sums = np.append(0, np.cumsum(np.pad(height, reach, mode="edge")))
    at = np.arange(len(height)) + reach
    columns = []
    for inner, outer in zip(_SCALES, _SCALES[1:]):
        for start in (at - outer, at + inner + 1):
            change = ((sums[start + outer - inner] - sums[start]) / (outer - inner) - here) / unit
            columns.append(np.arcsinh(6 * change) / (1 + outer / 12) ** 0.5)
    columns += [
        3 * here / (far + 3 * sigma),
        2 * here / (near + 3 * sigma),
        3 * np.tanh(near / sigma / 12),
        2 * np.sqrt(np.minimum(near / peak, 1)),
    ]
    return np.column_stack(columns)
