"""Whether a video file stops before the length that its own structure gives.

Durations and frame counts cannot tell: edit lists, dropped frames and longer audio all make them disagree.
"""

from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

Step = Callable[[bytes], int | None]
"""From the bytes at the start of a part of a file, how far off the next part is; None if that cannot be known."""

_ASF_PARTS = (b"\x30\x26\xb2\x75", b"\x36\x26\xb2\x75")  # header, data
_MP4_PARTS = (b"ftyp", b"moov", b"mdat", b"moof", b"free", b"skip", b"wide", b"uuid", b"sidx", b"styp", b"meta")


def _mp4(head: bytes) -> int | None:
    size = int.from_bytes(head[:4])
    return (int.from_bytes(head[8:16]) if size == 1 else size) if head[4:8] in _MP4_PARTS else None


def _avi(head: bytes) -> int | None:
    size = int.from_bytes(head[4:8], "little")
    return 8 + size if head[:4] == b"RIFF" and size != 2**32 - 1 else None


def _asf(head: bytes) -> int | None:
    return int.from_bytes(head[16:24], "little") if head[:4] in _ASF_PARTS else None


def _matroska(head: bytes) -> int | None:
    """An element is an id and a size, each with as many bytes as leading zero bits and one."""
    start = 9 - head[0].bit_length()
    if start > 4 or not any(head[start : start + 1]):
        return None
    length = 9 - head[start].bit_length()
    unknown = 2 ** (7 * length) - 1  # as a live recording writes it: step inside
    size = int.from_bytes(head[start : start + length]) & unknown
    return start + length + (0 if size == unknown else size)


_STEPS: dict[str, Step] = {"mov": _mp4, "avi": _avi, "asf": _asf, "matroska": _matroska}


def _ends_inside_a_packet(file: BinaryIO, size: int) -> bool:
    """Transport streams have packets of 188 bytes from a sync byte, padded to 192 in AVCHD or 204 in broadcasts."""
    file.seek(max(size - 4 * 204, 0))
    tail = file.read()
    return not any(set(tail[-last::-each]) == {0x47} for each, last in ((188, 188), (192, 188), (204, 204)))


def is_cut_short(path: Path, container: str) -> bool:
    """Whether a file ends inside one of its parts. `container` is FFmpeg's name for its format."""
    size, at, step = path.stat().st_size, 0, _STEPS.get(container.split(",")[0])
    with path.open("rb") as file:
        if container == "mpegts":
            return _ends_inside_a_packet(file, size)
        while step and at < size and (length := step(file.read(24))):
            at += length
            file.seek(min(at, size))
    return at > size
