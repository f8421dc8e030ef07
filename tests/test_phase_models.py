import chex
import numpy as np
import pytest
from helpers import KEY, f1, trace, traces

import jaxau
from jaxau import Dataset, InputError, Recording, kcorf
from jaxau.study.methods import name_of


def predicted(model, recording):
    return model.predict([recording])[0].values


def test_segments_an_unseen_person(table_model):
    new = trace(9)
    (found,) = table_model.predict([new])
    assert f1(new.labels["AU12_phase"], found.values) > 0.9
    np.testing.assert_allclose(found.probabilities.sum(1), 1, atol=1e-4)
    true = new.labels["AU12_phase"].astype(int)
    assert (np.digitize(found.score, found.thresholds) == np.array([0, 1, 2, 1])[true]).mean() > 0.95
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
def test_a_test_subjects_features_and_labels_do_not_reach_their_folds_model():
    first, *rest = traces(5)
    changed = first.replace(
        features=first.features[::-1] * 3, labels={"AU12_phase": np.roll(first.labels["AU12_phase"], 11)}
    )
    before, after = (jaxau.cross_validate(KEY, kcorf.Config(), Dataset([own, *rest])) for own in (first, changed))
    chex.assert_trees_all_equal(before.examples[0].weights, after.examples[0].weights)
    assert not np.array_equal(before.outcomes[1].prediction.probabilities, after.outcomes[1].prediction.probabilities)
    assert len(before.best_config.ridge) == 1


def test_a_mistyped_validation_subject_is_refused():
    with pytest.raises(InputError, match="validation subject 'r7'"):
        kcorf.fit(KEY, kcorf.Config(), traces(4), "AU12", validation=["R1", "r7"])


def test_a_named_behaviour_with_no_level_is_learned_from_starts_and_ends():
    def shaking(seed):
        rng = np.random.default_rng(seed)
        active = jaxau.synthetic.movements(rng, 480, pace=2)[0] > 0
        x = rng.normal(0, 0.2, (480, 2)) + np.outer(active * np.sin(np.arange(480)), [0, 1]) + rng.normal(0, 3, (1, 2))
        return Recording.of(x, {"head shake_phase": np.where(active, "active", "neutral")}, fps=50)

    model, _ = kcorf.fit(KEY, kcorf.Config(), Dataset([shaking(seed) for seed in range(4)]), "Head Shake")
    new = shaking(9)
    assert model.rate == pytest.approx(25)  # long events need fewer frames
    assert (predicted(model, new) == new.labels["head shake_phase"]).mean() > 0.93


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


@pytest.mark.filterwarnings("ignore:The kernel bases", "ignore:.*stopped at its limit")
@pytest.mark.parametrize(("name", "paper"), [("lap-corf", False), ("crf", False), ("svm-hmm", False), ("kcorf", True)])
def test_every_method_learns_and_survives_a_file(name, paper, tmp_path):
    data = Dataset([r.replace(features=r.features - np.median(r.features, 0)) for r in traces(5)])
    (model,) = jaxau.train(KEY, jaxau.method("phase", name, paper)[0], data.select(data.subjects[:4]))
    jaxau.save(tmp_path / "model", model)
    new = data.recordings[4]
    assert name_of(model) == name
    assert f1(new.labels["AU12_phase"], predicted(model, new)) > 0.7
    np.testing.assert_array_equal(predicted(jaxau.load(tmp_path / "model")[0], new), predicted(model, new))
