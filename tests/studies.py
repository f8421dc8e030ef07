"""Synthetic AU traces with planted events, for the tests of commands."""

from xml.etree import ElementTree

import numpy as np
import pandas as pd
from helpers import write


def au_table(path, edges=(1, 1.4, 2, 2.6)):
    time = np.arange(120) / 30
    return write(path, pd.DataFrame({"time": time, "AU12": np.interp(time, edges, [0, 3, 3, 0])}).to_csv(index=False))


def planted(seconds=12, **spans):
    """Traces at 25 frames a second, in which each AU rises and falls in 0.3 s at the ends of its spans."""
    time = np.arange(25 * seconds) / 25
    traces = {
        au: sum((np.interp(time, [a, a + 0.3, b - 0.3, b], [0, 3, 3, 0]) for a, b in own), 0 * time)
        for au, own in spans.items()
    }
    return pd.DataFrame({"frame": range(len(time)), "time": time} | traces)


def save(path, table):
    return write(path, table.to_csv(index=False))


def delete_annotations(path, tier, after):
    """Correct an ELAN file as a coder does who deletes what a tier has from some second on."""
    tree = ElementTree.parse(path)
    times = {slot.get("TIME_SLOT_ID"): int(slot.get("TIME_VALUE")) / 1000 for slot in tree.iter("TIME_SLOT")}
    (own,) = (element for element in tree.iter("TIER") if tier(element))
    for annotation in [a for a in own if times[a[0].get("TIME_SLOT_REF1")] >= after]:
        own.remove(annotation)
    tree.write(path)


def add_annotation(path, participant, au, start, end):
    """Correct an ELAN file as a coder does who clears a tier of jaxau's guesses and marks an apex on it."""
    tree = ElementTree.parse(path)
    (tier,) = (t for t in tree.iter("TIER") if t.get("TIER_ID") == f"{au}@{participant}")
    tier[:] = [annotation for annotation in tier if annotation[0].get("ANNOTATION_ID").startswith(participant)]
    slots = {f"TIME_SLOT_REF{n}": f"{participant}_{second}" for n, second in enumerate((start, end), 1)}
    for slot, second in zip(slots.values(), (start, end)):
        ElementTree.SubElement(
            tree.find("TIME_ORDER"), "TIME_SLOT", TIME_SLOT_ID=slot, TIME_VALUE=f"{second * 1000:.0f}"
        )
    mark = ElementTree.SubElement(ElementTree.SubElement(tier, "ANNOTATION"), "ALIGNABLE_ANNOTATION", slots)
    mark.set("ANNOTATION_ID", f"{participant} {start}")
    ElementTree.SubElement(mark, "ANNOTATION_VALUE").text = "apex"
    tree.write(path)
