"""Writing predictions as an ELAN file, for a coder to correct."""

import datetime
import mimetypes
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from xml.sax.saxutils import escape, quoteattr

import numpy as np

from jaxau.behaviours import SIDES
from jaxau.data import GRADES, LABELS, InputError
from jaxau.io.coding import drafts
from jaxau.io.intervals import CODED, NOT_CODED
from jaxau.results.events import frame_edges

Labels = Mapping[str, np.ndarray]

_VOCABULARIES = {
    "span": (CODED, drafts.CHECKED),
    "phase": (*LABELS, NOT_CODED),
    "intensity": ("0", *GRADES, NOT_CODED),
    "side": SIDES,
}
_ROOT = (
    '<ANNOTATION_DOCUMENT xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" AUTHOR="jaxau" DATE="{}" FORMAT="3.0" '
    'VERSION="3.0" xsi:noNamespaceSchemaLocation="http://www.mpi.nl/tools/elan/EAFv3.0.xsd">'
)
_MOST_MILLISECONDS = 2**32 - 1
_BLANK = -1


def _text(text: str) -> str:
    """Text without the characters that XML cannot hold."""
    return re.sub("[\x00-\x1f\ud800-\udfff\ufffe\uffff]", " ", text)


def _tiers(labels: Labels, count: int) -> Iterator[tuple[str, str, np.ndarray]]:
    """Each tier's label column and kind, and for each frame an index into its vocabulary."""
    kinds = {column: column.rpartition("_")[2] for column in labels}
    coded = np.zeros(count, bool)
    for column in (column for column, kind in kinds.items() if kind in ("phase", "intensity")):
        coded |= ~np.isnan(labels[column])
    yield "", "span", np.where(coded, 0, _BLANK)
    for column, kind in kinds.items():
        if kind not in ("phase", "intensity", "side"):
            continue
        values = np.floor(np.asarray(labels[column], float).clip(0, 5) + 0.5)
        if kind == "side":
            yield column, kind, np.where(values > 0, values, _BLANK)
            continue
        # A blank reads as 0, except where the phase is not neutral.
        phase = labels.get(f"{column.rpartition('_')[0]}_phase", np.zeros(count))
        unseen = np.where(coded, _VOCABULARIES[kind].index(NOT_CODED), _BLANK)
        if kind == "intensity":
            unseen = np.where(np.isnan(phase), _BLANK, unseen)
        yield column, kind, np.where(np.isnan(values), unseen, np.where((values == 0) & (phase == 0), _BLANK, values))


def _annotations(kind: str, states: np.ndarray, edges: np.ndarray) -> list[tuple[int, int, str]]:
    """Start, end and word of each run that is not blank and lasts a millisecond or more."""
    first = np.flatnonzero(np.diff(states, prepend=np.inf))
    start, end, state = edges[first], edges[np.append(first[1:], len(states))], states[first]
    rows = np.column_stack([start, end, state])[(state != _BLANK) & (start < end)].astype(np.int64)
    return [(a, b, _VOCABULARIES[kind][word]) for a, b, word in rows.tolist()]


def _link(folder: Path, media: Path) -> str:
    url, kind = media.resolve().as_uri(), mimetypes.guess_type(media.name)[0] or "video/*"
    relative = ""
    if media.resolve().anchor == folder.resolve().anchor:
        path = "./" + Path(os.path.relpath(media.resolve(), folder.resolve())).as_posix()
        if not re.search(r"[%#\[\]]", path) and path == _text(path):  # else it is no valid URI
            relative = f" RELATIVE_MEDIA_URL={quoteattr(path)}"
    return f'<MEDIA_DESCRIPTOR MEDIA_URL={quoteattr(url)} MIME_TYPE="{kind}"{relative}/>'


def _declarations() -> Iterator[str]:
    for kind in _VOCABULARIES:
        terms = "" if kind == "span" else f' CONTROLLED_VOCABULARY_REF="{kind} terms"'  # a span may list AUs
        yield f'<LINGUISTIC_TYPE{terms} GRAPHIC_REFERENCES="false" LINGUISTIC_TYPE_ID="{kind}" TIME_ALIGNABLE="true"/>'
    yield '<LANGUAGE LANG_ID="und"/>'
    for kind, words in list(_VOCABULARIES.items())[1:]:
        yield f'<CONTROLLED_VOCABULARY CV_ID="{kind} terms">'
        for word in words:
            yield f'  <CV_ENTRY_ML CVE_ID="{word}"><CVE_VALUE LANG_REF="und">{word}</CVE_VALUE></CV_ENTRY_ML>'
        yield "</CONTROLLED_VOCABULARY>"


def people_eaf_bytes(people: Mapping[str, Labels], time: np.ndarray, folder: Path, media: Path | None = None) -> bytes:
    """An ELAN file with, for each participant, a tier for each label column and a `coded` tier over their frames.

    Args:
        people: Each participant's columns of phase, intensity and side, NaN where not coded. Intensities are rounded.
        time: Each frame's time. Frames before 0 are left out, as ELAN has no such times.
        folder: Where the file will lie, for the relative link.
        media: The video to link.
    """
    edges = np.rint(frame_edges(time) * 1000).clip(0)
    if edges[-1] > _MOST_MILLISECONDS:
        raise InputError(f"A time of {time[-1]:g} s is over ELAN's limit of 49 days. Count times from the start.")
    tiers, opening = dict[str, tuple[str, list[tuple[int, int, str]]]](), []
    for person, labels in people.items():
        for column, kind, states in _tiers(labels, len(time)):
            name = _text((column.removesuffix("_phase") or CODED) + (f"@{person}" if person else ""))
            while name in tiers:
                name += "'"
            tiers[name] = column, _annotations(kind, states, edges)
            participant = f" PARTICIPANT={quoteattr(_text(person))}" if person else ""
            opening.append(f'<TIER LINGUISTIC_TYPE_REF="{kind}" TIER_ID={quoteattr(name)}{participant}>')

    # Written as text: an element tree of a long recording costs several times the time and memory.
    moments = np.array([row[:2] for _, rows in tiers.values() for row in rows], np.int64).ravel()
    order = np.argsort(moments, kind="stable")
    slots = enumerate((np.argsort(order) + 1).reshape(-1, 2).tolist(), 1)
    lines = [
        '<?xml version="1.0" encoding="UTF-8"?>',
        _ROOT.format(datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")),
        '<HEADER MEDIA_FILE="" TIME_UNITS="milliseconds">',
        *([] if media is None else [f"  {_link(folder, media)}"]),
        f'  <PROPERTY NAME="lastUsedAnnotationId">{len(moments) // 2}</PROPERTY>',
        f'  <PROPERTY NAME="{drafts.PROPERTY}">{escape(drafts.note(tiers))}</PROPERTY>',
        "</HEADER>\n<TIME_ORDER>",
        *(f'  <TIME_SLOT TIME_SLOT_ID="ts{n}" TIME_VALUE="{t}"/>' for n, t in enumerate(moments[order].tolist(), 1)),
        "</TIME_ORDER>",
    ]
    for tag, (column, rows) in zip(opening, tiers.values()):
        lines.append(tag)
        for (_, _, word), (number, (start, end)) in zip(rows, slots):
            term = f' CVE_REF="{word}"' if column else ""
            lines.append(
                f'  <ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="a{number}"{term} TIME_SLOT_REF1="ts{start}" '
                f'TIME_SLOT_REF2="ts{end}"><ANNOTATION_VALUE>{word}</ANNOTATION_VALUE>'
                "</ALIGNABLE_ANNOTATION></ANNOTATION>"
            )
        lines.append("</TIER>")
    return "\n".join([*lines, *_declarations(), "</ANNOTATION_DOCUMENT>\n"]).encode()


def eaf_bytes(labels: Labels, time: np.ndarray, folder: Path, media: Path | None = None) -> bytes:
    """As `people_eaf_bytes`, for one person with no name."""
    return people_eaf_bytes({"": labels}, time, folder, media)
