"""The one table reader: CSV, TSV or Excel, as people save and type them."""

import contextlib
import dataclasses
import gzip
import re
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import NoReturn, TextIO

import numpy as np
import pandas as pd

from jaxau.data import InputError
from jaxau.io import clock
from jaxau.io.contents import WORKBOOKS, Page, pages
from jaxau.io.files import FORMULA_STARTS, MOST_TABLE_BYTES, PathLike, existing
from jaxau.io.layout import MISSING, Layout, find_layout, is_known, key, mend_quotes

SUFFIXES = (".csv", ".tsv", ".txt", ".tab", ".gz", *WORKBOOKS)

_NOTES = re.compile(r"notes?|read_?me|info|about|legend|comments?|instructions|codebook")
_UNIT = re.compile(r"[(\[].{1,12}[)\]]|-|%|m?s|sec(onds)?|px|pixels|deg(rees)?|hz|", re.IGNORECASE)
# Grouping that cannot be a decimal mark: by spaces or apostrophes, or before another mark.
_GROUPED = r"[-+]?\d{1,3}(?:(?:[ ']\d{3})+(?:[.,]\d+)?|(?:,\d{3})+\.\d+|(?:\.\d{3})+,\d+)"
_AMBIGUOUS = "could be a decimal or thousands. Write numbers without grouping."
_GROUP_MARK = r"[ ']|[.,](?=.*[.,])"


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
            return self._ungrouped(column, self.cells[column].to_numpy(float)), np.zeros(len(self), bool)
        cells = pd.Series(self.text(column), dtype=str).str.replace("\N{MINUS SIGN}", "-").str.lstrip("'")
        cells = cells.str.normalize("NFKC").str.lower().replace({"true": "1", "false": "0"})
        long = cells.str.fullmatch(_GROUPED).to_numpy(bool)
        cells[long] = [re.sub(_GROUP_MARK, "", cell) for cell in cells[long]]
        comma = cells.str.fullmatch(r"[-+]?\d*,\d+(e[-+]?\d+)?").to_numpy(bool)
        if comma.any():
            grouped = cells[comma].str.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}").all()
            if grouped and (self.delimiter != ";" or cells.str.contains(".", regex=False).any()):
                self.check(comma, column, _AMBIGUOUS)
            cells = cells.mask(comma, cells.str.replace(",", "."))
        values = pd.to_numeric(cells, errors="coerce").to_numpy(float)
        values = values if comma.any() else self._ungrouped(column, values)
        return values, np.isnan(values) & ~cells.isin(MISSING).to_numpy()

    def _ungrouped(self, column: str, values: np.ndarray) -> np.ndarray:
        """The values, unless they are like 1.033 in a table that has decimal commas, where that may be 1033."""
        if not ((values > 0) & (values < 1)).any() and np.fmax.reduce(values, initial=0) < 1000:
            finite = values[np.isfinite(values)]
            if (finite.round(3) == finite).all() and (finite.round(2) != finite).any():
                words = self.cells.head(1000).select_dtypes(exclude="number").stack().astype(str)
                commas = words.str.fullmatch(r"-?\d+,\d+").any()
                self.check((values % 1 > 0) & commas, column, _AMBIGUOUS)
        return values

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

    def seconds(self, column: str, rate: float | None = None) -> np.ndarray:
        """Numbers, clock times such as 01:02:03.5, dates, or timecodes such as 01:02:03:12.

        Timecodes need `rate`, in frames a second, unless the rows are dense enough to show it.
        """
        values, text = self.parse(column)
        if text.any():
            values, coded = values.copy(), np.zeros(len(self), bool)
            values[text], coded[text] = clock.seconds(self.text(column)[text], rate)
            known = f"does not fit {rate:g} frames a second" if rate else "has no known frame rate"
            self.check(coded & np.isnan(values), column, f"is a timecode that {known}. Write hh:mm:ss.sss.")
        self.check(text & np.isnan(values), column, "is not a time. Write seconds, or hh:mm:ss.sss.")
        return values


def _choose(path: Path, needs: Collection[str]) -> tuple[Page, Layout]:
    """The page that holds the table. A workbook's other sheets may hold notes."""
    filled = [(page, layout) for page in pages(path) if (layout := find_layout(page.open()))]
    if not filled:
        raise InputError(f"{path} is empty.")
    ranks = [
        (
            len(set(needs) & set(map(key, layout.header))),
            not _NOTES.fullmatch(key(page.name)),
            min(layout.known, 2),
            layout.known > 1 or layout.has_numbers,
        )
        for page, layout in filled
    ]
    best = [entry for entry, rank in zip(filled, ranks) if rank == max(ranks)]
    if len(best) > 1:
        names = ", ".join(page.name for page, _ in best)
        raise InputError(f"{path} has a table on each of the sheets {names}. Save the right one as a file of its own.")
    return best[0]


def _below(page: Page, start: int, layout: Layout) -> TextIO:
    """The text from line `start` on."""
    file = page.open()
    for _ in range(start):
        file.readline()
    if b'"' not in page.content:
        return file
    return Page(mend_quotes(file.read(), layout.delimiter, len(layout.header)).encode()).open()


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
        return pd.concat([chunk.loc[chunk.notna().to_numpy().any(axis=1), list(keep)] for chunk in chunks])


def _without_trimmings(cells: pd.DataFrame, header: list[str]) -> pd.DataFrame:
    """Leave out a row of units under the header, and at the end a row of totals or the end of a Markdown block."""

    def row(at: int) -> list[str]:
        return ["" if pd.isna(cell) else str(cell).strip() for cell in cells.iloc[at]]

    if len(cells) > 1 and any(map(is_known, header)) and all(map(_UNIT.fullmatch, row(0))):
        cells = cells.iloc[1:]
    if len(cells) > 1 and cells.shape[1] > 1:
        first, *others = row(-1)
        is_sum = key(first) in ("total", "totals", "sum") and first != row(-2)[0]
        if first == "```" or (is_sum and not any(re.search(r"[^\W\deE]", cell) for cell in others)):
            cells = cells.iloc[:-1]
    return cells


@contextlib.contextmanager
def _readable(path: Path) -> Iterator[None]:
    try:
        yield
    except (UnicodeError, pd.errors.ParserError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise InputError(f"{path} cannot be read as a table ({str(error).strip()}). Save it again.") from error


def read_layout(path: PathLike, needs: Collection[str] = ()) -> Layout:
    """A table's header and first rows."""
    with _readable(path := existing(path, MOST_TABLE_BYTES)):
        return _choose(path, needs)[1]


def read_sheet(
    path: PathLike,
    *,
    text: bool = False,
    wanted: Callable[[list[str]], Iterable[str]] | None = None,
    headerless: Callable[[list[str]], bool] | None = None,
    needs: Collection[str] = (),
) -> Sheet:
    """Read a table, finding its delimiter and its header and dropping empty rows.

    Args:
        path: A text file or a workbook.
        text: Keep every cell as typed, so that 007 stays 007.
        wanted: Given the header, the columns to keep; saves time and memory on wide files.
        headerless: Given the best guess at a header, whether it is data. Columns are then "0", "1", ...
        needs: Keys of the columns that mark the right sheet of a workbook.
    """
    path = existing(path, MOST_TABLE_BYTES)
    with _readable(path):
        page, layout = _choose(path, needs)
        delimiter, rows, at = layout[:3]
        width = max(map(len, rows[at:])) + 1
        names, start = rows[at], at + 1
        if headerless and headerless(names):
            width = max(map(len, rows)) + 1
            names, at, start = [str(i) for i in range(width - 1)], 0, 0
        chosen = set(wanted(names) if wanted else names)
        keep = [i for i, name in enumerate(names) if name and name in chosen]
        beyond = range(max((i for i, name in enumerate(names) if name), default=-1) + 1, width)
        cells = _body(_below(page, start, layout), delimiter, width, sorted({0, *keep, *beyond}), text)
    cells.index += start + 1
    cells = _without_trimmings(cells, names)
    extra = cells[list(beyond)].notna().any(axis=1)
    if extra.any():
        raise InputError(
            f"{path}, line {extra.idxmax()}: more cells than the header has names. Name every column; "
            "with decimal commas, separate cells by semicolons."
        )
    cells = cells[keep].set_axis([names[i] for i in keep], axis=1)
    if cells.columns.has_duplicates:  # harmless where they agree, as when an index is also a column
        once = cells.loc[:, ~cells.columns.duplicated()]
        for at_column in np.flatnonzero(cells.columns.duplicated()):
            if not once[name := cells.columns[at_column]].equals(cells.iloc[:, at_column]):
                raise InputError(f"{path} has two columns named {name!r}. Rename one.")
        cells = once
    sheet = Sheet(path, cells, rows[:at], delimiter)
    if keep and all(cells[column].dtype.kind not in "fiub" for column in cells.columns[:1]):
        first = sheet.text(sheet.columns[0])  # rows of blanks, and the header again where files were joined
        suspects = np.flatnonzero((first == "") | (first == sheet.columns[0]))
        idle = [i for i in suspects if all(str(v).strip() in ("", "nan", c) for c, v in cells.iloc[i].items())]
        sheet = sheet.rows(np.setdiff1d(np.arange(len(sheet)), idle))
    return sheet
