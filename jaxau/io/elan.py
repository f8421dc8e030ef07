"""Writing predictions as an ELAN file, for a coder to correct."""

import datetime
import mimetypes
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from jaxau.behaviours import SIDES
from jaxau.data import GRADES, LABELS, InputError
from jaxau.io.coding import drafts
from jaxau.io.intervals import CODED, NOT_CODED
from jaxau.results.events import frame_edges, runs

Labels = Mapping[str, np.ndarray]

_VOCABULARIES = {
    "span": (CODED, drafts.CHECKED),
    "phase": (*LABELS, NOT_CODED),
    "intensity": ("0", *GRADES, NOT_CODED),
    "side": SIDES,
}
_SCHEMA = {
    "xmlns:xsi": "http://www.w3.org/2001/XMLSchema-instance",
    "xsi:noNamespaceSchemaLocation": "http://www.mpi.nl/tools/elan/EAFv3.0.xsd",
}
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


def _header(root: Element, folder: Path, media: Path | None) -> Element:
    header = SubElement(root, "HEADER", MEDIA_FILE="", TIME_UNITS="milliseconds")
    if media is not None:
        kind = mimetypes.guess_type(media.name)[0] or "video/*"
        link = SubElement(header, "MEDIA_DESCRIPTOR", MEDIA_URL=media.resolve().as_uri(), MIME_TYPE=kind)
        if media.resolve().anchor == folder.resolve().anchor:
            relative = "./" + Path(os.path.relpath(media.resolve(), folder.resolve())).as_posix()
            if not re.search(r"[%#\[\]]", relative) and relative == _text(relative):  # else it is no valid URI
                link.set("RELATIVE_MEDIA_URL", relative)
    return header


def _declare(root: Element) -> None:
    for kind in _VOCABULARIES:
        terms = {} if kind == "span" else {"CONTROLLED_VOCABULARY_REF": f"{kind} terms"}  # a span may list AUs
        SubElement(
            root, "LINGUISTIC_TYPE", terms, GRAPHIC_REFERENCES="false", LINGUISTIC_TYPE_ID=kind, TIME_ALIGNABLE="true"
        )
    SubElement(root, "LANGUAGE", LANG_ID="und")
    for kind, words in list(_VOCABULARIES.items())[1:]:
        entries = SubElement(root, "CONTROLLED_VOCABULARY", CV_ID=f"{kind} terms")
        for word in words:
            SubElement(SubElement(entries, "CV_ENTRY_ML", CVE_ID=word), "CVE_VALUE", LANG_REF="und").text = word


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
    now = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
    root = Element("ANNOTATION_DOCUMENT", _SCHEMA, AUTHOR="jaxau", DATE=now, FORMAT="3.0", VERSION="3.0")
    header, order = _header(root, folder, media), SubElement(root, "TIME_ORDER")
    slots, columns = list[tuple[int, Element, str]](), dict[str, str]()
    for person, labels in people.items():
        for column, kind, states in _tiers(labels, len(time)):
            name = _text((column.removesuffix("_phase") or CODED) + (f"@{person}" if person else ""))
            while name in columns:
                name += "'"
            columns[name] = column
            tier = SubElement(root, "TIER", LINGUISTIC_TYPE_REF=kind, TIER_ID=name)
            if person:
                tier.set("PARTICIPANT", _text(person))
            for first, last in runs(states):
                if states[first] == _BLANK or edges[first] == edges[last]:
                    continue
                word = _VOCABULARIES[kind][int(states[first])]
                attributes = {"ANNOTATION_ID": f"a{len(slots) // 2 + 1}"} | ({"CVE_REF": word} if column else {})
                mark = SubElement(SubElement(tier, "ANNOTATION"), "ALIGNABLE_ANNOTATION", attributes)
                SubElement(mark, "ANNOTATION_VALUE").text = word
                slots += [(int(edges[first]), mark, "TIME_SLOT_REF1"), (int(edges[last]), mark, "TIME_SLOT_REF2")]
    for number, (moment, mark, side) in enumerate(sorted(slots, key=lambda slot: slot[0]), 1):
        SubElement(order, "TIME_SLOT", TIME_SLOT_ID=f"ts{number}", TIME_VALUE=str(moment))
        mark.set(side, f"ts{number}")
    SubElement(header, "PROPERTY", NAME="lastUsedAnnotationId").text = str(len(slots) // 2)
    drafts.sign(root, header, columns)
    _declare(root)
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="UTF-8", xml_declaration=True)


def eaf_bytes(labels: Labels, time: np.ndarray, folder: Path, media: Path | None = None) -> bytes:
    """As `people_eaf_bytes`, for one person with no name."""
    return people_eaf_bytes({"": labels}, time, folder, media)
