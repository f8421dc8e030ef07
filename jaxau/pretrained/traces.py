"""Reading one AU trace in any unit: its noise and its rest."""

import numpy as np
from scipy import ndimage

_BLINK_WINDOW = 1.5  # seconds of running median that an AU45 trace is measured against; it hides closures of half that


def filled(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Values (T, ...) with straight lines across the frames that are not `known`; zeros if none is."""
    if known.all() or not known.any():
        return values if known.all() else np.zeros_like(values)
    rows = np.flatnonzero(known)
    return np.apply_along_axis(lambda column: np.interp(np.arange(len(values)), rows, column), 0, values[rows])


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


def blink_rest(x: np.ndarray, rate: float, rest: float, sigma: float) -> np.ndarray:
    """The level that blinks rise from. It follows gaze and pose, but not a closure of nearly full height."""
    running = _smooth(x, rate, _BLINK_WINDOW)
    closed = running - rest > 0.85 * (_smooth(x, rate, 0.06).max() - rest)
    wide = ndimage.maximum_filter1d(closed, int(2 * _BLINK_WINDOW * rate) | 1) & (running.max() - rest > 10 * sigma)
    return np.where(wide, np.minimum(running, rest), running)
