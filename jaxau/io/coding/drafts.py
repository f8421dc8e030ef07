"""Telling jaxau's own uncorrected output from a person's coding."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from xml.etree.ElementTree import Element, SubElement

WHOLE = "*"
"""Among a recording's uncorrected columns, says that nothing in its file was changed."""

CHECKED = "checked"
"""On the `coded` tier, a coder's word that what was left unchanged is right."""

_PROPERTY = "jaxau wrote"


def _fingerprints(root: Element) -> dict[str, str]:
    """A hash of each tier's times and values, which saving the file again does not change."""
    times = {slot.get("TIME_SLOT_ID"): slot.get("TIME_VALUE", "") for slot in root.iter("TIME_SLOT")}

    def fingerprint(annotations: Iterable[Element]) -> str:
        rows = [
            [*(times.get(a.get(f"TIME_SLOT_REF{n}", ""), "") for n in (1, 2)), a.findtext("ANNOTATION_VALUE", "")]
            for a in annotations
        ]
        return hashlib.sha256(json.dumps(sorted(rows)).encode()).hexdigest()[:12]

    return {tier.get("TIER_ID", ""): fingerprint(tier.iterfind("ANNOTATION/*")) for tier in root.iter("TIER")}


def sign(root: Element, header: Element, columns: Mapping[str, str]) -> None:
    """Note in an ELAN file's header each tier's label column and what it holds now. ELAN keeps the note."""
    note = {tier: [columns.get(tier, ""), found] for tier, found in _fingerprints(root).items()}
    SubElement(header, "PROPERTY", NAME=_PROPERTY).text = json.dumps(note)


def signature(root: Element) -> tuple[dict[str, str], frozenset[str] | None]:
    """The column of each tier that jaxau wrote, and those that are unchanged; None if it did not write the file."""
    text = root.findtext(f"HEADER/PROPERTY[@NAME='{_PROPERTY}']")
    if text is None:
        return {}, None
    note, now = dict(json.loads(text)), _fingerprints(root)
    columns = {tier: str(column) for tier, (column, _) in note.items()}
    return columns, frozenset(tier for tier, (_, then) in note.items() if now.get(tier) == then)
