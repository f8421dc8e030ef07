"""Videos, images, the cache, and the real tracking networks."""

import stat
import subprocess

import av
import numpy as np
import pytest
from helpers import portrait, write
from PIL import Image

import jaxau
from jaxau import InputError
from jaxau.face import networks, track, weights
from jaxau.features import LBP, Gabor, geometry, pictures
from jaxau.features.align import align
from jaxau.io import Source, cache, read_pictures, video, write_video
from jaxau.io.video import Picture

TIMES = np.cumsum([0, 0.033, 0.1, 0.017, 0.25, 0.033] * 3) + np.arange(18) // 6 * 0.04


def still(image):
    return Picture(None, lambda mode: image)


def scene(*faces, width=640):
    canvas = np.full((300, width, 3), 90, np.uint8)
    for left, size in faces:
        canvas[30 : 30 + size, left : left + size] = portrait(size)
    return canvas


def remux(source, target, rotation=0, **options):
    with av.open(str(source)) as old, av.open(str(target), "w", options=options) as new:
        stream = new.add_stream_from_template(old.streams[0])
        for packet in (p for p in old.demux() if p.size):
            packet.stream = stream
            new.mux(packet)
    if rotation:  # the track header's matrix, as a phone held upright writes it
        content = bytearray(target.read_bytes())
        start = content.index(b"tkhd") + 44
        content[start : start + 20] = np.array([0, 65536, 0, -65536, 0], ">i4").tobytes()
        target.write_bytes(content)
    return target


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return jaxau.io.read_manifest(jaxau.synthetic.write_study(tmp_path_factory.mktemp("study"), 2, 70))


def test_a_phone_video_is_upright_with_true_times(tmp_path):
    write_video(tmp_path / "a.mp4", ((t, np.rot90(scene((60, 200)))) for t in TIMES))
    path = remux(tmp_path / "a.mp4", tmp_path / "b.mp4", rotation=90)
    found = list(read_pictures(path))
    np.testing.assert_allclose([p.time for p in found], TIMES, atol=1e-4)
    assert np.abs(found[0].pixels("rgb24").astype(int) - scene((60, 200))).mean() < 3
    for source in (Source(path), Source(tmp_path / "a.mp4", rotate=90)):
        (analysis,) = jaxau.analyse([source])
        assert (
            analysis.frames.time.tolist() == TIMES.round(3).tolist()
            and analysis.recording.face.all()
            and analysis.events.empty
        )


@pytest.mark.parametrize(
    ("layout", "colour_range", "matrix"),
    [("yuv420p", 0, 2), ("yuv420p", 1, 6), ("yuv420p", 1, 1), ("yuv420p", 2, 5), ("gray", 0, 2)],
)
def test_stretching_only_the_faces_window_changes_no_crop(layout, colour_range, matrix, tmp_path):
    with av.open(str(tmp_path / "a.mkv"), "w") as container:
        stream = container.add_stream("ffv1", width=210, height=90, pix_fmt=layout)
        stream.codec_context.color_range, stream.codec_context.colorspace = colour_range, matrix
        frame = av.VideoFrame(210, 90, layout)
        frame.color_range, frame.colorspace = colour_range, matrix
        for plane in frame.planes:
            plane.update(np.random.default_rng(0).bytes(plane.buffer_size))
        container.mux(stream.encode(frame) + stream.encode())
    (picture,) = read_pictures(tmp_path / "a.mkv", 90)
    (codes, levels), points = picture.grey(), np.array([[25.0, 80], [65, 84], [44, 130]])
    assert (levels is not None) == (layout == "yuv420p" and colour_range != 2 and matrix != 1)
    np.testing.assert_array_equal(
        align(codes, points, LBP().crop, levels), align(picture.pixels("gray"), points, LBP().crop)
    )


@pytest.mark.parametrize(("name", "options"), [("a.mp4", {}), ("a.mp4", {"movflags": "faststart"}), ("a.mkv", {})])
def test_a_truncated_video_is_not_passed_off_as_whole(study, name, options, tmp_path):
    path = remux(study[0].path, tmp_path / name, **options)
    assert len(list(read_pictures(path))) == 70
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(InputError, match="cut short"):
        list(read_pictures(path))


def test_images_of_every_kind_in_natural_order(tmp_path, monkeypatch):
    grey, exif = np.asarray(Image.fromarray(portrait()).convert("L"))[:, :150], Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(grey).save(tmp_path / "f1.png")
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / "f2.png")
    Image.fromarray(grey).convert("RGBA").save(tmp_path / "f10.PNG")
    Image.fromarray(np.rot90(grey)).save(tmp_path / "f11.png", exif=exif)
    write(tmp_path / "._f1.png", "junk")
    assert [f.stem for f in video.image_files(tmp_path)] == ["f1", "f2", "f10", "f11"]
    assert all((p.pixels("gray") == grey).all() for p in read_pictures(tmp_path))
    monkeypatch.setattr(video, "MOST_PIXELS", 1000)
    with pytest.raises(InputError, match="over the limit"):
        list(read_pictures(tmp_path))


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


def test_tracked_points_follow_a_known_move():
    moved = np.asarray(Image.fromarray(scene((200, 200))).rotate(15, Image.Resampling.BILINEAR, center=(300, 130)))
    before, after = geometry.alignment_points(track([still(scene((200, 200))), still(moved)], stills=True)) @ (1, 1j)
    assert np.abs(before - [279 + 111j, 322 + 113j, 299 + 153j]).max() < 4
    assert np.abs(after - (300 + 130j + (before - (300 + 130j)) * np.exp(-1j * np.radians(15)))).max() < 2


def test_points_match_the_london_sets_own(data_folder):
    for path in sorted((data_folder / "london_photos" / "neutral").glob("*.jpg"))[:6]:
        pupils = np.loadtxt(path.with_suffix(".tem"), skiprows=1, max_rows=2) / 2
        eyes = geometry.alignment_points(track(read_pictures(path), stills=True))[0, :2]
        assert np.abs(eyes - pupils).max() < 0.06 * np.ptp(pupils[:, 0])


def test_a_blink_is_found_and_does_not_move_the_crop(data_folder):
    source = Source(data_folder / "grid_clips" / "brbk7n.mpg")
    events = next(jaxau.analyse([source])).events.query("au in ('AU1', 'AU2', 'AU43', 'AU45')")
    assert events.au.tolist() == ["AU45"] and events.start.iloc[0] < 0.86 < events.end.iloc[0]
    eyes = pictures.landmarks_of(source).points[17:27, :2].mean(1)
    assert np.abs(np.diff(eyes, axis=0)).max() < 0.5


def test_one_person_is_followed_and_never_swapped(tmp_path):
    frames = [scene((20, 170), (380, 230))] * 3 + [scene((20, 170))] * 3 + [scene((20, 170), (380, 230))] * 3
    write_video(tmp_path / "two.mp4", ((i / 25, frame) for i, frame in enumerate(frames)))
    with pytest.warns(UserWarning, match="shows 2 faces"):
        x = pictures.face_track(Source(tmp_path / "two.mp4")).points[:, 0, 0]
    assert np.isnan(x[3:6]).all() and (x[[0, 1, 2, 6, 7, 8]] > 400).all()
    assert (pictures.face_track(Source(tmp_path / "two.mp4", face=0)).points[:, 0, 0] < 200).all()


def test_a_small_face_is_found():
    assert np.isfinite(track([still(scene((700, 130), width=1280))]).points).all()


def test_an_error_is_not_shown_as_no_face(monkeypatch):
    assert np.isnan(track([still(scene())]).points).all()
    monkeypatch.setattr(networks.networks(), "mesh", lambda pixels: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        track([still(scene((60, 200)))])


def test_weights_from_a_folder_are_checked_and_offline_says_what_to_do(tmp_path, monkeypatch):
    contents = weights.load()
    monkeypatch.setenv("JAXAU_CACHE_DIR", str(tmp_path / "empty"))
    monkeypatch.setattr(
        subprocess, "run", lambda command, **_: subprocess.CompletedProcess(command, 1, "", "no network")
    )
    with pytest.raises(InputError, match=r"no network.*pip download mediapipe.*JAXAU_WEIGHTS"):
        weights.load()
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    monkeypatch.setenv("JAXAU_WEIGHTS", str(tmp_path))
    assert weights.load() == contents
    (tmp_path / name).write_bytes(content + b"x")
    with pytest.raises(InputError, match="wrong hash"):
        weights.load()
