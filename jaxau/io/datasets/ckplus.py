"""The Extended Cohn-Kanade dataset's coded peak frames."""

import numpy as np

from jaxau.data import InputError
from jaxau.io.datasets.text import find, lines, pairs, still_labels
from jaxau.io.files import PathLike
from jaxau.io.landmarks import Landmarks, from_shape
from jaxau.io.manifest import Source


def read_ckplus(root: PathLike) -> list[Source]:
    """Each sequence's peak frame. Intensity 0 in CK+ means present but not scored, so it is not coded."""
    images = {file.stem: file for file in find(root, "S*.png")}
    shapes = {file.name.removesuffix("_landmarks.txt"): file for file in find(root, "S*_landmarks.txt")}
    sources = []
    for path in find(root, "S*_facs.txt"):
        name = path.name.removesuffix("_facs.txt")
        if name not in images or name not in shapes:
            raise InputError(f"{path}: there is no {name}.png, or no {name}_landmarks.txt.")
        shape = pairs(shapes[name], lines(shapes[name]))
        if len(shape) != 68:
            raise InputError(f"{shapes[name]}, line {len(shape)}: expected 68 points, found {len(shape)}.")
        scores = {f"AU{round(au)}": round(level) for au, level in pairs(path, lines(path), most=5)}
        marks = Landmarks.of(np.zeros(1, int), from_shape(shape)[None])
        sources.append(Source(images[name], name.split("_")[0], still_labels(path, scores), marks))
    return sources
