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
from typing import TYPE_CHECKING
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


def _cells(column: "pd.Series") -> list[str]:
    """A column as CSV. Results repeat their values, so formatting each once is many times quicker than `to_csv`."""
    import pandas as pd

    is_plain = isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiub"
    codes, values = pd.factorize(column.to_numpy() if is_plain else column.array)
    if is_plain:
        texts = values.astype(str).tolist() if values.dtype == np.float32 else list(map(str, values.tolist()))
    else:
        texts = list(map(_cell, values))
    return np.array([*texts, ""], object)[codes].tolist()


def csv_bytes(table: "pd.DataFrame", for_excel: bool = False) -> bytes:
    """A table as CSV. With `for_excel`, one with accents gets the byte-order mark by which Excel knows UTF-8."""
    parts, size = [",".join(map(_cell, table.columns)).encode(errors="replace")], 2**21 // max(table.shape[1], 1)
    for start in range(0, len(table), size):
        columns = [_cells(column) for _, column in table.iloc[start : start + size].items()]
        parts.append("\n".join(",".join(row) or '""' for row in zip(*columns)).encode(errors="replace"))
    if for_excel and not all(map(bytes.isascii, parts)):
        parts[0] = codecs.BOM_UTF8 + parts[0]
    return b"\n".join([*parts, b""])


def write_bytes(path: PathLike, content: bytes) -> None:
    """Write a file whole or not at all."""
    with atomic(path) as partial:
        partial.write_bytes(content)


def write_csv(path: PathLike, table: "pd.DataFrame") -> None:
    """Write a table whole or not at all, with text kept as text."""
    write_bytes(path, csv_bytes(table))
