"""The text in a table's file: decoded, unpacked, or taken from the sheets of a workbook."""

import csv
import datetime
import gzip
import io
import locale
import sys
import zipfile
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import chardet
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from jaxau.data import InputError
from jaxau.io.files import MOST_TABLE_BYTES, check_size

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
# One accented name is too little to tell more code pages apart: with others allowed, Søren comes out wrong.
_CODE_PAGE = locale.getencoding() if sys.platform == "win32" else "cp1252"  # the one that Excel saves in here
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", _CODE_PAGE)


class Page(NamedTuple):
    """A text file, or one sheet of a workbook as tab-separated text."""

    content: bytes
    encoding: str = "utf-8"
    name: str = ""

    def open(self) -> TextIO:
        """The text, with any line ends as newlines."""
        return io.TextIOWrapper(io.BytesIO(self.content), self.encoding)


def _typed(cell: object) -> str:
    """A workbook's cell as someone would type it, on one line."""
    if isinstance(cell, CellError):
        return cell.value
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    if isinstance(cell, datetime.timedelta):
        minutes, seconds = divmod(cell.total_seconds(), 60)
        return f"{minutes // 60:02.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    return " ".join(str(cell).splitlines())


def _rows(sheet: CalamineSheet, merges: bool) -> list[list[Any]]:
    """A sheet's cells. One that is merged downwards, such as a condition over its trials, is in each of its rows."""
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    for (top, left), (bottom, right) in sheet.merged_cell_ranges if merges else ():
        for row in rows[top + 1 : bottom + 1] if rows and left == right and left < len(rows[0]) else ():
            row[left] = rows[top][left]
    return rows


def _workbook(path: Path) -> list[Page]:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            check_size(path, sum(member.file_size for member in archive.infolist()), MOST_TABLE_BYTES)
    found, merges = [], path.suffix.lower() != ".ods"  # calamine cannot tell the merged cells of those
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            for sheet in book.sheets_metadata:
                if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet:
                    rows = _rows(book.get_sheet_by_name(sheet.name, load_merged_cells=merges), merges)
                    text = io.StringIO()
                    csv.writer(text, delimiter="\t").writerows(map(_typed, row) for row in rows)
                    found.append(Page(text.getvalue().encode(), name=sheet.name))
    except CalamineError as error:
        raise InputError(f"{path} cannot be read as a workbook ({error}). Save it again, with no password.") from error
    return found


def pages(path: Path) -> list[Page]:
    """The text of a file, or of each visible sheet of a workbook."""
    if path.suffix.lower() in WORKBOOKS:
        return _workbook(path)
    if path.suffix.lower() == ".gz":
        with gzip.open(path) as packed, io.BytesIO() as unpacked:
            while unpacked.write(packed.read(2**24)):
                check_size(path, unpacked.tell(), MOST_TABLE_BYTES)
            content = unpacked.getvalue()
    else:
        content = path.read_bytes()
    encoding = chardet.detect(content, max_bytes=len(content) + 1, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise InputError(f"{path} is not text. Save it as CSV or .xlsx.")
    return [Page(content, encoding)]
