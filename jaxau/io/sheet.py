"""The one table reader: CSV, TSV or Excel, as people save and type them."""

import csv
import dataclasses
import gzip
import io
import itertools
import re
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NoReturn, TextIO

import numpy as np
import pandas as pd

from jaxau.data import InputError, split_au
from jaxau.io.files import FORMULA_STARTS, MOST_TABLE_BYTES, PathLike, check_size, existing

SUFFIXES = (".csv", ".tsv", ".txt", ".tab", ".xlsx", ".xlsm", ".xls", ".ods", ".gz")
MISSING = ("", "na", "n/a", "#n/a", "nan", "-nan", "null", "none", "-", "find_failed", "fit_failed")

_HEAD_LINES = 200
_MOST_LINE = 2**24
_KNOWN = re.compile(
    r"frame(_idx|_number)?|(video_)?time(stamp|_s)?|recording|subject|labels|fold|behaviou?r"
    r"|(start|begin|end|stop)(_time|_frame)?(_s|_ms|_ss_msec)?"
)
_NUMERIC = re.compile(r"[-+]?[\d.,:]*\d[\d.,]*([eE][-+]?\d+)?")
_CLOCK = r"^(?:(\d+):)?(\d+):(\d+(?:[.,]\d+)?)$"


def key(name: str) -> str:
    """A column name with case, spaces and punctuation evened out.

    >>> key(" Start (s) ")
    'start_s'
    """
    return re.sub(r"[\W_]+", "_", name.casefold()).strip("_")


@dataclasses.dataclass(frozen=True)
class Sheet:
    """A table's cells, indexed by line number, and the rows above its header."""

    path: Path
    cells: pd.DataFrame
    preamble: list[list[str]]
    delimiter: str

    @property
    def columns(self) -> list[str]:
        return list(self.cells.columns)

    def __len__(self) -> int:
        return len(self.cells)

    def rows(self, which: np.ndarray) -> "Sheet":
        """Some of the rows, by mask or position."""
        return dataclasses.replace(self, cells=self.cells.iloc[which])

    def find(self, *names: str) -> str | None:
        """The first column whose `key` is one of `names`."""
        for name in names:
            found = [column for column in self.columns if key(column) == name]
            if len(found) > 1:
                raise InputError(f"{self.path} has both {found[0]!r} and {found[1]!r}. Remove one.")
            if found:
                return found[0]
        return None

    def require(self, *names: str) -> str:
        """As `find`, for a column that must be there."""
        column = self.find(*names)
        if column is None:
            seen = ", ".join(self.columns[:8])
            raise InputError(f"{self.path} has no {names[0]!r} column; its header has {seen}. Add the column.")
        return column

    def fail(self, row: int, column: str, problem: str) -> NoReturn:
        """Raise an error about the cell at position `row`."""
        value = self.text(column)[row]
        raise InputError(f"{self.path}, line {self.cells.index[row]}, column {column}: {value[:60]!r} {problem}")

    def check(self, wrong: np.ndarray, column: str, problem: str) -> None:
        """Fail at the first row where `wrong` holds."""
        if wrong.any():
            self.fail(int(np.argmax(wrong)), column, problem)

    def text(self, column: str | None) -> np.ndarray:
        """Trimmed strings; all empty for None."""
        if column is None:
            return np.full(len(self), "", object)
        cells = self.cells[column].astype(object).fillna("").astype(str).str.strip()
        guarded = cells.str.startswith(tuple("'" + start for start in FORMULA_STARTS))
        return cells.mask(guarded, cells.str[1:]).to_numpy(object)

    def parse(self, column: str) -> tuple[np.ndarray, np.ndarray]:
        """Numbers, NaN where a cell is empty or is text, and which cells are text."""
        if self.cells[column].dtype.kind in "fiub":
            return self.cells[column].to_numpy(float), np.zeros(len(self), bool)
        cells = pd.Series(self.text(column), dtype=str).str.replace("\N{MINUS SIGN}", "-").str.lstrip("'")
        cells = cells.str.lower().replace({"true": "1", "false": "0"})
        comma = cells.str.fullmatch(r"[-+]?\d*,\d+(e[-+]?\d+)?").to_numpy(bool)
        if comma.any():
            grouped = cells[comma].str.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}").all()
            if grouped and (self.delimiter != ";" or cells.str.contains(".", regex=False).any()):
                self.check(comma, column, "could be a decimal or thousands. Write numbers without grouping.")
            cells = cells.mask(comma, cells.str.replace(",", "."))
        values = pd.to_numeric(cells, errors="coerce").to_numpy(float)
        return values, np.isnan(values) & ~cells.isin(MISSING).to_numpy()

    def numbers(self, column: str, words: dict[str, float] | None = None) -> np.ndarray:
        """Numbers, NaN where empty. `words` gives the value of other allowed cells, by `key`."""
        values, text = self.parse(column)
        if words and text.any():
            values = values.copy()
            values[text] = [words.get(key(cell), np.nan) for cell in self.text(column)[text]]
        self.check(text & np.isnan(values), column, "is not a number. Correct it or leave the cell empty.")
        return values

    def whole(self, column: str) -> np.ndarray:
        """Whole numbers from 0, with none missing."""
        values = self.numbers(column)
        fine = (values >= 0) & (values < 2**31) & (values == np.round(values))
        self.check(~fine, column, "is not a whole number from 0. Correct it.")
        return values.astype(int)

    def seconds(self, column: str) -> np.ndarray:
        """Numbers, or clock times such as 01:02:03.5."""
        values, text = self.parse(column)
        if text.any():
            parts = pd.Series(self.text(column), dtype=str).str.replace(",", ".").str.extract(_CLOCK).astype(float)
            values = np.where(text, parts[0].fillna(0) * 3600 + parts[1] * 60 + parts[2], values)
        self.check(text & np.isnan(values), column, "is not a time. Write seconds, or hh:mm:ss.sss.")
        return values


def _open(path: Path) -> TextIO:
    suffix = path.suffix.lower()
    if suffix in (".xls", ".ods"):
        raise InputError(f"{path}: this spreadsheet format is not read. Save it as .xlsx or CSV.")
    if suffix in (".xlsx", ".xlsm"):
        with zipfile.ZipFile(path) as archive:
            check_size(path, sum(member.file_size for member in archive.infolist()), MOST_TABLE_BYTES)
        book = pd.read_excel(path, sheet_name=None, header=None, dtype=str, keep_default_na=False)
        filled = [name for name, page in book.items() if page.size]
        if len(filled) > 1:
            raise InputError(f"{path} has the sheets {', '.join(filled)}. Save the right one as a file of its own.")
        return io.StringIO(book[filled[0]].to_csv(header=False, index=False, sep="\t") if filled else "")
    if suffix == ".gz":
        with gzip.open(path) as packed:
            check_size(path, packed.seek(MOST_TABLE_BYTES + 1), MOST_TABLE_BYTES)
        return gzip.open(path, "rt", encoding="utf-8-sig")
    return path.open(encoding="utf-8-sig")


def _split(line: str, delimiter: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]


def _header(rows: list[list[str]]) -> tuple[tuple[int, bool, int], int]:
    """How well `rows` read as a table, and which is the header.

    The header has the most known names. With none, it is the last row of words above the numbers.
    """
    numeric = [any(_NUMERIC.fullmatch(cell) for cell in row) for row in rows]
    known = [
        sum(bool(_KNOWN.fullmatch(key(c)) or (not has_number and split_au(c) and len(c) < 16)) for c in row)
        for row, has_number in zip(rows, numeric)
    ]
    last = numeric.index(True) if any(numeric) else len(rows) - 1
    filled = [i for i, row in enumerate(rows) if any(row)]
    if max(known):
        at = max(filled, key=lambda i: (known[i], not numeric[i], sum(map(bool, rows[i])), -i))
    else:
        at = max((i for i in filled if i < last), default=filled[0] if filled else 0) if any(numeric) else 0
    fits = not any(any(row[len(rows[at]) :]) for row in rows[at:])
    return (known[at], fits, len(rows[at])), at


def _body(file: TextIO, delimiter: str, width: int, keep: Iterable[int], text: bool) -> pd.DataFrame:
    chunks = pd.read_csv(
        file,
        sep=delimiter,
        names=range(width),
        dtype=str if text else None,
        keep_default_na=False,
        na_values=[""],
        skipinitialspace=True,
        skip_blank_lines=False,
        low_memory=False,
        chunksize=max(2**22 // width, 1),
    )
    with chunks:
        return pd.concat([chunk.loc[chunk.notna().any(axis=1), list(keep)] for chunk in chunks])


def read_sheet(
    path: PathLike,
    *,
    text: bool = False,
    wanted: Callable[[list[str]], Iterable[str]] | None = None,
    headerless: Callable[[list[str]], bool] | None = None,
) -> Sheet:
    """Read a table, finding its delimiter and its header and dropping empty rows.

    Args:
        path: The file. Text must be UTF-8.
        text: Keep every cell as typed, so that 007 stays 007.
        wanted: Given the header, the columns to keep; saves memory on wide files.
        headerless: Given the best guess at a header, whether it is data. Columns are then "0", "1", ...
    """
    path = existing(path, MOST_TABLE_BYTES)
    try:
        with _open(path) as file:
            lines = list(itertools.islice(iter(lambda: file.readline(_MOST_LINE), ""), _HEAD_LINES))
            if not any(line.strip(",;\t\n ") for line in lines):
                raise InputError(f"{path} is empty.")
            if any("\0" in line for line in lines):
                raise UnicodeError
            tables = {d: [_split(line, d) for line in lines] for d in ",;\t|"}
            headers = {d: _header(rows) for d, rows in tables.items()}
            delimiter = max(headers, key=lambda d: headers[d][0])
            rows, at = tables[delimiter], headers[delimiter][1]
            width = max(map(len, rows[at:])) + 1
            names, start = rows[at], at + 1
            if headerless and headerless(names):
                width = max(map(len, rows)) + 1
                names, at, start = [str(i) for i in range(width - 1)], 0, 0
            chosen = set(wanted(names) if wanted else names)
            keep = [i for i, name in enumerate(names) if name and name in chosen]
            beyond = range(max((i for i, name in enumerate(names) if name), default=-1) + 1, width)
            file.seek(0)
            for _ in range(start):
                file.readline()
            cells = _body(file, delimiter, width, [*keep, *beyond], text)
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8' or .xlsx.") from error
    except (csv.Error, pd.errors.ParserError, zipfile.BadZipFile, gzip.BadGzipFile, EOFError, KeyError) as error:
        raise InputError(f"{path} cannot be read as a table ({str(error).strip()}). Save it again.") from error
    cells.index += start + 1
    extra = cells[list(beyond)].notna().any(axis=1)
    if extra.any():
        raise InputError(
            f"{path}, line {extra.idxmax()}: more cells than the header has names. Name every column; "
            "with decimal commas, separate cells by semicolons."
        )
    cells = cells[keep].set_axis([names[i] for i in keep], axis=1)
    if cells.columns.has_duplicates:
        raise InputError(f"{path} has two columns named {cells.columns[cells.columns.duplicated()][0]!r}. Rename one.")
    sheet = Sheet(path, cells, rows[:at], delimiter)
    if keep and all(cells[column].dtype.kind not in "fiub" for column in cells.columns[:1]):
        first = sheet.text(sheet.columns[0])  # rows of blanks, and the header again where files were joined
        suspects = np.flatnonzero((first == "") | (first == sheet.columns[0]))
        idle = [i for i in suspects if all(str(v).strip() in ("", "nan", c) for c, v in cells.iloc[i].items())]
        sheet = sheet.rows(np.setdiff1d(np.arange(len(sheet)), idle))
    return sheet
