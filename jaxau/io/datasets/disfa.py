"""DISFA: videos with an intensity for each frame."""

import re
from pathlib import Path

import numpy as np
from scipy.io import loadmat
from scipy.io.matlab import MatReadError

from jaxau.data import InputError
from jaxau.io.datasets.text import find, lines, pairs
from jaxau.io.files import PathLike
from jaxau.io.labels import FrameLabels
from jaxau.io.landmarks import Landmarks, from_shape
from jaxau.io.manifest import Source

_SHAPE_66 = (range(36, 42), range(42, 48), (61,))
_SURPLUS = 2  # labels and landmarks may outrun the video by a frame or so


def _labels(folder: Path) -> FrameLabels:
    columns = {}
    for path in find(folder, "SN*_au*.txt"):
        rows = lines(path)
        values = pairs(path, rows, most=5)
        for wrong in np.flatnonzero(values[:, 0] != np.arange(1, len(rows) + 1)):
            raise InputError(f"{path}, line {rows[wrong][0]}: expected frame {wrong + 1}.")
        columns[f"AU{path.stem.split('_au')[1]}_intensity"] = values[:, 1]
    count = min(map(len, columns.values()))
    return FrameLabels(
        str(folder), np.arange(count), {name: values[:count] for name, values in columns.items()}, _SURPLUS
    )


def _landmarks(files: list[Path]) -> Landmarks:
    points = {}
    for path in files:
        try:
            shape = loadmat(path)["pts"].reshape(66, 2)
            points[int(re.findall(r"(\d+)_lm", path.name)[0])] = from_shape(shape, _SHAPE_66)
        except (KeyError, ValueError, IndexError, MatReadError) as error:
            raise InputError(f"{path}: expected a numbered file with 66 x 2 points named pts.") from error
    frame = sorted(points)
    marks = Landmarks.of(np.array(frame) - min(frame[0], 1), np.array([points[number] for number in frame]))
    return marks._replace(surplus=_SURPLUS)


def read_disfa(root: PathLike, camera: str = "Left") -> list[Source]:
    """Each subject's video from the "Left" camera with its landmarks, or from the "Right" one, tracked."""
    sources = []
    folders = {path.parent.name: path.parent for path in find(root, "SN*_au*.txt")}
    for video in find(root, f"{camera}VideoSN*.avi"):
        subject = re.findall(r"SN\d*", video.name)[0]
        if subject not in folders:
            raise InputError(f"{video}: there is no folder {subject} of action unit labels.")
        shapes = [f for f in Path(root).glob(f"**/{subject}/*frame_lm/*_lm.mat") if not f.name.startswith(".")]
        marks = _landmarks(shapes) if shapes and camera == "Left" else None
        sources.append(Source(video, subject, _labels(folders[subject]), marks))
    return sources
