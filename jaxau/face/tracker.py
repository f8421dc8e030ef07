"""Following one person through a recording."""

import array
import collections
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from jaxau.data import InputError
from jaxau.face import brows
from jaxau.face.networks import Networks, Square, networks, same_place, square_around
from jaxau.io.video import Picture

RIGID = (6, 168, 197, 195, 5, 4, 1, 19, 2, 10, 109, 338, 127, 356, 234, 454, 162, 389)
"""Mesh points that expressions hardly move: nose, hairline and temples. Eye corners drop in a blink."""

_BROWS = (105, 334, *(point for spot in brows.SPOTS for point in spot))
_LIDS = (33, 133, 362, 263, 160, 159, 158, 144, 145, 153, 387, 386, 385, 373, 374, 380)
_LOWER_FACE = (98, 327, 61, 291, 0, 13, 14, 17, 82, 87, 312, 317, 152, 199)
KEPT = (*RIGID, *_BROWS, *_LIDS, *_LOWER_FACE)
"""The mesh points that a track keeps."""

_SURVEY_EVERY = 30  # frames between looks for other faces
_REACH = 0.6  # how far a lost face may reappear from where it was, in sides of its square


class Track(NamedTuple):
    """One face through T frames.

    Attributes:
        points: The `KEPT` mesh points in pixels, NaN where the face was not found, (T, P, 3).
        strips: Brightness profiles across the brows, (T, 4, 32).
        time: Seconds, NaN for images, (T,).
        most_faces: The most faces seen at once.
        jumps: Frames where the only face was found again far from where it was lost.
    """

    points: np.ndarray
    strips: np.ndarray
    time: np.ndarray
    most_faces: np.ndarray
    jumps: np.ndarray


class _Follower:
    """Keeps to one face. Once others have been seen, a lost face is sought only where it was."""

    def __init__(self, nets: Networks, face: int | None) -> None:
        self.nets, self.face = nets, face
        self.square: Square | None = None
        self.others: list[Square] = []
        self.lost, self.most_faces, self.jumps = True, 0, list[int]()

    def _faces(self, image: np.ndarray, closely: bool, besides: Square | None = None) -> list[Square]:
        """Detections that the mesh network confirms, from left to right."""
        faces = [besides] if besides else []
        for square in self.nets.detect(image, closely):
            if not any(same_place(square, face) for face in faces):
                mesh = self.nets.landmarks(image, square)
                if mesh is not None and not any(same_place(square_around(mesh), face) for face in faces):
                    faces.append(square_around(mesh))
        self.most_faces = max(self.most_faces, len(faces))
        return sorted(faces, key=lambda face: face.centre.real)

    def _choose(self, faces: list[Square], number: int) -> Square | None:
        last = self.square
        if last is None:
            if self.face is None:
                return max(faces, key=lambda face: abs(face.side), default=None)
            return faces[self.face] if self.face < len(faces) else None
        nearest = min(faces, key=lambda face: abs(face.centre - last.centre), default=None)
        if nearest is None:
            return None
        distance = abs(nearest.centre - last.centre)
        near = distance < _REACH * abs(last.side)
        if self.most_faces > 1:
            return nearest if near and all(distance < abs(nearest.centre - o.centre) for o in self.others) else None
        self.jumps += [] if near else [number]
        return nearest

    def step(self, image: np.ndarray, number: int) -> np.ndarray | None:
        """The face's mesh in the next frame."""
        mesh = None if self.lost or self.square is None else self.nets.landmarks(image, self.square)
        if mesh is None:
            small = self.square is not None and abs(self.square.side) < 0.3 * max(image.shape)
            faces = self._faces(image, closely=small or number % _SURVEY_EVERY == 0)
            chosen = self._choose(faces, number)
            if chosen is not None:
                self.others = [face for face in faces if face is not chosen] or self.others
                mesh = self.nets.landmarks(image, chosen)
        elif number % _SURVEY_EVERY == 0:
            own = square_around(mesh)
            self.others = [face for face in self._faces(image, False, own) if face is not own] or self.others
        self.lost = mesh is None
        if mesh is None:
            return None
        self.square = square_around(mesh)
        return mesh


def track(pictures: Iterable[Picture], face: int | None = None, stills: bool = False) -> Track:
    """Track one face: the largest, or number `face` from the left, counted from 0.

    With `stills`, the pictures are unrelated and each is searched afresh. Errors are never
    turned into "no face".
    """
    if face is not None and face < 0:
        raise InputError(f"--face counts from 0, so {face} is no face.")
    follower, points, strips, times = _Follower(networks(), face), array.array("f"), array.array("f"), []

    def keep(image: np.ndarray, mesh: np.ndarray | None) -> None:
        kept, strip = np.full((len(KEPT), 3), np.nan), np.zeros((len(brows.SPOTS), brows.SAMPLES))
        if mesh is not None:
            mesh = follower.nets.refine_eyes(image, mesh)
            kept, strip = mesh[list(KEPT)], brows.profiles(image, mesh)
        points.frombytes(kept.astype(np.float32).tobytes())
        strips.frombytes(strip.astype(np.float32).tobytes())

    # The next frame needs only the mesh, so eyes and brows are refined in a second thread.
    pending: collections.deque[Future] = collections.deque()
    with ThreadPoolExecutor(1) as worker:
        for number, picture in enumerate(pictures):
            if stills:
                follower.square = None
            image = picture.pixels("rgb24")
            pending.append(worker.submit(keep, image, follower.step(image, 0 if stills else number)))
            times.append(np.nan if picture.time is None else picture.time)
            if len(pending) > 4:
                pending.popleft().result()
        for refined in pending:
            refined.result()
    return Track(
        np.frombuffer(points, np.float32).reshape(len(times), -1, 3),
        np.frombuffer(strips, np.float32).reshape(len(times), len(brows.SPOTS), -1),
        np.array(times),
        np.array(follower.most_faces),
        np.array(follower.jumps, int),
    )
