"""Telling jaxau's own uncorrected output from a person's coding."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from xml.etree.ElementTree import Element

WHOLE = "*"
"""Among a recording's uncorrected columns, says that nothing in its file was changed."""

CHECKED = "checked"
"""On the `coded` tier, a coder's word that what was left unchanged is right."""

PROPERTY = "jaxau wrote"
"""Names the note in an ELAN file's header. ELAN keeps it when it saves."""

Rows = Iterable[tuple[object, object, str]]


def _fingerprint(rows: Rows) -> str:
    """A hash of a tier's times and values, which saving the file again does not change."""
    lines = sorted(f"{start} {end} {value}" for start, end, value in rows)
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()[:12]


def note(tiers: Mapping[str, tuple[str, Rows]]) -> str:
    """What to note of each tier, given its label column and its annotations in milliseconds."""
    return json.dumps({name: [column, _fingerprint(rows)] for name, (column, rows) in tiers.items()})


def signature(root: Element) -> tuple[dict[str, str], frozenset[str] | None]:
    """The column of each tier that jaxau wrote, and those that are unchanged; None if it did not write the file."""
    text = root.findtext(f"HEADER/PROPERTY[@NAME='{PROPERTY}']")
    if text is None:
        return {}, None
    times = {slot.get("TIME_SLOT_ID"): slot.get("TIME_VALUE") for slot in root.iter("TIME_SLOT")}
    now = {
        tier.get("TIER_ID"): _fingerprint(
            (times.get(a.get("TIME_SLOT_REF1")), times.get(a.get("TIME_SLOT_REF2")), a.findtext("ANNOTATION_VALUE", ""))
            for a in tier.iterfind("ANNOTATION/*")
        )
        for tier in root.iter("TIER")
    }
    written = dict(json.loads(text))
    columns = {tier: str(column) for tier, (column, _) in written.items()}
    return columns, frozenset(tier for tier, (_, then) in written.items() if now.get(tier) == then)
