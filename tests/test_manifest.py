"""Manifests of recordings and trials."""

import numpy as np
import pytest
from helpers import write
from PIL import Image
from studies import au_table

from jaxau import InputError
from jaxau.io import Source, read_manifest


def test_trials_of_one_file_keep_its_times_and_carry_their_columns(tmp_path):
    au_table(tmp_path / "Jose\N{COMBINING ACUTE ACCENT}.csv")
    rows = "Recording;Start (s);End;Group;face\nJosé.csv;;1,5;007;\nJosé.csv;00:01.5;;b;all\n"
    first, second = read_manifest(write(tmp_path / "m.csv", rows), needs=())
    assert first.name.endswith(".0-1.5s") and second.name.endswith(".1.5-end") and second.face == "all"
    assert (first.carried, second.carried) == ({"trial_end": 1.5, "Group": "007"}, {"trial_start": 1.5, "Group": "b"})
    (one,), (two,) = first.tables(), second.tables()
    assert one.recording.frame.tolist() == list(range(45)) and two.recording.frame.tolist() == list(range(45, 120))
    assert two.recording.time[0] == 1.5 and two.recording.name == second.name


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("x.csv,2,1,", "must be after the start"),
        ("x.csv,0,1,\nx.csv,0,1,", "also on line 2"),
        ("x.csv,,,left", "line 2"),
    ],
)
def test_rows_that_make_no_sense_are_refused(tmp_path, rows, message):
    au_table(tmp_path / "x.csv")
    with pytest.raises(InputError, match=message):
        read_manifest(write(tmp_path / "m.csv", f"recording,start,end,face\n{rows}\n"), needs=())


def test_a_trial_in_a_folder_of_frames_needs_their_rate(tmp_path):
    for number in range(6):
        Image.fromarray(np.full((4, 4), number, np.uint8)).save(tmp_path / f"{number}.png")
    found = Source(tmp_path, fps=10, start=0.3, end=0.5).pictures()
    assert [(p.number, p.pixels("gray")[0, 0]) for p in found] == [(3, 3), (4, 4)]
    with pytest.raises(InputError, match="Give --fps"):
        Source(tmp_path, start=0.3).pictures()
