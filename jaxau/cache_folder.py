"""Where the cache is, and keeping it within its size."""

import contextlib
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path

import platformdirs

from jaxau.errors import InputError

_PROGRAM = re.compile(r".+-[0-9a-f]{64}-(cache|atime)")  # as JAX names them
_MOST_PROGRAM_BYTES = 10**9


def folder(part: str = "") -> Path:
    """A folder of the cache, which only its owner can enter. JAXAU_CACHE_DIR moves the cache."""
    root = Path(os.environ.get("JAXAU_CACHE_DIR") or platformdirs.user_cache_dir("jaxau"))
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    if part:
        (root / part).mkdir(mode=0o700, exist_ok=True)
    return root / part


def limit() -> int:
    """Bytes of features to keep: JAXAU_CACHE_GB, 5 by default. 0 turns the cache off."""
    try:
        return int(float(os.environ.get("JAXAU_CACHE_GB", 5)) * 1e9)
    except (ValueError, OverflowError) as error:
        raise InputError("JAXAU_CACHE_GB must be a number of gigabytes.") from error


def trim(entries: Callable[[], Iterable[Path]], most_bytes: int) -> None:
    """Delete the least recently used entries until the rest fit."""
    total = 0
    with contextlib.suppress(FileNotFoundError):  # another run is trimming too
        for file in sorted(entries(), key=lambda file: -file.stat().st_mtime):
            total += file.stat().st_size
            if total > most_bytes:
                file.unlink()


def programs() -> list[Path]:
    """The compiled programs. The folder may be the user's own, with other files in it."""
    return [file for file in folder("compiled").iterdir() if _PROGRAM.fullmatch(file.name) and file.is_file()]


def compiled_programs() -> Path | None:
    """The folder for compiled programs, trimmed to 1 GB; None if there is no cache to write to."""
    with contextlib.suppress(OSError):  # a read-only home only costs speed
        if limit() > 0:
            trim(programs, _MOST_PROGRAM_BYTES)
            return folder("compiled")
    return None
