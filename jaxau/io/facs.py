"""FACS score notation, such as 1+2+L12C."""

import re

from jaxau.data import GRADES

_TOKEN = re.compile(r"(?:AU|AD)?([LRTBUASVWXYZGHIJKM])?(?:AU)?(\d{1,2})([A-E])?")


def parse_facs(text: str) -> dict[str, int | None] | None:
    """Each AU of a score with its intensity 1-5, None if not scored; or None if this is no score.

    A side prefix is dropped, and an AU scored on both sides takes the stronger.

    >>> parse_facs("1 + 2b + L12C"), parse_facs("0"), parse_facs("smile")
    ({'AU1': None, 'AU2': 2, 'AU12': 3}, {}, None)
    """
    found: dict[str, int | None] = {}
    for token in "".join(text.split()).upper().split("+"):
        match = _TOKEN.fullmatch(token)
        if match is None:
            return None
        if number := int(match[2]):
            level = GRADES.index(match[3]) + 1 if match[3] else 0
            found[f"AU{number}"] = max(level, found.get(f"AU{number}") or 0) or None
    return found
