"""What the dataset readers share."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from jaxau.data import InputError
from jaxau.io.files import MOST_MARKUP_BYTES, PathLike, existing
from jaxau.io.intervals import EVERY
from jaxau.io.labels import FrameLabels


def find(root: PathLike, pattern: str) -> list[Path]:
    """The files below `root` that match, dot-files aside. There must be some."""
    files = sorted(file for file in existing(root).rglob(pattern) if not file.name.startswith("."))
    if not files:
        raise InputError(f"{root} holds no {pattern}. Name the folder that the dataset was unpacked into.")
    return files


def lines(path: Path) -> list[tuple[int, str]]:
    """The numbered lines that are neither blank nor comments."""
    text = existing(path, MOST_MARKUP_BYTES).read_text(encoding="utf-8-sig", errors="replace")
    return [
        (number, line.strip()) for number, line in enumerate(text.splitlines(), 1) if line.strip()[:1] not in ("", "#")
    ]


def pairs(path: Path, rows: Iterable[tuple[int, str]], most: float = np.inf) -> np.ndarray:
    """Two numbers from each line, the second no greater than `most` and, if that is given, not negative."""
    found = []
    for number, line in rows:
        try:
            first, second = map(float, line.replace(",", " ").split())
        except ValueError as error:
            raise InputError(f"{path}, line {number}: expected two numbers, found {line[:60]!r}.") from error
        if most < np.inf and not 0 <= second <= most:
            raise InputError(f"{path}, line {number}: expected an intensity from 0 to {most:g}, found {line[:60]!r}.")
        found.append((first, second))
    return np.array(found).reshape(-1, 2)


def still_labels(path: Path, scores: Mapping[str, float | None]) -> FrameLabels:
    """A fully coded image: AUs not listed are 0, and those present with no intensity are not coded."""
    columns = {f"{au}_intensity": np.array([level or np.nan]) for au, level in scores.items()}
    return FrameLabels(str(path), None, columns | {f"{EVERY}_intensity": np.zeros(1)})
