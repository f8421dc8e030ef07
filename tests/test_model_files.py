"""What model files hold, and that old ones still open."""

from pathlib import Path

import jax
import numpy as np
import pytest
from helpers import KEY, histogram_data, traces

import jaxau
from jaxau.io.store import read_store

FILES = sorted((Path(__file__).parent / "models").glob("*.jaxau"))


@pytest.mark.filterwarnings("ignore:The kernel bases")
@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_earlier_files_give_the_same_answers_and_can_be_saved_again(path, tmp_path):
    jaxau.save(tmp_path / "again", jaxau.load(path))
    for (model,) in map(jaxau.load, (path, tmp_path / "again")):
        with np.load(path.with_suffix(".npz")) as expected:
            (found,) = model.predict([jaxau.Recording.of(expected["features"], fps=25)])
            np.testing.assert_allclose(found.values, expected["values"], atol=1e-4)
            np.testing.assert_allclose(found.score, expected["score"], atol=1e-3)
        assert (model.trained_on("r0") is None) == path.name.startswith("format1")


def test_a_file_knows_its_version_seed_and_trainees_but_no_name(table_model, tmp_path):
    (model,) = jaxau.train(jax.random.key(7), jaxau.pls.Config(), traces(4))
    jaxau.save(tmp_path / "model", [model, table_model])
    header, _ = read_store(tmp_path / "model")
    assert (header["jaxau"], header["version"]) == (2, jaxau.__version__) and "'r1'" not in str(header)
    loaded = jaxau.load(tmp_path / "model")
    assert [m.seed for m in loaded] == [7, 0] and loaded[0].trained_on("R 1") and loaded[0].trained_on("r4") is False


@pytest.mark.parametrize("task", ["phase", "intensity"])
def test_a_default_model_holds_no_picture_no_frame_and_no_mean_face(task, tmp_path):
    rng = np.random.default_rng(0)
    face = rng.integers(5, 50, (6, 8)).astype(np.uint8)
    data = jaxau.Dataset([r.replace(features=r.features + face[None], portrait=face) for r in histogram_data()])
    (model,) = jaxau.train(KEY, jaxau.method(task)[0], data)
    jaxau.save(tmp_path / "model", model)
    assert model.portrait is not None and jaxau.load(tmp_path / "model")[0].portrait is None
    for array in read_store(tmp_path / "model")[1].values():
        rows = array.reshape(-1, face.size) if array.shape[-2:] == face.shape or array.shape[-1:] == (48,) else ()
        assert all(np.corrcoef(row, face.ravel())[0, 1] < 0.6 for row in rows if np.ptp(row))
    new = data.recordings[0]
    assert np.corrcoef(model.predict([new])[0].score, new.labels["AU12_intensity"])[0, 1] > 0.85


def test_saving_says_when_the_bases_are_frames(tmp_path):
    with pytest.warns(UserWarning, match="features of real training frames"):
        jaxau.save(tmp_path / "model", jaxau.load(FILES[0].with_name("format1-chi.jaxau")))
