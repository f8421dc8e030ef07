"""What the words in an annotation say: a phase, a grade, a side, a FACS score or a behaviour's name."""

import functools
import re
import unicodedata
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from jaxau import behaviours
from jaxau.behaviours import BOTH, LEFT, RIGHT
from jaxau.data import APEX, GRADES, PHASES, InputError
from jaxau.io.facs import Action, actions
from jaxau.io.sheet import key, read_sheet

Words = Mapping[str, str | None]
"""A lab's own words and what each stands for, such as {"smile": "AU6+AU12"}. None leaves a tier or a word out."""

PHASE_WORDS = {phase: i for i, phase in enumerate(PHASES)} | {"peak": APEX}
GRADE_WORDS = {grade.lower(): i + 1.0 for i, grade in enumerate(GRADES)}
SIDE_WORDS = {"both": BOTH, "bilateral": BOTH, "left": LEFT, "l": LEFT, "right": RIGHT, "r": RIGHT}
PRESENT = ("active", "present", "yes", "y", "x", "true", "au")
ABSENT = ("none", "nothing", "absent", "no", "n", "false")
UNSEEN = ("not_coded", "uncoded", "not_visible", "hidden", "occluded", "unscorable", "uncodable", "na", "n_a")

_SEPARATOR = re.compile(r"[\s|;:()]+|,(?!\d)|(?<!\d),")
_LEVEL = re.compile(r"[0-4]([.,]\d+)?|5([.,]0+)?")


class Said(NamedTuple):
    """What a value says of a behaviour that is named elsewhere, and its words that say nothing of the kind."""

    phase: int | None = None
    level: float | None = None
    side: int | None = None
    absent: bool = False
    unseen: bool = False
    others: tuple[str, ...] = ()

    def over(self, other: "Said") -> "Said":
        """This, with `other`'s phase, level and side where it has none."""
        phase, level, side = (theirs if mine is None else mine for mine, theirs in zip(self[:3], other))
        return Said(phase, level, side, *self[3:])  # type: ignore[arg-type]


@functools.lru_cache(2**12)
def describe(value: str) -> Said:
    """Read a value such as "apex C left". A second phase counts among the other words."""
    value = unicodedata.normalize("NFKC", value)
    said, cells = Said(), value.split("|")
    if key(cells[0]) in UNSEEN or any(key(cell) in UNSEEN[:-2] for cell in cells):
        return Said(unseen=True)
    if value.strip() == "-" or any(key(cell) in ABSENT for cell in cells[:1]):
        return Said(absent=True)
    for word in filter(None, _SEPARATOR.split(value)):
        plain = key(word)
        if plain in PHASE_WORDS and said.phase in (None, PHASE_WORDS[plain]):
            said = said._replace(phase=PHASE_WORDS[plain])
        elif plain in GRADE_WORDS or _LEVEL.fullmatch(word):
            said = said._replace(level=GRADE_WORDS.get(plain) or float(word.replace(",", ".")))
        elif plain in SIDE_WORDS:
            said = said._replace(side=SIDE_WORDS[plain] if said.side in (None, SIDE_WORDS[plain]) else BOTH)
        elif plain not in (*PRESENT, "none") and word != "+":
            said = said._replace(others=(*said.others, word))
    return said


def score(text: str, plain: bool = False) -> list[Action] | None:
    """The terms of a FACS score, in any spelling of AU. With `plain`, labels like S1 or T2 are not scores."""
    text = re.sub(r"(?i)(?<![a-z])(?:au|action\s*unit)[\s_.-]*(?=\d)", "AU", text)
    if plain and not re.match(r"(?i)\s*[lr]?\d|.*(au|\+)", text):
        return None
    return actions(re.sub(r"(?i)[,;&]\s*(?=[lr]?(au)?\d)", "+", text))


def is_name(text: str) -> bool:
    """Whether text is short and plain enough to be a code, and not a sentence or a number."""
    return bool(re.search(r"[^\W\d_]{2}", text)) and len(text.split()) <= 4 and not re.search(r'[?!,"。、]|\.$', text)


def naming(value: str, numbers: bool = True) -> tuple[list[tuple[str, Said]], bool]:
    """The behaviours that a value such as "6+12B apex" or "head nod|onset" names, and whether it was understood.

    A bare number is an AU only with `numbers`.
    """
    first, _, rest = value.partition("|")
    more, words = describe(rest), first.split()
    while words and key(words[-1]) in PHASE_WORDS:
        more = more.over(describe(words.pop()))
    while words and key(words[0]) in PHASE_WORDS and PHASE_WORDS[key(words[0])] and key(words[0]) != "peak":
        more = more.over(describe(words.pop(0)))
    text = " ".join(words).rstrip(",;:")
    if key(text) in ("", *ABSENT[:2]) and "?" not in text:
        return [], not more.phase
    beside = [w for w in _SEPARATOR.split(text) if len(w) > 1 and (key(w) in SIDE_WORDS or key(w) in PHASE_WORDS)]
    bare = re.sub(rf"\(?\b({'|'.join(map(re.escape, beside))})\b\)?", "", text) if beside else text
    terms = score(bare, plain=not numbers)
    if terms is not None and (numbers or re.search(r"(?i)au|\+", bare)):
        more = more.over(describe(" ".join(beside)))
        return [(t.au, more._replace(level=t.level, side=t.side).over(more)) for t in terms], True
    if not is_name(text) or re.match(r"(?i)(au)?[\s_]*\d+\w{0,2}\s*($|\+)", text):
        return [], False
    parts = [part for part in text.split("+") if part.strip()]
    return [(behaviours.name(part), more) for part in parts], True


def standard(words: Words | None) -> dict[str, str | None]:
    """`words` under their standard spellings."""
    return {behaviours.name(word): meaning or None for word, meaning in (words or {}).items()}


def translate(value: str, words: Words) -> str | None:
    """A value with each cell that is a lab's word replaced; None if its first cell is to be left out."""
    if not words:
        return value
    cells = []
    for cell in value.split("|"):
        head, _, last = cell.strip().rpartition(" ")
        if behaviours.name(cell) not in words and key(last) in PHASE_WORDS and behaviours.name(head) in words:
            meaning = words[behaviours.name(head)]
            cells.append(meaning and f"{meaning} {last}")
        else:
            cells.append(words.get(behaviours.name(cell), cell))
    return None if cells[0] is None else "|".join(filter(None, cells))


def read_words(mapped: Iterable[str | Path] = (), ignored: Iterable[str] = ()) -> dict[str, str | None]:
    """A lab's words, from entries like "smile=AU12" and tables of `word, behaviour`, and those to leave out.

    >>> read_words(["Smile = AU12"], ["speech"])
    {'smile': 'AU12', 'speech': None}
    """
    pairs: list[tuple[str, str | None]] = []
    for entry in mapped:
        word, equals, meaning = str(entry).rpartition("=")
        if equals and not Path(entry).is_file():
            pairs.append((word, meaning.strip()))
        elif not Path(entry).is_file():
            raise InputError(f"{entry} is neither a file nor an entry like smile=AU12. Correct --map.")
        else:
            sheet = read_sheet(entry, text=True, needs=("word", "behaviour", "behavior", "au"))
            sheet.check(sheet.text(sheet.require("word")) == "", sheet.require("word"), "is empty. Fill it in.")
            pairs += zip(sheet.text(sheet.require("word")), sheet.text(sheet.require("behaviour", "behavior", "au")))
    found: dict[str, str | None] = {}
    for word, stands_for in [*pairs, *((word, None) for word in ignored)]:
        if found.setdefault(behaviours.name(word), stands_for or None) != (stands_for or None):
            raise InputError(f"{word.strip()!r} is given two meanings. Keep one; join several AUs as AU6+AU12.")
    return found
