"""Features of aligned faces, and their cache."""

import stat

import numpy as np
import pytest
from helpers import write

import jaxau
from jaxau import InputError
from jaxau.features import LBP, Gabor, pictures
from jaxau.io import cache


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return jaxau.io.read_manifest(jaxau.synthetic.write_study(tmp_path_factory.mktemp("study"), 2, 70))


def test_a_trial_has_the_features_of_its_frames(study):
    whole, trial = (jaxau.features.extract([s]).recordings[0] for s in (study[0], study[0].replace(start=1.0, end=2.0)))
    assert trial.frame.tolist() == list(range(25, 50))
    np.testing.assert_array_equal(trial.features, whole.features[25:50])


@pytest.mark.parametrize("recipe", [LBP(), Gabor()])
def test_features_do_not_depend_on_the_batch_size(study, recipe, monkeypatch):
    monkeypatch.setenv("JAXAU_CACHE_GB", "0")
    usual = jaxau.features.extract(study[:1], recipe).recordings[0].features
    monkeypatch.setattr(pictures, "BATCH", 9)
    np.testing.assert_allclose(jaxau.features.extract(study[:1], recipe).recordings[0].features, usual, atol=2e-3)


def test_landmark_files_with_gaps_from_one_or_too_long(study, tmp_path):
    header, *rows = study[0].landmarks.read_text().splitlines()

    def extracted(lines):
        return jaxau.features.extract(
            [study[0].replace(landmarks=write(tmp_path / "l.csv", "\n".join([header, *lines])))]
        ).recordings[0]

    assert np.flatnonzero(~extracted([*rows[:3], "4,0,0,0,0,0,0", "5,,,,,,", *rows[6:]]).face).tolist() == [3, 4, 5]
    np.testing.assert_array_equal(
        extracted(f"{i + 1},{row.split(',', 1)[1]}" for i, row in enumerate(rows)).features, extracted(rows).features
    )
    with pytest.raises(InputError, match="go up to frame 99"):
        extracted([*rows, "99,1,1,2,1,1,3"])


def test_the_cache_is_private_bounded_and_never_stale(tmp_path, monkeypatch):
    monkeypatch.setenv("JAXAU_CACHE_DIR", str(tmp_path / "cache"))
    path, calls = write(tmp_path / "a", "one"), []

    def get(recipe=b""):
        return int(cache.cached([path], recipe, lambda: calls.append(1) or {"x": np.full(1000, len(calls))})["x"][0])

    assert [get(), get(), get(b"other")] == [1, 1, 2]
    write(path, "two")
    assert get() == 3
    for entry in cache.folder("features").iterdir():
        assert stat.S_IMODE(entry.stat().st_mode) == 0o600 and stat.S_IMODE(entry.parent.stat().st_mode) == 0o700
        entry.write_bytes(b"damaged")
    assert get() == 4
    monkeypatch.setenv("JAXAU_CACHE_GB", "1e-5")
    get(b"new")
    assert sum(entry.stat().st_size for entry in cache.folder("features").iterdir()) <= 10_000
    cache.clear()
    assert not list(cache.folder("features").iterdir())
