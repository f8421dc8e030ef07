"""Which tiers are coding, judged by their names and by their values in all of a study's files."""

import collections
import enum
import functools
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from jaxau import behaviours
from jaxau.io.coding.titles import SCORES, Title, read_titles
from jaxau.io.coding.words import UNSEEN, Words, describe, is_name, naming, score, translate
from jaxau.io.intervals import CODED, Coding, Interval, Tier
from jaxau.io.sheet import key

_OF_NAMES = re.compile(
    r"(?:^|_)(?:behaviou?rs?|gestures?|expressions?|actions?|events?|movements?|non_?manuals?|labels?|codes?"
    r"|face|facial|head|(?:eye)?brows?|eyes|mouth)\d*(?:_|$)"
)
_OF_FACES = re.compile(r"(?:^|_)(?:face|facial|(?:eye)?brows?|eyes|mouth)(?:_|$)")


class Role(enum.Enum):
    """What a tier holds."""

    BEHAVIOUR = "the behaviour that it is named after"
    SCORES = "FACS scores, or names"
    NAMES = "names of behaviours"
    DETAIL = "phases, grades or sides of another tier's annotations"
    SPAN = "where the coder looked, or could not"
    OTHER = "no coding"


NAMING = (Role.BEHAVIOUR, Role.SCORES, Role.NAMES)


class Track(NamedTuple):
    """A tier with its annotations."""

    tier: Tier
    title: Title
    intervals: list[Interval]
    role: Role = Role.OTHER
    parent: str | None = None  # the tier of behaviours that it depends on
    ticked: bool = False  # its only numbers are 1 for yes and 0 for no


def _tracks(coding: Coding, subjects: Collection[str], words: Words) -> list[Track]:
    """A file's tiers with their annotations, in the user's words. A dependent tier is its parent's person's."""
    tiers = {tier.name: tier for tier in coding.tiers}
    grouped: dict[str, list[Interval]] = {name: [] for name in tiers}
    for interval in coding.intervals:
        tiers.setdefault(interval.tier, Tier(interval.tier))
        if (value := translate(interval.value, words)) is not None:
            grouped.setdefault(interval.tier, []).append(interval._replace(value=value))
    people = {*subjects, *coding.people, *(interval.subject for interval in coding.intervals)}
    titles = dict(zip(tiers, read_titles(list(tiers.values()), people, words, coding.named)))
    tracks = []
    for name, tier in tiers.items():
        subject, above = titles[name].subject, tier
        for _ in tiers:  # bounded, as parents could form a circle
            if subject or above.parent not in tiers:
                break
            subject, above = titles[above.parent].subject, tiers[above.parent]
        intervals = [i._replace(subject=i.subject or subject) for i in grouped.get(name, ())]
        tracks.append(Track(tier, titles[name]._replace(subject=subject), intervals))
    return tracks


@functools.lru_cache(2**12)
def describes(value: str, topic: str) -> bool:
    """Whether a value only describes its tier's behaviour, or repeats its name."""
    return set(key(" ".join(describe(value).others)).split("_")) <= {"", *key(topic).split("_")}


class _Values(NamedTuple):
    """What the values of all tiers of one name are like."""

    some_describe: bool
    describe: bool  # most are empty, phases, grades or sides
    detail: bool  # most do, and not only by being empty
    numbers: bool
    counts: bool  # numbers other than 0 and 1
    some_scores: bool
    scores: bool  # most are FACS scores, and some could be nothing else
    names: bool
    recur: bool

    @classmethod
    def of(cls, values: Sequence[str], topic: str) -> "_Values":
        counted = collections.Counter(values)

        def share(kept: Collection[str]) -> float:
            return sum(counted[value] for value in kept) / max(len(values), 1)

        fitting = [value for value in counted if describes(value, topic)]
        scores = [value for value in counted if (found := naming(value)[0]) and behaviours.au_number(found[0][0])]
        return cls(
            some_describe=bool(fitting),
            describe=share(fitting) > 0.5,
            detail=share(fitting) > 0.5 and any(describe(value)[:3] != (None, None, None) for value in fitting),
            numbers=any(value[:1].isdecimal() for value in counted),
            counts=any(int(value) > 1 for value in counted if value.isdecimal() and len(value) < 9),
            some_scores=bool(scores),
            scores=share(scores) > 0.5 and any(re.search(r"(?i)au|\+", value) for value in scores),
            names=share([value for value in counted if naming(value, numbers=False)[1]]) >= 0.9,
            recur=len(values) >= 2 * len(set(map(key, counted))),
        )


def _role(track: Track, values: _Values, named: bool, guess: int) -> Role:
    """Decide by a tier's name, and else by its values. `guess` says how readily values are taken for names."""
    title, topic = track.title, key(track.title.topic)
    if title.left_out:
        return Role.OTHER
    if track.tier.column:
        return Role.BEHAVIOUR
    if topic == CODED or topic in UNSEEN[:-2]:
        return Role.SPAN
    if score(title.topic, plain=True) is not None and (
        named or values.describe or re.search(r"(?i)au|ac|\+", title.topic)
    ):
        return Role.BEHAVIOUR
    if title.topic == SCORES or (_OF_FACES.search(topic) and not title.field and values.some_scores):
        return Role.SCORES
    if title.field and not topic:
        return Role.DETAIL if values.some_describe else Role.OTHER
    if named:
        return Role.BEHAVIOUR if topic else Role.SCORES
    if title.stated:
        return Role.NAMES if topic in ("behaviour", "behavior") else Role.BEHAVIOUR
    if values.describe:
        is_behaviour = is_name(title.topic) and topic != "default" and (title.field or not values.counts)
        return Role.BEHAVIOUR if is_behaviour else Role.OTHER
    if values.scores:
        return Role.SCORES
    likely = guess > 1 or (guess and values.recur) or track.tier.vocabulary or _OF_NAMES.search(topic)
    return Role.NAMES if likely and values.names else Role.OTHER


def _as_dependent(track: Track, values: _Values) -> Role:
    """The role of a tier whose parent is coding: unless it names behaviours itself, it can only add detail."""
    title = track.title
    names_aus = score(title.topic, plain=True) is not None or (track.role is Role.SCORES and not title.field)
    if title.left_out or title.stated or names_aus or track.role in (Role.SPAN, Role.DETAIL):
        return track.role
    if values.detail and (title.field or not values.numbers):
        return Role.DETAIL
    return track.role if track.role is Role.BEHAVIOUR else Role.OTHER


def _parent(track: Track, tracks: dict[str, Track]) -> str | None:
    """The nearest tier above that names behaviours. "gesture phase" also belongs to a tier of gestures."""
    name = track.tier.parent
    for _ in tracks:
        if name not in tracks:
            break
        if tracks[name].role in NAMING:
            return name
        name = tracks[name].tier.parent
    for name, other in tracks.items() if track.title.field else ():
        if other.title == track.title._replace(field="") and other.role in (Role.NAMES, Role.SCORES):
            return name
    return None


def _judged(tracks: Sequence[Track], values: Sequence[_Values], named: bool, guess: int) -> list[Track]:
    found = {
        t.tier.name: t._replace(role=_role(t, v, named, guess), ticked=not v.counts) for t, v in zip(tracks, values)
    }
    for _ in tracks:  # until nothing changes, as a parent may itself turn out to be detail
        before = [(track.role, track.parent) for track in found.values()]
        for (name, track), own in zip(found.items(), values):
            if (parent := _parent(track, found)) is not None:
                found[name] = track._replace(role=_as_dependent(track, own), parent=parent)
        if before == [(track.role, track.parent) for track in found.values()]:
            break
    return list(found.values())


def judge(codings: Sequence[Coding], subjects: Sequence[Collection[str]], words: Words) -> list[list[Track]]:
    """Each file's tiers with their roles. A tier's name means the same in all. `subjects` are each file's people."""
    files = [_tracks(coding, people, words) for coding, people in zip(codings, subjects)]
    pool: dict[tuple[str, str], list[str]] = collections.defaultdict(list)
    for track in (track for tracks in files for track in tracks):
        listed = [translate(entry, words) or "" for entry in track.tier.vocabulary]
        pool[key(track.title.topic), track.title.field] += [i.value.strip() for i in track.intervals] + listed
    kinds = {kind: _Values.of(values, kind[0]) for kind, values in pool.items()}
    values = [[kinds[key(track.title.topic), track.title.field] for track in tracks] for tracks in files]

    def attempt(guess: int) -> tuple[list[list[Track]], list[Track]]:
        judged = [_judged(tracks, own, coding.named, guess) for tracks, own, coding in zip(files, values, codings)]
        return judged, [track for tracks in judged for track in tracks if track.role in NAMING]

    # Beside AUs, an unknown tier is left out. Otherwise its words are names if they recur, or if nothing else is coded.
    judged, naming_tiers = attempt(0)
    if not any(t.role is Role.SCORES or score(t.title.topic, plain=True) is not None for t in naming_tiers):
        judged, naming_tiers = attempt(1)
    return judged if naming_tiers else attempt(2)[0]
