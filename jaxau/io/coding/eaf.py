"""Reading ELAN's own files."""

import collections
from xml.etree.ElementTree import Element

import numpy as np

from jaxau.data import InputError
from jaxau.io.coding import drafts
from jaxau.io.files import PathLike, read_xml
from jaxau.io.intervals import Coding, Interval, Medium, Tier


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


def _spans(root: Element) -> dict[str | None, tuple[float, float]]:
    """Start and end of each annotation. Those that refer to one parent share its time evenly."""
    times = _slot_times(root)
    spans = {
        a.get("ANNOTATION_ID"): (times[a.get("TIME_SLOT_REF1")], times[a.get("TIME_SLOT_REF2")])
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


def _tiers(root: Element, columns: dict[str, str]) -> list[Tier]:
    entries = {
        terms.get("CV_ID"): tuple(e.text or "" for e in terms.iter() if e.tag in ("CVE_VALUE", "CV_ENTRY"))
        for terms in root.iter("CONTROLLED_VOCABULARY")
    }
    types = {t.get("LINGUISTIC_TYPE_ID"): t.get("CONTROLLED_VOCABULARY_REF") for t in root.iter("LINGUISTIC_TYPE")}
    return [
        Tier(
            tier.get("TIER_ID", ""),
            tier.get("PARTICIPANT", "").strip(),
            tier.get("PARENT_REF", ""),
            entries.get(types.get(tier.get("LINGUISTIC_TYPE_REF")), ()),
            columns.get(tier.get("TIER_ID", ""), ""),
        )
        for tier in root.iter("TIER")
    ]


def _media(root: Element) -> tuple[Medium, ...]:
    """The videos, or else the sound files. A time origin is how far into its medium the time line starts."""
    links = list(root.iter("MEDIA_DESCRIPTOR"))
    videos = [link for link in links if not link.get("MIME_TYPE", "").startswith("audio")] or links
    return tuple(Medium(link.get("MEDIA_URL", ""), -float(link.get("TIME_ORIGIN", 0)) / 1000) for link in videos)


def read_eaf(path: PathLike) -> Coding:
    """All annotations of an ELAN file."""
    root = read_xml(path)
    if root.tag != "ANNOTATION_DOCUMENT":
        raise InputError(f"{path} is not an ELAN file. Save it from ELAN as .eaf.")
    _make_ids_distinct(root)
    intervals = []
    try:
        columns, unchanged = drafts.signature(root)
        tiers, spans, media = _tiers(root, columns), _spans(root), _media(root)
        for tier, element in zip(tiers, root.iter("TIER")):
            for annotation in element.iterfind("ANNOTATION/*"):
                start, end = spans[annotation.get("ANNOTATION_ID")]
                value, place = (
                    annotation.findtext("ANNOTATION_VALUE", ""),
                    f"{path}, tier {tier.name}, at {start:.3f} s",
                )
                intervals.append(Interval(tier.name, start, end, value, place, tier.subject))
    except (KeyError, ValueError, TypeError) as error:
        raise InputError(f"{path}: a time or a reference is broken ({error}). Save it again from ELAN.") from error
    return Coding(str(path), intervals, tuple(tiers), media={"": media}, unchanged=unchanged)
