"""The three alignment points, from jaxau's own landmark file or from another tool's."""

import re
from typing import Literal, NamedTuple

import numpy as np

from jaxau.data import InputError
from jaxau.io import faces, timing, traces
from jaxau.io.files import PathLike
from jaxau.io.sheet import Sheet, key

POINTS = ("left_eye", "right_eye", "upper_lip")
SHAPE_68 = (range(36, 42), range(42, 48), (62,))
MESH = ((33, 133), (362, 263), (13,))
_WANTED = re.compile(r"[xy]_\d\d|lm_mp_(33|133|362|263|13)_[xy]|(left_eye|right_eye|upper_lip)_[xy]")


class Landmarks(NamedTuple):
    """Points (T, 3, 2) at frames (T,) counted from 0. NaN is no face."""

    frame: np.ndarray
    points: np.ndarray
    relative: bool = False  # in shares of the image's width and height, not pixels
    may_count_from_one: bool = False
    surplus: int = 0  # frames past the recording's end that may be dropped
    stored: bool = False  # in the video's own pixels, which may not be square, as other tools read them

    @classmethod
    def of(cls, frame: np.ndarray, points: np.ndarray, relative: bool = False) -> "Landmarks":
        """Order the eyes by x, and take points that span no triangle, such as zeros, for no face."""
        points = np.where(np.isfinite(points), points, np.nan)
        points = np.where((points[:, 0, 0] > points[:, 1, 0])[:, None, None], points[:, [1, 0, 2]], points)
        eyes, lip = points[:, 1] - points[:, 0], points[:, 2] - points[:, 0]
        flat = ~(np.abs(eyes[:, 0] * lip[:, 1] - eyes[:, 1] * lip[:, 0]) > 1e-9)
        return cls(frame, np.where(flat[:, None, None], np.nan, points), relative)


def from_shape(shape: np.ndarray, groups: tuple = SHAPE_68) -> np.ndarray:
    """The three points (..., 3, 2) of fuller shapes (..., P, 2)."""
    return np.stack([shape[..., list(group), :].mean(-2) for group in groups], axis=-2)


def _column_names(sheet: Sheet) -> list[list[list[str]]]:
    """For each point and axis, the columns to average."""
    if "x_67" in sheet.columns:  # by exact name: X_67 is OpenFace's 3-D point
        return [[[f"{axis}_{i}" for i in group] for axis in "xy"] for group in SHAPE_68]
    if "lm_mp_13_x" in sheet.columns:
        return [[[f"lm_mp_{i}_{axis}" for i in group] for axis in "xy"] for group in MESH]
    return [[[sheet.require(f"{point}_{axis}")] for axis in "xy"] for point in POINTS]


def read_landmarks(path: PathLike, face: int | Literal["all"] | None = None) -> Landmarks:
    """Read a landmark file: jaxau's, or the output of OpenFace, py-feat or LibreFace."""
    sheet, tool = traces.read_tool(path, lambda _, column: bool(_WANTED.fullmatch(key(column))))
    names, face = _column_names(sheet), None if face == "all" else face
    for name in (name for point in names for axis in point for name in axis if name not in sheet.columns):
        raise InputError(f"{path} has no column {name}. Export all the landmarks.")
    points = np.array([[np.mean([sheet.numbers(c) for c in axis], axis=0) for axis in point] for point in names])
    points = np.where(traces.failures(sheet)[:, None, None], np.nan, points.transpose(2, 0, 1))
    line = timing.numbered(sheet, tool, faces.ids(sheet))
    points = Landmarks.of(line.slot, points).points
    if (
        len(faces.inputs(sheet)) > 1
        or len(people := faces.people(sheet, line, np.isfinite(points).all((1, 2)), face)) > 1
    ):
        raise InputError(f"{path} holds several faces or inputs. Choose a face with --face, or split the file.")
    own = np.full((len(line.frame), 3, 2), np.nan)
    own[line.slot[people[None]]] = points[people[None]]
    unsure, relative = tool.first_frame is None and line.first == 1, not (np.abs(own) > 2).any()
    return Landmarks(line.frame + unsure, own, relative, unsure, stored=len(names[0][0]) > 1 and not relative)
