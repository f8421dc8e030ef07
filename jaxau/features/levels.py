"""The built-in model's readings of a face, as the first columns of the `BuiltIn` recipe."""

import contextlib
import warnings

import numpy as np

from jaxau.data import InputError
from jaxau.face import weights
from jaxau.face.muscles import ONE_PIECE, PARTS
from jaxau.face.tracks import Track
from jaxau.features import geometry, pictures
from jaxau.features.recipes import BuiltIn, Recipe
from jaxau.io.manifest import Source, Study
from jaxau.pretrained import faces

SIDED = tuple(au for au in faces.AUS if au not in (*ONE_PIECE, "AU45"))
COLUMNS = (*faces.AUS, *(f"{au}_sides" for au in SIDED), "yaw", "pitch", "roll", *(f"{part}_seen" for part in PARTS))
"""Each AU's level in units of grade A; its left less its right; the pose in degrees; and 1 where a part is seen."""

_NEAR = 0.5  # of the distance between the eyes: given landmarks further from the tracked ones are another face's
_MOST_MISSED = 0.1  # the share of frames, and of recordings, in which the tracker may miss the given face


def _is_given_face(source: Source, track: Track) -> tuple[np.ndarray, np.ndarray]:
    """For each frame, whether the track is on the face of the source's landmarks, and whether they show one."""
    if source.landmarks is None:
        return track.seen, track.seen
    marks = pictures.landmarks_of(source)
    with contextlib.closing(source.pictures()) as shown:
        scale = pictures.in_pixels(marks, next(shown))
    rows = np.minimum(np.searchsorted(marks.frame, track.frame), len(marks.frame) - 1)
    given = marks.points[rows] * scale
    apart = np.linalg.norm((given - geometry.alignment_points(track)).mean(1), axis=1)
    eyes = np.linalg.norm(given[:, 1] - given[:, 0], axis=1)
    return apart < _NEAR * eyes, np.isfinite(eyes) & (marks.frame[rows] == track.frame)


def recipe_for(study: Study, recipe: BuiltIn) -> tuple[Recipe, dict[Source, np.ndarray]]:
    """The built-in model's features if it can follow this study's faces through time, and else the recipe's other.

    With it comes the `table` of each source that had to be tracked to find out.
    """
    if recipe.otherwise is None:
        return recipe, {}
    if any(source.is_table or source.is_photos for source in study):
        return recipe.otherwise, {}
    if all(source.landmarks is not None for source in study):
        try:
            weights.load()
        except InputError as error:
            warnings.warn(f"Training does not start from the built-in model. {error}", stacklevel=2)
            return recipe.otherwise, {}
    missed, tables = 0, {}
    for source in (source for source in study if source.landmarks is not None):
        same, given = _is_given_face(source, track := pictures.face_track(source))
        if (missed := missed + ((given & ~same).sum() > _MOST_MISSED * given.sum())) > _MOST_MISSED * len(study):
            return recipe.otherwise, {}
        tables[source] = table(source, track, same)
    return BuiltIn(crop=recipe.crop), tables


def table(source: Source, track: Track, same: np.ndarray | None = None) -> np.ndarray:
    """The `COLUMNS`, (T, C). Each shot has its own rest. `same` says where the track is on the face that is meant."""
    recording, cuts = pictures.tracked_features(source, None, track), pictures.cuts(source, track, len(track.frame))
    same = _is_given_face(source, track)[0] if same is None else same
    parts = []
    for shot in pictures.shots(recording.replace(face=same, evidence=same), cuts):
        (read,) = faces.read([shot])
        columns = [read[au].level / read[au].least if au in read else np.zeros(len(shot)) for au in faces.AUS]
        columns += [np.subtract(*read[au].sides.T) / read[au].least for au in SIDED]  # type: ignore[union-attr]
        parts.append(np.column_stack([*columns, *(read[aus[0]].coded for aus in PARTS.values())]))
    levels, seen = np.split(np.concatenate(parts), [-len(PARTS)], axis=1)
    pose = np.column_stack(list(pictures.head_pose(source, track).values()))
    return np.hstack([levels, np.nan_to_num(pose), seen]).astype(np.float32)
