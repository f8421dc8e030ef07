"""Following people's faces from picture to picture."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Literal, TypeVar

import numpy as np

from jaxau.core.arrays import pad
from jaxau.data import InputError
from jaxau.face import detector, mesh
from jaxau.face.mesh import Mesh
from jaxau.face.squares import Square, around, crop
from jaxau.io.picture import Picture

__all__ = ["Tracker", "find_face", "unlikeness"]

Choice = int | Literal["all"] | None
T = TypeVar("T")

_BATCH = 2  # frames that share a square
_AHEAD = 2  # batches that are read at once; with more, their squares would lag behind a moving face
_SURVEY_EVERY = 64  # frames between looks for other faces
_SEARCH_EVERY = 8  # frames between searches for a small face while there is none, and for newcomers among all
_SAME, _SIMILAR = 0.13, 0.2  # the most `unlikeness` of one person: anywhere, and near where they were
_REACH = 0.6  # how far a lost face may reappear from where it was, in sides of its square
_SLACK = 0.04  # faces that lie, on average, further than this from the middle of their crops are read again
_SMALL = 0.2  # of the picture's longer side; the near detector may miss a face whose square is smaller


@functools.cache
def _readers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_AHEAD, "jaxau-mesh")


@functools.cache
def _network() -> Future:
    """The mesh network for one batch. It compiles while a detector does too."""
    blank = np.zeros((_BATCH, mesh.SIZE, mesh.SIZE, 3), np.uint8), np.zeros(_BATCH, bool)
    return _readers().submit(mesh.read.program, mesh.weights(), *blank)


def _read(pictures: Sequence[Picture], squares: Sequence[Square]) -> list[Mesh]:
    """The meshes in one batch of squares, with their points in the pictures' pixels. Odd frames are read mirrored."""
    crops = np.array([crop(picture, square, mesh.SIZE) for picture, square in zip(pictures, squares)])
    odd = np.array([picture.number % 2 == 1 for picture in pictures])
    found = _network().result()(mesh.weights(), pad(crops, _BATCH), pad(odd, _BATCH))
    meshes = map(Mesh._make, zip(*map(np.asarray, found)))
    return [m._replace(points=s.in_pixels(m.points), rough=s.in_pixels(m.rough)) for s, m in zip(squares, meshes)]


def _settle(pictures: Sequence[Picture], squares: Sequence[Square]) -> list[Mesh]:
    """As `_read`, but again with better squares if these did not fit the faces."""
    meshes = _read(pictures, squares)
    better = [around(m.points) if m.presence > 0 else square for m, square in zip(meshes, squares)]
    off = np.array(list(map(Square.distance, squares, better)))
    return _read(pictures, better) if off.mean() > _SLACK or np.ptp(off) > _SLACK else meshes  # the second, at a cut


def _batches(items: Sequence[T]) -> list[Sequence[T]]:
    return [items[first : first + _BATCH] for first in range(0, len(items), _BATCH)]


def unlikeness(look: np.ndarray, other: np.ndarray) -> float:
    """How far two faces' colours differ, whatever the exposure. About 0.02 from frame to frame, 0.2 between people."""
    difference = look - other
    return float(np.abs(difference - difference.mean()).mean())


@dataclasses.dataclass(eq=False)
class _Person:
    square: Square
    usual: np.ndarray  # their look, averaged over the last seconds
    last: np.ndarray
    in_view: bool = True
    reading: list[Future] = dataclasses.field(default_factory=list)  # their meshes in the next batches

    def cost(self, face: Mesh) -> float:
        """How unlikely it is that this face is theirs; infinite if it cannot be."""
        unlike = min(unlikeness(face.look, self.usual), unlikeness(face.look, self.last))
        distance = abs(around(face.points).centre - self.square.centre) / abs(self.square.side)
        return unlike + 0.02 * min(distance, 2) if unlike < (_SIMILAR if distance < _REACH else _SAME) else np.inf


class Tracker:
    """Keeps to the largest face, to number `face` from the left, or to "all". Errors are never turned into "no face".

    People are told apart by place and colouring, and not recognised. A lone face is followed whoever it is.

    Attributes:
        most_faces: The most faces seen at once.
    """

    def __init__(self, face: Choice = None) -> None:
        if isinstance(face, int) and face < 0:
            raise InputError(f"--face counts from 0, so {face} is no face.")
        self.most_faces, self._face, self._next_look = 0, face, 0
        _network()
        self._people: list[_Person] = []
        self._followed: list[_Person] = self._people if face == "all" else []

    @property
    def _lone(self) -> bool:
        return self._face != "all" and self.most_faces == 1

    def _views(self, picture: Picture, known: list[Square], everywhere: bool) -> Iterator[tuple[str, list[Square]]]:
        """Where to look, and with which detector. The costlier looks for small faces come last."""
        whole = detector.whole(picture)
        yield detector.NEAR, [whole]
        yield detector.NEAR, [Square(p.square.centre, 2 * p.square.side) for p in self._followed if not p.in_view]
        if everywhere:
            yield detector.FAR, [whole]
        if everywhere and not known and abs(whole.side) > 400:
            yield detector.FAR, detector.tiles(picture, 0.35)

    def _search(self, picture: Picture, known: list[Square], everywhere: bool) -> list[Mesh]:
        """The faces other than the `known` ones that a detector finds and the mesh confirms, from left to right."""
        faces, squares = [], list(known)
        for name, views in self._views(picture, known, everywhere):
            likely = [s for s in detector.detect(name, picture, views) if not any(map(s.overlaps, squares))]
            settled = _readers().map(lambda some: _settle([picture] * len(some), some), _batches(likely))
            for found in itertools.chain.from_iterable(settled):
                if found.presence > 0 and not any(map(around(found.points).overlaps, squares)):
                    faces.append(found)
                    squares.append(around(found.points))
            self.most_faces = max(self.most_faces, len(squares))
            large = any(abs(square.side) > _SMALL * max(picture.shape) for square in squares)
            if self._face is None and large and (known or self.most_faces == 1):
                break
        return sorted(faces, key=lambda face: face.points[:, 0].mean())

    def _identify(self, faces: list[Mesh]) -> None:
        """Give each face to the likeliest person who is not being followed, or to a new one."""
        free = [person for person in self._people if not (person.in_view and person in self._followed)]
        pairs = [(person.cost(face), i, j) for i, face in enumerate(faces) for j, person in enumerate(free)]
        owners: dict[int, _Person] = {}
        for cost, i, j in sorted(pairs):
            if (cost < np.inf or self._lone) and i not in owners and free[j] not in owners.values():
                owners[i] = free[j]
        fronts = [person.square for person in self._followed if person.in_view and self._face == "all"]
        for i, face in enumerate(faces):
            if i not in owners:
                centre = around(face.points).centre
                if free and any(abs(centre - front.centre) < _REACH * abs(front.side) for front in fronts):
                    continue  # half hidden by another face, it may be someone's who is missing
                owners[i] = _Person(around(face.points), face.look, face.look)
                self._people.append(owners[i])
            owners[i].square, owners[i].last, owners[i].in_view = around(face.points), face.look, True
        if not self._followed and self._face is None and faces:
            self._followed.append(max(owners.values(), key=lambda person: abs(person.square.side)))
        elif not self._followed and isinstance(self._face, int) and self._face < len(faces):
            self._followed.append(owners[self._face])

    def _run(self, person: _Person, pictures: Sequence[Picture]) -> list[Mesh]:
        """The person's meshes in the first batch, while the face is there and is still theirs. Later batches start."""
        for batch in _batches(pictures)[len(person.reading) :]:
            person.reading.append(_readers().submit(_settle, batch, [person.square] * len(batch)))
        run, look = [], person.last
        for found in person.reading.pop(0).result():
            if found.presence <= 0 or (not self._lone and unlikeness(found.look, look) > _SAME):
                break
            run.append(found)
            look = found.look
        return run

    def _advance(self, pictures: Sequence[Picture], number: int) -> list[dict[int, Mesh]]:
        """The faces in as many of the next pictures as can be read together; none if one was just lost."""
        known, due = [person for person in self._followed if person.in_view], number >= self._next_look
        if due or not known:
            self._identify(self._search(pictures[0], [person.square for person in known], everywhere=due))
            keen = self._face == "all" or not any(person.in_view for person in self._followed)
            self._next_look = number + (_SEARCH_EVERY if keen else _SURVEY_EVERY) if due else self._next_look
        runs = {person: self._run(person, pictures) for person in self._followed if person.in_view}
        count = min((len(run) for run in runs.values() if run), default=1)
        # Where two people cross, both meshes may settle on the face in front. It is the likelier one's.
        kept: dict[_Person, Square] = {}
        for person in sorted(filter(runs.get, runs), key=lambda p: unlikeness(runs[p][count - 1].look, p.usual)):
            if not any(map((square := around(runs[person][count - 1].points)).overlaps, kept.values())):
                kept[person] = square
        lost = any(person not in kept for person in known)
        for person in runs:
            person.in_view = person in kept
            if lost or count < _BATCH or not person.in_view:  # the batches under way no longer come next
                person.reading.clear()
        if lost:
            self._next_look = number
            return []
        for person, square in kept.items():
            person.square, person.last = square, runs[person][count - 1].look
            person.usual = person.usual + 0.02 * count * (person.last - person.usual)
        return [{self._followed.index(person): runs[person][i] for person in kept} for i in range(count)]

    def follow(self, pictures: Iterable[Picture]) -> Iterator[tuple[Picture, dict[int, Mesh]]]:
        """Each frame of a video with the meshes, in its pixels, of the people in it, numbered as they appear."""
        pictures, waiting, number = iter(pictures), list[Picture](), 0
        while waiting := [*waiting, *itertools.islice(pictures, _BATCH * _AHEAD - len(waiting))]:
            found = self._advance(waiting, number)
            yield from zip(waiting, found)
            waiting, number = waiting[len(found) :], number + len(found)

    def stills(self, pictures: Iterable[Picture]) -> Iterator[tuple[Picture, dict[int, Mesh]]]:
        """As `follow`, for pictures that have nothing to do with one another. People are numbered from the left."""
        for picture in pictures:
            fresh = Tracker(self._face)
            yield picture, next(fresh.follow([dataclasses.replace(picture, number=0)]))[1]
            self.most_faces = max(self.most_faces, fresh.most_faces)


def find_face(picture: Picture, face: int | None = None) -> Mesh | None:
    """The mesh of the largest face in a photograph, or of number `face` from the left, in pixels."""
    return next(Tracker(face).follow([picture]))[1].get(0)
