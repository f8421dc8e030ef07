"""Telling jaxau's own uncorrected output from a person's coding."""

import hashlib
import json
from collections.abc import Iterable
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


def sign(root: Element, header: Element) -> None:
    """Note in an ELAN file's header what its tiers hold now. ELAN keeps the note when it saves."""
    SubElement(header, "PROPERTY", NAME=_PROPERTY).text = json.dumps(_fingerprints(root))


def unchanged_tiers(root: Element) -> frozenset[str] | None:
    """The tiers of an ELAN file that are as jaxau wrote them; None if it did not write the file."""
    note = root.findtext(f"HEADER/PROPERTY[@NAME='{_PROPERTY}']")
    if note is None:
        return None
    written = json.loads(note)
    return frozenset(tier for tier, found in _fingerprints(root).items() if written.get(tier) == found)
