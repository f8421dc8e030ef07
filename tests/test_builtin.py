import numpy as np
import pytest
import train_segmenter
from helpers import f1
from scipy.ndimage import gaussian_filter1d

import jaxau
from jaxau.pretrained import segmenter
from jaxau.results.events import event_spans


def segment(x, fps, au="AU12"):
    recording = jaxau.Recording.of(x, fps=fps, columns=[au])
    return jaxau.builtin.from_traces([recording])[0][au, "phase"].values


def bump(edges, seconds, fps, noise=0.02):
    time = np.arange(int(seconds * fps)) / fps
    return np.interp(time, edges, [0, 1, 1, 0]) + np.random.default_rng(0).normal(0, noise, len(time)), np.searchsorted(
        edges, time
    ) % 4.0


@pytest.mark.parametrize("fps", [15, 30, 60, 200])
@pytest.mark.parametrize(
    ("au", "edges", "seconds"),
    [
        ("AU45", (2.01, 2.08, 2.11, 2.21), 5),
        ("AU12", (2.01, 2.08, 2.11, 2.21), 5),
        ("AU12", (2, 3, 11, 12), 14),
        ("AU4", (1, 1.3, 29, 29.4), 30),
        ("AU45", (2, 2.2, 6, 6.3), 9),
    ],
)
def test_blinks_smiles_and_held_expressions_at_any_rate(fps, au, edges, seconds):
    x, phase = bump(edges, seconds, fps)
    found = segment(x, fps, au)
    ((start, stop),) = event_spans(found)
    np.testing.assert_allclose([start / fps, stop / fps], edges[::3], atol=0.09 + 0.2 * (edges[1] - edges[0]))
    assert edges[2] - edges[1] < 1 or f1(phase, found) > 0.85


def test_the_unit_does_not_matter():
    x = bump((1, 1.4, 2, 2.6), 5, 30)[0]
    for scale, shift in ((1e-4, 0), (1e4, -3e5), (0.1, -0.3)):
        np.testing.assert_array_equal(segment(x * scale + shift, 30), segment(x, 30))


@pytest.mark.parametrize("fps", [15, 30, 200])
@pytest.mark.parametrize("au", ["AU12", "AU45"])
def test_flat_and_noise_only_traces_have_no_events(fps, au):
    for seed in range(3):
        noise = np.random.default_rng(seed).normal(size=20 * fps)
        for x in (
            0 * noise,
            0 * noise + 2.5,
            noise,
            gaussian_filter1d(noise, 1.5),
            np.maximum(noise, 0),
            np.round(noise * 0.01, 2),
        ):
            assert not segment(x, fps, au).any()


def test_a_gap_is_neither_an_offset_nor_an_event():
    x = bump((1, 1.4, 5, 5.6), 9, 30)[0]
    x[80:100] = x[200:230] = np.nan
    found = segment(x, 30)
    assert (found[50:80] == 2).all() and (found[100:145] == 2).all() and not np.nansum(found[175:])
    assert (np.isnan(found) == np.isnan(x)).all()


def test_what_acted_only_in_a_long_gap_is_no_event():
    x = np.interp(range(200), [20, 40, 120, 126], [0, 3, 0.4, 0])
    x[60:120] = np.nan
    found = jaxau.builtin.from_traces([jaxau.Recording.of(x, fps=30, columns=["AU12"])], 1, 0.5)[0]["AU12", "phase"]
    assert found.values[30:60].all() and not found.values[120:].any()


def test_a_tools_held_expression_is_no_rest_and_a_small_offset_is():
    def phases(level):
        x = level + np.random.default_rng(0).normal(0, 0.05, 150)
        recording = jaxau.Recording.of(x, fps=30, columns=["AU12"])
        return jaxau.builtin.from_traces([recording], present=1, least=0.5)[0]["AU12", "phase"].values

    assert (phases(2.5) == 2).mean() > 0.9 and phases(2.5).all() and not phases(0.8).any()


def test_one_row_a_second_finds_slow_events():
    x = np.where(np.arange(30) % 10 >= 6, 0.9, 0.05) + np.random.default_rng(0).normal(0, 0.02, 30)
    found = jaxau.builtin.from_traces([jaxau.Recording.of(np.roll(x, -2), fps=1, columns=["AU12"])], 0.5, 0.25)
    np.testing.assert_allclose(event_spans(found[0]["AU12", "phase"].values), [(4, 8), (14, 18), (24, 28)], atol=1)


def test_features_are_means_over_seconds():
    rng = np.random.default_rng(0)
    time = np.cumsum(rng.uniform(0.01, 0.06, 300))
    trace = segmenter.Trace(rng.uniform(0, 3, (300, 2)), time, np.full(2, 0.1), np.zeros(2, bool))

    def mean(start, end):
        return np.interp(np.linspace(start, end, 4001) + time[150], time, trace.height[:, 1]).mean()

    features, here = segmenter.describe(trace)(np.array([150]))[:, 0, 1], mean(-0.02, 0.02)
    ratio = np.sinh(features[0]) / np.sinh(features[14])  # the local unit cancels
    assert ratio == pytest.approx((mean(-0.03, -0.01) - here) / (mean(0.45, 0.8) - here), rel=0.01)
    assert np.sinh(features[18]) / 2 == pytest.approx(here, rel=1e-3)


def test_the_script_rebuilds_a_segmenter_like_the_shipped_one():
    rng = np.random.default_rng(5)
    unseen, true = zip(*(train_segmenter.simulate(rng, number) for number in range(24)))
    for weights in (train_segmenter.train(count=200, steps=600), None):
        found = np.concatenate([phase for phase, _ in segmenter.segment(unseen, weights)])
        assert f1(np.concatenate(true) * 1.0, found) > 0.75
        assert set(np.diff(found[: len(true[0])]) % 4) <= {0, 1}


def test_a_slow_partial_blink_is_not_taken_for_a_change_of_gaze():
    x = np.random.default_rng(0).normal(0, 0.02, 900)
    for start, frames, height in ((100, 7, 1.0), (300, 7, 1.0), (500, 19, 0.7), (700, 7, 1.0)):
        x[start : start + frames] += height * np.minimum(3 * np.hanning(frames + 2)[1:-1], 1)
    (found,) = jaxau.builtin.from_traces([jaxau.Recording.of(x, columns=["AU45"], fps=30)])
    assert [round(start, -2) for start, _ in jaxau.events.event_spans(found["AU45", "phase"].values)] == [
        100,
        300,
        500,
        700,
    ]
