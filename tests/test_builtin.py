import numpy as np
import pytest
import train_segmenter
from helpers import f1
from scipy.ndimage import gaussian_filter1d

import jaxau
from jaxau.results.events import event_spans


def segment(x, fps, au="AU12"):
    recording = jaxau.Recording.of(x, fps=fps, columns=[au])
    return jaxau.builtin.segmenters(recording)[0].predict([recording])[0].values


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


def test_the_script_rebuilds_a_segmenter_like_the_shipped_one(tmp_path):
    train_segmenter.main(["--out", str(tmp_path / "small"), "--traces", "16"])
    rng = np.random.default_rng(5)
    unseen = [train_segmenter.simulate(rng, number) for number in range(6)]
    true = np.concatenate([r.labels["AU1_phase"] for r in unseen])
    for path in (tmp_path / "small", jaxau.builtin.FILE):
        assert f1(true, np.concatenate([p.values for p in jaxau.load(path)[0].predict(unseen)])) > 0.75
