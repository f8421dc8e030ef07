"""Tracked faces as AU levels through time: what is hidden, each side, and the lids' three ways of closing."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage, special

from jaxau import behaviours
from jaxau.data import Recording, frame_rate
from jaxau.face import brows, muscles
from jaxau.face.muscles import PART_OF, Faces
from jaxau.face.tracks import Track, steadied
from jaxau.pretrained import rest, traces, weights

__all__ = ["AUS", "Reading", "features", "quality", "read"]

AUS = tuple(behaviours.ordered({*muscles.AUS, "AU45", "AU46"}))

_EDGES = len(brows.SPOTS) * brows.SAMPLES
_LIDS, _UPPER_FACE = muscles.AUS.index("AU43"), PART_OF < 2
_MOST_TURN = 45  # degrees of yaw or pitch, beyond which nothing is coded
_HIDING = 0.2  # seconds in which something comes over a part, or leaves it
_NEARING = 6  # times that, for which it may linger at the part's edge
_SLOW = ~np.isin(muscles.AUS, ("AU25", "AU26", "AU43"))  # lips, jaw and lids alone move and return at once
_SLOW_SECONDS = 0.24  # in the others, what lasts under half of this is jitter
_EVEN = 0.25  # of their mean: sides that differ by less are alike, as far as the mesh can tell
_BLINK, _BLINK_SECONDS = 1.5, 0.4  # a blink is at least this many levels deep, within this time
_FLUTTER = 1.2  # seconds; lids that keep blinking for longer count as closing
_WINK = 1.2  # levels by which one eye is more closed than the other
_NARROWING = np.array([{"AU43": 1, "AU6": 0.3, "AU7": 0.3}.get(au, 0) for au in muscles.AUS])  # of the eye, by each


class Reading(NamedTuple):
    """One AU through T frames, in levels above rest."""

    level: np.ndarray  # of the stronger side, (T,)
    sides: np.ndarray | None  # left and right, (T, 2)
    coded: np.ndarray  # False where the face or this part of it is not seen; levels are filled in there, (T,)
    least: float  # the level that counts as grade A
    rest: float = 0.0  # what a stranger would read in the rest face
    rest_frame: int | None = None  # a row that shows it


def features(track: Track) -> np.ndarray:
    """What `read` needs of a track, as a recording's features."""
    return np.hstack([track.description, track.edges.reshape(-1, _EDGES)])


def quality(track: Track) -> np.ndarray:
    """The estimated chance that the face is tracked and no part of it is hidden, (T,)."""
    odds = muscles.population(weights.load(), track.description.astype(np.float32))[1]
    return special.expit(track.presence / 3) * special.expit(-odds).prod(1)


def _frames(recording: Recording, seconds: float) -> int:
    """An odd number of frames that last about this long; 1 for stills."""
    return int(seconds * (frame_rate(recording.time) or 0)) | 1


def _visible(recording: Recording, odds: np.ndarray) -> np.ndarray:
    """Which parts can be seen, (T, 3). A part is also lost while it is partly covered, on the way to being hidden."""
    odds = ndimage.median_filter(
        np.where(recording.face[:, None], odds, -9), (_frames(recording, 0.2), 1), mode="nearest"
    )
    in_time = np.full((_frames(recording, 2 * _HIDING), 1), True)
    hidden = ndimage.binary_dilation(odds > 0, in_time, _NEARING, mask=odds > -6.5)
    facing = recording.face & (np.abs(muscles.turn(recording.features[:, :-_EDGES])) <= _MOST_TURN).all(1)
    return facing[:, None] & ~ndimage.binary_dilation(hidden, in_time)


def _evened(sides: np.ndarray) -> np.ndarray:
    """Left and right (T, 2), less the small differences that pose and light make."""
    mean, half = sides.mean(1), (sides[:, 0] - sides[:, 1]) / 2
    half = half * np.clip(np.abs(2 * half) / (_EVEN * np.abs(mean) + 0.3) - 1, 0, 1)
    return np.column_stack([mean + half, mean - half])


def _readings(recording: Recording, levels: np.ndarray, visible: np.ndarray, least: np.ndarray) -> dict[str, Reading]:
    """A blink is taken out of the upper face's other levels. It is AU45, a longer closure AU43, and of one eye AU46."""
    coded = visible[:, PART_OF]
    levels = np.stack([traces.filled(sides, known) for sides, known in zip(levels.swapaxes(0, 1), coded.T)], axis=1)
    both, seen = _evened(levels[:, _LIDS]).min(1), coded[:, _LIDS]
    quick = both - ndimage.grey_opening(both, _frames(recording, _BLINK_SECONDS), mode="nearest")
    blinks = ndimage.binary_propagation(quick >= _BLINK, mask=quick > 0.15 * _BLINK)
    blinks = ndimage.binary_dilation(blinks, np.ones(_frames(recording, 0.2)))
    blinks &= ~ndimage.binary_opening(blinks, np.ones(_frames(recording, _FLUTTER)))
    levels[:, _UPPER_FACE] = traces.filled(levels[:, _UPPER_FACE], ~blinks)
    if recording.time is not None:
        levels, window = steadied(levels), (_frames(recording, _SLOW_SECONDS), 1, 1)
        levels[:, _SLOW] = ndimage.median_filter(levels[:, _SLOW], window, mode="mirror")
    # A smile with closed lips tightens their corners as AU14 does, so AU14 counts only beyond the smile.
    levels[:, muscles.AUS.index("AU14")] -= levels[:, muscles.AUS.index("AU12")].clip(0)
    found = {}
    for i, au in enumerate(muscles.AUS):
        sides = _evened(levels[:, i])
        level = sides.mean(1) if au in muscles.ONE_PIECE else sides.min(1) if au == "AU43" else sides.max(1)
        found[au] = Reading(level, None if au in muscles.ONE_PIECE else sides, coded[:, i], float(least[i]))
    narrowed, blink = _NARROWING @ levels, both - found["AU43"].level
    other = narrowed[:, ::-1]  # a winking eye is at least half shut, and the other is not quite
    wink = np.maximum(narrowed - other, 0) * np.clip(np.minimum(narrowed - 1.5, 4 - other), 0, 1)
    found["AU46"] = Reading(wink.max(1), wink, seen, _WINK)
    if recording.time is not None:
        found["AU45"] = Reading(blink, np.column_stack([blink, blink]), seen, _BLINK)
    return {au: found[au] for au in AUS if au in found}


def read(recordings: Sequence[Recording]) -> list[dict[str, Reading]]:
    """The AUs in each of one person's recordings, whose features come from `features` and which hold no cut.

    A lone photograph is read against people at large.
    """
    own, edges = weights.load(), np.cumsum([0, *map(len, recordings)])
    joined = np.concatenate([r.features for r in recordings])
    faces = Faces(joined[:, :-_EDGES], joined[:, -_EDGES:].reshape(len(joined), -1, brows.SAMPLES))
    alone, odds = muscles.population(own, faces.description.astype(np.float32))
    visible = np.concatenate([_visible(r, part) for r, part in zip(recordings, np.split(odds, edges[1:-1]))])
    named = np.concatenate([r.neutral for r in recordings])
    if len(joined) == 1 and not named.any():
        return [_readings(recordings[0], alone, visible, own["population.least"])]
    levels, usual, row = rest.above_rest(own, faces, alone, visible, named)
    results = []
    for recording, start, stop in zip(recordings, edges, edges[1:]):
        found = _readings(recording, levels[start:stop], visible[start:stop], own["change.least"])
        frame, rests = row - start if start <= row < stop else None, dict(zip(muscles.AUS, usual.tolist()))
        results.append(
            {au: reading._replace(rest=rests.get(au, 0.0), rest_frame=frame) for au, reading in found.items()}
        )
    return results
