"""Named arrays with a JSON description, in one file with no pickle."""

import contextlib
import json
import lzma
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from jaxau.data import InputError
from jaxau.io.files import MOST_TABLE_BYTES, PathLike, atomic, check_size, existing

_HEADER = "header"


def write_archive(file: BinaryIO, header: Any, arrays: Mapping[str, np.ndarray], compress: bool) -> None:
    """Write a NumPy `.npz` archive."""
    members: dict[str, Any] = {_HEADER: np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays}
    (np.savez_compressed if compress else np.savez)(file, **members)


def read_archive(archive: zipfile.ZipFile) -> tuple[Any, dict[str, np.ndarray]]:
    """The description and the arrays. Every member's checksum is verified."""
    if damaged := archive.testzip():  # first: NumPy may stop short of a member's end, where it is checked
        raise zipfile.BadZipFile(damaged)
    members = {}
    for name in archive.namelist():
        with archive.open(name) as member:
            members[name.removesuffix(".npy")] = np.lib.format.read_array(member, allow_pickle=False)
    return json.loads(members.pop(_HEADER).tobytes()), members


def write_store(path: PathLike, header: Any, arrays: Mapping[str, np.ndarray], compress: bool = True) -> None:
    """Write an archive at exactly `path`, whole or not at all."""
    with atomic(path) as partial, partial.open("wb") as file:
        write_archive(file, header, arrays, compress)


def is_store(path: Path) -> bool:
    """Whether a file starts as `write_store` starts one."""
    with contextlib.suppress(OSError), path.open("rb") as file:
        return file.read(40)[30:] == f"{_HEADER}.npy".encode()
    return False


def read_store(path: PathLike) -> tuple[Any, dict[str, np.ndarray]]:
    """The archive in a file, or a message saying why it cannot be read."""
    path = existing(path)
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
            header, members = read_archive(archive) if size <= MOST_TABLE_BYTES else (None, {})
    except (
        zipfile.BadZipFile,
        zlib.error,
        lzma.LZMAError,
        ValueError,
        KeyError,
        EOFError,
        OSError,
        RuntimeError,
        MemoryError,
    ) as error:
        raise InputError(f"{path} is damaged, or is not a jaxau model file. Copy it again or train again.") from error
    check_size(path, size, MOST_TABLE_BYTES)
    return header, members
