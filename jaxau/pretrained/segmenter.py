"""From traces to phases: a small network reads each trace's shape, and the chain keeps the phases in order."""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import ndimage, special

from jaxau.core import chain, mlp
from jaxau.core.arrays import bucket, pad
from jaxau.core.programs import compiled
from jaxau.data import APEX, NEUTRAL, frame_rate
from jaxau.parallel import map_jobs
from jaxau.pretrained import weights as shipped
from jaxau.results.events import event_spans, frame_edges

__all__ = ["Trace", "describe", "segment"]

_SCALES = np.array([0.01, 0.03, 0.05, 0.09, 0.15, 0.25, 0.45, 0.8, 1.6])  # edges of the boxes on each side, in seconds
_NEAR, _FAR = 0.5, 4.0  # seconds over which the local height is taken
_COSTS = (0.12, 0.02)  # seconds of right labels that one more event must gain, and one more blink
_NO = -np.inf
_STEPS = np.array(
    [[0, -1, _NO, _NO], [_NO, 0, 0, _NO], [_NO, _NO, 0, 0], [0, _NO, _NO, 0]], np.float32
)  # from row to column
_BLOCK, _DESCRIBED = 2**14, 2**13  # frames that are decoded together, and described together


@compiled
def _decode(gain: Array, link: Array) -> Array:
    """The path of greatest gain through the cycle of phases. It starts afresh where `link` is False."""
    return chain.viterbi(gain, jnp.where(link[1:, None, None], _STEPS[None], 0))


class Trace(NamedTuple):
    """A AUs through the same T frames, with no cut."""

    height: np.ndarray  # above rest, in units of the least that counts as an event; no NaN, (T, A)
    time: np.ndarray  # seconds, (T,)
    noise: np.ndarray  # each height's standard deviation at rest, (A,)
    blinks: np.ndarray  # whether it is AU45, (A,)


def _highest(trace: Trace, values: np.ndarray, seconds: float) -> np.ndarray:
    size = int(seconds * (frame_rate(trace.time) or 1) + 1) | 1
    return np.maximum(ndimage.maximum_filter1d(values, size, axis=0), 0)


def describe(trace: Trace) -> Callable[[np.ndarray], np.ndarray]:
    """From F frame numbers to the network's features, (22, F, A). They are means over seconds, at any frame rate."""
    edges = frame_edges(trace.time)
    knots = np.concatenate([[edges[0] - 9], trace.time, [edges[-1] + 9]])
    levels, steps = np.pad(np.maximum(trace.height, -0.5), ((1, 1), (0, 0)), mode="edge"), np.diff(knots)
    area = np.pad(np.cumsum(steps[:, None] * (levels[1:] + levels[:-1]) / 2, axis=0), ((1, 0), (0, 0)))

    def integral(time: np.ndarray) -> np.ndarray:
        before = np.searchsorted(knots, time) - 1
        since = (time - knots[before])[..., None]
        later = since**2 / (2 * steps[before, None])
        return area[before] + (since - later) * levels[before] + later * levels[before + 1]

    level = ((integral(trace.time + 0.02) - integral(trace.time - 0.02)) / 0.04).astype(np.float32)
    heights: tuple[np.ndarray, ...] = level, *(_highest(trace, level, seconds) for seconds in (_NEAR, _FAR))

    def at(frames: np.ndarray) -> np.ndarray:
        here, near, far = (part[frames] for part in heights)
        unit, columns = np.sqrt((near + 0.3) * (far + 0.3)), []
        for side in (-_SCALES, _SCALES):
            sums = np.diff(integral(trace.time[frames] + side[:, None]), axis=0).astype(np.float32)
            columns += [*np.arcsinh((sums / np.diff(side).astype(np.float32)[:, None, None] - here) * (6 / unit))]
        columns += [3 * here / (far + 0.3), 2 * here / (near + 0.3), np.arcsinh(2 * here), np.arcsinh(2 * near)]
        columns += [np.log(np.clip(trace.noise / unit, 0.005, 1)) / 2 + 1.5, 0 * here + 2 * trace.blinks]
        return np.array(columns, np.float32)

    return at


def _settled(phase: np.ndarray, height: np.ndarray) -> np.ndarray:
    """The phases without events that stay under the threshold, and with each event's peak inside its apex."""
    for start, stop in event_spans(phase):
        peak = start + int(height[start:stop].argmax())
        apex = [peak, *(start + np.flatnonzero(phase[start:stop] == APEX)).tolist()]
        phase[min(apex) : max(apex) + 1] = APEX
        if height[peak] < 1:
            phase[start:stop] = NEUTRAL
    return phase


def _paths(gain: np.ndarray, link: np.ndarray) -> np.ndarray:
    """`_decode` in blocks of few sizes, which end where the path starts afresh anyway."""
    starts = np.flatnonzero(~link)
    bounds, paths = [*starts[np.diff(starts // (3 * _BLOCK), prepend=-1) > 0], len(link)], [np.zeros(0)]
    for start, stop in itertools.pairwise(bounds):
        size = bucket(int(stop - start), least=_BLOCK // 2)
        paths.append(np.asarray(_decode(pad(gain[start:stop], size), pad(link[start:stop], size)))[: stop - start])
    return np.concatenate(paths)


def _probabilities(trace: Trace, chosen: np.ndarray, weights: mlp.Weights) -> np.ndarray:
    """Of each phase, (A, T, 4). Frames that are not `chosen` (T, A) are neutral."""
    found = np.zeros((*chosen.shape[::-1], 4), np.float32)
    found[..., NEUTRAL], rows, size = 1, np.flatnonzero(chosen.any(1)), _DESCRIBED // chosen.shape[1] + 1
    features = describe(trace)

    def fill(frames: np.ndarray) -> None:
        row, au = np.nonzero(chosen[frames])
        odds = mlp.apply(weights, "segmenter", features(frames)[:, row, au].T)
        found[au, frames[row]] = special.softmax(odds.T.copy(), 0).T

    list(map_jobs(fill, np.split(rows, range(size, len(rows), size))))
    return found


def segment(traces: Sequence[Trace], weights: mlp.Weights | None = None) -> list[tuple[np.ndarray, np.ndarray]]:
    """The phases (T,) and their probabilities (T, 4) of each AU of each trace in turn. All are decoded in one pass."""
    weights = weights or shipped.load()
    each, gains, links = [], [np.zeros((0, 4), np.float32)], [np.zeros(0, bool)]
    for trace in traces:
        chosen = _highest(trace, trace.height, _FAR) >= 1  # frames far from any height of 1 are neutral
        seconds = np.diff(frame_edges(trace.time))[:, None].astype(np.float32)
        for found, own, height, blinks in zip(
            _probabilities(trace, chosen, weights), chosen.T, trace.height.T, trace.blinks
        ):
            frames = np.flatnonzero(own)
            gains.append(found[frames] * seconds[frames] * (weights["segmenter.gain"] / _COSTS[int(blinks)]))
            links.append(np.diff(frames, prepend=-2) == 1)
            each.append((found, frames, height))
    states, results = _paths(np.concatenate(gains), np.concatenate(links)), []
    for (found, frames, height), own in zip(each, np.split(states, np.cumsum([*map(len, links[1:])]))):
        phase = np.zeros(len(found))
        phase[frames] = own
        labels = _settled(phase, height).astype(int)
        overruled = np.flatnonzero(
            found[np.arange(len(found)), labels] < 0.1
        )  # by the order of phases or the threshold
        found[overruled] = (found[overruled] + 2 * np.eye(4)[labels[overruled]]) / 3
        results.append((phase, found))
    return results
