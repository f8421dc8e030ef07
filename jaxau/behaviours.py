"""Names of behaviours, their sides and their order. A behaviour is an AU or any other name, such as `head nod`."""

import re
import unicodedata
import zlib
from collections.abc import Iterable

__all__ = ["SIDES", "au_number", "name", "ordered", "seed", "split_au", "split_column", "split_side"]

SIDES = ("both", "left", "right")
"""The person's own sides. A label column like `AU12_side` holds indices into these."""
BOTH, LEFT, RIGHT = range(3)

_AU = re.compile(r"(?:AU|action\s*unit)[\s_.-]*0*(\d{1,3})(?!\d)", re.IGNORECASE)
_SIDED = re.compile(r"(?:au)?[ _.-]*(l|r|left|right)?[ _.-]*(?:au)?[ _.-]*0*(\d{1,3})[ _.(-]*(l|r|left|right)?\)?")
_COLUMN = re.compile(r"(.*[^\s_.-])[\s_.-]+(phase|intensity|side|left|right)", re.IGNORECASE | re.DOTALL)


def split_au(text: str) -> tuple[str, str] | None:
    """The AU that `text` starts with and the lower-case rest, or None.

    >>> split_au("au 04_Phase")
    ('AU4', 'phase')
    """
    match = _AU.match(text.strip())
    return (f"AU{match[1]}", text.strip()[match.end() :].strip(" _.-").lower()) if match else None


def name(text: str | int) -> str:
    """The standard spelling: `AU12`, `AU12L` for one side, and any other name in lower case with single spaces.

    >>> [name(text) for text in (12, "au 01", "L12", "AU12 (right)", " Head  Nod", "i.parcial")]
    ['AU12', 'AU1', 'AU12L', 'AU12R', 'head nod', 'i.parcial']
    """
    plain = " ".join(unicodedata.normalize("NFC", str(text)).lower().split())
    match = _SIDED.fullmatch(re.sub(r"action ?unit", "au", plain))
    return f"AU{match[2]}{(match[1] or match[3] or '')[:1].upper()}" if match else plain


def split_side(behaviour: str) -> tuple[str, int | None]:
    """A standard name without its side, and that side as an index into `SIDES`, if it has one.

    >>> split_side("AU12L"), split_side("AU12"), split_side("look left")
    (('AU12', 1), ('AU12', None), ('look left', None))
    """
    match = re.fullmatch(r"(AU\d+)([LR])", behaviour)
    return (match[1], LEFT if match[2] == "L" else RIGHT) if match else (behaviour, None)


def au_number(behaviour: str) -> int | None:
    """The number in a standard name; None if the behaviour is no AU."""
    match = re.fullmatch(r"AU(\d+)[LR]?", behaviour)
    return int(match[1]) if match else None


def ordered(behaviours: Iterable[str]) -> list[str]:
    """Distinct standard names: AUs by number, then the others by alphabet.

    >>> ordered(["nod", "AU12L", "AU12", "laugh", "AU4", "nod"])
    ['AU4', 'AU12', 'AU12L', 'laugh', 'nod']
    """
    return sorted(set(behaviours), key=lambda b: (au_number(b) is None, au_number(b) or 0, b))


def seed(behaviour: str) -> int:
    """A number below 2**31 to fold into a random key, the same in every run. An AU's is its own number."""
    return int(behaviour[2:]) if re.fullmatch(r"AU\d+", behaviour) else zlib.crc32(behaviour.encode()) >> 1


def split_column(column: str) -> tuple[str, str] | None:
    """The standard name and the field (phase, intensity, side, left or right) of a label column, or None.

    >>> split_column("au 04 Phase"), split_column("head_nod_intensity"), split_column("AU12_p_apex")
    (('AU4', 'phase'), ('head_nod', 'intensity'), None)
    """
    match = _COLUMN.fullmatch(re.sub(r"(?<=\d)(?=[^\W\d_]{4,}$)", "_", column.strip()))
    return (name(match[1]), match[2].lower()) if match else None
