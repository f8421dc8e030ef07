"""The built-in model on pictures. The portrait smiles broadly."""

import av
import numpy as np
import pandas as pd
import pytest
from helpers import portrait
from PIL import Image, ImageDraw
from test_face_tracking import video

import jaxau
from jaxau.io import Source
from jaxau.results.review import write_review
from jaxau.study.photos import analyse_photos

SWELL = np.interp(range(50), [10, 18, 32, 40], [0, 1, 1, 0])


def analysed(path, **options):
    (analysis,) = jaxau.analyse([Source(path, **options)])
    return analysis


@pytest.fixture(scope="module")
def smile(tmp_path_factory):
    return video(tmp_path_factory.mktemp("smile") / "smile.mp4", [portrait(256)] * 30)


def test_a_smile_from_first_frame_to_last_is_one_unless_it_is_named_neutral(smile):
    analysis = analysed(smile)
    (event,) = analysis.events.query("au == 'AU12'").itertuples()
    assert (event.start, event.end, event.cut_off, event.side) == (0, 1.2, True, "both") and event.peak > 2
    assert {"AU12_left", "AU12_right", "yaw", "pitch", "roll", "quality"} < set(analysis.frames)
    assert analysed(smile, neutral=(0.0, 0.4)).events.empty
    assert analysed(smile, neutral=(0.0, 0.2), start=0.6).events.empty


def test_a_photograph_that_is_moved_and_relit_gives_no_event(tmp_path):
    def frame(share):
        image = Image.fromarray(portrait(300)).rotate(15 * share, Image.Resampling.BICUBIC, translate=(30 * share, 0))
        light = 1 - share * np.linspace(0.1, 0.6, 300)[None, :, None]
        return np.uint8(np.asarray(image) * light)

    assert analysed(video(tmp_path / "a.mp4", map(frame, SWELL.tolist())), neutral=(0.0, 0.3)).events.empty


def test_a_masked_mouth_is_not_coded_while_the_brows_are(tmp_path):
    masked = Image.fromarray(portrait(300))
    ImageDraw.Draw(masked).polygon(
        [(92, 158), (150, 145), (206, 160), (192, 215), (148, 238), (106, 213)], (170, 205, 230)
    )
    analysis = analysed(video(tmp_path / "a.mp4", [np.asarray(masked)] * 10))
    assert analysis.frames.AU12_phase.isna().all() and analysis.frames.AU12_intensity.isna().all()
    assert analysis.frames.AU2_phase.notna().all()
    assert analysis.summary.set_index("au").seconds[["AU2", "AU12"]].tolist() == pytest.approx([0.4, 0])


def test_photos_are_strangers_unless_a_neutral_is_named(tmp_path):
    for name, image in {"a.png": portrait(), "b.png": portrait(260), "none.png": 0 * portrait()}.items():
        Image.fromarray(image).save(tmp_path / name)
    table = analyse_photos([Source(tmp_path)]).set_index("photo")
    assert (table.AU12_intensity[["a.png", "b.png"]] > 2).all() and table.loc["none.png"].isna().all()
    assert not any(column.endswith("_phase") for column in table)
    assert analyse_photos([Source(tmp_path / "b.png", neutral=tmp_path / "a.png")]).AU12_intensity[0] < 1


def test_a_blink_is_found_and_speech_is_no_smile_or_frown(data_folder):
    analysis = analysed(data_folder / "grid_clips" / "brbk7n.mpg")
    events = analysis.events.query("au in ('AU1', 'AU2', 'AU4', 'AU12', 'AU43', 'AU45')")
    assert events.au.tolist() == ["AU45"] and events.start.iloc[0] < 0.86 < events.end.iloc[0]
    eyes = jaxau.features.pictures.landmarks_of(analysis.source).points[17:27, :2].mean(1)
    assert np.abs(np.diff(eyes, axis=0)).max() < 0.5  # nor does the blink move the aligned crop


def test_winks_have_sides_and_phases_intensities_and_events_agree(data_folder):
    analysis = analysed(data_folder / "real_clips" / "d3.mp4")
    assert analysis.events.query("au == 'AU46' and start < 3").side.tolist() == ["left", "right"]
    frames = analysis.frames
    for event in analysis.events.itertuples():
        intensity = frames[f"{event.au}_intensity"]
        assert ((frames[f"{event.au}_phase"] != "neutral") == (intensity >= 1)).all()
        assert intensity[frames.time.between(event.apex_start, event.apex_end)].max() == pytest.approx(
            event.peak, abs=1e-3
        )
    pd.testing.assert_series_equal(
        frames[["AU12_left", "AU12_right"]].max(axis=1), frames.AU12_intensity, check_names=False, atol=2e-3
    )


def test_the_review_video_keeps_the_trials_sound(data_folder, tmp_path):
    analysis = analysed(data_folder / "grid_clips" / "brbk7n.mpg", start=1.0, end=2.0)
    write_review(tmp_path / "review.mp4", analysis, {"AU12_phase": np.full(25, 2.0)})

    def loudness(path):
        with av.open(str(path)) as container:
            frames = list(container.decode(audio=0))
            resampler = av.AudioResampler("flt", "mono", 8000)
            sound = np.hstack([part.to_ndarray()[0] for frame in frames for part in resampler.resample(frame)])
        return sound[: len(sound) // 400 * 400].reshape(-1, 400).std(1)

    assert len(list(jaxau.io.read_pictures(tmp_path / "review.mp4"))) == 25
    assert np.corrcoef(loudness(tmp_path / "review.mp4")[:18], loudness(analysis.source.path)[20:38])[0, 1] > 0.8
