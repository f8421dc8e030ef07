"""Datavyu: `.opf` projects, their text form, and the CSV export. Each column of cells is read as a table."""

import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import pandas as pd

from jaxau.data import InputError
from jaxau.io.coding.sheets import DATAVYU, SUBJECT, read_rows
from jaxau.io.coding.titles import is_about_coding
from jaxau.io.contents import pages
from jaxau.io.files import MOST_MARKUP_BYTES, PathLike, check_size, existing
from jaxau.io.intervals import Coding, Medium, Tier
from jaxau.io.sheet import Sheet, key

_TIMES = ("ordinal", "onset", "offset")
_HEADER = re.compile(r"(.+?) \((MATRIX|TEXT|NOMINAL|INTEGER|FLOAT|PREDICATE)\b.*?\)(?:-(.*))?")
_CELL = re.compile(r"(\d+:\d\d:\d\d:\d{3}),(\d+:\d\d:\d\d:\d{3}),(.*)")


def _column(path: Path, name: str, cells: pd.DataFrame) -> Coding:
    """One column as a tier, or as one for each of its codes. Codes of phase, grade or side describe the others."""
    codes = [code for code in cells if code not in _TIMES and key(code) not in SUBJECT]
    cells = cells.replace(r"^<.*>$", "", regex=True).assign(ordinal="")
    details = [code for code in codes if re.fullmatch(r"phase|intensity|grade|level|side", key(code))]
    mains = [code for code in codes if code not in details and is_about_coding(code)]
    names = {code: f"{name} {code}" if len(mains) > 1 or re.match(r"(?i)facs|au", code) else name for code in mains}
    intervals = []
    for code, tier in names.items() or [(None, name)]:
        kept = cells[cells[code] != ""] if len(mains) > 1 else cells
        value = ["|".join(filter(None, row)) for row in kept[[*filter(None, [code]), *details]].to_numpy()]
        table = kept.drop(columns=codes).assign(tier=tier, value=value)
        intervals += read_rows(Sheet(path, table, [], ","), DATAVYU).intervals
    return Coding(str(path), intervals, tuple(map(Tier, names.values() or [name])))


def _joined(path: Path, columns: Iterable[tuple[str, pd.DataFrame]], media: Iterable[Medium] = ()) -> Coding:
    parts = [_column(path, name, cells) for name, cells in columns]
    intervals, tiers = [i for part in parts for i in part.intervals], tuple(t for part in parts for t in part.tiers)
    return Coding(str(path), intervals, tiers, media={"": tuple(media)})


def _columns(text: str) -> Iterator[tuple[str, pd.DataFrame]]:
    """The columns of Datavyu's own text, in which a backslash escapes the next character."""
    found: list[tuple[str, list[str], dict[int, list[str]]]] = []
    for number, line in enumerate(text.splitlines(), 1):
        if found and (cell := _CELL.fullmatch(line)):
            codes, rows = found[-1][1:]
            parts = re.findall(r"(?:^|,)((?:\\.|[^,\\])*)", f" {cell[3][1:-1]}") if codes else [cell[3]]
            values = [re.sub(r"\\(.)", r"\1", part).strip() for part in parts]
            rows[number] = [cell[1], cell[2], *[*values, *[""] * len(codes)][: max(len(codes), 1)]]
        elif header := _HEADER.fullmatch(line):
            listed = header[3].split(",") if header[2] == "MATRIX" and header[3] else []
            found.append((header[1], [code.partition("|")[0] for code in listed], {}))
    for name, codes, rows in found:
        labels = [f"{code} " if code in _TIMES else code for code in codes] or ["code01"]
        yield name, pd.DataFrame(list(rows.values()), list(rows), [*_TIMES[1:], *labels], dtype=object)


def _media(archive: zipfile.ZipFile) -> Iterator[Medium]:
    """Each video's settings are a member of their own, with its place on the time line in milliseconds."""
    project = archive.read("project").decode() if "project" in archive.namelist() else ""
    for entry in re.split(r"(?m)^\s*- ", project.partition("viewerSettings:")[2])[1:]:
        video = re.search(r"(?im)^\s*(?:feed|filePath): *['\"]?(.+?)['\"]?\s*$", entry)
        member = re.search(r"settingsId: *['\"]?(\w+)", entry)
        settings = archive.read(member[1]).decode("latin-1") if member else entry
        offset = re.search(r"(?m)^\s*offset[=:] *(-?\d+)", settings)
        yield Medium(video[1] if video else "", int(offset[1]) / 1000 if offset else 0)


def read_project(path: PathLike) -> Coding:
    """An `.opf` file."""
    path = existing(path, MOST_MARKUP_BYTES)
    try:
        with zipfile.ZipFile(path) as archive:
            check_size(path, sum(member.file_size for member in archive.infolist()), MOST_MARKUP_BYTES)
            text, media = archive.read("db").decode(), list(_media(archive))
    except (zipfile.BadZipFile, zlib.error, KeyError, UnicodeError, EOFError) as error:
        raise InputError(f"{path} is not a Datavyu project that can be read ({error}). Export it as CSV.") from error
    return _joined(path, _columns(text), media)


def read_text(path: Path) -> Coding | None:
    """A project saved as text, which starts with a line like #4; None for any other file."""
    with existing(path).open("rb") as file:
        if not re.match(rb"(\xef\xbb\xbf)?#\d\r?\n", file.read(8)):
            return None
    return _joined(path, _columns(pages(existing(path, MOST_MARKUP_BYTES))[0].open().read()))


def read_export(sheet: Sheet) -> Coding | None:
    """Columns like face.onset, face.offset and face.au, a row for each cell or each frame; None if there are none."""
    groups: dict[str, dict[str, str]] = {}
    for column in sheet.columns:
        name, _, code = column.rpartition(".")
        groups.setdefault(name, {})[code.lower()] = column
    columns = []
    for name, codes in groups.items():
        if name and {"onset", "offset"} <= codes.keys():
            cells = pd.DataFrame({code: sheet.text(c) for code, c in codes.items()}, sheet.cells.index, dtype=object)
            columns.append((name, cells[cells.onset + cells.offset != ""].drop_duplicates()))
    return _joined(sheet.path, columns) if columns else None
