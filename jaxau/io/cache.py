"""A private, bounded cache of features and face tracks, keyed by file contents and recipe."""

import contextlib
import hashlib
import os
import re
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import platformdirs

from jaxau.data import InputError
from jaxau.io.files import digest
from jaxau.io.store import is_store, read_store, write_store

Arrays = dict[str, np.ndarray]
VERSION = 6  # raise it when the same recipe starts to give other numbers

_SUFFIX = ".jaxau-cache"
_PROGRAM = re.compile(r".+-[0-9a-f]{64}-(cache|atime)")  # as JAX names them
_UNMARKED = re.compile(r"[0-9a-f]{64}|\.[0-9a-f]{12}\.partial")  # from release 0.1, or a write that was killed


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


def _entries(part: str) -> list[Path]:
    """The files that jaxau wrote. The folder may be the user's own, with other files in it."""

    def is_own(file: Path) -> bool:
        if part == "compiled":
            return bool(_PROGRAM.fullmatch(file.name))
        return file.suffix == _SUFFIX or bool(_UNMARKED.fullmatch(file.name) and is_store(file))

    return [file for file in folder(part).iterdir() if is_own(file) and file.is_file()]


def clear() -> None:
    """Delete all cached features, tracks and compiled programs."""
    for file in (*_entries("features"), *_entries("compiled")):
        file.unlink(missing_ok=True)


def trim(part: str, most_bytes: int) -> None:
    """Delete the least recently used entries of a folder until the rest fit."""
    total = 0
    with contextlib.suppress(FileNotFoundError):  # another run is trimming too
        for file in sorted(_entries(part), key=lambda file: -file.stat().st_mtime):
            total += file.stat().st_size
            if total > most_bytes:
                file.unlink()


def forget_damaged_program(warning: str) -> bool:
    """If this is JAX's warning of a damaged compiled program, delete it: JAX never writes over an entry."""
    damaged = re.match(r"Error reading persistent compilation cache entry for '([^']+)'", warning)
    for file in _entries("compiled") if damaged else ():
        if damaged and file.name.startswith(damaged[1] + "-"):
            file.unlink(missing_ok=True)
    return bool(damaged)


def compiled_programs() -> Path | None:
    """The folder for JAX's compilation cache, trimmed to 1 GB; None if there is no cache to write to."""
    try:
        if limit() > 0:
            trim("compiled", 10**9)
            return folder("compiled")
    except OSError:
        pass  # a read-only home only costs speed
    return None


def cached(files: Iterable[Path], recipe: bytes, compute: Callable[[], Arrays]) -> Arrays:
    """What `compute` gives for these files' contents and this recipe, from disk if it ran before."""
    if limit() <= 0:
        return compute()
    name = hashlib.sha256(f"{VERSION} {[digest(file) for file in files]}".encode() + recipe).hexdigest() + _SUFFIX
    with contextlib.suppress(InputError, OSError):  # absent or damaged: compute it afresh
        path = folder("features") / name
        names, arrays = read_store(path)
        if names == list(arrays):
            path.touch()
            return arrays
    arrays = compute()
    try:
        path = folder("features") / name
        write_store(path, list(arrays), arrays, compress=False)
        path.chmod(0o600)
        trim("features", limit())
    except OSError as error:
        warnings.warn(f"Features are not being cached: {error}", stacklevel=2)
    return arrays
