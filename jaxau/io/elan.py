"""ELAN annotation files: reading `.eaf`, and writing predictions for a coder to correct."""

import collections
import datetime
import mimetypes
import os
import re
from collections.abc import Mapping
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from jaxau.data import GRADES, PHASES, InputError
from jaxau.io import drafts
from jaxau.io.files import PathLike, read_xml
from jaxau.io.intervals import CODED, Coding, Interval
from jaxau.results.events import frame_edges, runs

_VOCABULARIES = {"phase": PHASES, "intensity": tuple(GRADES)}


def _slot_times(root: Element) -> dict[str | None, float]:
    """Seconds of each time slot. An unaligned slot lies evenly between its tier's aligned ones."""
    times = {s.get("TIME_SLOT_ID"): float(s.get("TIME_VALUE", "nan")) / 1000 for s in root.iter("TIME_SLOT")}
    for tier in root.iter("TIER"):
        following = {a.get("TIME_SLOT_REF1"): a.get("TIME_SLOT_REF2") for a in tier.iter("ALIGNABLE_ANNOTATION")}
        for start in [slot for slot in following if not np.isnan(times[slot])]:
            run = [start, following[start]]
            while np.isnan(times[run[-1]]) and run[-1] in following and len(run) <= len(following):
                run.append(following[run[-1]])
            times.update(zip(run[1:-1], np.linspace(times[start], times[run[-1]], len(run))[1:-1]))
    return times


def _make_ids_distinct(root: Element) -> None:
    """Scripts may give many annotations one id. A reference to such an id then counts as broken."""
    annotations = root.findall("TIER/ANNOTATION/*")
    uses = collections.Counter(a.get("ANNOTATION_ID") for a in annotations)
    for number, annotation in enumerate(annotations):
        if uses[annotation.get("ANNOTATION_ID")] > 1:
            annotation.set("ANNOTATION_ID", f"repeated {number}")


def _spans(root: Element, origin: float) -> dict[str | None, tuple[float, float]]:
    """Start and end of each annotation. Those that refer to one parent share its time evenly."""
    times = _slot_times(root)
    spans = {
        a.get("ANNOTATION_ID"): (times[a.get("TIME_SLOT_REF1")] + origin, times[a.get("TIME_SLOT_REF2")] + origin)
        for a in root.iter("ALIGNABLE_ANNOTATION")
    }
    children: dict[str | None, dict[int, dict[str | None, str | None]]] = {}
    for number, tier in enumerate(root.iter("TIER")):
        for a in tier.iter("REF_ANNOTATION"):
            siblings = children.setdefault(a.get("ANNOTATION_REF"), {}).setdefault(number, {})
            siblings[a.get("PREVIOUS_ANNOTATION")] = a.get("ANNOTATION_ID")
    waiting = list(spans)
    while waiting:
        parent = waiting.pop()
        for after in children.pop(parent, {}).values():
            edges, current = np.linspace(*spans[parent], len(after) + 1), None
            for span in zip(edges, edges[1:]):
                current = after[current]
                spans[current] = span
                waiting.append(current)
    return spans


def read_eaf(path: PathLike) -> Coding:
    """All annotations of an ELAN file, in seconds of its video."""
    root = read_xml(path)
    if root.tag != "ANNOTATION_DOCUMENT":
        raise InputError(f"{path} is not an ELAN file. Save it from ELAN as .eaf.")
    _make_ids_distinct(root)
    media = sorted(root.iter("MEDIA_DESCRIPTOR"), key=lambda m: m.get("MIME_TYPE", "").startswith("audio"))
    intervals, tiers = [], {tier.get("TIER_ID", ""): tier for tier in root.iter("TIER")}
    try:
        spans = _spans(root, float(media[0].get("TIME_ORIGIN", 0)) / 1000 if media else 0)
        said = {a.get("ANNOTATION_ID"): a.findtext("ANNOTATION_VALUE", "") for a in root.iterfind("TIER/ANNOTATION/*")}
        for name, tier in tiers.items():
            parent = tier.get("PARENT_REF", "")
            for annotation in tier.iterfind("ANNOTATION/*"):
                identity, owner = annotation.get("ANNOTATION_ID"), name
                start, end = spans[identity]
                if parent and re.fullmatch(r"(phase|intensity|grade)s?\b.*", name, re.IGNORECASE):
                    # A tier of phases or grades is about its parent tier's AU, or its parent's score.
                    owner = (
                        parent
                        if re.search(r"au[\s_]*\d", parent, re.IGNORECASE)
                        else next(
                            (
                                said[a.get("ANNOTATION_ID")]
                                for a in tiers[parent].iterfind("ANNOTATION/*")
                                if spans[a.get("ANNOTATION_ID")][0] <= start < spans[a.get("ANNOTATION_ID")][1]
                            ),
                            name,
                        )
                    )
                place = f"{path}, tier {name}, at {start:.3f} s"
                intervals.append(Interval(owner, start, end, said[identity], place, tier.get("PARTICIPANT", "")))
    except (KeyError, ValueError) as error:
        raise InputError(f"{path}: a time or a reference is broken ({error}). Save it again from ELAN.") from error
    same = drafts.unchanged_tiers(root) or frozenset()
    if any(i.tier == CODED and i.value.strip().lower() == drafts.CHECKED for i in intervals):
        same = frozenset()
    uncorrected = {name if name.endswith("_intensity") else f"{name}_phase" for name in same}
    uncorrected |= {drafts.WHOLE} if same and same >= {CODED, *(i.tier for i in intervals), *tiers} else set()
    return Coding(str(path), intervals, tuple(tiers), uncorrected=frozenset(uncorrected))


def eaf_bytes(labels: Mapping[str, np.ndarray], time: np.ndarray, folder: Path, media: Path | None = None) -> bytes:
    """An ELAN file with a tier for each label column, and a `coded` tier over the labelled frames.

    Args:
        labels: Label columns, NaN where there is no face. Intensities are rounded to grades.
        time: Each frame's time.
        folder: Where the file will lie, for the relative link.
        media: The video to link.
    """
    schema = {
        "xmlns:xsi": "http://www.w3.org/2001/XMLSchema-instance",
        "xsi:noNamespaceSchemaLocation": "http://www.mpi.nl/tools/elan/EAFv3.0.xsd",
    }
    now = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
    root = Element("ANNOTATION_DOCUMENT", schema, AUTHOR="jaxau", DATE=now, FORMAT="3.0", VERSION="3.0")
    header = SubElement(root, "HEADER", MEDIA_FILE="", TIME_UNITS="milliseconds")
    if media is not None:
        kind = mimetypes.guess_type(media.name)[0] or "video/*"
        link = SubElement(header, "MEDIA_DESCRIPTOR", MEDIA_URL=media.resolve().as_uri(), MIME_TYPE=kind)
        if media.resolve().anchor == folder.resolve().anchor:
            link.set("RELATIVE_MEDIA_URL", "./" + Path(os.path.relpath(media.resolve(), folder.resolve())).as_posix())
    last_used = SubElement(header, "PROPERTY", NAME="lastUsedAnnotationId")
    order = SubElement(root, "TIME_ORDER")

    edges = np.maximum(np.rint(frame_edges(time) * 1000).astype(int), 0)
    coded = np.any([~np.isnan(values) for values in labels.values()], axis=0)
    tiers: list[tuple[str, str, np.ndarray, tuple[str, ...]]] = [(CODED, "span", coded.astype(int), ("", CODED))]
    for column, values in labels.items():
        au, task = column.split("_")
        words = PHASES if task == "phase" else ("", *GRADES)
        tiers.append(
            (au if task == "phase" else column, task, np.floor(np.nan_to_num(values) + 0.5).astype(int), words)
        )
    slots: list[tuple[int, Element, str]] = []
    for name, kind, states, words in tiers:
        tier = SubElement(root, "TIER", LINGUISTIC_TYPE_REF=kind, TIER_ID=name)
        for first, last in (run for run in runs(states) if states[run[0]]):
            word = words[states[first]]
            mark = SubElement(
                SubElement(tier, "ANNOTATION"), "ALIGNABLE_ANNOTATION", ANNOTATION_ID=f"a{len(slots) // 2 + 1}"
            )
            if kind in _VOCABULARIES:
                mark.set("CVE_REF", word)
            SubElement(mark, "ANNOTATION_VALUE").text = word
            slots += [(edges[first], mark, "TIME_SLOT_REF1"), (edges[last], mark, "TIME_SLOT_REF2")]
    for number, (moment, mark, side) in enumerate(sorted(slots, key=lambda slot: slot[0]), 1):
        SubElement(order, "TIME_SLOT", TIME_SLOT_ID=f"ts{number}", TIME_VALUE=str(moment))
        mark.set(side, f"ts{number}")
    last_used.text = str(len(slots) // 2)
    drafts.sign(root, header)

    for kind in ("span", *_VOCABULARIES):
        vocabulary = {"CONTROLLED_VOCABULARY_REF": f"{kind} terms"} if kind in _VOCABULARIES else {}
        SubElement(
            root,
            "LINGUISTIC_TYPE",
            vocabulary,
            GRAPHIC_REFERENCES="false",
            LINGUISTIC_TYPE_ID=kind,
            TIME_ALIGNABLE="true",
        )
    SubElement(root, "LANGUAGE", LANG_ID="und")
    for kind, words in _VOCABULARIES.items():
        terms = SubElement(root, "CONTROLLED_VOCABULARY", CV_ID=f"{kind} terms")
        for word in words:
            SubElement(SubElement(terms, "CV_ENTRY_ML", CVE_ID=word), "CVE_VALUE", LANG_REF="und").text = word
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="UTF-8", xml_declaration=True)
