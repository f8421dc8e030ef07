"""What the tiers of a study's files say about behaviours."""

import collections
import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jaxau import behaviours
from jaxau.data import PHASES, InputError, subject_key
from jaxau.io.coding.tiers import NAMING, Role, Track, describes, judge
from jaxau.io.coding.words import UNSEEN, Said, Words, describe, naming, score
from jaxau.io.facs import NOT_VISIBLE
from jaxau.io.intervals import CODED, EVERY, Coding, Interval
from jaxau.io.sheet import key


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


def _checked(interval: Interval, said: Said) -> Said:
    if said.others:
        raise InputError(
            f"{interval.place}: {interval.value.strip('|')!r} is not a phase ({', '.join(PHASES)}), a grade (A-E, 0-5) "
            "or a side. Correct it, or say what it means with --map."
        )
    return said


def _topics(track: Track) -> list[tuple[str, Said]]:
    """The behaviours that a tier is named after."""
    topic = track.title.topic
    if track.tier.column and score(topic) is None:
        return [(behaviours.name(topic), Said())]
    found, understood = naming(topic, numbers=score(topic, plain=True) is not None)
    if not understood and track.intervals and re.match(r"(?i)(au)?\s*\d+\w{0,2}\s*($|\+)", topic):
        raise InputError(f"{track.intervals[0].place}: {topic!r} is not a FACS score. Write it like 1+2+L12C.")
    found = found if understood else [(behaviours.name(topic), Said())]
    return [(name, said.over(track.title.said)) for name, said in found]


def _of_behaviour(track: Track) -> Iterator[Mark]:
    topics, field = _topics(track), track.title.field.replace("phase", "")
    is_au = any(behaviours.au_number(name) for name, _ in topics)
    ticked = not is_au and field != "intensity" and track.ticked
    for interval in track.intervals:
        said = describe(interval.value)
        for word in said.others if is_au else ():  # the AU again, as in "AU12" or "L12C"
            again = score(word)
            if again and {action.au for action in again} <= {name for name, _ in topics}:
                rest = tuple(other for other in said.others if other != word)
                said = said.over(Said(None, again[0].level, again[0].side))._replace(others=rest)
        if is_au and (track.tier.column or not track.title.stated) and not describes(interval.value, track.tier.name):
            _checked(interval, said)
        if ticked and interval.value.strip() in ("0", "1"):
            said = said._replace(level=None, absent=said.absent or said.level == 0)
        if not said.absent:
            yield from (Mark(name, said.over(implied), interval, field) for name, implied in topics)


def _of_values(track: Track, notes: list[str]) -> Iterator[Mark]:
    for interval in track.intervals:
        if key(interval.value) in UNSEEN:
            yield Mark(EVERY, Said(unseen=True), interval)
            continue
        found, understood = naming(interval.value, numbers=track.role is Role.SCORES)
        if not understood and track.role is Role.SCORES:
            raise InputError(
                f"{interval.place}: {interval.value.strip('|')!r} is not a FACS score or a behaviour's name. "
                "Write it like 1+2+L12C."
            )
        if not understood:
            notes.append(f"{interval.value[:40]!r} on tier {interval.tier} (not a behaviour's name)")
        for name, said in found:
            said = _checked(interval, said) if behaviours.au_number(name) else said
            yield Mark(name, said.over(track.title.said), interval)


def _of_span(track: Track, known: Collection[str]) -> Iterator[Mark]:
    """A span is for the behaviours that its value lists, or else for all."""
    looked = key(track.title.topic) == CODED
    for interval in track.intervals:
        listed = [behaviours.name(part) for part in re.split(r"[,;+|]", interval.value) if part.strip()]
        terms = score(interval.value.replace("|", " "))
        names = [t.au for t in terms] if terms else listed if any(name in known for name in listed) else [EVERY]
        yield from (Mark(name, Said(unseen=not looked), interval, looked=looked) for name in names)


def _of_detail(track: Track, marks: Sequence[Mark], notes: list[str]) -> Iterator[Mark]:
    """Give each annotation to the marks that it lies in. An export does not name the parent, so it is looked for."""
    events = collections.defaultdict(list)
    for mark in marks:
        if not mark.said.unseen and track.parent in (None, mark.interval.tier):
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


def _reading(coding: Coding, tracks: Sequence[Track]) -> Reading:
    """All of a file but its spans, which need the names of the study's behaviours."""
    events, declared, notes = list[Mark](), list[Declared](), list[str]()
    for track in tracks:
        if track.role is Role.BEHAVIOUR:
            events += _of_behaviour(track)
        elif track.role in NAMING:
            events += _of_values(track, notes)
        elif track.role is Role.OTHER and track.intervals:
            notes.append(f"{'' if coding.named else 'tier '}{track.tier.name} ({track.title.left_out or 'not coding'})")
        if track.tier in coding.tiers and track.role not in (Role.OTHER, Role.DETAIL):
            names = [name for name, _ in _topics(track)] if track.role is Role.BEHAVIOUR else [""]
            names = [CODED] if key(track.title.topic) == CODED else [name for name in names if name not in NOT_VISIBLE]
            field = track.title.field.replace("phase", "")
            declared += [Declared(name, field, track.title.subject, track.tier.name) for name in names]
    events = [each for mark in events for each in _unseen(mark)]
    details = [mark for t in tracks if t.role is Role.DETAIL and t.intervals for mark in _of_detail(t, events, notes)]
    people = {*coding.people, *(track.title.subject for track in tracks), *(i.subject for i in coding.intervals)}
    return Reading(events + details, declared, people - {""}, notes)


def read_marks(codings: Sequence[Coding], subjects: Sequence[Collection[str]], words: Words) -> list[Reading]:
    """Interpret a study's files together. `subjects` are each file's people."""
    files = judge(codings, subjects, words)
    readings = list(map(_reading, codings, files))
    known = {mark.behaviour for reading in readings for mark in reading.marks}
    known |= {entry.behaviour for reading in readings for entry in reading.declared} - {"", CODED}
    for coding, tracks, reading in zip(codings, files, readings):
        reading.marks.extend(mark for track in tracks if track.role is Role.SPAN for mark in _of_span(track, known))
        if not (known or reading.marks) and any(t.intervals and t.role is Role.OTHER for t in tracks):
            raise InputError(
                f"{coding.path} codes no behaviour; its tiers are: {', '.join(t.tier.name for t in tracks[:8])}. "
                "Name them like AU12, or say what they hold with --map."
            )
    return readings
