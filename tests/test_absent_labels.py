"""A coded clip in which an AU never occurs is neutral for it, unless its file says that nobody looked."""

import numpy as np
import pytest
from helpers import write

import jaxau
from jaxau.io import Source

HEADER = "au,start,end,phase,intensity\n"
SMILE = HEADER + "AU12,0.2,0.4,apex,C\n"
NO_ANNOTATION = '<ANNOTATION_DOCUMENT><HEADER/><TIME_ORDER/><TIER TIER_ID="default"/></ANNOTATION_DOCUMENT>'


def study(folder, *files):
    """Recordings clip1, clip2, ... of p1, p2, ..., ten frames each, with these labels files."""
    sources = []
    for n, file in enumerate(files, 1):
        rows = "".join(f"{i / 10},{i * n % 7}\n" for i in range(10))
        sources.append(Source(write(folder / f"clip{n}.csv", "time,gap\n" + rows), f"p{n}", file))
    return jaxau.features.extract(sources).recordings


def spelled(recording, task, au="AU12"):
    return "".join("." if np.isnan(v) else str(int(v)) for v in recording.target(au, task))


@pytest.mark.parametrize(
    ("name", "text", "phase", "intensity"),
    [
        ("l.csv", HEADER + "AU4,0.5,0.7,apex,\n", "0000000000", "0000000000"),
        ("l.csv", HEADER, "0000000000", "0000000000"),
        ("l.eaf", NO_ANNOTATION, "0000000000", "0000000000"),
        ("l.csv", HEADER + "coded,0.1,0.6,,\n", ".00000....", ".00000...."),
        ("l.csv", HEADER + "coded,0,0.5,4,\ncoded,0.5,1,4+12,\n", ".....00000", ".....00000"),
        ("l.csv", HEADER + "coded,0,1,1+2,\n", "..........", ".........."),
        ("l.csv", HEADER + "AU4,0,0.2,neutral,\nAU4,0.2,0.4,onset,\n", "0000......", "0000......"),
        ("l.csv", HEADER + "AU12,0.5,0.7,apex,\n", "0000022000", "00000..000"),
        ("l.csv", HEADER + "AU12,0.5,0.7,,B\n", "0000044000", "0000022000"),
        ("l.csv", "frame,AU4_phase\n0,neutral\n1,apex\n", "..........", ".........."),
        ("l.csv", "frame,AU12_phase\n0,neutral\n1,\n2,neutral\n", "0.0.......", ".........."),
    ],
)
def test_what_a_file_says_of_an_au_that_another_codes(name, text, phase, intensity, tmp_path):
    _, second = study(tmp_path, write(tmp_path / "smile.csv", SMILE), write(tmp_path / name, text))
    assert (spelled(second, "phase"), spelled(second, "intensity")) == (phase, intensity)


@pytest.mark.parametrize(("column", "name"), [("recording", "clip1.mp4"), ("subject", "P1")])
def test_a_clip_or_person_with_no_row_in_a_shared_file_is_neutral(column, name, tmp_path):
    shared = write(tmp_path / "all.csv", f"{column},au,start,end,phase\n{name},AU12,0.2,0.4,apex\n")
    assert [spelled(r, "phase") for r in study(tmp_path, shared, shared)] == ["0022000000", "0000000000"]


def test_no_column_is_made_up_and_a_clip_without_labels_stays_uncoded(tmp_path):
    phases = write(tmp_path / "a.csv", "au,start,end,phase\nAU12,0.2,0.4,apex\n")
    found = study(tmp_path, phases, write(tmp_path / "b.csv", HEADER), None)
    assert [list(r.labels) for r in found] == [["AU12_phase"], ["AU12_phase"], []]
