"""FACS score notation, such as 1+2+L12C."""

import re
from typing import NamedTuple

from jaxau.behaviours import BOTH, LEFT, RIGHT
from jaxau.data import GRADES

UNSAID = -1
"""The side of an action that is one-sided or uneven, where the score does not say which way."""

NOT_VISIBLE = {
    "AU70": ("AU1", "AU2", "AU4"),
    "AU71": tuple(f"AU{n}" for n in (5, 6, 7, *range(41, 47), *range(61, 70))),
    "AU72": tuple(f"AU{n}" for n in range(8, 40)),
    "AU73": None,
    "AU74": None,
}
"""The visibility codes, and the AUs that cannot be scored under each; None is all of them."""

_TOKEN = re.compile(r"(?:AU|AD)?([LRTBUASVWXYZGHIJKM])?(?:AU)?(0?\d{1,2})([A-E])?([LR])?")
_SIDES = dict.fromkeys("LVWXYZ", LEFT) | dict.fromkeys("RGHIJK", RIGHT) | {"S": BOTH, "U": UNSAID, "A": UNSAID}


class Action(NamedTuple):
    """One term of a score. `level` is 1-5, and `side` the only or the stronger side."""

    au: str
    level: int | None
    side: int | None


def actions(text: str) -> list[Action] | None:
    """The terms of a score, or None if this is no score.

    >>> actions("L12C + 25")
    [Action(au='AU12', level=3, side=1), Action(au='AU25', level=None, side=None)]
    """
    matches = [_TOKEN.fullmatch(token) for token in "".join(text.split()).upper().split("+")]
    if not all(matches):
        return None
    return [
        Action(f"AU{int(m[2])}", GRADES.index(m[3]) + 1 if m[3] else None, _SIDES.get(m[1] or m[4]))
        for m in matches
        if m and int(m[2])
    ]


def parse_facs(text: str) -> dict[str, int | None] | None:
    """Each AU of a score with its intensity 1-5, the stronger of two sides, or None if not scored.

    >>> parse_facs("1 + 2b + L12C"), parse_facs("0"), parse_facs("smile")
    ({'AU1': None, 'AU2': 2, 'AU12': 3}, {}, None)
    """
    found = actions(text)
    if found is None:
        return None
    return {au: level for au, level, _ in sorted(found, key=lambda action: action.level or 0)}
