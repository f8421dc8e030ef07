"""Features from pictures, streamed a batch of frames at a time."""

import array
import contextlib
import itertools
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from tqdm import tqdm

from jaxau.core.arrays import pad
from jaxau.data import InputError, Recording
from jaxau.face import Track, track
from jaxau.face.tracks import steadied
from jaxau.features import geometry
from jaxau.features.align import align
from jaxau.features.recipes import Aligned, Recipe, Table, Traces
from jaxau.io import cache
from jaxau.io.landmarks import Landmarks, read_landmarks
from jaxau.io.manifest import Source
from jaxau.io.video import Picture, image_files, is_video
from jaxau.pretrained import faces, weights

BATCH = 64
Reducer = Callable[[np.ndarray, slice], np.ndarray]
"""Takes a batch's features and its rows in the recording."""


def files_of(source: Source) -> list[Path]:
    """The files that hold a recording's pictures."""
    return [source.path] if is_video(source.path) else image_files(source.path)


def _shown(source: Source, doing: str) -> Iterator[Picture]:
    with contextlib.closing(source.pictures()) as pictures:
        yield from tqdm(pictures, f"{doing} {source.name}", unit=" frames", leave=False, delay=3, disable=None)


def face_tracks(source: Source, chosen: bool = False) -> list[Track]:
    """The source's face, or all its faces, through the recording; from the cache if it was tracked before.

    `chosen` says that landmarks tell which face is meant, so that other faces need no warning.
    """
    own, stills = weights.load(), source.is_photos

    def compute() -> dict[str, np.ndarray]:
        tracks = track(own, _shown(source, "tracking"), source.face, stills)
        return dict(zip(Track._fields, map(np.array, zip(*tracks))))

    recipe = (
        f"track {source.face} {source.rotate} {source.span} {source.fps}".encode() + own["mirror.appearance"].tobytes()
    )
    arrays = cache.cached(files_of(source), recipe, compute)
    tracks = [Track(*fields) for fields in zip(*arrays.values())]
    if tracks[0].most_faces > 1 and source.face is None and not chosen:
        warnings.warn(
            f"{source.path} shows {tracks[0].most_faces} faces; the largest is followed. "
            "Choose with --face 0, 1, ... from the left, or give --face all.",
            stacklevel=2,
        )
    return [t._replace(time=t.frame / source.fps) if source.fps and np.isnan(t.time).all() else t for t in tracks]


def cuts(source: Source, track: Track | None, frames: int) -> list[int]:
    """Where a new person may begin: at a video's cuts, and at each photograph of no named subject."""
    if source.is_photos:
        return [] if source.subject else list(range(1, frames))
    return [] if track is None else track.cuts.tolist()


def face_track(source: Source) -> Track:
    """The track of a source that is one person's."""
    found, *others = face_tracks(source, source.landmarks is not None)
    if others:
        raise InputError(f"{source.path} shows {len(others) + 1} people. List each, with a number in the face column.")
    return found


def tracked_landmarks(found: Track) -> Landmarks:
    """The alignment points of a track."""
    return Landmarks.of(found.frame, geometry.alignment_points(found))


def landmarks_of(source: Source, track: Track | None = None) -> Landmarks:
    """The given alignment points, or else those of its `track`, which is found if it is not given."""
    if isinstance(source.landmarks, Landmarks):
        return source.landmarks
    if source.landmarks is not None:
        return read_landmarks(source.landmarks, source.face)
    return tracked_landmarks(track or face_track(source))


def in_pixels(marks: Landmarks, picture: Picture) -> np.ndarray:
    """What to multiply x and y of the landmarks by."""
    return np.array(picture.shape[::-1] if marks.relative else picture.stretch if marks.stored else (1, 1))


def points_at(marks: Landmarks, picture: Picture) -> np.ndarray | None:
    """A frame's alignment points in pixels; None if it has none, or they lie off the picture."""
    row = np.searchsorted(marks.frame, picture.number)
    if row == len(marks.frame) or marks.frame[row] != picture.number:
        return None
    points = marks.points[row] * in_pixels(marks, picture)
    middle = points.mean(0)
    return points if ((middle >= 0) & (middle < picture.shape[::-1])).all() else None


def aligned_features(
    source: Source, marks: Landmarks, reducers: Mapping[Aligned, Reducer]
) -> list[dict[str, np.ndarray]]:
    """For each recipe, `features`, `frame`, `time`, `face` and `portrait`, from one pass over the pictures.

    Each batch of features goes through the recipe's reducer at once, so only what that keeps piles up.
    """
    parts: list[list[np.ndarray]] = [[] for _ in reducers]
    sums = [np.zeros((recipe.crop.height, recipe.crop.width)) for recipe in reducers]
    frame, time, face, pictures = array.array("q"), array.array("d"), list[bool](), _shown(source, "reading")
    while True:
        crops = [np.zeros((BATCH, *total.shape), np.float32) for total in sums]
        start = len(face)
        for row, picture in enumerate(itertools.islice(pictures, BATCH)):
            image, levels = picture.grey()
            points = points_at(marks, picture)
            frame.append(picture.number)
            time.append(np.nan if picture.time is None else picture.time)
            face.append(points is not None)
            for recipe, batch in zip(reducers, crops) if points is not None else ():
                batch[row] = align(image, points, recipe.crop, levels)  # type: ignore[arg-type]
        count = len(face) - start
        if not count:
            break
        for (recipe, reduce), batch, kept, total in zip(reducers.items(), crops, parts, sums):
            total += batch.sum(0)
            size = 1 if len(face) == 1 else BATCH
            kept.append(np.array(reduce(recipe.compute(pad(batch[:count], size))[:count], slice(start, len(face)))))
    length = frame[-1] + 1 if source.end is None else np.inf
    if marks.frame[-1] == length and marks.may_count_from_one:
        return aligned_features(source, marks._replace(frame=marks.frame - 1, may_count_from_one=False), reducers)
    if marks.frame[-1] >= length + marks.surplus:
        raise InputError(
            f"The landmarks of {source.path} go up to frame {marks.frame[-1]}, but it ends at frame {frame[-1]}. "
            "Check that they are this recording's."
        )
    shared = {"frame": np.array(frame), "time": np.array(time), "face": np.array(face)}
    return [
        shared | {"features": np.concatenate(kept), "portrait": total / max(sum(face), 1)}
        for kept, total in zip(parts, sums)
    ]


def recording_of(
    source: Source, features: np.ndarray, time: np.ndarray, portrait: np.ndarray | None = None, **more: object
) -> Recording:
    """Wrap a recording's features; pictures with no times take the source's frame rate."""
    timed = bool(np.isfinite(time).all())
    recording = Recording.of(features, name=source.name, time=time if timed else None, fps=source.fps, **more)  # type: ignore[arg-type]
    return recording.replace(portrait=portrait if recording.face.any() else None)


def shots(recording: Recording, cuts: Sequence[int]) -> list[Recording]:
    """The stretches of a recording between its cuts."""
    return [recording.rows(slice(start, stop)) for start, stop in itertools.pairwise([0, *cuts, len(recording)])]


def head_pose(source: Source, found: Track) -> dict[str, np.ndarray]:
    """Yaw, pitch and roll in degrees, each (T,)."""
    return dict(zip(("yaw", "pitch", "roll"), (found.pose if source.is_photos else steadied(found.pose)).T))


def refuse_table_recipe(source: Source, recipe: Recipe | None) -> None:
    """Pictures cannot stand in for a table's columns."""
    if isinstance(recipe, Table):
        raise InputError(
            f"{source.path} is not a table, but the model was trained on tables. Give it a table with the same columns."
        )


def tracked_features(source: Source, recipe: Recipe | None, found: Track | None = None) -> Recording:
    """The features that come from the face track alone. With no recipe, those that the built-in model reads."""
    refuse_table_recipe(source, recipe)
    found = found or face_track(source)
    if isinstance(recipe, Traces):
        columns = geometry.traces(found)
        features = np.column_stack(list(columns.values()))
        return recording_of(source, features, found.time, frame=found.frame, columns=list(columns))
    features = faces.features(found) if recipe is None else geometry.displacements(found)
    return recording_of(source, features, found.time, frame=found.frame)
