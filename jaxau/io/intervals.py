"""Coded intervals, whatever file they came from."""

import math
from collections.abc import Mapping
from typing import NamedTuple

CODED, NOT_CODED = "coded", "not coded"
EVERY = "*"
"""Stands for every behaviour. It also starts the name of labels for a column that only other files of a study code.

`*_phase` is for any behaviour that the file never mentions, and `*AU12_intensity` for one that it codes without grades.
"""


class Interval(NamedTuple):
    """One annotation. `tier` is an ELAN tier, a Datavyu column, or the behaviour that a row names."""

    tier: str
    start: float
    end: float
    value: str  # several cells are joined by "|"
    place: str  # file and line or annotation, for messages
    subject: str = ""
    clip: str = ""  # the recording, observation or exported file


class Tier(NamedTuple):
    """A tier as its file declares it. Those that jaxau wrote state their `column`, such as laugh_phase."""

    name: str
    subject: str = ""
    parent: str = ""
    vocabulary: tuple[str, ...] = ()
    column: str = ""


class Medium(NamedTuple):
    """A video on a clip's time line. `start` is where its first frame lies, or NaN if the file does not say."""

    name: str
    start: float = 0.0
    length: float = math.inf


class Coding(NamedTuple):
    """A file's intervals, with the end left out, and what it declares.

    Attributes:
        unit: "seconds", "frames", or "timecode": whole seconds, and frames in place of hundredths.
        named: Each tier is a behaviour, as in an ethogram. Otherwise its name and values must show what it is.
        media: The videos of each clip.
        complete: `media` lists every clip that was coded, even those with no event.
        people: Subjects that the file knows, with or without events.
        unchanged: In a file that jaxau wrote, the tiers that are still as it wrote them.
    """

    path: str
    intervals: list[Interval]
    tiers: tuple[Tier, ...] = ()
    unit: str = "seconds"
    named: bool = False
    media: Mapping[str, tuple[Medium, ...]] = {}
    complete: bool = False
    people: tuple[str, ...] = ()
    unchanged: frozenset[str] | None = None
