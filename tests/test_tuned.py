"""Training that starts from the built-in model, on synthetic levels and texture."""

import numpy as np
import pytest
from helpers import KEY, f1
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

import jaxau
from jaxau.features import BuiltIn
from jaxau.features.levels import COLUMNS
from jaxau.pretrained import tuning
from jaxau.study import tune

TEXTURE = np.random.default_rng(0).normal(size=(2, 8, 1, 6)).repeat(15, 2).reshape(2, -1)


def person(seed, gain=0.2, frames=240, name="AU12"):
    """The built-in level of AU12 shows `gain` of the movement, and the texture shows it beside a second one."""
    rng = np.random.default_rng(seed)
    (phase, level), other = (jaxau.synthetic.movements(rng, frames) for _ in range(2))
    table = rng.normal(0, 0.02, (frames, len(COLUMNS)))
    table[:, COLUMNS.index("AU12")] += gain * level
    table[:, -3:] = 1
    texture = rng.normal(size=720) + np.column_stack([level, other[1]]) @ TEXTURE + rng.normal(size=(frames, 720))
    labels = {f"{name}_phase": phase, f"{name}_intensity": level}
    return jaxau.Recording.of(np.hstack([table, texture], dtype=np.float32), labels, name=f"p{seed}", fps=25)


def trained(recordings, task="phase"):
    return jaxau.train(KEY, jaxau.method(task)[0], jaxau.Dataset(recordings, BuiltIn()))[0]


@pytest.fixture(scope="module")
def model():
    return trained([person(seed) for seed in range(3)])


def test_three_clips_find_what_the_built_in_level_misses_and_say_so(model, tmp_path):
    new = person(9)
    jaxau.save(tmp_path / "model", model)
    assert f1(new.labels["AU12_phase"], jaxau.load(tmp_path / "model")[0].predict([new])[0].values) > 0.8
    assert model.held_out["built-in"] < 0.5 < 0.8 < model.held_out["trained"]
    assert "against the built-in model's" in tune.comparison([model])[0]


def test_hidden_frames_are_left_empty_and_drifting_texture_is_no_event(model):
    new = person(9, frames=1500)
    new.features[:, len(COLUMNS) :] += np.linspace(0, 6, 1500)[:, None] * TEXTURE[:1]
    new.features[:20, COLUMNS.index("mouth_seen")] = 0
    values = model.predict([new])[0].values
    assert np.isnan(values[:20]).all() and f1(new.labels["AU12_phase"][20:], values[20:], "event_f1") > 0.95


def test_a_smile_held_throughout_is_found_against_a_named_neutral(model):
    clip = person(9)
    rest, peak = (clip.features[np.flatnonzero(clip.labels["AU12_phase"] == state)[:1]] for state in (0, 2))
    held, neutral = (jaxau.Recording.of(x, subject="a", fps=25) for x in (peak.repeat(100, 0), rest))
    assert (model.predict([held, neutral.replace(neutral=neutral.face)])[0].values > 0).all()


def test_labels_that_the_built_in_model_fits_best_leave_it_as_it_is():
    def as_built_in(r):
        level = r.features[:, COLUMNS.index("AU12")]
        (found,) = jaxau.builtin.segmented([r], [{"AU12": jaxau.builtin.Reading(level, None, r.face, 1.0)}])
        return r.replace(labels={"AU12_phase": found["AU12", "phase"].values})

    *coded, new = (as_built_in(person(seed, gain=0.3)) for seed in range(4))
    model = trained(coded)
    np.testing.assert_array_equal(model.predict([new])[0].values, new.labels["AU12_phase"])
    assert "built-in model is kept" in tune.comparison([model])[0]


def test_a_head_shake_has_no_level_and_goes_to_the_chain():
    def shaking(seed):
        r = person(seed, 0, 720, "shake")
        phase = np.repeat(np.random.default_rng(seed).permutation([4, 4, 4, 0, 0, 0, 0, 0]), 90)
        r.features[:, COLUMNS.index("yaw")] += (phase > 0) * 8 * np.sin(np.arange(720))
        return r.replace(labels={"shake_phase": phase.astype(float)})

    model, new = trained([shaking(seed) for seed in range(4)]), shaking(9)
    assert model.second and f1(new.labels["shake_phase"], model.predict([new])[0].values) > 0.9


def test_intensity_improves_on_the_level_and_a_lone_photograph_is_read_by_its_levels():
    model, new = trained([person(seed) for seed in range(3)], "intensity"), person(9)
    true = new.labels["AU12_intensity"]
    assert np.abs(model.predict([new])[0].values - true).mean() < 0.2
    stills = [jaxau.Recording.of(new.features[[row]]) for row in (true.argmin(), true.argmax())]
    assert np.concatenate([p.values for p in model.predict(stills)]) == pytest.approx([0, true.max()], abs=0.7)


def test_the_line_on_the_levels_is_ridge_regression():
    rng = np.random.default_rng(0)
    x, none = rng.normal(size=(200, 9)).astype(np.float32), np.zeros(200, int)
    y = x[:, :4] @ rng.normal(size=4) + rng.normal(size=200)
    found = tuning._lines(tuning.Rows(x, None, y, none, none), 4, none == 0, (x.T @ x).astype(float))[:, 0]
    expected = Ridge(tuning._RIDGES[0] * np.square(x[:, :4]).sum(), fit_intercept=False).fit(x[:, :4], y).coef_
    np.testing.assert_allclose(found, np.pad(expected, (0, 5)), atol=1e-5)


@given(st.lists(st.sampled_from([0, 1, 2, 3, 4, np.nan]), min_size=1, max_size=30))
def test_a_shape_is_zero_at_rest_one_at_the_apex_and_between_elsewhere(phase):
    shape = tuning.shape_of(phase := np.array(phase, float))
    assert (np.isnan(shape) == np.isnan(phase)).all() and (shape[phase == 0] == 0).all()
    assert (shape[phase == 2] == 1).all() and ((shape > 0) & (shape <= 1))[phase > 0].all()


def test_the_texture_is_the_same_in_a_mirror():
    crops = np.random.default_rng(0).uniform(0, 255, (2, 120, 96)).astype(np.float32)
    np.testing.assert_allclose(BuiltIn().compute(crops), BuiltIn().compute(crops[..., ::-1]), atol=1e-4)


def test_landmarks_on_another_face_than_the_tracked_one_bring_the_papers_features(tmp_path):
    (source,) = jaxau.io.read_manifest(jaxau.synthetic.write_study(tmp_path, 1, 40))
    marks = jaxau.io.read_landmarks(source.landmarks)
    moved = source.replace(landmarks=marks._replace(points=marks.points + 40))
    recipes = [jaxau.features.extract([own], jaxau.method("phase")[1]).recipe for own in (source, moved)]
    assert recipes == [BuiltIn(), jaxau.features.LBP()]


def test_where_the_face_does_what_no_clip_showed_the_built_in_level_decides(model):
    new = person(9, gain=0)
    assert (model.predict([new])[0].values > 0).any()
    new.features[:, COLUMNS.index("AU18")] = 3
    assert not model.predict([new])[0].values.any()


def test_uncoded_recordings_sharpen_a_weak_trace_and_count_as_trainees():
    def faint(seed):
        r = person(seed, frames=150)
        r.features[:, len(COLUMNS) :] += np.random.default_rng(seed).normal(0, 12, (150, 720))
        return r

    coded, new = [faint(0), faint(1)], [faint(seed) for seed in range(30, 34)]
    models = [trained(coded + [faint(seed).replace(labels={}) for seed in range(2, last)]) for last in (2, 20)]
    true = np.concatenate([r.labels["AU12_intensity"] for r in new])
    alone, helped = (np.corrcoef(true, np.concatenate([p.score for p in m.predict(new)]))[0, 1] for m in models)
    assert 1 - helped < 0.7 * (1 - alone)
    assert [model.trained_on("p5") for model in models] == [False, True]


def test_a_test_subjects_uncoded_recording_never_reaches_its_fold():
    extra = [person(7).replace(labels={}, subject="p0"), person(8).replace(labels={})]
    data = jaxau.Dataset([*map(person, range(3)), *extra], BuiltIn())
    used = {t.test.subjects[0]: [r.name for r in t.job.uncoded] for t in jaxau.evaluation.trials(KEY, data, "phase")}
    assert used == {"p0": ["p8"], "p1": ["p7", "p8"], "p2": ["p7", "p8"]}
