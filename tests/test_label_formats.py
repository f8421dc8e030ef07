"""Random coding, written in every format, comes back on the same frames of the same people."""

import os
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from coding_files import FPS, SECONDS, WRITERS, Event, Study

from jaxau import Recording, behaviours
from jaxau.data import LABELS
from jaxau.io.coding.owners import Owner
from jaxau.io.elan import people_eaf_bytes
from jaxau.io.labels import StudyLabels, spread

FRAMES = FPS * SECONDS
SEEDS = range(int(os.environ.get("JAXAU_SEEDS", 6)))


def random_study(rng):
    """Some clips and people have no events, and some events have no phases."""

    def some(*choices):
        return [str(name) for name in rng.permutation(choices)[: rng.integers(1, len(choices) + 1)]]

    clips, people = some("clip1", "clip10", "day two", "b"), some("p1", "p10", "José")
    names, events = some("AU12", "AU1", "laugh", "head nod"), []
    while not events:
        for whose in ((c, p, b) for c in clips for p in people for b in names if rng.random() < 0.5):
            edges = np.sort(rng.choice(np.arange(5, FRAMES + 1), 8, replace=False)).tolist()
            for a, b, c, d in (edges[:4], edges[4:]):
                parts = [(a, b, "onset"), (b, c, "apex"), (c, d, "offset")] if rng.random() < 0.6 else [(a, d, "")]
                events += [Event(*whose, *part) for part in parts]
    return Study(clips, people, names, events, round(rng.uniform(0, 90), 3) * rng.integers(2))


def read(owners, files):
    labels = StudyLabels(owners, files)
    blank = [Recording.of(np.zeros(FRAMES), name=owner.name, fps=FPS) for owner in owners]
    return spread([labels.fit(number, recording) for number, recording in enumerate(blank)])


@pytest.mark.parametrize("writer", WRITERS)
def test_random_coding_comes_back(writer, tmp_path):
    for seed in SEEDS:
        study = random_study(np.random.default_rng([seed, WRITERS.index(writer)]))
        files, rows = writer(tmp_path, study), [(clip, person) for clip in study.clips for person in study.people]
        owners = [Owner(f"{c} of {p}", unicodedata.normalize("NFD", p.upper()), f"/traces/{c}.csv") for c, p in rows]
        found = read(owners, [files if isinstance(files, Path) else files[clip] for clip, _ in rows])
        for row, recording in zip(rows, found):
            assert set(recording.labels) <= {f"{name}_phase" for name in study.behaviours}
            for name in {event.behaviour for event in study.events}:
                expected = np.zeros(FRAMES)
                for event in (event for event in study.events if event[:3] == (*row, name)):
                    expected[event.start : event.stop] = LABELS.index(event.phase or "active")
                np.testing.assert_array_equal(recording.target(name, "phase"), expected, f"{seed} {row} {name}")


def test_our_own_elan_file_comes_back_for_each_face_with_sides_and_hidden_parts(tmp_path):
    for seed in SEEDS:
        rng, people = np.random.default_rng(seed), {}
        for face in range(2):
            labels, seen = {}, rng.choice([1, np.nan], 10, p=[0.8, 0.2]).repeat(10)
            for name in ("AU12", "AU73x", "speech", "p1 <noise> level", "look left"):
                phase = rng.choice([0, 0, 1, 2, 3, 4, np.nan], 20).repeat(5) * seen
                labels[f"{behaviours.name(name)}_phase"] = phase
                labels[f"{behaviours.name(name)}_intensity"] = rng.integers(0, 6, 25).repeat(4) + phase * 0
                labels[f"{behaviours.name(name)}_side"] = np.where(phase > 0, rng.integers(0, 3, 10).repeat(10), np.nan)
            people[f"face{face}"] = labels
        (tmp_path / "a.eaf").write_bytes(people_eaf_bytes(people, np.arange(FRAMES) / FPS, tmp_path))
        found = read([Owner(f"a.face{face}", f"s{face}", face=face) for face in range(2)], [tmp_path / "a.eaf"] * 2)
        for recording, labels in zip(found, people.values()):
            np.testing.assert_equal(dict(recording.labels), labels)
            assert recording.uncorrected >= {"*", *labels}
