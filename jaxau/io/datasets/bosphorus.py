"""The Bosphorus database's 2-D images."""

import re
from pathlib import Path

import numpy as np

from jaxau.data import InputError
from jaxau.io.datasets.text import find, lines, pairs, still_labels
from jaxau.io.facs import parse_facs
from jaxau.io.files import PathLike
from jaxau.io.landmarks import Landmarks
from jaxau.io.manifest import Source

_POINTS = (
    ("outer left eye corner", "inner left eye corner"),
    ("outer right eye corner", "inner right eye corner"),
    ("upper lip inner middle",),
)


def _landmarks(path: Path) -> Landmarks:
    rows = lines(path)
    first = rows[0][1].split()[0] if rows else ""
    count = int(first) if first.isdecimal() else 0
    if not count or len(rows) != 2 * count + 3:
        raise InputError(
            f"{path}, line {rows[0][0] if rows else 1}: expected a count, then that many labels and as many points."
        )
    named = dict(zip((line.lower() for _, line in rows[2 : 2 + count]), pairs(path, rows[-count:])))
    points = [np.mean([named.get(name, (np.nan, np.nan)) for name in group], axis=0) for group in _POINTS]
    return Landmarks.of(np.zeros(1, int), np.array([points]))


def read_bosphorus(root: PathLike) -> list[Source]:
    """The images in `facscodes.lst`, but for turned and covered faces.

    An asymmetric AU counts at its letter, and missing points mean no face.
    """
    listing, images = find(root, "facscodes.lst")[0], {file.stem: file for file in find(root, "bs*.png")}
    sources = []
    for number, line in lines(listing):
        name, arrow, score = (part.strip() for part in line.partition("->"))
        if not arrow or not re.fullmatch(r"bs\d{3}_(?!(YR|PR|CR|O)_)\w+", name):
            continue
        scores = parse_facs(score)
        if scores is None or name not in images:
            problem = f"{score!r} is not a FACS score" if scores is None else f"there is no image {name}.png"
            raise InputError(f"{listing}, line {number}: {problem}.")
        sources.append(
            Source(images[name], name[:5], still_labels(listing, scores), _landmarks(images[name].with_suffix(".lm2")))
        )
    if not sources:
        raise InputError(f"{listing} has no line like 'bs000_N_N_0 -> 0'.")
    return sources
