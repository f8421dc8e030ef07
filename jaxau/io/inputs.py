"""From what a user names (recordings, folders of them, manifests) to a study."""

import dataclasses
import os
import re
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path

from natsort import natsorted

from jaxau.behaviours import split_column
from jaxau.data import InputError
from jaxau.io import faces, timing, tools
from jaxau.io.files import PathLike
from jaxau.io.folder import OutputFolder
from jaxau.io.layout import Layout, is_number, key
from jaxau.io.manifest import FIELDS, Source, read_manifest
from jaxau.io.sheet import read_layout, read_sheet
from jaxau.io.tables import is_table, stem
from jaxau.io.video import IMAGE_SUFFIXES, VIDEO_SUFFIXES

_MOMENTS = frozenset((*timing.FRAME, *timing.TIME, *timing.MILLISECONDS))
_BESIDE_A_RECORDING = re.compile(r".*\.(labels|landmarks|frames|review)", re.IGNORECASE)


def _layout(path: Path) -> Layout | None:
    try:
        return read_layout(path, ("recording", "subject", "labels"))
    except InputError:
        return None  # the reader of recordings will say why


def _has_traces(header: list[str]) -> bool:
    tool = tools.recognise(header)
    return bool(tool.lists) or any(map(tool.trace, header))


def is_manifest(path: Path) -> bool:
    """Whether a file lists recordings. A table of frames may have a `recording` column too, but repeats its cells."""
    layout = _layout(path) if is_table(path) else None
    keys = [] if layout is None else list(map(key, layout.header))
    if layout is None or "recording" not in keys or _has_traces(layout.header) or set(timing.FRAME) & set(keys):
        return False
    naming = {name for field in ("path", "start", "end", "face", "input") for name in FIELDS[field]}
    rows = [
        tuple(cell for k, cell in zip(keys, row) if k in naming) for row in layout.rows[layout.at + 1 :] if any(row)
    ]
    return 3 * len(set(rows)) >= len(rows)


def _holds_frames(path: Path) -> bool:
    """Whether a table that was found in a folder is a recording, and not coding, a manifest or notes."""
    if (layout := _layout(path)) is None:
        return path.suffix.lower() != ".txt"  # so that a damaged recording is reported
    keys = set(map(key, layout.header))
    is_coding = any(map(split_column, layout.header)) or bool({"behavior", "behaviour", "au", "start"} & keys)
    return _has_traces(layout.header) or (bool(_MOMENTS & keys) and not is_coding and not is_manifest(path))


def recordings_in(folder: Path, timed_images: bool = False) -> list[Path]:
    """The videos and tables of frames in and under a folder or, with none, its folders of images.

    With `timed_images`, a folder of images is a recording beside the others. What jaxau wrote is passed over.
    """
    videos, tables, albums = [], [], []
    for place, below, names in os.walk(folder):
        below[:] = [name for name in below if not name.startswith((".", "__MACOSX"))]
        written = OutputFolder(place)
        files = [Path(place, name) for name in names if not name.startswith((".", "~$")) and not written.owner(name)]
        files = [file for file in files if not _BESIDE_A_RECORDING.fullmatch(stem(file))]
        own = [file for file in files if file.suffix.lower() in VIDEO_SUFFIXES]
        filmed = {file.stem.casefold() for file in own}
        videos += own
        tables += [file for file in files if is_table(file) and stem(file).casefold() not in filmed]
        albums += [Path(place)] * any(file.suffix.lower() in IMAGE_SUFFIXES for file in files)
    if albums == [folder] and not videos:  # tables beside frames are about them, unless a tool made them
        tables = [file for file in tables if (layout := _layout(file)) and _has_traces(layout.header)]
        tables = [] if timed_images else tables
    tables = [file for file in tables if _holds_frames(file)]
    found = videos + tables + [album for album in albums if timed_images and album != folder]
    if not found and not albums:
        raise InputError(f"{folder} holds no video, image or table of frames.")
    if found and (passed := [album for album in albums if album not in found]):
        warnings.warn(f"The images in {passed[0]} are passed over. To analyse them, name them.", stacklevel=2)
    return natsorted(found or albums, key=str)


def split_inputs(source: Source) -> list[Source]:
    """A source for each recording in a table that holds several, with the columns that describe each."""
    layout = _layout(source.path) if source.is_table and source.input is None else None
    if layout is None or not set(faces.INPUT) & set(map(key, layout.header)):
        return [source]
    header, first = layout.header, next((row for row in layout.rows[layout.at + 1 :] if any(row)), [])
    moment = next((i for i, name in enumerate(header) if key(name) in _MOMENTS), 0)
    # Such columns come before the frame's, or hold words. Those of numbers further on are measures.
    describing = [
        name for i, (name, cell) in enumerate(zip(header, first)) if i < min(moment, 8) or not is_number(cell)
    ]
    describing += [name for name in header if key(name) == "subject"]
    own = {*faces.INPUT, *faces.FACE, *_MOMENTS}
    try:
        sheet = read_sheet(
            source.path, text=True, wanted=lambda _: [*describing, *(c for c in header if key(c) in own)]
        )
        inputs = faces.inputs(sheet)
    except InputError:
        return [source]
    if len(inputs) == 1:
        return [source]
    varies = sheet.cells.groupby(sheet.require(*faces.INPUT)).nunique(dropna=False).max()
    tool = tools.recognise(header)
    constant = [c for c in varies.index if varies[c] == 1 and key(c) not in own and not tool.trace(c)]
    found = []
    for name, rows in inputs.items():
        columns = {column: rows.cells[column].iloc[:1].fillna("").item().strip() for column in constant}
        subject = columns.pop(sheet.find("subject") or "", None)
        changes = {"subject": source.subject or subject or None, "columns": {**columns, **source.columns}}
        found.append(source.replace(input=name, name=name, **changes))
    return found


def _sources(path: Path, given: Source) -> Iterator[Source]:
    if is_manifest(path):
        for source in read_manifest(path, needs=(), files=("path", "landmarks", "neutral")):
            unset = [f.name for f in dataclasses.fields(Source) if getattr(source, f.name) is f.default]
            unset = [field for field in unset if field != "name"]
            yield source.replace(**{field: getattr(given, field) for field in unset})
    else:
        for found in recordings_in(path, bool(given.fps)) if path.is_dir() else [path]:
            yield given.replace(path=found, name="")


def read_study(inputs: PathLike | Iterable[PathLike], **options: object) -> list[Source]:
    """The sources in some recordings, folders of recordings and manifests.

    `options` are fields of `Source`, for all that do not set their own. With a `subject`, a `neutral` range is in
    the first recording.
    """
    paths = [Path(inputs)] if isinstance(inputs, str | os.PathLike) else list(map(Path, inputs))
    given = Source(paths[0]).replace(**options)
    study = [source.with_landmarks_beside() for path in paths for source in _sources(path, given)]
    if given.landmarks is not None and len({source.path for source in study}) > 1:
        raise InputError("--landmarks fits one recording. For several, put NAME.landmarks.csv beside each.")
    if given.subject and given.neutral:
        shared = [source for source in study if source.neutral is given.neutral and source.subject == given.subject]
        study = [source.replace(neutral=None) if source in shared[1:] else source for source in study]
    return study
