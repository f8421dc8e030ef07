"""What the tiers of a study's files say about behaviours, and which of them are not coding at all."""

import collections
import enum
import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jaxau import behaviours
from jaxau.data import PHASES, InputError, subject_key
from jaxau.io.coding.titles import SCORES, Title, read_titles
from jaxau.io.coding.words import UNSEEN, Said, Words, describe, is_name, naming, score, translate
from jaxau.io.facs import NOT_VISIBLE
from jaxau.io.intervals import CODED, EVERY, Coding, Interval, Tier
from jaxau.io.sheet import key

_OF_NAMES = re.compile(
    r"(?:^|_)(?:behaviou?rs?|gestures?|expressions?|actions?|events?|movements?|non_?manuals?|labels?|codes?"
    r"|face|facial|head|(?:eye)?brows?|eyes|mouth)\d*(?:_|$)"
)


class Role(enum.Enum):
    """What a tier holds."""

    BEHAVIOUR = "the behaviour that it is named after"
    SCORES = "FACS scores, or names"
    NAMES = "names of behaviours"
    DETAIL = "phases, grades or sides of another tier's annotations"
    SPAN = "where the coder looked, or could not"
    OTHER = "no coding"


class Mark(NamedTuple):
    """What one annotation says of one behaviour. With `looked`, only that it was looked for."""

    behaviour: str
    said: Said
    interval: Interval
    field: str = ""  # of a tier that holds only intensities or sides
    looked: bool = False


class Declared(NamedTuple):
    """A tier of coding, with or without annotations. `behaviour` is empty where its values name them."""

    behaviour: str
    field: str
    subject: str
    tier: str


class Reading(NamedTuple):
    """A file's marks, its tiers of coding, everyone whom it names, and notes on what was left out."""

    marks: list[Mark]
    declared: list[Declared]
    people: set[str]
    notes: list[str]


class _Track(NamedTuple):
    tier: Tier
    title: Title
    intervals: list[Interval]


def _tracks(coding: Coding, subjects: Collection[str], words: Words) -> list[_Track]:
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
        tracks.append(_Track(tier, titles[name]._replace(subject=subject), intervals))
    return tracks


def _describes(value: str, topic: str) -> bool:
    """Whether a value only describes its tier's behaviour, or repeats its name."""
    return set(key(" ".join(describe(value).others)).split("_")) <= {"", *key(topic).split("_")}


def _role(track: _Track, values: Sequence[str], named: bool, only: bool) -> Role:
    """Decide by a tier's name, and else by its `values` in all files. With `only`, no other tier is coding."""
    title, topic = track.title, key(track.title.topic)
    fitting = [describe(value) for value in values if _describes(value, title.topic)]
    mostly = 2 * len(fitting) > len(values)
    if title.left_out:
        return Role.OTHER
    if track.tier.column:
        return Role.BEHAVIOUR
    if topic == CODED or topic in UNSEEN[:-2]:
        return Role.SPAN
    if score(title.topic, plain=True) is not None and (
        named or mostly or re.search(r"[a-z]{2}|\+", title.topic.lower())
    ):
        return Role.BEHAVIOUR
    if title.topic == SCORES or (
        topic == "face" and not title.field and any(score(v.partition("|")[0]) for v in values)
    ):
        return Role.SCORES
    if title.field and not topic:
        return Role.DETAIL if fitting else Role.OTHER
    if named:
        return Role.BEHAVIOUR if topic else Role.SCORES
    if title.stated:
        return Role.NAMES if topic in ("behaviour", "behavior") else Role.BEHAVIOUR
    if mostly:
        counts = not title.field and any(re.search(r"[2-9]|\d\d", value) for value in values if value.isdecimal())
        return Role.BEHAVIOUR if is_name(title.topic) and topic != "default" and not counts else Role.OTHER
    scores = [value for value in values if (found := naming(value)[0]) and behaviours.au_number(found[0][0])]
    if 2 * len(scores) > len(values) and any(re.search(r"(?i)au|\+", value) for value in scores):
        return Role.SCORES
    codes = [value for value in values if naming(value, numbers=False)[1]]
    recurring = len(values) >= 2 * len(set(map(key, values)))
    likely = only or recurring or track.tier.vocabulary or _OF_NAMES.search(topic)
    return Role.NAMES if likely and values and len(codes) >= 0.9 * len(values) else Role.OTHER


def _as_dependent(track: _Track, role: Role, values: Sequence[str]) -> Role:
    """The role of a tier whose parent is coding: unless it names AUs itself, it can only add detail."""
    if track.title.left_out or role in (Role.SCORES, Role.SPAN, Role.DETAIL) or track.title.stated:
        return role
    if score(track.title.topic, plain=True) is not None:
        return role
    said = [describe(value) for value in values if value.strip() and not describe(value).others]
    graded = track.title.field or not any(value.strip()[:1].isdecimal() for value in values)
    if any(s[:3] != (None, None, None) for s in said) and 2 * len(said) > len(values) and graded:
        return Role.DETAIL
    return role if role is Role.BEHAVIOUR and is_name(track.title.topic) else Role.OTHER


def _checked(interval: Interval, said: Said) -> Said:
    if said.others:
        raise InputError(
            f"{interval.place}: {interval.value.strip('|')!r} is not a phase ({', '.join(PHASES)}), a grade (A-E, 0-5) "
            "or a side. Correct it, or say what it means with --map."
        )
    return said


def _topics(track: _Track) -> list[tuple[str, Said]]:
    """The behaviours that a tier is named after."""
    topic = track.title.topic
    if track.tier.column and score(topic) is None:
        return [(behaviours.name(topic), Said())]
    found, understood = naming(topic, numbers=score(topic, plain=True) is not None)
    if not understood and track.intervals and re.match(r"(?i)(au)?\s*\d+\w{0,2}\s*($|\+)", topic):
        raise InputError(f"{track.intervals[0].place}: {topic!r} is not a FACS score. Write it like 1+2+L12C.")
    found = found if understood else [(behaviours.name(topic), Said())]
    return [(name, said.over(track.title.said)) for name, said in found]


def _of_behaviour(track: _Track, values: Sequence[str]) -> Iterator[Mark]:
    topics, field = _topics(track), track.title.field.replace("phase", "")
    is_au = any(behaviours.au_number(name) for name, _ in topics)
    ticked = not is_au and field != "intensity" and {describe(value).level for value in values} <= {None, 0, 1}
    for interval in track.intervals:
        said = describe(interval.value)
        for word in said.others if is_au else ():  # the AU again, as in "AU12" or "L12C"
            again = score(word)
            if again and {action.au for action in again} <= {name for name, _ in topics}:
                rest = tuple(other for other in said.others if other != word)
                said = said.over(Said(None, again[0].level, again[0].side))._replace(others=rest)
        if is_au and (track.tier.column or not track.title.stated) and not _describes(interval.value, track.tier.name):
            _checked(interval, said)
        if ticked:
            said = said._replace(level=None, absent=said.absent or said.level == 0)
        if not said.absent:
            yield from (Mark(name, said.over(implied), interval, field) for name, implied in topics)


def _of_values(track: _Track, role: Role, notes: list[str]) -> Iterator[Mark]:
    for interval in track.intervals:
        if key(interval.value) in UNSEEN:
            yield Mark(EVERY, Said(unseen=True), interval)
            continue
        found, understood = naming(interval.value, numbers=role is Role.SCORES)
        if not understood and role is Role.SCORES:
            raise InputError(
                f"{interval.place}: {interval.value.strip('|')!r} is not a FACS score or a behaviour's name. "
                "Write it like 1+2+L12C."
            )
        if not understood:
            notes.append(f"{interval.value[:40]!r} on tier {interval.tier} (not a behaviour's name)")
        for name, said in found:
            said = _checked(interval, said) if behaviours.au_number(name) else said
            yield Mark(name, said.over(track.title.said), interval)


def _of_span(track: _Track, known: Collection[str]) -> Iterator[Mark]:
    """A span is for the behaviours that its value lists, or else for all."""
    looked = key(track.title.topic) == CODED
    for interval in track.intervals:
        listed = [behaviours.name(part) for part in re.split(r"[,;+|]", interval.value) if part.strip()]
        terms = score(interval.value.replace("|", " "))
        names = [t.au for t in terms] if terms else listed if any(name in known for name in listed) else [EVERY]
        yield from (Mark(name, Said(unseen=not looked), interval, looked=looked) for name in names)


def _of_detail(track: _Track, marks: Sequence[Mark], parent: str | None, notes: list[str]) -> Iterator[Mark]:
    """Give each annotation to the marks that it lies in. An export does not name the parent, so it is looked for."""
    events = collections.defaultdict(list)
    for mark in marks:
        if not mark.said.unseen and parent in (None, mark.interval.tier):
            events[mark.interval.clip].append(mark)
    spans = {clip: np.array([mark.interval[1:3] for mark in found]) for clip, found in events.items()}
    around = []
    for interval in track.intervals:
        start, end = spans.get(interval.clip, np.zeros((0, 2))).T
        middle = (interval.start + interval.end) / 2
        inside = [events[interval.clip][i] for i in np.flatnonzero((start <= middle) & (middle <= end))]
        who = subject_key(interval.subject)
        around.append([mark for mark in inside if not who or subject_key(mark.interval.subject) in ("", who)])
    if not any(around):
        notes.append(f"tier {track.tier.name} (lies in no behaviour)")
        return
    throughout = set.intersection(*({mark.interval.tier for mark in inside} for inside in around))
    edges = {(i.clip, edge) for i in track.intervals for edge in (i.start, i.end)}
    for interval, inside in zip(track.intervals, around):
        inside = [mark for mark in inside if mark.interval.tier in throughout] or inside
        if len({mark.interval[:3] for mark in inside}) > 1:
            inside = [m for m in inside if {(interval.clip, edge) for edge in m.interval[1:3]} <= edges] or inside
        tiers = sorted({f"{mark.interval.tier} {mark.interval.subject}".strip() for mark in inside})
        if len(tiers) > 1:
            raise InputError(
                f"{interval.place}: {interval.value!r} could be about {tiers[0]} or {tiers[1]}. "
                "Use the .eaf file, or put the behaviour in this tier's name."
            )
        said = _checked(interval, describe(interval.value))
        for mark in inside if not said.absent else ():
            start, end = max(interval.start, mark.interval.start), min(interval.end, mark.interval.end)
            yield Mark(mark.behaviour, said, interval._replace(start=start, end=end, subject=mark.interval.subject))


def _unseen(mark: Mark) -> list[Mark]:
    """A mark as it is, or for a FACS visibility code, what could not be scored."""
    if mark.behaviour not in NOT_VISIBLE:
        return [mark]
    return [Mark(au, Said(unseen=True), mark.interval) for au in NOT_VISIBLE[mark.behaviour] or [EVERY]]


def _parent(track: _Track, tracks: Sequence[_Track], roles: dict[str, Role]) -> str | None:
    """The nearest tier above that names behaviours. "gesture phase" also belongs to a tier of gestures."""
    tiers, name = {other.tier.name: other.tier for other in tracks}, track.tier.parent
    for _ in tiers:
        if name not in tiers:
            break
        above = _parent_role(tiers[name], roles)
        if above:
            return name
        name = tiers[name].parent
    for other in tracks if track.title.field else ():
        same = other.title._replace(field=track.title.field) == track.title and not other.title.field
        if same and roles[other.tier.name] in (Role.NAMES, Role.SCORES):
            return other.tier.name
    return None


def _parent_role(tier: Tier, roles: dict[str, Role]) -> bool:
    return roles[tier.name] in (Role.BEHAVIOUR, Role.SCORES, Role.NAMES)


def _roles(
    tracks: Sequence[_Track], pool: dict[tuple[str, str], list[str]], named: bool, only: bool
) -> dict[str, Role]:
    roles = {t.tier.name: _role(t, pool[_kind(t)], named, only) for t in tracks}
    for _ in range(len(tracks) if any(t.tier.parent or t.title.field for t in tracks) else 0):
        before = dict(roles)
        for track in tracks:
            if _parent(track, tracks, roles) is not None:
                role = Role.OTHER if track.title.field and track.title.topic == SCORES else before[track.tier.name]
                roles[track.tier.name] = _as_dependent(track, role, pool[_kind(track)])
        if roles == before:
            break
    return roles


def _kind(track: _Track) -> tuple[str, str]:
    return key(track.title.topic), track.title.field


def read_marks(codings: Sequence[Coding], subjects: Sequence[Collection[str]], words: Words) -> list[Reading]:
    """Interpret a study's files together, so that a tier means the same in all. `subjects` are each file's people."""
    files = [_tracks(coding, people, words) for coding, people in zip(codings, subjects)]
    pool: dict[tuple[str, str], list[str]] = collections.defaultdict(list)
    for track in (track for tracks in files for track in tracks):
        listed = [translate(entry, words) or "" for entry in track.tier.vocabulary]
        pool[_kind(track)] += [interval.value.strip() for interval in track.intervals] + listed
    for only in (False, True):
        roles = [_roles(tracks, pool, coding.named, only) for tracks, coding in zip(files, codings)]
        if any(role not in (Role.OTHER, Role.SPAN, Role.DETAIL) for found in roles for role in found.values()):
            break
    readings = []
    for coding, tracks, role_of in zip(codings, files, roles):
        people = {*coding.people, *(t.title.subject for t in tracks), *(i.subject for i in coding.intervals)}
        marks, declared, _, notes = reading = Reading([], [], people - {""}, [])
        for track in tracks:
            role, title = role_of[track.tier.name], track.title
            if role is Role.BEHAVIOUR:
                marks += _of_behaviour(track, pool[_kind(track)])
            elif role in (Role.SCORES, Role.NAMES):
                marks += _of_values(track, role, notes)
            elif role is Role.OTHER and track.intervals:
                notes.append(f"{'' if coding.named else 'tier '}{track.tier.name} ({title.left_out or 'not coding'})")
            if track.tier in coding.tiers and role not in (Role.OTHER, Role.DETAIL):
                names = [name for name, _ in _topics(track)] if role is Role.BEHAVIOUR else [""]
                names = [CODED] if key(title.topic) == CODED else names
                field = title.field.replace("phase", "")
                declared += [Declared(n, field, title.subject, track.tier.name) for n in names if n not in NOT_VISIBLE]
        marks[:] = events = [each for mark in marks for each in _unseen(mark)]
        for track in (t for t in tracks if role_of[t.tier.name] is Role.DETAIL and t.intervals):
            marks += _of_detail(track, events, _parent(track, tracks, role_of), notes)
        readings.append(reading)
    known = {mark.behaviour for reading in readings for mark in reading.marks}
    known |= {entry.behaviour for reading in readings for entry in reading.declared} - {"", CODED}
    for coding, tracks, role_of, reading in zip(codings, files, roles, readings):
        for track in (t for t in tracks if role_of[t.tier.name] is Role.SPAN):
            reading.marks.extend(_of_span(track, known))
        if not known and any(t.intervals and not t.title.left_out == "as asked" for t in tracks) and not reading.marks:
            raise InputError(
                f"{coding.path} codes no behaviour; its tiers are: {', '.join(t.tier.name for t in tracks[:8])}. "
                "Name them like AU12, or say what they hold with --map."
            )
    return readings
