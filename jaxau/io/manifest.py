"""Studies: which recordings there are, whose they are, and where their labels lie."""

import collections
import dataclasses
import os
import re
import unicodedata
from collections.abc import Collection, Generator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

from jaxau.data import InputError, Recording, au_name
from jaxau.io import clock
from jaxau.io.files import PathLike, existing
from jaxau.io.intervals import Coding
from jaxau.io.labels import FrameLabels
from jaxau.io.landmarks import Landmarks
from jaxau.io.sheet import MISSING, Sheet, key, read_sheet
from jaxau.io.tables import Table, is_table, read_tables, stem
from jaxau.io.video import Picture, in_span, is_video, no_frames, read_pictures

Neutral = Path | tuple[float, float]
FRAMES = ".frames.csv"
FIELDS = {
    "path": ("recording",),
    "subject": ("subject",),
    "labels": ("labels", "label"),
    "landmarks": ("landmarks", "landmark"),
    "frames": ("frames_file",),
    **{name: (name,) for name in ("fps", "neutral", "face", "rotate", "input")},
    **{name: (name, f"{name}_s", f"{name}_ms") for name in ("start", "end")},
}
"""The fields of a `Source` that a manifest sets, and their columns' names."""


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
        face: Which of several faces: counted from the left of a video from 0, or a table's id; or "all".
        rotate: Degrees clockwise to turn the pictures, beyond any rotation tag.
        name: By default the file's stem.
        start: Use only the frames from this second of the recording. Times and frame numbers stay the whole file's.
        end: Use only the frames before this second.
        input: Which recording of a table that holds several.
        frames: The NAME.frames.csv that `predict` wrote for it.
        columns: The manifest's other columns, as typed.
    """

    path: Path
    subject: str | None = None
    labels: Path | FrameLabels | Coding | None = None
    landmarks: Path | Landmarks | None = None
    fps: float | None = None
    neutral: Neutral | None = None
    face: int | Literal["all"] | None = None
    rotate: int = 0
    name: str = ""
    start: float | None = None
    end: float | None = None
    input: str | None = None
    frames: Path | None = None
    columns: Mapping[str, str] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "path", Path(self.path))
        object.__setattr__(self, "name", self.name or self.input or stem(self.path))
        if self.fps is not None and not 0 < self.fps < np.inf:
            raise InputError(f"{self.path}: the frame rate must be above 0, not {self.fps}.")
        if self.rotate % 90:
            raise InputError(f"{self.path}: rotate must be 0, 90, 180 or 270, not {self.rotate}.")
        if not self.span[0] < self.span[1]:
            raise InputError(f"{self.path}: the end, {self.end} s, must be after the start, {self.start} s.")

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

    @property
    def span(self) -> tuple[float, float]:
        """`start` and `end`, infinite where not given."""
        return -np.inf if self.start is None else self.start, np.inf if self.end is None else self.end

    @property
    def part(self) -> str:
        """What tells this source from others of the same file, as the end of a name: .face1, or .10-20s."""
        start, end = ("" if second is None else f"{second:.10g}" for second in (self.start, self.end))
        face = f".face{self.face}" if isinstance(self.face, int) else ""
        return (f".{start or 0}-{end + 's' if end else 'end'}" if start or end else "") + face

    @property
    def carried(self) -> dict[str, object]:
        """What follows the source into every table of results: a trial's times, and the `columns`."""
        trial = {"trial_start": self.start, "trial_end": self.end}
        return {**{name: second for name, second in trial.items() if second is not None}, **self.columns}

    @property
    def is_photos(self) -> bool:
        """Whether it is images with no frame rate, and so unrelated stills."""
        return not (self.is_table or is_video(self.path) or self.fps)

    def pictures(self) -> Generator[Picture, None, None]:
        """The source's frames, upright, from its start to its end."""
        return read_pictures(self.path, self.rotate, self.start, self.end, self.fps)

    def tables(self, holds_labels: bool = False) -> list[Table]:
        """The source's recordings in its table, from its start to its end: one for each input and face."""
        found = read_tables(self.path, self.fps, self.face, holds_labels, self.input)
        own = [re.fullmatch(r"(.*?)(\.face\d+)?", table.recording.name, re.DOTALL) for table in found]
        if len(found) == 1:
            names = [self.name]
        elif len({match[1] for match in own if match}) == 1:
            names = [self.name + match[2] for match in own if match]
        else:
            names = [table.recording.name for table in found]
        return [t._replace(recording=self.cut(t.recording.replace(name=name))) for t, name in zip(found, names)]

    def cut(self, recording: Recording) -> Recording:
        """The frames of a whole recording from this source's start to its end."""
        if self.start is None and self.end is None:
            return recording
        if recording.time is None:
            raise InputError(f"{self.path} has no times, so its start and end cannot be found. Give --fps.")
        kept = in_span(recording.time, self.start, self.end)
        if not kept.any():
            raise no_frames(self.path, self.start, self.end)
        return recording.rows(kept)


Study = Sequence[Source]


def named_apart(sources: Study) -> list[Source]:
    """Give recordings that share a name their folders' names too, or else their types or a number.

    Trials and faces of one file are named for their `part`.
    """
    uses = collections.Counter((source.path, source.name) for source in sources)
    sources = [s.replace(name=s.name + s.part) if uses[s.path, s.name] > 1 else s for s in sources]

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


def parse_time(text: str) -> float | None:
    """Seconds, from a number or a clock time.

    >>> parse_time("1,5 s"), parse_time("01:02.5"), parse_time("")
    (1.5, 62.5, None)
    """
    text = text.strip().removesuffix("s").strip().replace(",", ".")
    second = float(text) if re.fullmatch(r"-?\d*\.?\d+", text) else float(clock.seconds(np.array([text]))[0][0])
    if text and np.isnan(second):
        raise InputError(f"{text!r} is not a time. Write seconds, or hh:mm:ss.sss.")
    return second if text else None


def parse_face(text: str) -> int | Literal["all"] | None:
    """A face's number, or all.

    >>> parse_face("1.0"), parse_face(" All"), parse_face("")
    (1, 'all', None)
    """
    number = re.fullmatch(r"(?:face *)?(\d+)(?:[.,]0*)?|all|", text.strip().lower())
    if number is None:
        raise InputError(f"{text!r} is not a face. Write its number from 0, or all.")
    return int(number[1]) if number[1] else "all" if number[0] else None


def _path(text: str, folder: Path) -> Path:
    """A typed path. macOS and Windows spell accents differently, so either spelling finds the file."""
    spellings = (text, unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text))
    paths = [folder / Path(spelling.strip('"').replace("\\", "/")).expanduser() for spelling in spellings]
    return next(filter(os.path.exists, paths), paths[0])


def _files(sheet: Sheet, column: str, must_exist: bool) -> list[Path | None]:
    files = [_path(cell, sheet.path.parent) if cell else None for cell in sheet.text(column)]
    absent = np.array([must_exist and file is not None and not os.path.exists(file) for file in files])
    sheet.check(absent, column, f"does not exist. Paths are absolute or relative to {sheet.path.parent}.")
    return files


def _settings(sheet: Sheet, named: Mapping[str, str | None], files: Collection[str]) -> dict[str, list[Any]]:
    """Each row's value of each field of `Source` that has a column; None where the cell is empty."""
    fields: dict[str, list[Any]] = {}
    for field, column in named.items():
        if column is None or (field == "neutral" and field not in files):
            continue
        if field in ("path", "labels", "landmarks", "frames"):
            fields[field] = _files(sheet, column, field in files)
        elif field in ("fps", "rotate", "start", "end"):
            numbers = sheet.seconds(column) if field in ("start", "end") else sheet.numbers(column)
            numbers = numbers / 1000 if key(column).endswith("_ms") else numbers
            fields[field] = [None if np.isnan(v) else int(v) if field == "rotate" else v for v in numbers.tolist()]
        elif field in ("subject", "input"):
            fields[field] = [cell or None for cell in sheet.text(column)]
        else:
            fields[field] = []
            for row, cell in enumerate(sheet.text(column)):
                try:
                    cell = "" if cell.lower() in MISSING else cell
                    parsed = parse_face(cell) if field == "face" else cell and parse_neutral(cell, sheet.path.parent)
                except InputError as error:
                    raise InputError(f"{sheet.path}, line {sheet.cells.index[row]}: {error}") from error
                fields[field].append(None if parsed == "" else parsed)
    return fields


def read_manifest(
    path: PathLike,
    needs: Collection[str] = ("subject", "labels"),
    files: Collection[str] = ("path", "labels", "landmarks", "neutral"),
) -> list[Source]:
    """Read a table with a row for each recording or trial. It must have `recording` and the columns in `needs`.

    The columns in `FIELDS` set those fields of a `Source`, and all others are kept as its `columns`.
    `files` are the fields whose files the caller needs.
    """
    sheet = read_sheet(path, text=True, needs=("recording", "subject", "labels"))
    if not len(sheet):
        raise InputError(f"{path} lists no recordings.")
    named = {
        field: (sheet.require if field == "path" or field in needs else sheet.find)(*names)
        for field, names in FIELDS.items()
    }
    for column in filter(None, (named["path"], named["subject"])):
        sheet.check(sheet.text(column) == "", column, "is empty. Fill it in.")
    fields = _settings(sheet, named, files)
    others = {column: sheet.text(column) for column in sheet.columns if column not in named.values()}
    sources, seen = [], dict[tuple[object, ...], int]()
    for row in range(len(sheet)):
        given = {field: values[row] for field, values in fields.items() if values[row] is not None}
        source = Source(**given, columns={column: cells[row] for column, cells in others.items()})
        if source.frames and source.frames.name.endswith(FRAMES):  # the name that its results have
            source = source.replace(name=source.frames.name.removesuffix(FRAMES))
        file = source.path.stat()[1:3] if source.path.exists() else source.path  # its inode and device
        first = seen.setdefault((file, source.input, source.part), row)
        if first != row:
            problem = f"is also on line {sheet.cells.index[first]}. List a recording once, or give each trial's start."
            sheet.fail(row, sheet.require("recording"), problem)
        sources.append(source)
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
