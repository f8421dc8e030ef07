"""jaxau's own output must not pass for a coder's."""

import numpy as np
import pympi
import pytest
from helpers import traces, write_tables

import jaxau
from jaxau.evaluation import coverage
from jaxau.io.elan import eaf_bytes

DATA = traces(3)


@pytest.fixture
def manifest(tmp_path):
    """Three recordings whose labels are ELAN files as jaxau writes them."""
    path = write_tables(tmp_path, DATA)
    path.write_text(path.read_text().replace(".labels.csv", ".eaf"))
    for r in DATA:
        labels = {**r.labels, "AU4_phase": np.roll(r.labels["AU12_phase"], 7)}
        (tmp_path / f"{r.name}.eaf").write_bytes(eaf_bytes(labels, r.time, tmp_path))
    return path


def edit(path, tier=None, value=None):
    """Save a file with another program, after deleting a tier's first annotation or giving it a value."""
    file = pympi.Eaf(str(path))
    if tier:
        start, end, _ = min(file.get_annotation_data_for_tier(tier))
        file.remove_annotation(tier, (start + end) // 2)
        if value:
            file.add_annotation(tier, start, end, value)
    file.to_file(str(path))


def read(manifest):
    return jaxau.features.extract(jaxau.io.read_manifest(manifest))


def test_evaluate_refuses_files_that_were_only_saved_again(manifest, cli):
    edit(manifest.with_name("r0.eaf"))
    assert "own uncorrected output" in cli("evaluate", manifest, "--task", "phase", "--out", manifest.parent / "out")


def test_only_what_a_coder_touched_is_scored(manifest):
    edit(manifest.with_name("r0.eaf"), "AU12")
    with pytest.warns(UserWarning) as heard:
        data = coverage.corrected(read(manifest), "phase")
    assert ["r1, r2" in str(heard[0].message), "AU4_phase" in str(heard[1].message)] == [True, True]
    assert data.aus("phase") == ["AU12"] and [bool(r.labels) for r in data] == [True, False, False]
    assert coverage.corrected(data, "phase") is data
    with pytest.raises(jaxau.InputError, match="intensity labels of r0"):
        coverage.corrected(data, "intensity")


def test_a_coder_can_vouch_for_a_file(manifest):
    for r in DATA:
        edit(manifest.with_name(f"{r.name}.eaf"), "coded", "Checked")
    data = coverage.corrected(read(manifest))
    np.testing.assert_array_equal(data.recordings[0].labels["AU12_phase"], DATA.recordings[0].labels["AU12_phase"])


def test_training_prefers_corrected_files(manifest):
    with pytest.warns(UserWarning, match="can only copy"):
        assert all(r.labels for r in coverage.trainable(read(manifest)))
    edit(manifest.with_name("r1.eaf"), "AU12")
    with pytest.warns(UserWarning, match="r0, r2"):
        assert [bool(r.labels) for r in coverage.trainable(read(manifest))] == [False, True, False]


def test_a_copy_of_a_frames_file_is_uncorrected_until_a_phase_is_changed(table_model, tmp_path):
    source = jaxau.io.read_manifest(write_tables(tmp_path, DATA))[0]
    (analysis,) = jaxau.analyse([source], [table_model])
    frames = analysis.frames
    frames.to_csv(source.labels, index=False)
    with pytest.raises(jaxau.InputError, match="own uncorrected output"):
        coverage.corrected(jaxau.features.extract([source]))
    frames.assign(AU12_phase=frames.AU12_phase.where(frames.frame > 120, "neutral")).to_csv(source.labels, index=False)
    assert coverage.corrected(jaxau.features.extract([source])).aus("phase") == ["AU12"]
