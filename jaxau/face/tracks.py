"""What is kept of each person's face through a recording, and where the recording cuts."""

import collections
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter

from jaxau.core.mlp import Weights
from jaxau.face import brows, muscles
from jaxau.face.head import frontal
from jaxau.face.mesh import POINTS, Mesh
from jaxau.face.tracker import Choice, Tracker, unlikeness
from jaxau.io.picture import Picture
from jaxau.parallel import one_blas_thread

__all__ = ["KEPT", "RIGID", "Track", "steadied", "track"]

RIGID = (6, 168, 197, 195, 5, 4, 1, 19, 2, 10, 109, 338, 127, 356, 234, 454, 162, 389)
"""Mesh points that expressions hardly move: nose, hairline and temples. Eye corners drop in a blink."""

_BROWS = (105, 334, *(point for spot in brows.SPOTS for point in spot))
_LIDS = (33, 133, 362, 263, 160, 159, 158, 144, 145, 153, 387, 386, 385, 373, 374, 380)
_LOWER_FACE = (98, 327, 61, 291, 0, 13, 14, 17, 82, 87, 312, 317, 152, 199)
KEPT = (*RIGID, *_BROWS, *_LIDS, *_LOWER_FACE)
"""The mesh points that a track keeps. Those of the lower face are the rough ones, which jitter less."""

_BLOCK = 256  # meshes that wait to be described together
_LEAST_FRAMES = 8  # among several people, a face that is seen for less is a stray detection
_CUT_LOOK, _CUT_MOVE = 0.05, 0.15  # the least sudden change of look, or move in face sizes, that is a cut
_OTHER_LOOK = 0.1  # the least change of look, while the face was not seen, that may be someone else


class Track(NamedTuple):
    """One person through T frames. Where their face was not found, the numbers of the face are NaN."""

    frame: np.ndarray  # numbers in the whole file, (T,)
    time: np.ndarray  # seconds, NaN for images, (T,)
    most_faces: np.ndarray  # seen at once
    points: np.ndarray  # the `KEPT` mesh points in pixels, (T, P, 3)
    pose: np.ndarray  # yaw, pitch and roll in degrees, (T, 3)
    presence: np.ndarray  # the mesh network's log odds of a face, (T,)
    description: np.ndarray  # for `muscles`, (T, D)
    edges: np.ndarray  # for `brows`, (T, 4, 32)
    unlikeness: np.ndarray  # to the face when it was last seen, (T,)

    @property
    def seen(self) -> np.ndarray:
        """Whether the face was found, (T,)."""
        return np.isfinite(self.presence)

    @property
    def cuts(self) -> np.ndarray:
        """The rows at which a new shot begins: the face changes far more than just before or after."""
        rows = np.flatnonzero(self.seen)
        if len(rows) < 2 or np.isnan(self.time).any():
            return rows[:0]
        rigid, change, steps = self.points[rows, : len(RIGID), :2], self.unlikeness[rows[1:]], np.diff(self.time[rows])
        move = np.linalg.norm(np.diff(rigid, axis=0), axis=2).mean(1) / np.ptp(rigid[1:], axis=1).max(1)
        jump = np.maximum(change / _CUT_LOOK, move / _CUT_MOVE)
        sudden = (jump > 1) & (jump > 2 * maximum_filter(jump, footprint=np.arange(-6, 7) != 0, mode="constant"))
        return rows[1:][np.where(steps < 2.5 * np.median(steps), sudden, change > _OTHER_LOOK)]


def steadied(values: np.ndarray) -> np.ndarray:
    """A video's values (T, ...) averaged with their neighbours', which cancels what mirroring odd frames adds."""
    padded = np.pad(values, [(1, 1)] + [(0, 0)] * (values.ndim - 1), "reflect")
    return (2 * values + sum(np.where(np.isnan(other), values, other) for other in (padded[:-2], padded[2:]))) / 4


class _Collector:
    """Gathers one person's meshes, keeping little of each."""

    def __init__(self, weights: Weights) -> None:
        self.rows, self._weights, self._waiting = list[int](), weights, list[Mesh]()
        self._looks = collections.deque[np.ndarray](maxlen=2)  # the mesh is most alike from one odd frame to the next
        self._unlikeness: list[float] = []
        self._blocks: list[tuple[np.ndarray, ...]] = []

    def add(self, row: int, mesh: Mesh) -> None:
        self._unlikeness.append(min((unlikeness(mesh.look, look) for look in self._looks), default=0))
        self._looks.append(mesh.look)
        self.rows.append(row)
        self._waiting.append(mesh)
        if len(self._waiting) == _BLOCK:
            self._describe()

    def _describe(self) -> None:
        shapes = ((POINTS, 3), (), self._weights["appearance.mean"].shape[1:], (len(brows.SPOTS), brows.SAMPLES))
        points, presence, appearance, edges = (
            np.array([mesh[i] for mesh in self._waiting], np.float32).reshape(-1, *shape)
            for i, shape in enumerate(shapes)
        )
        kept = points[:, KEPT]
        for own, mesh in zip(kept, self._waiting):
            own[-len(_LOWER_FACE) :] = mesh.rough[_LOWER_FACE,]
        mirrored, self._waiting = np.array([mesh.mirrored for mesh in self._waiting], bool), []
        halves = (a.astype(np.float16) for a in (muscles.describe(self._weights, points, appearance, mirrored), edges))
        self._blocks.append((kept, frontal(points)[1], presence, *halves))

    def fields(self, frames: int) -> list[np.ndarray]:
        """The fields of a `Track` from `points` on."""
        self._describe()
        found = []
        for values in (*map(np.concatenate, zip(*self._blocks)), np.array(self._unlikeness, np.float32)):
            found.append(np.full((frames, *values.shape[1:]), np.nan, values.dtype))
            found[-1][self.rows] = values
        return found


@one_blas_thread()
def track(weights: Weights, pictures: Iterable[Picture], face: Choice = None, stills: bool = False) -> list[Track]:
    """The track of the largest face or of number `face` from the left; or, for "all", each person's from the left.

    `weights` are those of `muscles`. With `stills`, the pictures are unrelated, and each is searched afresh.
    """
    tracker, frame, time = Tracker(face), list[int](), list[float]()
    people = collections.defaultdict[int, _Collector](lambda: _Collector(weights))
    for row, (picture, meshes) in enumerate((tracker.stills if stills else tracker.follow)(pictures)):
        frame.append(picture.number)
        time.append(np.nan if picture.time is None else picture.time)
        for person, mesh in meshes.items():
            people[person].add(row, mesh)
    least = 1 if stills else min(_LEAST_FRAMES, max((len(person.rows) for person in people.values()), default=0))
    kept = [person for person in people.values() if len(person.rows) >= least] or [_Collector(weights)]
    tracks = [Track(np.array(frame), np.array(time), np.array(tracker.most_faces), *p.fields(len(frame))) for p in kept]
    return sorted(tracks, key=lambda found: found.points[found.seen.argmax(), 0, 0])
