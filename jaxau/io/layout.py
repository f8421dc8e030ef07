"""Where the table is in a text: its delimiter, its header, and which quotes enclose a cell."""

import csv
import functools
import re
from typing import NamedTuple, TextIO

from jaxau.data import split_au

MISSING = ("", "na", "n/a", "#n/a", "nan", "-nan", "null", "none", "-", "find_failed", "fit_failed")

_HEAD_LINES, _HEAD_CHARACTERS, _MOST_LINE = 200, 2**16, 2**24
_KNOWN = re.compile(
    r"frame(_idx|_index|_number|_?no)?|(video_)?time(stamp|code)?(_m?s)?|recording|subject|labels|fold|behaviou?r"
    r"|(start|begin|end|stop)(_time|_frame)?(_s|_ms|_ss_msec)?"
)
_NUMERIC = re.compile(r"[-+]?[\d.,:]*\d[\d.,]*([eE][-+]?\d+)?")
_NUMBERED = re.compile(r"\d[\d.:]*[,;\t] *-?\d")
_ENOUGH_ROWS = 16  # that start with two numbers, under one that does not: no header is looked for after them
_QUOTED = re.compile(r'"(?:[^"]++|"")*+" *')


@functools.lru_cache(2**16)
def key(name: str) -> str:
    """A column name with case, spaces and punctuation evened out.

    >>> key(" Start (s) ")
    'start_s'
    """
    return re.sub(r"[\W_]+", "_", name.casefold()).strip("_")


def is_known(name: str) -> bool:
    """Whether a column says which frame, time or recording a row is about."""
    return bool(_KNOWN.fullmatch(key(name)))


def is_number(cell: str) -> bool:
    """Whether a cell holds a number or a time, or is missing."""
    return cell.lower() in MISSING or bool(_NUMERIC.fullmatch(cell))


class Layout(NamedTuple):
    """The first rows of a text, of which number `at` is the header and has `known` familiar names."""

    delimiter: str
    rows: list[list[str]]
    at: int
    known: int
    has_numbers: bool

    @property
    def header(self) -> list[str]:
        return self.rows[self.at]

    @property
    def fits(self) -> bool:
        """Whether no row is wider than the header."""
        return not any(any(row[len(self.header) :]) for row in self.rows[self.at :])


def _split(line: str, delimiter: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]
    except csv.Error:  # a cell too long to be one: this is not the delimiter
        return ["?"]


def _split_by(lines: list[str], delimiter: str) -> Layout:
    """The header has the most known names. With none, it is the last row of words above the numbers."""
    rows = [_split(line, delimiter) for line in lines]
    numeric = [any(len(cell) < 40 and _NUMERIC.fullmatch(cell) for cell in row) for row in rows]
    words = [[cell for cell in row if len(cell) < 40 and cell[-1:] and cell[0] not in "-0123456789"] for row in rows]
    known = [
        sum(bool(is_known(c) or (not has_number and split_au(c) and len(c) < 16 and "\t" not in c)) for c in row)
        for row, has_number in zip(words, numeric)
    ]
    filled = [i for i, row in enumerate(rows) if any(row[1:]) or (any(row) and row[0][0] != "#")] or [0]
    if max(known):
        at = max(filled, key=lambda i: (known[i], not numeric[i], sum(map(bool, rows[i])), -i))
    else:
        named = [i for i in filled if not all(cell.lower() in MISSING for cell in rows[i])]
        at = max((i for i in named if any(numeric) and i < numeric.index(True)), default=filled[0])
    return Layout(delimiter, rows, at, known[at], any(numeric[at + 1 :]))


def find_layout(file: TextIO) -> Layout | None:
    """The likeliest reading of a text's first lines; None if they are empty."""
    lines: list[str] = []
    size = numeric = 0
    while (
        len(lines) < _HEAD_LINES
        and not _ENOUGH_ROWS <= numeric < len(lines)
        and (size < _HEAD_CHARACTERS or len(lines) < 8)
    ):
        if not (line := file.readline(_MOST_LINE)):
            break
        lines.append(line)
        size, numeric = size + len(line), numeric + 1 if _NUMBERED.match(line) else 0
    if not any(line.strip(",;\t\n ") for line in lines):
        return None
    used = [delimiter for delimiter in ",;\t|" if delimiter == "," or any(delimiter in line for line in lines)]
    return max((_split_by(lines, d) for d in used), key=lambda found: (found.known, found.fits, len(found.header)))


def mend_quotes(text: str, delimiter: str, width: int) -> str:
    """Escape each quote that starts a cell but does not enclose it, so that it swallows no rows."""
    pieces, done, at = [], 0, 0
    ends, bare = ("", "\n", delimiter), re.compile(f"[^{re.escape(delimiter)}\n]*")
    while (start := text.find('"', at)) >= 0:
        at = start + 1
        if text[max(start - 8, 0) : start].rstrip(" ")[-1:] not in ends:
            continue  # inside a cell, where it is an ordinary character
        quoted = _QUOTED.match(text, start)
        if quoted and text[quoted.end() : quoted.end() + 1] in ends:
            swallows_a_row = "\n" in quoted[0] and quoted[0].count(delimiter) >= max(width - 1, 2)
            if not swallows_a_row:
                at = quoted.end()
                continue
        at = next(bare.finditer(text, start)).end()
        pieces += [text[done:start], '"', text[start:at].replace('"', '""'), '"']
        done = at
    return "".join([*pieces, text[done:]])
