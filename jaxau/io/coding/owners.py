"""Which marks of a file are one person's in one recording, and where they fall on its clock."""

import collections
import difflib
import functools
import math
import re
import urllib.parse
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from jaxau.data import InputError, subject_key
from jaxau.io.coding.marks import Mark, Reading
from jaxau.io.intervals import Coding, Medium

NO_ROW = "no row in its labels file"
"""The note on a recording that is taken to have no events, because a shared file names only others."""


class Owner(NamedTuple):
    """A recording, by all the names that a labels file might use for it and for its person."""

    name: str
    subject: str
    path: str = ""
    face: int | None = None
    participant: str = ""
    observation: str = ""

    @property
    def people(self) -> list[str]:
        """The person's names, best first."""
        numbered = re.findall(r"(?<=\.)face\d+$", self.name) if self.face is None else [f"face{self.face}"]
        return [self.participant] if self.participant else [*numbered, self.subject]


class Share(NamedTuple):
    """An owner's part of a file. Each mark comes with the medium on whose clock it is to be read."""

    marks: list[tuple[Mark, Medium]]
    person: set[str]  # as the file spells them, with "" for nobody in particular
    partial: bool  # the marks run on over other videos
    notes: list[str]


def _listed(names: Iterable[str]) -> str:
    return ", ".join(sorted(names)[:5])


def _loose(name: str) -> str:
    return re.sub(r"(?<!\d)0+(?=\d)|[\W_]+(?!\d)|(?<!\d)[\W_]+", "", name)


def _root(name: str) -> str:
    """A file's name without any of its endings."""
    return re.sub(r"(\.(?!face\d)[a-z]\w*)+$", "", subject_key(name))


@functools.lru_cache(2**14)
def _spellings(name: str) -> tuple[dict[str, int], tuple[str, ...]]:
    """A file's name in several forms, each with how closely it identifies the file, and its folders from the last."""
    name = urllib.parse.unquote(name) if name.startswith("file:") else name
    *folders, last = map(subject_key, re.split(r"[/\\]", name.rstrip("/\\")))
    stem = re.sub(r"\.(?!face\d)[a-z]\w{1,4}$", "", last)
    root = _root(last)
    return {"~" + _loose(root): 1, root: 2, stem: 3, last: 3}, tuple(reversed(folders))


def _likeness(written: str, owner: Owner) -> tuple[int, int]:
    """How well a name fits a recording: the names' likeness from 0, then how many folders agree."""
    forms, folders = _spellings(written)
    best = (0, 0)
    for mine, above in map(_spellings, filter(None, (owner.name, owner.path))) if written else ():
        if level := max((min(forms[form], mine[form]) for form in forms.keys() & mine.keys()), default=0):
            depth = next((i for i, (a, b) in enumerate(zip((*folders, 0), (*above, 1))) if a != b), 0)
            best = max(best, (level, depth + (subject_key(owner.subject) in folders)))
    return best


def _claims(coding: Coding, clips: Sequence[str], owners: Sequence[Owner]) -> list[list[str]]:
    """The clips of each owner. A name goes to those whom it fits best, and each keeps its best fits."""
    index = collections.defaultdict(set)
    for number, owner in enumerate(owners):
        for form in (form for name in (owner.name, owner.path) if name for form in _spellings(name)[0]):
            index[form].add(number)
    fits: list[dict[str, tuple]] = [{} for _ in owners]
    for clip in clips:
        for is_medium, name in [(False, clip), *((True, medium.name) for medium in coding.media.get(clip, ()))]:
            near = {n: _likeness(name, owners[n]) for form in _spellings(name)[0] for n in index.get(form, ()) if name}
            for number, likeness in near.items():
                rivals = [near[n] for n in near if owners[n].path != owners[number].path or not owners[n].path]
                if likeness >= max(rivals, default=likeness):
                    fits[number][clip] = max(fits[number].get(clip, ()), (*likeness, is_medium))
    claims = [[clip for clip in fit if fit[clip][:2] == max(fit.values())[:2]] for fit in fits]
    for number, owner in enumerate(owners):
        if owner.observation and not any(clips):
            claims[number] = list(clips)
        elif owner.observation:
            wanted = Owner(owner.observation, "", owner.observation)
            likeness = max(_likeness(clip, wanted) for clip in clips)
            claims[number] = [clip for clip in clips if _likeness(clip, wanted) == likeness > (0, 0)]
            if not claims[number]:
                raise InputError(f"{coding.path} has no observation {owner.observation!r}, only {_listed(clips)}.")
    return claims


def _plain(name: str) -> str:
    return _loose(_root(name.replace("\\", "/").rpartition("/")[2]))


def _in_series(name: str, mine: str) -> bool:
    """Whether two names differ only in their numbers, as clip1 and clip2 do, and so name different things."""
    first, second = _plain(name), _plain(mine)
    return first != second and re.sub(r"\d+", "0", first) == re.sub(r"\d+", "0", second)


def _misspelt(names: Iterable[str], mine: str) -> str | None:
    """A name so like `mine`, with the same numbers, that it may be meant for it."""
    plain = _plain(mine)
    for name in names:
        other = _plain(name)
        alike = (other in plain or plain in other) or difflib.SequenceMatcher(None, other, plain).ratio() > 0.85
        if other and alike and re.findall(r"\d+", other) == re.findall(r"\d+", plain):
            return name
    return None


def clips_of(coding: Coding, owners: Sequence[Owner], outsiders: Sequence[Owner]) -> list[list[str]]:
    """The clips of each owner of a file: none where a file that names the others has no row for it."""
    clips = sorted({*coding.media, *(interval.clip for interval in coding.intervals)})
    claims, named = _claims(coding, clips, owners), [clip for clip in clips if clip]
    if len(named) < 2 and not (named and any(claims)):
        names = [*named, *(medium.name for media in coding.media.values() for medium in media)]
        wrong = (
            [other.name for other in outsiders if any(_likeness(name, other)[0] > 2 for name in names)]
            if not any(claims)
            else []
        )
        wrong += [name for name in names if named and _in_series(name, owners[0].name)]
        if wrong:
            raise InputError(
                f"{coding.path} codes {wrong[0]}, but the manifest gives it to {owners[0].name}. "
                "Correct the manifest, or give it an observation column with the file's name for the recording."
            )
        return [clips for _ in owners]
    free = set(named).difference(*claims)
    for owner, claim in zip(owners, claims):
        like = None if claim else _misspelt(free, owner.name)
        if not claim and (coding.complete or like or not any(claims)):
            raise InputError(
                f"{coding.path} codes {like or _listed(named)}, but not {owner.name}. Give the manifest an observation "
                "column with the file's name for it; if nothing happened in it, add a `coded` interval."
            )
        if len({_spellings(clip)[1] for clip in claim} - {()}) > 1:
            raise InputError(
                f"{coding.path}: {claim[0]} and {claim[1]} could both be {owner.name}. "
                "Choose one in an observation column of the manifest."
            )
    return [[*claim, ""] for claim in claims]


def _medium(coding: Coding, clip: str, owner: Owner) -> Medium:
    """The owner's video among a clip's. It need not be named if all begin together."""
    media = coding.media.get(clip) or (Medium(""),)
    best = max(_likeness(medium.name, owner) for medium in media)
    fitting = [medium for medium in media if _likeness(medium.name, owner) == best]
    if len({medium.start for medium in fitting}) > 1:
        raise InputError(
            f"{coding.path} is coded on videos that begin at different times ({_listed(m.name for m in fitting)}), "
            f"and it is not clear which is {owner.name}. Give the recording its video's name."
        )
    if math.isnan(fitting[0].start):
        raise InputError(
            f"{coding.path} does not say where {fitting[0].name} begins in its times. Use the project or .eaf file."
        )
    return fitting[0] if len(media) > 1 else fitting[0]._replace(length=math.inf)


def spelt(names: Iterable[str], owner: Owner, rivals: Sequence[Owner]) -> set[str]:
    """A file's spellings of the owner's person. P01 will do for p1, unless it is someone else's own."""
    keys = {name: subject_key(name) for name in names}
    for mine in map(subject_key, owner.people):
        found = {name for name in keys if keys[name] == mine}
        if not found and (found := {name for name in keys if _loose(keys[name]) == _loose(mine)}):
            taken = {subject_key(name) for rival in rivals for name in rival.people}
            found = {name for name in found if keys[name] not in taken}
        if found:
            return found
    return set()


def _person(
    coding: Coding, reading: Reading, marks: Sequence[Mark], owner: Owner, everyone: Sequence[Owner], template: bool
) -> set[str]:
    """The names whose marks are the owner's. A clip's only person is taken for theirs, unless known to be another."""
    tiered = {entry.subject for entry in reading.declared}
    present = ({mark.interval.subject for mark in marks} | tiered) - {""}
    if mine := spelt(reading.people, owner, everyone):
        if present and tiered and not tiered & {"", *mine}:
            raise InputError(f"{coding.path} has tiers of coding for {_listed(present)}, but none for {min(mine)}.")
        return mine
    others = set().union(*(spelt(present, other, everyone) for other in everyone)) if present else set()
    another = others or any(_in_series(name, owner.people[-1]) for name in present)
    if not present or (len(present) == 1 and (template or not another) and not owner.participant):
        return present
    if others == present and not tiered - {""} and not template:
        return set()
    raise unknown_person(coding.path, present, owner)


def unknown_person(path: str, people: Iterable[str], owner: Owner) -> InputError:
    """The error for a file none of whose people is the owner's."""
    return InputError(
        f"{path} codes {_listed(people)}, but the subject of {owner.name} is {owner.people[-1]}. "
        "Correct the manifest, or give it a participant column with the file's name for them."
    )


def shares(
    coding: Coding, reading: Reading, owners: Sequence[Owner], everyone: Sequence[Owner], template: bool = False
) -> list[Share]:
    """Divide a file among the recordings that name it.

    Args:
        coding: The file.
        reading: Its marks.
        owners: The recordings that have it as their labels.
        everyone: All recordings of the study.
        template: All of the study's files call their one person the same, so that is a role and not a name.
    """
    by_clip = collections.defaultdict(list)
    for mark in reading.marks:
        by_clip[mark.interval.clip].append(mark)
    inside = set(owners)
    claims, found = clips_of(coding, owners, [other for other in everyone if other not in inside]), []
    for owner, clips in zip(owners, claims):
        marks = [mark for clip in clips for mark in by_clip[clip]]
        person = _person(coding, reading, marks, owner, everyone, template) | {""}
        beside = (other for other, theirs in zip(owners, claims) if theirs == clips)
        lone = {mark.interval.subject for mark in marks} - person
        if lone and person == {""} and not any(spelt(lone, other, everyone) for other in beside):
            raise unknown_person(coding.path, lone, owner)
        own = {entry.behaviour for entry in reading.declared if entry.subject and entry.subject in person}
        kept = [m for m in marks if m.interval.subject in person and (m.interval.subject or m.behaviour not in own)]
        first: dict[str, str] = {}
        for mark in (mark for mark in kept if mark.interval.clip in coding.media and not mark.looked):
            if first.setdefault(mark.behaviour, mark.interval.clip) != mark.interval.clip:
                raise InputError(
                    f"{coding.path} codes {mark.behaviour} of {owner.name} twice, in {first[mark.behaviour]} and in "
                    f"{mark.interval.clip}. Choose one in an observation column of the manifest."
                )
        media = {clip: _medium(coding, clip, owner) for clip in {mark.interval.clip for mark in kept}}
        unnamed = clips == [""] and any(by_clip)
        notes = [NO_ROW] * unnamed
        partial = any(len(coding.media.get(clip, ())) > 1 for clip in media)
        found.append(Share([(mark, media[mark.interval.clip]) for mark in kept], person, partial, notes))
    return found
