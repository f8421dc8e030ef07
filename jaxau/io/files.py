"""Opening files within limits, and writing them whole or not at all."""

import codecs
import contextlib
import functools
import hashlib
import itertools
import os
import re
import secrets
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any
from xml.etree.ElementTree import Element, ParseError

import numpy as np
from defusedxml import DefusedXmlException, ElementTree

from jaxau.data import InputError

if TYPE_CHECKING:  # the cache needs this file at every start, and pandas takes long to load
    import pandas as pd

PathLike = str | os.PathLike[str]

MOST_TABLE_BYTES = 4 * 2**30
MOST_MARKUP_BYTES = 256 * 2**20
MOST_XML_DEPTH = 64
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_FILL = b"\xff"  # pads cells to one width; UTF-8 never has it
_NEEDS_QUOTES = re.compile(r'[,"\r\n]')
_NUMBER = re.compile(r"[-+](\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?", re.ASCII)


def existing(path: PathLike, most_bytes: int | None = None) -> Path:
    """The path, once it is known to exist and be within `most_bytes`."""
    path = Path(path)
    if not path.exists():
        raise InputError(f"{path}: no such file. Check the name and the folder.")
    if most_bytes is not None:
        check_size(path, path.stat().st_size, most_bytes)
    return path


def check_size(path: Path, size: int, most_bytes: int) -> None:
    """Refuse contents past a limit."""
    if size > most_bytes:
        raise InputError(f"{path} is over the limit of {most_bytes >> 20} MB for such a file. Split it.")


def safe_name(name: str) -> str:
    """A name from a user's table as a plain file name that stays in its folder."""
    return re.sub(r'[\x00-\x1f/\\:*?"<>|]', "_", name)[:180]


@functools.lru_cache(4096)
def _digest(path: Path, *version: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(path: Path) -> str:
    """SHA-256 of a file's contents. A file that has lain unchanged is read once."""
    state = path.stat()
    if time.time() - state.st_ctime < 2:  # a further change might not show in so coarse a clock
        return _digest.__wrapped__(path)
    return _digest(path, state.st_ino, state.st_size, state.st_mtime_ns, state.st_ctime_ns)


def read_xml(path: PathLike) -> Element:
    """The root of an XML file, with entities refused and size and nesting limited."""
    path, depth = existing(path, MOST_MARKUP_BYTES), 0
    try:
        with path.open("rb") as file:
            parser = ElementTree.iterparse(file, events=("start", "end"))
            for event, _ in parser:
                depth += 1 if event == "start" else -1
                if depth > MOST_XML_DEPTH:
                    raise InputError(f"{path}: XML nested over the limit of {MOST_XML_DEPTH} levels.")
    except (ParseError, DefusedXmlException, LookupError) as error:
        raise InputError(f"{path} is not XML that can be read ({error}). Save it again.") from error
    return parser.root


@contextlib.contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """Give a hidden path to write to; it takes the place of `path` only once complete."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{secrets.token_hex(6)}.partial")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, f"could not be written ({error.strerror or error})", str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def keep_earlier(path: Path) -> Path:
    """Copy a file that is about to be replaced to NAME.earlier-1, or the next number, unless one holds it already."""
    copies = (path.with_stem(f"{path.stem}.earlier-{number}") for number in itertools.count(1))
    copy = next(copy for copy in copies if not copy.exists() or (copy.is_file() and digest(copy) == digest(path)))
    with atomic(copy) as partial:
        shutil.copy2(path, partial)
    return copy


def _cell(value: object) -> str:
    """A value as CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe; a number never does."""
    text = str(value)
    if isinstance(value, str) and text.startswith(FORMULA_STARTS) and not _NUMBER.fullmatch(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _cells(values: Any) -> np.ndarray:
    """Values (N,) as bytes (N, W) that end in a comma. Results repeat their values, so each is formatted once."""
    import pandas as pd

    codes, distinct = pd.factorize(values)
    if isinstance(values, np.ndarray) and values.dtype.kind in "fiub":
        texts = distinct.astype(str).tolist() if values.dtype == np.float32 else list(map(str, distinct.tolist()))
    else:
        texts = list(map(_cell, distinct))
    cells = [f"{text},".encode(errors="replace") for text in (*texts, "")]
    width = max(2, *map(len, cells))
    return np.frombuffer(b"".join(cell.rjust(width, _FILL) for cell in cells), np.uint8).reshape(-1, width)[codes]


def _lines(table: "pd.DataFrame") -> bytes:
    """The rows as CSV, many times quicker than `to_csv`. Columns of one type of number are formatted together."""
    kinds, cells = dict[Any, list[int]](), dict[int, np.ndarray]()
    for number, kind in enumerate(table.dtypes):
        kinds.setdefault(kind if isinstance(kind, np.dtype) and kind.kind in "fiub" else str(number), []).append(number)
    for kind, own in kinds.items():
        values = table.iloc[:, own[0]].array if isinstance(kind, str) else table.iloc[:, own].to_numpy().ravel("F")
        cells |= dict(zip(own, np.split(_cells(values), len(own))))
    rows = np.hstack([cells[number] for number in sorted(cells)])
    rows[:, -1] = ord("\n")
    if len(cells) == 1:  # a blank line would be passed over
        rows = np.insert(rows, [0, 0], np.where(rows[:, -2:-1] == _FILL[0], ord('"'), _FILL[0]), axis=1)
    return rows.tobytes().translate(None, _FILL)


def csv_bytes(table: "pd.DataFrame", for_excel: bool = False, header: bool = True) -> bytes:
    """A table as CSV. With `for_excel`, one with accents gets the byte-order mark by which Excel knows UTF-8."""
    parts, size = (
        [",".join(map(_cell, table.columns)).encode(errors="replace") + b"\n"] * header,
        2**20 // max(table.shape[1], 1),
    )
    parts += [_lines(table.iloc[start : start + size]) for start in range(0, len(table) * bool(table.size), size)]
    if for_excel and not all(map(bytes.isascii, parts)):
        parts[0] = codecs.BOM_UTF8 + parts[0]
    return b"".join(parts)


def write_bytes(path: PathLike, content: bytes) -> None:
    """Write a file whole or not at all."""
    with atomic(path) as partial:
        partial.write_bytes(content)


def write_csv(path: PathLike, table: "pd.DataFrame") -> None:
    """Write a table whole or not at all, with text kept as text."""
    write_bytes(path, csv_bytes(table))
