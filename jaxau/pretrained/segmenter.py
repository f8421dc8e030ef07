"""From traces to phases: a small network reads each trace's shape, and the chain keeps the phases in order."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import ndimage, special

from jaxau.core import chain, mlp
from jaxau.core.arrays import bucket, pad
from jaxau.data import APEX, NEUTRAL, frame_rate
from jaxau.pretrained import weights as shipped
from jaxau.results.events import event_spans, frame_edges

__all__ = ["Trace", "describe", "segment"]

_SCALES = np.array([0.01, 0.03, 0.05, 0.09, 0.15, 0.25, 0.45, 0.8, 1.6])  # edges of the boxes on each side, in seconds
_NEAR, _FAR = 0.5, 4.0  # seconds over which the local height is taken
_EVENT_COST, _BLINK_COST = 0.12, 0.02  # seconds of right labels that one more event must gain
_NO = -np.inf
_STEPS = np.array(
    [[0, -1, _NO, _NO], [_NO, 0, 0, _NO], [_NO, _NO, 0, 0], [0, _NO, _NO, 0]], np.float32
)  # from row to column
_BLOCK = 2**14


@jax.jit
def _decode(gain: Array, link: Array) -> Array:
    """The path of greatest gain through the cycle of phases. It starts afresh where `link` is False."""
    return chain.viterbi(gain, jnp.where(link[1:, None, None], _STEPS[None], 0))


class Trace(NamedTuple):
    """One AU through T frames with no cut."""

    height: np.ndarray  # above rest, in units of the least that counts as an event; no NaN, (T,)
    time: np.ndarray  # seconds, (T,)
    noise: float  # the height's standard deviation at rest
    blinks: bool = False


def _highest(trace: Trace, values: np.ndarray, seconds: float) -> np.ndarray:
    return np.maximum(ndimage.maximum_filter1d(values, int(seconds * (frame_rate(trace.time) or 1) + 1) | 1), 0)


def describe(trace: Trace, frames: np.ndarray) -> np.ndarray:
    """The network's features at some frames, (F, 22). They are means over seconds, so the frame rate does not count."""
    height, edges = np.maximum(trace.height, -0.5), frame_edges(trace.time)
    knots = np.concatenate([[edges[0] - 9], trace.time, [edges[-1] + 9]])
    levels = np.pad(height, 1, mode="edge")
    area = np.append(0, np.cumsum(np.diff(knots) * (levels[1:] + levels[:-1]) / 2))
    slope = np.diff(levels) / np.diff(knots)

    def integral(time: np.ndarray) -> np.ndarray:
        before = np.searchsorted(knots, time) - 1
        since = time - knots[before]
        return area[before] + since * (levels[before] + since * slope[before] / 2)

    here = (integral(trace.time + 0.02) - integral(trace.time - 0.02)) / 0.04
    near, far = (_highest(trace, here, seconds)[frames] for seconds in (_NEAR, _FAR))
    here, unit = here[frames], np.sqrt((near + 0.3) * (far + 0.3))
    columns = []
    for side in (-_SCALES, _SCALES):
        means = np.diff(integral(trace.time[frames] + side[:, None]), axis=0) / np.diff(side)[:, None]
        columns += [*np.arcsinh(np.float32(6 * (means - here) / unit))]
    columns += [3 * here / (far + 0.3), 2 * here / (near + 0.3), np.arcsinh(2 * here), np.arcsinh(2 * near)]
    columns += [np.log(np.clip(trace.noise / unit, 0.005, 1)) / 2 + 1.5, np.full(len(here), 2.0 * trace.blinks)]
    return np.array(columns, np.float32).T


def _settled(phase: np.ndarray, height: np.ndarray) -> np.ndarray:
    """The phases without events that stay under the threshold, and with each event's peak inside its apex."""
    for start, stop in event_spans(phase):
        peak = start + int(height[start:stop].argmax())
        apex = [peak, *(start + np.flatnonzero(phase[start:stop] == APEX))]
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


def segment(traces: Sequence[Trace], weights: mlp.Weights | None = None) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each trace's phases (T,) and their probabilities (T, 4). All are decoded in one pass."""
    weights = weights or shipped.load()
    # Frames far from any height of 1 are neutral, and most frames are.
    chosen = [np.flatnonzero(_highest(trace, trace.height, _FAR) >= 1) for trace in traces]
    probabilities = [np.tile(np.eye(4, dtype=np.float32)[NEUTRAL], (len(trace.time), 1)) for trace in traces]
    gains, links = [np.zeros((0, 4), np.float32)], [np.zeros(0, bool)]
    for trace, frames, found in zip(traces, chosen, probabilities):
        if len(frames):
            features = np.split(describe(trace, frames), range(_BLOCK, len(frames), _BLOCK))
            found[frames] = np.vstack([special.softmax(mlp.apply(weights, "segmenter", x), axis=1) for x in features])
            seconds = np.diff(frame_edges(trace.time))[frames, None]
            gain = found[frames] * weights["segmenter.gain"] * seconds / (_BLINK_COST if trace.blinks else _EVENT_COST)
            gains.append(gain.astype(np.float32))
            links.append(np.diff(frames, prepend=-2) == 1)
    states = _paths(np.concatenate(gains), np.concatenate(links))
    results = []
    for trace, frames, found, own in zip(
        traces, chosen, probabilities, np.split(states, np.cumsum([*map(len, chosen)]))
    ):
        phase = np.zeros(len(trace.time))
        phase[frames] = own
        labels = np.eye(4, dtype=np.float32)[_settled(phase, trace.height).astype(int)]
        overruled = (found * labels).sum(1, keepdims=True) < 0.1  # by the order of phases or the threshold
        results.append((phase, np.where(overruled, (found + 2 * labels) / 3, found)))
    return results
