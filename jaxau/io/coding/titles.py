"""What a tier's name says: whose it is, what it is about, and whether it holds phases, grades or sides."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from typing import NamedTuple

from jaxau import behaviours
from jaxau.data import subject_key
from jaxau.io.coding.words import PHASE_WORDS, SIDE_WORDS, Said, Words, describe, score
from jaxau.io.intervals import Tier
from jaxau.io.sheet import key

_FIELDS = {
    "phase": r"phases?|phasen|fases?",
    "intensity": r"intensit\w*|intensidade?|grades?|levels?",
    "side": r"sides?|laterality",
}
_NUMBERED = r"(?:pp?|s|sub|subj|subject|person|participant|speaker|signer|face|child)[ _-]?\d+"
_GAP = r"[\s_.:/()\[\]-]"
_SCORE = re.compile(
    r"(?<![^\W_])(?:[lr]?au|action\s*unit)[\s_.-]*[lr]?\d+(?:[a-e](?![a-z]))?(?:\s*\+\s*(?:au)?[lr]?\d+[a-e]?)*",
    re.IGNORECASE,
)
_OF_SCORES = re.compile(r"(?<![^\W_])(?:facs|aus?|action[\s_]*units?)(?![^\W_])", re.IGNORECASE)
_FILLER = re.compile(r"(?<![^\W_])(?:(?:upper|lower)[ _]?)?(?:face|facs|tier|codes?|coding|scores?)(?![^\W_])", re.I)
_NOT_CODING = re.compile(
    r"(?:^|_)(?:speech|transcri\w*|utterances?|words?|phones?|text|gloss\w*|translations?|comments?|notes?|remarks?"
    r"|trials?|conditions?|tasks?|stimul\w+|blocks?|items?|markers?|sessions?|confidence|certainty|id"
    r"|ordinal|duration|fps|p_(?:neutral|onset|apex|offset))\d*(?:_|$)|^(?:coder|rater|annotator)$"
)

SCORES = "FACS"
"""The topic of a tier whose values are FACS scores."""


class Title(NamedTuple):
    """A tier's name, taken apart."""

    topic: str  # a score such as AU12, `SCORES`, a name, or nothing
    field: str = ""
    subject: str = ""
    said: Said = Said()  # as in "AU12 left"
    stated: bool = False  # the user, or jaxau, has said that the topic is a behaviour
    left_out: str = ""  # why, if it is


def is_about_coding(name: str) -> bool:
    """Whether a name is none of those that labs give to speech, comments and the parts of an experiment."""
    return not _NOT_CODING.search(key(name))


def _take(pattern: str, text: str) -> tuple[str, str]:
    """The text without a first or last word that matches, and that word."""
    whole = rf"{_GAP}*(?P<w>{pattern}){_GAP}*"
    for form in (rf"{whole}(?P<rest>)", rf"(?P<rest>.*?){_GAP}{whole}", rf"{whole}{_GAP}(?P<rest>.*)"):
        if pattern and (match := re.fullmatch(form, text, re.IGNORECASE | re.DOTALL)):
            return _trim(match["rest"]), match["w"]
    return text, ""


def _trim(text: str) -> str:
    text = re.sub(rf"^{_GAP}+|[\s_.:/(\[-]+$", "", text)
    return text if "(" in text else text.rstrip(")] ")


def _peel(text: str, people: str) -> tuple[str, str, str]:
    """The text without a person and a field at its ends, then that field and that person."""
    text, person = _take(people, text)
    field = ""
    for name, pattern in _FIELDS.items():
        text, word = _take(rf"(?:{pattern})\d*", text)
        field = field or (name if word else "")
    if not person:
        text, person = _take(people, text)
    return text, field, person


def _title(tier: Tier, people: str, words: Words, named: bool, has_left: bool) -> tuple[Title, str]:
    """A title, and any words after its AU, which may be a person or a description."""
    name = unicodedata.normalize("NFC", tier.name.strip())
    if tier.column:
        topic, _, field = tier.column.rpartition("_")
        meaning = words.get(topic, topic)
        return Title(meaning or topic, field, tier.subject, stated=True, left_out="" if meaning else "as asked"), ""
    stated, person = behaviours.name(name) in words, ""
    if stated:
        if (meaning := words[behaviours.name(name)]) is None:
            return Title(name, left_out="as asked"), ""
        name = meaning
    if "@" in name:
        name, _, person = name.rpartition("@")
    found = _SCORE.search(name) or (None if named and not _OF_SCORES.fullmatch(name) else _OF_SCORES.search(name))
    if found is None or (score(name) is not None and "+" in name):
        topic, field, who = (name, "", "") if named and not stated else _peel(name, people)
        topic, person = (name, person) if named and not topic else (topic, person or who)
        if not stated and behaviours.name(topic) in words:
            meaning = words[behaviours.name(topic)]
            return Title(
                meaning or topic, field, tier.subject or person, Said(), True, "" if meaning else "as asked"
            ), ""
        unrelated = not (stated or named) and not is_about_coding(topic)
        return Title(topic, field, tier.subject or person, Said(), stated, "not coding" if unrelated else ""), ""

    topic = found[0] if found.re is _SCORE else SCORES
    after = name[found.end() :] if has_left else re.sub(r"^_[rc]$", "", name[found.end() :])  # as OpenFace names them
    field, said, rests = "", Said(), []
    for part in (name[: found.start()], after):
        rest, own_field, who = _peel(_trim(part), people)
        for _ in range(2):
            rest, word = _take("|".join([*SIDE_WORDS, *PHASE_WORDS]), rest)
            said = said.over(describe(word))
        rests.append(_trim(_FILLER.sub("", rest)))
        field, person = field or own_field, person or who
    meaning = words.get(behaviours.name(topic), topic)
    why = "as asked" if meaning is None else "" if is_about_coding(" ".join(rests)) else "not coding"
    return Title(meaning or topic, field, tier.subject or person or rests[0], said, stated, why), rests[1]


def read_titles(tiers: Sequence[Tier], subjects: Collection[str], words: Words, named: bool) -> list[Title]:
    """The title of each tier of a file. `subjects` are the people who may be named in them."""
    known = {unicodedata.normalize("NFC", name) for name in (*subjects, *(tier.subject for tier in tiers)) if name}
    spelled = [r"\s*".join(map(re.escape, name.split())) for name in sorted(known, key=len, reverse=True)]
    has_left = any(tier.name.endswith("_l") for tier in tiers)
    found = [_title(tier, "|".join([*spelled, _NUMBERED]), words, named, has_left) for tier in tiers]

    # "AU12 mother" names a person if "AU12 child" is there too; "AU12 lip corner puller" does not.
    forms: dict[tuple[str, str], set[str]] = {}
    for title, rest in found:
        if not title.left_out:
            forms.setdefault((behaviours.name(title.topic), title.field), set()).add(title.subject or rest)
    people = {subject_key(name) for names in forms.values() if len(names - {""}) > 1 for name in names}
    titles = [t._replace(subject=rest) if not t.subject and subject_key(rest) in people else t for t, rest in found]

    # Likewise "child laugh", beside the known "mother laugh".
    owned = [t.topic for t, tier in zip(titles, tiers) if t.subject and not tier.subject and t.topic and not t.left_out]
    for number, title in enumerate(titles):
        if not (title.subject or title.stated):
            rest, topic = _take("|".join(map(re.escape, owned)), title.topic)
            titles[number] = title._replace(topic=topic, subject=rest) if topic and rest else title
    return titles
