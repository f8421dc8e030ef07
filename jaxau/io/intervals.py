"""Coded intervals, whatever file they came from, and the frame labels that they mean."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jaxau.data import APEX, GRADES, PHASES, InputError, Recording, frame_rate, split_au, subject_key
from jaxau.io.facs import parse_facs
from jaxau.io.sheet import key

CODED = "coded"
EVERY_AU = "*"
"""Starts the name of labels that stand in where the study codes a column and this file does not.

`*_phase` is for any AU that the file never mentions, and `*AU12_intensity` for an AU that it codes without grades.
"""

PHASE_WORDS = {phase: i for i, phase in enumerate(PHASES)} | {"peak": APEX}
GRADE_WORDS = {grade.lower(): i + 1.0 for i, grade in enumerate(GRADES)}


class Interval(NamedTuple):
    """One annotation. `tier` is an ELAN tier, a BORIS behaviour or a spreadsheet's AU cell."""

    tier: str
    start: float
    end: float
    value: str
    place: str  # file and line or annotation, for messages
    subject: str = ""
    recording: str = ""


class Coding(NamedTuple):
    """A file's intervals, in seconds or frames with the end left out, and the tiers it declares."""

    path: str
    intervals: list[Interval]
    tiers: tuple[str, ...] = ()
    in_frames: bool = False
    uncorrected: frozenset[str] = frozenset()


class _Mark(NamedTuple):
    au: str
    phase: int | None
    level: float | None
    by_score: bool


def _tier_au(tier: str) -> str | None:
    """The AU of a tier named like AU12, AU12_intensity or "P1 AU12"."""
    match = re.search(r"(?<![a-z])au[\s_.-]*\d", tier, re.IGNORECASE)
    parts = split_au(tier[match.start() :] if match else tier)
    return parts[0] if parts and "+" not in tier else None


def _marks(interval: Interval) -> Iterator[_Mark]:
    """What an annotation says about AUs; nothing if it is about something else."""
    words = [word for word in re.split(r"[\s|;:()]+|,(?!\d)", interval.value) if word and key(word) != "none"]
    phases = {PHASE_WORDS[key(word)] for word in words if key(word) in PHASE_WORDS}
    rest = [word for word in words if key(word) not in PHASE_WORDS]
    phase = min(phases, default=None)
    scores, au = parse_facs(interval.tier), _tier_au(interval.tier)
    if scores is None and au is None:
        about_faces = key(interval.tier) in ("", "facs", "au", "aus", "action_units", "face")
        scores = parse_facs("".join(rest))
        if not about_faces and not (scores and re.search(r"\+|\d[A-E]|AU", "".join(rest).upper())):
            return
        if scores is None and phase != 0:
            raise InputError(f"{interval.place}: {interval.value!r} is not a FACS score. Write it like 1+2+L12C.")
        rest = []
    level = None
    for word in rest:
        if key(word) in GRADE_WORDS or re.fullmatch(r"[0-4]([.,]\d+)?|5([.,]0+)?", word):
            level = GRADE_WORDS.get(key(word)) or float(word.replace(",", "."))
        elif (same := parse_facs(word)) and set(same) <= {au, *(scores or ())}:
            level = next(iter(same.values())) or level
        elif key(word) not in ("au", "present", "active", "left", "right", "l", "r", (au or "")[2:]):
            phases = {0, 1}
    if len(phases) > 1:
        raise InputError(
            f"{interval.place}: {interval.value!r} is not a phase ({', '.join(PHASES)}) or a grade (A-E, 0-5)."
        )
    by_score = not interval.tier.strip().lower().startswith("au") or "+" in interval.tier
    for name, grade in (scores if scores is not None else {au or "": None}).items():
        yield _Mark(name, phase, grade or level, by_score and scores is not None)


def _own(coding: Coding, field: str, names: set[str], others: set[str]) -> list[Interval]:
    """The intervals of one recording or subject, in a file that holds several."""
    written = {getattr(i, field) for i in coding.intervals if any(_marks(i))} - {"", "No focal subject"}
    keys = {name: {subject_key(name), subject_key(re.sub(r"\.\w{2,4}$", "", name))} for name in written}
    shared = any(spellings & others for spellings in keys.values())
    if len(written) < 2 and not shared:
        return coding.intervals
    mine = {name for name in written if keys[name] & names}
    if not mine and not shared:
        raise InputError(
            f"{coding.path} codes several {field}s ({', '.join(sorted(written)[:5])}), none of them "
            f"{min(names)}. Use the manifest's name for it, or export one {field} a file."
        )
    return [i for i in coding.intervals if getattr(i, field) not in written - mine]


def frame_labels(
    coding: Coding, recording: Recording, sharing: Sequence[tuple[str, str]] = ()
) -> dict[str, np.ndarray]:
    """Label columns for a recording. `sharing` has the name and subject of all that the file codes."""
    if coding.in_frames:
        clock, slack = recording.frame.astype(float), 1.0
    elif recording.time is None:
        raise InputError(
            f"{coding.path} is coded in seconds, but {recording.name} has no times. Add an fps column to the manifest."
        )
    else:
        slack = 1 / (frame_rate(recording.time) or 25)
        nudge = np.minimum(np.diff(recording.time, append=np.inf), slack) / 4  # coders' times are rounded
        clock = recording.time + nudge
    named_anywhere = {mark.au for i in coding.intervals if key(i.tier) != CODED for mark in _marks(i)}
    coding = coding._replace(
        intervals=_own(coding, "recording", {subject_key(recording.name)}, {subject_key(n) for n, _ in sharing})
    )
    intervals = _own(coding, "subject", {subject_key(recording.subject)}, {subject_key(s) for _, s in sharing})

    def frames(interval: Interval) -> slice:
        if not interval.start <= interval.end:
            raise InputError(f"{interval.place}: the interval ends before it starts. Correct it.")
        if interval.start > clock[-1] + 2 * slack:
            raise InputError(
                f"{interval.place}: the interval starts at {interval.start:g}, after {recording.name} ends at "
                f"{clock[-1]:g}. Check that the labels are this recording's, and their unit."
            )
        first, last = np.searchsorted(clock, [interval.start, interval.end])
        return slice(first, last + (interval.start == interval.end))

    spans = [(frames(i), parse_facs(i.value.replace(",", "+"))) for i in intervals if key(i.tier) == CODED]
    marks = [(i, frames(i), mark) for i in intervals if key(i.tier) != CODED for mark in _marks(i)]
    aus = {mark.au for *_, mark in marks} | {au for tier in coding.tiers if (au := _tier_au(tier))}
    aus |= {au for _, named in spans for au in named or ()}
    if intervals and not (aus or spans or named_anywhere):
        tiers = ", ".join(sorted({i.tier for i in intervals} | set(coding.tiers))[:8]) or "none"
        raise InputError(f"{coding.path} codes no action unit; its tiers are: {tiers}. Name them like AU12.")

    labels, marked = {}, bool(spans) or CODED in map(key, coding.tiers)
    watched = np.full(len(clock), not marks)  # where some AU is coded
    for au in [*aus, EVERY_AU]:
        own = [entry for entry in marks if entry[2].au == au]
        covered = np.full(len(clock), not marked and not any(mark.phase == 0 for *_, mark in own))
        if au == EVERY_AU:
            covered &= watched
        for span, named in spans:
            covered[span] |= not named or au in named
        phase, level = np.full((2, len(clock)), np.nan)
        active = np.zeros(len(clock), bool)
        for interval, span, mark in own:
            active[span] |= mark.phase != 0 and mark.level != 0
            if mark.phase is not None:
                if (np.abs(phase[span] - mark.phase) > 0).any():
                    raise InputError(f"{interval.place}: overlaps another phase of {au}. Keep one phase at a time.")
                phase[span] = mark.phase
            if mark.level is not None:
                level[span] = np.fmax(level[span], mark.level)
        rest = ~active & (covered | (phase == 0))
        watched |= (rest | active) & bool(own)
        for task in ("phase", "intensity"):
            labels[f"{EVERY_AU}{au.strip(EVERY_AU)}_{task}"] = np.where(rest, 0, np.nan)
        if au == EVERY_AU:
            break
        peers = [mark for *_, mark in own]
        graded = any(mark.level is not None for mark in peers) or f"{au.lower()}_intensity" in map(key, coding.tiers)
        if not graded or any(mark.phase is not None for mark in peers) or au in coding.tiers:
            labels[f"{au}_phase"] = np.where(rest & np.isnan(phase), 0, phase)
        if graded or (any(mark.by_score for mark in peers) and any(mark.level is not None for *_, mark in marks)):
            labels[f"{au}_intensity"] = np.where(rest & np.isnan(level), 0, level)
    return labels
