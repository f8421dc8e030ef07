"""From one person's marks to a label for each frame."""

import collections
import math
from collections.abc import Iterator, Sequence

import numpy as np

from jaxau.behaviours import BOTH, LEFT, RIGHT
from jaxau.data import ACTIVE, APEX, InputError, Recording, frame_rate
from jaxau.io.coding.drafts import CHECKED, WHOLE
from jaxau.io.coding.marks import Declared, Mark
from jaxau.io.coding.owners import Share
from jaxau.io.facs import UNSAID
from jaxau.io.intervals import CODED, EVERY, Coding
from jaxau.io.sheet import key

Placed = tuple[Mark, slice]

_OVERRUN = 5.0  # seconds; an event may outlast its recording by this, or by the recording's own length


def _place(coding: Coding, share: Share, recording: Recording, excerpt: bool) -> Iterator[Placed]:
    """Each mark with its frames. One far outside the recording shows that the file or the unit is wrong."""
    rate = frame_rate(recording.time) or 25
    if coding.unit == "frames":
        clock, slack, overrun = recording.frame.astype(float), 2.0, _OVERRUN * rate
    elif recording.time is None:
        raise InputError(
            f"{coding.path} is coded in seconds, but {recording.name} has no times. Add an fps column to the manifest."
        )
    else:
        nudge = np.minimum(np.diff(recording.time, append=np.inf), 1 / rate) / 4  # coders' times are rounded
        clock, slack, overrun = recording.time + nudge, 2 / rate, _OVERRUN
    rate *= float(np.median(np.diff(recording.frame))) if len(recording) > 1 else 1

    def moment(written: float, place: str) -> float:
        if coding.unit != "timecode":
            return written
        second, frame = divmod(round(written * 100), 100)
        if frame >= round(rate):
            raise InputError(
                f"{place}: a timecode counts to {frame}, but {recording.name} has {rate:.4g} frames a second."
            )
        return (second * round(rate) + frame) / rate

    for mark, medium in share.marks:
        place = mark.interval.place
        if math.isnan(mark.interval.start + mark.interval.end):
            raise InputError(f"{place}: {mark.interval.tier} has no start, or no end. Give it both.")
        start, end = (moment(written, place) - medium.start for written in mark.interval[1:3])
        if start > end:
            raise InputError(f"{place}: the interval ends before it starts. Correct it.")
        if start >= medium.length:
            continue
        if not (share.partial or excerpt):
            spans_all = mark.looked or mark.said.unseen
            too_long = not spans_all and end > clock[-1] + max(overrun, clock[-1] - clock[0])
            if start > clock[-1] + slack or end < min(clock[0], 0) - slack or too_long:
                raise InputError(
                    f"{place}: the interval from {start:g} to {end:g} lies outside {recording.name}, which ends at "
                    f"{clock[-1]:.5g} {coding.unit.replace('timecode', 'seconds')}. Check that the labels are this "
                    "recording's, and their unit."
                )
        first, last = np.searchsorted(clock, [start, min(end, medium.length)])
        yield mark, slice(first, last + (start == end and start > clock[0] - slack / 2))


def _mask(count: int, placed: Iterator[Placed] | Sequence[Placed]) -> np.ndarray:
    mask = np.zeros(count, bool)
    for _, span in placed:
        mask[span] = True
    return mask


def _phases(count: int, own: Sequence[Placed]) -> np.ndarray:
    """The phases that were written. Where the two sides are in different ones, an apex wins."""
    sides: dict[int | None, np.ndarray] = collections.defaultdict(lambda: np.full(count, np.nan))
    for mark, span in own:
        if mark.said.phase is not None:
            phase = sides[mark.said.side if mark.said.side in (LEFT, RIGHT) else None]
            if (np.abs(phase[span] - mark.said.phase) > 0).any():
                raise InputError(
                    f"{mark.interval.place}: overlaps another phase of {mark.behaviour}. Keep one phase at a time."
                )
            phase[span] = mark.said.phase
    found = np.full(count, np.nan)
    for phase in sides.values():
        found = np.where((phase == APEX) | np.isnan(found) | ((found == 0) & (phase > 0)), phase, found)
    return found


def _sides(count: int, own: Sequence[Placed], active: np.ndarray) -> np.ndarray:
    """Both, unless one side alone was named."""
    left, right, both, unsaid = (
        _mask(count, (entry for entry in own if entry[0].said.side == side)) for side in (LEFT, RIGHT, BOTH, UNSAID)
    )
    return np.select([~active, both | (left & right), left, right, unsaid], [np.nan, BOTH, LEFT, RIGHT, np.nan], BOTH)


def _columns(
    own: Sequence[Placed], unseen: Sequence[Placed], covered: np.ndarray, fields: set[str], ours: bool
) -> dict[str, np.ndarray]:
    """One behaviour's phase, intensity and side. `fields` are those of its tiers, "" for a tier of the events."""
    count = len(covered)
    acting = [entry for entry in own if entry[0].said.phase != 0 and entry[0].said.level != 0]
    active, phase, level = _mask(count, acting), _phases(count, own), np.full(count, np.nan)
    for mark, span in own:
        if mark.said.level is not None:
            level[span] = np.fmax(level[span], mark.said.level)
    seen = covered & ~_mask(count, (entry for entry in unseen if not entry[0].field))
    graded = seen & ~_mask(count, (entry for entry in unseen if entry[0].field == "intensity"))
    level = np.where(np.isnan(level) & ~active & (graded | (phase == 0)), 0, level)
    events = _mask(count, (entry for entry in acting if not entry[0].field)) if "" in fields else active
    # A coder who deletes one of jaxau's events need not delete its grades too. In other files that is a conflict.
    rest = seen & ~(events if ours else active) | (("" not in fields) & (level == 0))
    phase = np.where(np.isnan(phase), np.select([events, rest], [ACTIVE, 0], np.nan), phase)
    return {"phase": phase, "intensity": level, "side": _sides(count, own, phase > 0)}


def frame_labels(
    coding: Coding, declared: Sequence[Declared], share: Share, recording: Recording, excerpt: bool = False
) -> dict[str, np.ndarray]:
    """Label columns for a recording, and the `EVERY` columns. With `excerpt`, marks may lie outside it."""
    count = len(recording)
    own, looked, unseen = (collections.defaultdict[str, list[Placed]](list) for _ in range(3))
    for entry in _place(coding, share, recording, excerpt):
        (looked if entry[0].looked else unseen if entry[0].said.unseen else own)[entry[0].behaviour].append(entry)
    tiers = [entry for entry in declared if entry.subject in share.person]
    bounded = bool(looked) or any(entry.behaviour == CODED for entry in tiers)
    named = {*own, *looked, *(entry.behaviour for entry in tiers)} - {"", CODED, EVERY}

    labels, watched = dict[str, np.ndarray](), np.full(count, not own)  # where some behaviour is coded
    for name in [*sorted(named), *sorted(unseen.keys() - named - {EVERY}), EVERY]:
        marks = [mark for mark, _ in own.get(name, ())]
        fields = {entry.field for entry in tiers if entry.behaviour == name} | {mark.field for mark in marks}
        covered = _mask(count, [*looked.get(name, ()), *looked.get(EVERY, ())])
        if not bounded and not any(mark.said.phase == 0 for mark in marks):
            covered |= True if name in named else watched
        hidden = [*unseen.get(name, ()), *unseen.get(EVERY, ())]
        found = _columns(own.get(name, ()), hidden, covered, fields, coding.unchanged is not None)
        if marks:
            watched |= covered | ~np.isnan(found["phase"])
        has = {
            "phase": name in named,
            "intensity": "intensity" in fields or any(mark.said.level is not None for mark in marks),
            "side": "side" in fields or any(mark.said.side is not None for mark in marks),
        }
        labels |= {f"{name}_{field}": values for field, values in found.items() if has[field]}
        labels |= {
            f"{EVERY}{name.strip(EVERY)}_{task}": found[task] for task in ("phase", "intensity") if not has[task]
        }
    return labels


def uncorrected(coding: Coding, declared: Sequence[Declared], share: Share) -> frozenset[str]:
    """The columns whose tiers are as jaxau wrote them, and `WHOLE` if all of this person's are."""
    marks = [mark for mark, _ in share.marks]
    if not coding.unchanged or any(mark.looked and key(mark.interval.value) == CHECKED for mark in marks):
        return frozenset()
    tiers = [entry for entry in declared if entry.subject in share.person]
    used = {(m.behaviour, m.field, m.interval.tier) for m in marks if not m.looked}
    used |= {(entry.behaviour, entry.field, entry.tier) for entry in tiers}
    changed = {(name, field) for name, field, tier in used if tier not in coding.unchanged}
    # Without a tier of events, phases come from the grades.
    has_events = {name for name, field, _ in used if not field}
    same = {(name, field) for name, field, _ in used} - changed
    same |= {(name, "") for name, _ in same if name not in has_events}
    return frozenset({f"{name}_{field or 'phase'}" for name, field in same} | (set() if changed else {WHOLE}))
