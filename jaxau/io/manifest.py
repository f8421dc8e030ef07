"""Studies: which recordings there are, whose they are, and where their labels lie."""

import collections
import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jaxau.data import InputError, au_name
from jaxau.io.files import PathLike, existing
from jaxau.io.intervals import Coding
from jaxau.io.labels import FrameLabels
from jaxau.io.landmarks import Landmarks
from jaxau.io.sheet import read_sheet
from jaxau.io.tables import is_table, stem

Neutral = Path | tuple[float, float]


@dataclasses.dataclass(frozen=True, eq=False)
class Source:
    """A recording on disk, before any features are made.

    Attributes:
        path: A video, an image, a folder of frames or a table.
        subject: The person; by default each recording is its own.
        labels: A labels file, or labels already read.
        landmarks: A landmark file, or landmarks already read. None tracks the face.
        fps: The frame rate, where the recording has no times.
        neutral: A file or a range of seconds that shows this person's neutral face.
        face: Which of several faces: counted from the left of a video from 0, or a table's id.
        rotate: Degrees clockwise to turn the pictures, beyond any rotation tag.
        name: By default the file's stem.
    """

    path: Path
    subject: str | None = None
    labels: Path | FrameLabels | Coding | None = None
    landmarks: Path | Landmarks | None = None
    fps: float | None = None
    neutral: Neutral | None = None
    face: int | None = None
    rotate: int = 0
    name: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "path", Path(self.path))
        object.__setattr__(self, "name", self.name or stem(self.path))
        if self.fps is not None and not 0 < self.fps < np.inf:
            raise InputError(f"{self.path}: the frame rate must be above 0, not {self.fps}.")
        if self.rotate % 90:
            raise InputError(f"{self.path}: rotate must be 0, 90, 180 or 270, not {self.rotate}.")

    def replace(self, **changes: object) -> "Source":
        """A copy with some fields changed."""
        return dataclasses.replace(self, **changes)  # type: ignore[arg-type]

    def with_landmarks_beside(self) -> "Source":
        """Use NAME.landmarks.csv beside the recording, if there is one and no other was named."""
        beside = self.path.parent / f"{stem(self.path)}.landmarks.csv"
        return self.replace(landmarks=beside) if self.landmarks is None and beside.exists() else self

    @property
    def is_table(self) -> bool:
        return is_table(self.path)


Study = Sequence[Source]


def named_apart(sources: Study) -> list[Source]:
    """Give recordings that share a name their folders' names too, or else their types or a number."""

    def spellings(number: int, source: Source) -> list[str]:
        folders = source.path.absolute().parts[1:-1]
        longer = ["_".join([*folders[-depth:], source.name]) for depth in range(1, 5)]
        return [
            source.name,
            longer[0],
            f"{source.name}_{source.path.suffix[1:]}",
            *longer[1:],
            f"{source.name}_{number}",
        ]

    groups = collections.defaultdict(list)
    for number, source in enumerate(sources):
        groups[source.name.casefold()].append(number)
    names, taken = dict[int, str](), set(groups)
    for members in groups.values():
        for option in zip(*(spellings(number, sources[number]) for number in members)):
            folded = {name.casefold() for name in option}
            if len(members) == 1 or (len(folded) == len(members) and not folded & taken):
                break
        taken |= folded
        names.update(zip(members, option))
    return [source.replace(name=names[number]) for number, source in enumerate(sources)]


def parse_neutral(text: str, folder: Path = Path()) -> Neutral:
    """A range of seconds like 0-1.5, or a file.

    >>> parse_neutral("0,5 - 2")
    (0.5, 2.0)
    """
    match = re.fullmatch(r"(\d*[.,]?\d+)\s*s?\s*[-\N{EN DASH}]\s*(\d*[.,]?\d+)\s*s?", text.strip())
    if match is None:
        return existing(_path(text, folder))
    return float(match[1].replace(",", ".")), float(match[2].replace(",", "."))


def _path(text: str, folder: Path) -> Path:
    return folder / Path(text.strip('"').replace("\\", "/")).expanduser()


def read_manifest(path: PathLike) -> list[Source]:
    """Read a table of `recording, subject, labels`, with optional `landmarks, fps, neutral, face, rotate`."""
    sheet = read_sheet(path, text=True, needs=("recording", "subject", "labels"))
    if not len(sheet):
        raise InputError(f"{path} lists no recordings.")
    folder, files = sheet.path.parent, {}
    for name in ("recording", "subject"):
        sheet.check(sheet.text(sheet.require(name)) == "", sheet.require(name), "is empty. Fill it in.")
    for name, column in (
        ("recording", sheet.require("recording")),
        ("labels", sheet.require("labels", "label")),
        ("landmarks", sheet.find("landmarks", "landmark")),
    ):
        files[name] = [_path(cell, folder) if cell else None for cell in sheet.text(column)]
        absent = np.array([file is not None and not file.exists() for file in files[name]])
        sheet.check(absent, column or "", f"does not exist. Paths are absolute or relative to {folder}.")
    numbers = {
        name: [None if np.isnan(v) else v for v in sheet.numbers(column)]
        if (column := sheet.find(name))
        else [None] * len(sheet)
        for name in ("fps", "face", "rotate")
    }
    sources, seen = [], {}  # type: ignore[var-annotated]
    for row, (subject, neutral) in enumerate(
        zip(sheet.text(sheet.require("subject")), sheet.text(sheet.find("neutral")))
    ):
        recording, face = files["recording"][row] or Path(), numbers["face"][row]
        identity = (recording.stat().st_dev, recording.stat().st_ino, face)
        if seen.setdefault(identity, row) != row:
            sheet.fail(
                row,
                sheet.require("recording"),
                f"is also on line {sheet.cells.index[seen[identity]]}. List a recording once.",
            )
        sources.append(
            Source(
                recording,
                subject,
                files["labels"][row],
                files["landmarks"][row],
                numbers["fps"][row],
                parse_neutral(neutral, folder) if neutral else None,
                None if face is None else int(face),
                int(numbers["rotate"][row] or 0),
            )
        )
    return named_apart(sources)


def read_folds(path: PathLike) -> dict[str | None, dict[str, str]]:
    """Read a table of `subject, fold` and optionally `au`: each AU's folds, or under None everyone's."""
    sheet = read_sheet(path, text=True, needs=("subject", "fold"))
    subject, fold = sheet.require("subject"), sheet.require("fold")
    folds: dict[str | None, dict[str, str]] = {}
    for row, (au, who, which) in enumerate(zip(sheet.text(sheet.find("au")), sheet.text(subject), sheet.text(fold))):
        if not which or folds.setdefault(au_name(au) if au else None, {}).setdefault(who, which) != which:
            sheet.fail(row, subject, "needs exactly one fold.")
    return folds
