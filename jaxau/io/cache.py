"""A private, bounded cache of features and face tracks, keyed by file contents and recipe."""

import contextlib
import hashlib
import re
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from jaxau.cache_folder import folder, limit, programs, trim
from jaxau.data import InputError
from jaxau.io.files import digest
from jaxau.io.store import is_store, read_store, write_store

Arrays = dict[str, np.ndarray]
VERSION = 7  # raise it when the same recipe starts to give other numbers

_SUFFIX = ".jaxau-cache"
_UNMARKED = re.compile(r"[0-9a-f]{64}|\.[0-9a-f]{12}\.partial")  # from release 0.1, or a write that was killed


def _entries() -> list[Path]:
    """The features that jaxau wrote. The folder may be the user's own, with other files in it."""

    def is_own(file: Path) -> bool:
        return file.suffix == _SUFFIX or bool(_UNMARKED.fullmatch(file.name) and is_store(file))

    return [file for file in folder("features").iterdir() if is_own(file) and file.is_file()]


def clear() -> None:
    """Delete all cached features, tracks and compiled programs."""
    for file in (*_entries(), *programs()):
        file.unlink(missing_ok=True)


def forget_damaged_program(warning: str) -> bool:
    """If this is JAX's warning of a damaged compiled program, delete it: JAX never writes over an entry."""
    damaged = re.match(r"Error reading persistent compilation cache entry for '([^']+)'", warning)
    for file in programs() if damaged else ():
        if damaged and file.name.startswith(damaged[1] + "-"):
            file.unlink(missing_ok=True)
    return bool(damaged)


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
        trim(_entries, limit())
    except OSError as error:
        warnings.warn(f"Features are not being cached: {error}", stacklevel=2)
    return arrays
