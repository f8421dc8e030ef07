import json

import numpy as np
import pandas as pd
import pytest
from helpers import KEY, trace, traces
from scipy import stats
from sklearn import metrics as sk

import jaxau
from jaxau import Dataset, InputError, events
from jaxau.evaluation import assign_folds, metrics
from jaxau.evaluation.result import _interval

NAN = np.nan


def test_frame_scores_match_sklearn():
    rng = np.random.default_rng(0)
    true, probabilities = rng.integers(0, 4, 300).astype(float), rng.dirichlet(np.ones(4), 300)
    predicted = np.where(rng.random(300) < 0.6, true, rng.integers(0, 4, 300))
    true[:20] = NAN
    scores = metrics.phase_scores(metrics.phase_counts(true, predicted, None, probabilities))
    assert scores["f1"] == pytest.approx(sk.f1_score(true[20:], predicted[20:], average="macro"))
    assert scores["kappa"] == pytest.approx(sk.cohen_kappa_score(true[20:], predicted[20:]))
    assert scores["brier"] == pytest.approx(sk.brier_score_loss(true[20:], probabilities[20:]))
    sure = metrics.phase_counts(np.array([0.0, 1]), np.zeros(2), None, np.array([[1.0, 0, 0, 0]] * 2))
    assert metrics.phase_scores(sure)["calibration_error"] == pytest.approx(2 / 8)


@pytest.mark.parametrize("swap", [False, True])
def test_start_and_end_coding_is_scored_as_neutral_against_active(swap):
    rng = np.random.default_rng(0)
    true, said = np.array([4.0 * rng.integers(0, 2, 200), rng.integers(0, 4, 200)])[:: -1 if swap else 1]
    scores = metrics.phase_scores(metrics.phase_counts(true, said, None, rng.dirichlet(np.ones(4), 200)))
    assert scores["f1_active"] == pytest.approx(sk.f1_score(true > 0, said > 0))
    assert scores["f1"] == pytest.approx(sk.f1_score(true > 0, said > 0, average="macro"))
    assert scores["kappa"] == pytest.approx(sk.cohen_kappa_score(true > 0, said > 0)) and np.isnan(scores["f1_apex"])


def test_events_match_one_to_one_and_uncoded_frames_excuse():
    true = np.array([0, 1, 2, 2, 3, 0, 0, 0, NAN, 0, 0, 0, 1, 3, 0])
    said = np.array([0, 0, 1, 0, 1, 0, 0, 1, 3, 0, 1, 0, 0, 0, 0.0])
    counts = metrics.phase_counts(true, said, np.arange(15) / 10)
    assert counts["event_f1"].tolist() == [1, 1, 2]  # matched, missed, false
    assert counts["event_f1_iou50"].tolist() == [0, 2, 3]
    scores = metrics.phase_scores(counts)
    assert scores["event_f1"] == pytest.approx(0.4) and scores["start_error_ms"] + scores[
        "end_error_ms"
    ] == pytest.approx(300)


def test_intensity_scores_match_scipy_and_the_anova():
    rng = np.random.default_rng(0)
    true = rng.integers(0, 6, 50).astype(float)
    table = np.column_stack([true, 0.6 * true + rng.normal(1, 1, 50)])
    between = 2 * table.mean(1).var(ddof=1)
    residual = ((table - table.mean(0) - table.mean(1, keepdims=True) + table.mean()) ** 2).sum() / 49
    scores = metrics.intensity_scores(metrics.intensity_counts(*table.T))
    assert scores["icc_3_1"] == pytest.approx((between - residual) / (between + residual)) == metrics.icc(table)
    assert scores["pcc_active"] == pytest.approx(stats.pearsonr(*table[true > 0].T)[0])
    assert scores["mae"] == pytest.approx(sk.mean_absolute_error(*table.T))


def test_icc_matches_shrout_and_fleiss(data_folder):
    published = json.loads((data_folder / "shrout_fleiss" / "reference.json").read_text())["ICC3"]
    assert metrics.icc(pd.read_csv(data_folder / "shrout_fleiss" / "ratings.csv")) == pytest.approx(published, abs=5e-5)


def test_folds():
    data = Dataset([trace(i, subject=name) for i, name in enumerate(["p 1", "P1 ", "p2", "p3", "p4"])])
    assert assign_folds(data, "AU12", "phase") == {"p 1": 0, "p2": 1, "p3": 2, "p4": 3}
    assert assign_folds(data, "AU12", "phase", {"AU12": {"P1": "b", "p2": "a", "p3": "a", "p4": "b"}})["p 1"] == 1
    assert list(assign_folds(data, "AU12", "intensity", 3).values()).count(0) == 1  # the busiest stands alone
    for folds, message in ((5, "5 folds do not suit the 4 subjects"), ({"p2": 1}, "no fold")):
        with pytest.raises(InputError, match=message):
            assign_folds(data, "AU12", "phase", folds)
    for job, _, test in jaxau.evaluation.trials(KEY, data, "phase"):
        assert not set(job.data.subjects) & set(test.subjects) and set(job.validation) < set(job.data.subjects)


def test_bootstrap_matches_scipy_and_pairs_methods():
    data, config = traces(12), jaxau.pls.Config(calibrate=False)
    result = jaxau.Result.joined([jaxau.cross_validate(KEY, config, data, folds=3, name=name) for name in "ab"])
    each = (
        result.predictions.query("method == 'a'")
        .groupby("subject")
        .apply(lambda t: (t.true - t.predicted).abs().mean())
    )
    expected = stats.bootstrap([each.to_numpy()], np.mean, method="percentile", rng=0).confidence_interval
    row = result.intervals.query("method == 'a' and au == 'mean' and score == 'mae'").iloc[0]
    np.testing.assert_allclose([row.low, row.high], expected, rtol=0.03)
    assert (result.differences[["difference", "low", "high"]] == 0).all().all()
    assert "<table" in result._repr_html_()


def test_learning_curve_and_cross_dataset():
    curve = jaxau.learning_curve(KEY, jaxau.pls.Config(calibrate=False), traces(6), folds=3)
    assert curve.clips.unique().tolist() == [1, 2, 4]
    errors = curve.query("score == 'mae'").value
    assert errors.iloc[-1] < errors.iloc[0]
    assert jaxau.plot.learning_curve(curve).png().startswith(b"\x89PNG")
    assert jaxau.cross_dataset(KEY, jaxau.pls.Config(), traces(4), Dataset([trace(9)])).scores.pcc[0] > 0.95
    with pytest.raises(InputError, match="in both studies"):
        jaxau.cross_dataset(KEY, jaxau.pls.Config(), traces(4), traces(1))


def test_event_times_speeds_and_summary():
    phase = np.array([0, 1, 1, 2, NAN, 2, 3, 0, 1, 3, 0, 1, 2])
    level = np.array([0, 1, 2, 4, 9, 3, 1, 0, 1, 1, 0, 1, 2.0])
    found = pd.DataFrame(events.find_events(phase, np.arange(13) / 10, level, np.ones(13), graded=True))
    assert found[["start", "apex_start", "apex_end", "end"]].values.tolist() == [
        [0.1, 0.3, 0.6, 0.7],
        [0.8, 0.9, 0.9, 1],
        [1.1, 1.2, 1.3, 1.3],
    ]
    assert found.grade.tolist() == ["D", "A", "B"] and found.cut_off.tolist() == [False, False, True]
    assert (found.onset_speed[0], found.offset_speed[0]) == pytest.approx((20, 40))
    summary = events.summarise(pd.concat([found.assign(au="AU1"), found[:1].assign(au="AU2")]), ["AU1", "AU2"], 30)
    assert summary.per_minute.tolist() == [6, 2] and summary.onset_seconds[0] == pytest.approx(0.15)
    assert (summary.with_AU2[0], summary.with_AU1[1]) == pytest.approx((1 / 3, 1))


def test_intensity_never_contradicts_the_phase():
    found = events.reconcile(np.array([0, 1, 1, 2, 3, NAN]), np.array([2, 0, 4, 3, 1, NAN]), None)
    np.testing.assert_array_equal(found, [0, 0.5, 3, 3, 1, NAN])


def test_intervals_from_four_people_hold_the_true_score_nine_times_in_ten():
    rng, held = np.random.default_rng(0), []
    for errors in rng.normal(1, 0.2, (300, 4)):
        resampled = rng.multinomial(4, [0.25] * 4, 500) @ errors / 4
        _, low, high = _interval(np.append(errors.mean(), resampled), 4, 0, np.inf)
        held.append(low < 1 < high)
    assert 0.9 < np.mean(held) < 0.98
