"""Features from pictures, streamed a batch of frames at a time."""

import array
import contextlib
import itertools
import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import numpy as np
from tqdm import tqdm

from jaxau.core.arrays import pad
from jaxau.data import InputError, Recording
from jaxau.face import Track, track
from jaxau.features import geometry
from jaxau.features.align import align
from jaxau.features.recipes import LBP, Gabor, Geometry, Recipe, Traces
from jaxau.io import cache
from jaxau.io.landmarks import Landmarks, read_landmarks
from jaxau.io.manifest import Source
from jaxau.io.video import Picture, image_files, is_video, read_pictures

BATCH = 64
Reducer = Callable[[np.ndarray], np.ndarray]


def files_of(source: Source) -> list[Path]:
    """The files that hold a recording's pictures."""
    return [source.path] if is_video(source.path) else image_files(source.path)


def _shown(source: Source, doing: str) -> Iterator[Picture]:
    with contextlib.closing(read_pictures(source.path, source.rotate)) as pictures:
        yield from tqdm(pictures, f"{doing} {source.name}", unit=" frames", leave=False, delay=3, disable=None)


def face_track(source: Source) -> Track:
    """The face through a recording, from the cache if it was tracked before."""
    stills = not is_video(source.path) and not source.fps
    recipe = f"track {source.face} {source.rotate} {stills}".encode()
    found = Track(
        **cache.cached(
            files_of(source), recipe, lambda: track(_shown(source, "tracking"), source.face, stills)._asdict()
        )
    )
    if source.fps and np.isnan(found.time).all():
        found = found._replace(time=np.arange(len(found.time)) / source.fps)
    if found.most_faces > 1 and source.face is None:
        warnings.warn(
            f"{source.path} shows {found.most_faces} faces; the largest is followed. "
            "Choose with --face 0, 1, ... from the left.",
            stacklevel=2,
        )
    if len(found.jumps):
        warnings.warn(
            f"{source.path}: at frame {found.jumps[0]} the face reappears elsewhere. Check that it is the same person.",
            stacklevel=2,
        )
    return found


def landmarks_of(source: Source) -> Landmarks:
    """The given alignment points, or else the tracked ones."""
    if isinstance(source.landmarks, Landmarks):
        return source.landmarks
    if source.landmarks is not None:
        return read_landmarks(source.landmarks, source.face)
    points = geometry.alignment_points(face_track(source))
    return Landmarks.of(np.arange(len(points)), points)


def points_at(marks: Landmarks, number: int, shape: tuple[int, ...]) -> np.ndarray | None:
    """A frame's alignment points in pixels; None if it has none, or they lie off a picture of this shape."""
    row = np.searchsorted(marks.frame, number)
    if row == len(marks.frame) or marks.frame[row] != number:
        return None
    size = np.array(shape[::-1])
    points = marks.points[row] * (size if marks.relative else 1)
    middle = points.mean(0)
    return points if ((middle >= 0) & (middle < size)).all() else None


def aligned_features(
    source: Source, marks: Landmarks, reducers: Mapping[LBP | Gabor, Reducer]
) -> list[dict[str, np.ndarray]]:
    """For each recipe, `features`, `time`, `face` and `portrait`, from one pass over the pictures.

    Each batch of features goes through the recipe's reducer at once, so only what that keeps piles up.
    """
    parts: list[list[np.ndarray]] = [[] for _ in reducers]
    sums = [np.zeros((recipe.crop.height, recipe.crop.width)) for recipe in reducers]
    time, face, pictures = array.array("d"), list[bool](), _shown(source, "reading")
    while True:
        crops = [np.zeros((BATCH, *total.shape), np.float32) for total in sums]
        start = len(face)
        for row, picture in enumerate(itertools.islice(pictures, BATCH)):
            image, levels = picture.grey()
            points = points_at(marks, len(face), image.shape)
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
            kept.append(np.array(reduce(recipe.compute(pad(batch[:count], size))[:count])))
    if marks.frame[-1] == len(face) and marks.may_count_from_one:
        return aligned_features(source, marks._replace(frame=marks.frame - 1, may_count_from_one=False), reducers)
    if marks.frame[-1] >= len(face) + marks.surplus:
        raise InputError(
            f"The landmarks of {source.path} go up to frame {marks.frame[-1]}, but it ends at frame {len(face) - 1}. "
            "Check that they are this recording's."
        )
    shared = {"time": np.array(time), "face": np.array(face)}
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


def tracked_features(source: Source, recipe: Recipe) -> Recording:
    """The features that come from the face track alone."""
    if not isinstance(recipe, Geometry | Traces):
        raise InputError(
            f"{source.path} is not a table, but the model was trained on tables. Give it a table with the same columns."
        )
    found = face_track(source)
    if isinstance(recipe, Geometry):
        return recording_of(source, geometry.displacements(found), found.time)
    traces = geometry.traces(found)
    return recording_of(source, np.column_stack(list(traces.values())), found.time, columns=list(traces))
