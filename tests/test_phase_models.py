import jax
import numpy as np
import pytest
from helpers import KEY, f1, histogram_data, trace, traces

import jaxau
from jaxau import Dataset, InputError, Recording, kcorf
from jaxau.core import devices
from jaxau.models.corf import histograms, tensor


def predicted(model, recording):
    return model.predict([recording])[0].values


def test_segments_an_unseen_person(table_model):
    new = trace(9)
    (found,) = table_model.predict([new])
    assert f1(new.labels["AU12_phase"], found.values) > 0.9
    np.testing.assert_allclose(found.probabilities.sum(1), 1, atol=1e-4)
    assert found.score[found.values == 2].mean() > found.thresholds[1]
    assert found.score[found.values == 0].mean() < found.thresholds[0]
    assert np.corrcoef(found.level, new.labels["AU12_intensity"])[0, 1] > 0.98
    assert jaxau.kcorf.predict(table_model, new).AU12_phase.tolist() == [jaxau.PHASES[int(v)] for v in found.values]


@pytest.mark.parametrize("fps", [15, 60, 200])
def test_another_frame_rate_gives_the_same_events(table_model, fps):
    usual = trace(9)
    time = np.arange(0, usual.time[-1], 1 / fps)
    other = Recording.of(np.column_stack([np.interp(time, usual.time, x) for x in usual.features.T]), time=time)
    starts = [[r.time[a] for a, _ in jaxau.events.event_spans(predicted(table_model, r))] for r in (usual, other)]
    np.testing.assert_allclose(*starts, atol=0.08)


def test_columns_are_found_by_name_or_refused(table_model):
    new = trace(9)
    swapped = new.replace(features=new.features[:, ::-1], columns=new.columns[::-1])
    np.testing.assert_array_equal(predicted(table_model, swapped), predicted(table_model, new))
    with pytest.raises(InputError, match="lacks the column 'gap'"):
        predicted(table_model, new.replace(columns=("a", "noise")))
    with pytest.raises(InputError, match=r"shape \(3,\)"):
        predicted(table_model, Recording.of(np.zeros((5, 3))))


def test_a_held_expression_is_not_neutral_and_a_gap_is_no_offset(table_model):
    level = np.interp(np.arange(400), [30, 37, 385, 392], [0, 4, 4, 0])
    x = np.column_stack([2 - level, 0 * level]) + np.random.default_rng(0).normal(0, 0.1, (400, 2))
    x[200:215] = np.nan
    found = predicted(table_model, Recording.of(x, fps=25))
    assert np.flatnonzero(np.isnan(found)).tolist() == list(range(200, 215))
    assert (found[:25] == 0).all() and (found[42:200] == 2).all() and (found[215:380] == 2).all()


def test_tiny_and_faceless_recordings(table_model):
    assert predicted(table_model, Recording.of(np.zeros((1, 2)), fps=25)).shape == (1,)
    assert np.isnan(predicted(table_model, Recording.of(np.full((9, 2), np.nan), fps=25))).all()


@pytest.mark.filterwarnings("ignore:.*better than chance")
def test_a_test_subjects_labels_change_none_of_their_predictions():
    data = traces(5)
    first, *rest = data
    changed = Dataset([first.replace(labels={"AU12_phase": np.roll(first.labels["AU12_phase"], 11)}), *rest])
    before = jaxau.cross_validate(KEY, kcorf.Config(), data)
    program = devices._program(kcorf.solve, (kcorf.Promises(False, True, 768),), None)
    compiled = program._cache_size()
    after = jaxau.cross_validate(KEY, kcorf.Config(), changed)
    np.testing.assert_array_equal(
        before.outcomes[0].prediction.probabilities, after.outcomes[0].prediction.probabilities
    )
    assert not np.array_equal(before.outcomes[1].prediction.probabilities, after.outcomes[1].prediction.probabilities)
    kcorf.fit(KEY, kcorf.Config(ridge=(1e-5, 2e-4, 0.1)), data.select(["r1", "r2", "r3", "r4"]), "AU12")
    assert program._cache_size() == compiled > 0
    assert len(before.best_config.ridge) == 1


def test_one_partly_coded_subject_with_nan_features_trains():
    one = trace(0, 960)
    phase, x = one.labels["AU12_phase"].copy(), one.features.copy()
    phase[500:], x[100:110] = np.nan, np.nan
    model, _ = kcorf.fit(
        KEY, kcorf.Config(), Dataset([Recording.of(x, {"AU12_phase": phase}, fps=25, columns=one.columns)]), 12
    )
    assert f1(one.labels["AU12_phase"][500:], predicted(model, one)[500:]) > 0.85


def test_missing_phases():
    def relabelled(mapping):
        return Dataset(
            [r.replace(labels={"AU12_phase": np.array(mapping)[r.labels["AU12_phase"].astype(int)]}) for r in traces(4)]
        )

    with pytest.warns(UserWarning, match="labelled onset or offset"):
        model, _ = kcorf.fit(KEY, kcorf.Config(), relabelled([0.0, 2, 2, 2]), "AU12")
    new = trace(9)
    assert (predicted(model, new) == 2 * (new.labels["AU12_phase"] > 0)).mean() > 0.95
    with pytest.raises(InputError, match="neutral labels only"):
        kcorf.fit(KEY, kcorf.Config(), relabelled([0.0] * 4), "AU12")
    with pytest.raises(InputError, match="No recording has phase labels for AU4"):
        kcorf.fit(KEY, kcorf.Config(), traces(2), "AU4")


def test_useless_features_are_never_passed_over_in_silence():
    with pytest.raises(InputError, match="constant"):
        kcorf.fit(KEY, kcorf.Config(), Dataset([r.replace(features=np.ones((240, 2))) for r in traces(4)]), "AU12")
    noise = Dataset(
        [r.replace(features=np.random.default_rng(i).normal(size=(240, 2))) for i, r in enumerate(traces(4))]
    )
    with pytest.warns(UserWarning, match="hardly better than chance"):
        kcorf.fit(KEY, kcorf.Config(), noise, "AU12")


@pytest.mark.parametrize(("name", "paper"), [("lap-corf", False), ("crf", False), ("svm-hmm", False), ("kcorf", True)])
def test_every_method_learns_and_survives_a_file(name, paper, tmp_path):
    data = Dataset([r.replace(features=r.features - np.median(r.features, 0)) for r in traces(5)])
    (model,) = jaxau.train(KEY, jaxau.method("phase", name, paper)[0], data.select(data.subjects[:4]))
    jaxau.save(tmp_path / "model", model)
    new = data.recordings[4]
    assert f1(new.labels["AU12_phase"], predicted(model, new)) > 0.7
    np.testing.assert_array_equal(predicted(jaxau.load(tmp_path / "model")[0], new), predicted(model, new))


def test_the_papers_chi_finds_the_region_with_or_without_the_tensor_in_memory(monkeypatch):
    data, config, found = histogram_data(), kcorf.Config.paper(num_bases=24, laplacian=(1e-3,), ridge=(1e-4, 3e-4)), []
    for room in (2**31, 0):
        monkeypatch.setattr(tensor, "MOST_BYTES", room)
        monkeypatch.setattr(histograms, "_BLOCK", 200)
        devices._program.cache_clear()
        model, _ = kcorf.fit(KEY, config, data, "AU12")
        found.append(predicted(model, data.recordings[0]))
        assert model.region_weights.argmax() == 2 and model.region_weights[2] > 0.5
    assert f1(data.recordings[0].labels["AU12_phase"], found[0]) > 0.75 and (found[0] == found[1]).mean() > 0.95


@pytest.mark.parametrize(
    "config", [kcorf.Config(parallel=True), kcorf.Config.paper(parallel=True)], ids=["default", "paper"]
)
def test_training_and_prediction_lower_for_cuda_and_tpu_in_full_float32(config):
    def program(problem):
        weights, frames = kcorf.solve(config, problem, kcorf.Promises(narrow=True))[0], problem.frames
        return kcorf.infer(config, weights, kcorf.encode(weights.encoder, frames.features), frames.link, frames.people)

    problem = kcorf.plan(config, jaxau.Job(KEY, histogram_data(), "AU12")).problem()
    text = jax.export.export(jax.jit(program), platforms=["cuda", "tpu"])(problem).mlir_module()
    products = [line for line in text.splitlines() if "dot_general" in line and "stablehlo" in line]
    assert products and all("HIGHEST" in line for line in products) and "xf64>" not in text
