"""Videos as cameras and editors write them, and images."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import av
import numpy as np
import pytest
from helpers import portrait, write
from PIL import Image

from jaxau import InputError
from jaxau.features import LBP
from jaxau.features.align import align
from jaxau.io import read_pictures, video, write_video
from jaxau.io.video import CutShort, Picture

TIMES = np.cumsum([0, 0.033, 0.1, 0.017, 0.25, 0.033] * 3) + np.arange(18) // 6 * 0.04
FACE = portrait(128)[16:112]
MOVING = [np.roll(FACE, 3 * i, axis=1) for i in range(60)]


def encode(path, images, codec="libx264", stamps=None, aspect=None, audio_seconds=0, **options):
    quality = {"crf": "14"} if codec.startswith("libx") else {}
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, 25, options={"g": "12"} | quality, bit_rate=2_000_000)
        stream.codec_context.height, stream.codec_context.width = images[0].shape[:2]
        if aspect:
            stream.codec_context.sample_aspect_ratio = aspect
        sound = container.add_stream("mp2", 32000, layout="mono") if audio_seconds else None
        for stamp, image in zip(stamps or itertools.count(), images):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), format="rgb24")
            frame.pts = stamp
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
        if sound:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 32000 * audio_seconds), np.int16), "s16", "mono")
            silence.sample_rate, silence.pts = 32000, 0
            container.mux(sound.encode(silence) + sound.encode())
    return path


def patch(path, box, offset, numbers):
    """Overwrite numbers in an MP4's box, as an editor does that leaves the frames alone."""
    content = bytearray(path.read_bytes())
    start = content.rindex(box) + offset
    content[start : start + 4 * len(numbers)] = np.array(numbers, ">i4").tobytes()
    path.write_bytes(content)
    return path


def tag(path, a, b, c, d):
    return patch(path, b"tkhd", 44, 65536 * np.array([a, b, 0, c, d]))


def noise_video(path, layout, colour_range, matrix, width=210, height=90):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("ffv1", width=width, height=height, pix_fmt=layout)
        stream.codec_context.color_range, stream.codec_context.colorspace = colour_range, matrix
        frame, rng = av.VideoFrame(width, height, layout), np.random.default_rng(0)
        frame.color_range, frame.colorspace = colour_range, matrix
        for plane in frame.planes:
            codes = rng.integers(256, size=plane.buffer_size, dtype=np.uint8)
            plane.update(codes[::2].astype("<u2") * 4 if layout.endswith("le") else codes)
        container.mux(stream.encode(frame) + stream.encode())
    return path


def error(one, other):
    assert one.shape == other.shape
    return np.abs(one.astype(int) - other).mean()


def test_a_phone_video_is_upright_with_true_times(tmp_path):
    write_video(tmp_path / "a.mp4", ((t, np.rot90(FACE)) for t in TIMES), quality=10)
    by_option = list(read_pictures(tmp_path / "a.mp4", 90))
    for found in (by_option, list(read_pictures(tag(tmp_path / "a.mp4", 0, 1, -1, 0)))):
        np.testing.assert_allclose([p.time for p in found], TIMES, atol=1e-4)
        assert error(found[0].pixels("rgb24"), FACE) < 4


@pytest.mark.parametrize("rotate", [0, 90])
@pytest.mark.parametrize(("one", "other", "swap"), list(itertools.product((1, -1), (1, -1), (False, True))))
def test_every_turn_and_flip_follows_the_display_matrix(one, other, swap, rotate, tmp_path):
    path = encode(tmp_path / "a.mp4", [FACE])
    (plain,) = read_pictures(path)
    a, b, c, d = (0, one, other, 0) if swap else (one, 0, 0, other)
    y, x = np.indices(plain.shape)
    shown_x, shown_y = a * x + c * y, b * x + d * y  # as the MP4 standard defines the matrix
    expected = np.zeros((np.ptp(shown_y) + 1, np.ptp(shown_x) + 1, 3), np.uint8)
    expected[shown_y - shown_y.min(), shown_x - shown_x.min()] = plain.pixels("rgb24")
    expected = np.rot90(expected, -rotate // 90)
    (picture,) = read_pictures(tag(path, a, b, c, d), rotate)
    assert picture.shape == expected.shape[:2] == picture.grey()[0].shape
    assert error(picture.pixels("rgb24"), expected) == error(picture.window(5, 18, 40, 61), expected[18:61, 5:40]) == 0


@pytest.mark.parametrize("stored", [96, 144])
def test_pixels_are_made_square(stored, tmp_path):
    squeezed = np.asarray(Image.fromarray(FACE).resize((stored, 96)))
    (picture,) = read_pictures(encode(tmp_path / "a.mp4", [squeezed], aspect=Fraction(128, stored)), 90)
    assert picture.shape == picture.grey()[0].shape == (128, 96) and picture.stretch == (1, 128 / stored)
    assert error(picture.window(10, 20, 90, 100), np.rot90(FACE, -1)[20:100, 10:90]) < 6


def test_a_change_of_size_keeps_one_shape_and_the_faces_proportions(tmp_path):
    images = [FACE, np.asarray(Image.fromarray(FACE).resize((256, 192))), FACE[:, 32:96]]
    parts = [encode(tmp_path / "part.ts", [image] * 5).read_bytes() for image in images]
    (tmp_path / "a.ts").write_bytes(b"".join(parts))
    found = list(read_pictures(tmp_path / "a.ts"))
    np.testing.assert_allclose([p.time for p in found], np.arange(15) / 25)
    assert {p.shape for p in found} == {p.grey()[0].shape for p in found} == {(96, 128)}
    assert max(error(p.window(32, 0, 96, 96), FACE[:, 32:96]) for p in found) < 5
    assert not found[-1].window(0, 0, 32, 96).any()


def test_an_edit_list_shows_only_its_frames(tmp_path):
    path = patch(encode(tmp_path / "a.mp4", MOVING), b"elst", 12, [400, 1024 + 512 * 17])
    found = list(read_pictures(path))
    np.testing.assert_allclose([p.time for p in found], np.arange(10) / 25)
    assert error(found[0].pixels("rgb24"), MOVING[17]) < 5


@pytest.mark.parametrize(("name", "codec"), [("a.wmv", "wmv2"), ("a.mkv", "libx264"), ("a.avi", "mpeg4")])
def test_longer_audio_is_no_cut(name, codec, tmp_path):
    assert len(list(read_pictures(encode(tmp_path / name, MOVING[:20], codec, audio_seconds=3)))) == 20


@pytest.mark.parametrize("codec", ["libx264", "mpeg4"])
def test_frames_dropped_from_an_avi_leave_a_gap_in_time(codec, tmp_path):
    stamps = [*range(15), *range(40, 55)]
    times = [p.time for p in read_pictures(encode(tmp_path / "a.avi", MOVING[:30], codec, stamps))]
    assert len(times) == 30 and times[0] == 0 and times[-1] == pytest.approx(54 / 25)


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.mp4", "libx264", {"movflags": "faststart"}),
        ("a.mp4", "libx264", {"movflags": "frag_keyframe+empty_moov"}),
        ("a.mkv", "libx264", {}),
        ("a.mkv", "libx264", {"live": "1"}),
        ("a.mts", "libx264", {}),
        ("a.ts", "mpeg2video", {}),
        ("a.mpg", "mpeg2video", {}),
        ("a.avi", "mpeg4", {}),
        ("a.wmv", "wmv2", {}),
        ("a.flv", "libx264", {}),
    ],
)
def test_a_truncated_video_gives_what_survives_and_says_where_it_ends(name, codec, options, tmp_path):
    path = encode(tmp_path / name, MOVING, codec, **options)
    whole, content = list(read_pictures(path)), path.read_bytes()
    assert len(whole) == 60
    for share in (0.51, 0.67, 0.83):
        path.write_bytes(content[: int(len(content) * share) | 1])
        with pytest.warns(CutShort) as caught:
            found = list(read_pictures(path))
        assert 60 * share - 15 < len(found) < 60 and f"up to {found[-1].time:.2f} s" in str(caught[0].message)
        assert all(a.time == b.time and (a.pixels("gray") == b.pixels("gray")).all() for a, b in zip(found, whole))


def test_a_lost_index_and_damage_in_the_middle_are_refused(tmp_path):
    path = encode(tmp_path / "a.mp4", MOVING * 3)
    content = path.read_bytes()
    path.write_bytes(content[:8000] + bytes(4000) + content[12000:])
    with pytest.raises(InputError, match="damaged near frame"):
        list(read_pictures(path))
    path.write_bytes(content[: len(content) // 2])
    with pytest.raises(InputError, match="cut short"):
        list(read_pictures(path))


@pytest.mark.parametrize(("colour_range", "matrix"), [(0, 2), (1, 1), (2, 1), (2, 5), (1, 9)])
def test_colours_follow_the_range_and_matrix_tags(colour_range, matrix, tmp_path):
    path = noise_video(tmp_path / "a.mkv", "yuv444p", colour_range, matrix)
    with av.open(str(path)) as container:
        y, u, v = next(container.decode()).to_ndarray().astype(float)
    red, blue = {1: (0.2126, 0.0722), 9: (0.2627, 0.0593)}.get(matrix, (0.299, 0.114))
    y, span = (y, 1) if colour_range == 2 else ((y - 16) * 255 / 219, 255 / 224)
    r, b = y + 2 * (1 - red) * span * (v - 128), y + 2 * (1 - blue) * span * (u - 128)
    expected = np.stack([r, (y - red * r - blue * b) / (1 - red - blue), b], -1).clip(0, 255)
    (picture,) = read_pictures(path)
    assert error(picture.window(31, 7, 99, 50), expected[7:50, 31:99]) < 1


@pytest.mark.parametrize(
    ("layout", "colour_range", "matrix", "width"),
    [
        ("yuv420p", 1, 1, 210),
        ("yuv420p", 2, 5, 210),
        ("yuv420p", 0, 2, 211),
        ("yuv422p", 1, 1, 210),
        ("yuv420p10le", 1, 9, 210),
        ("gray", 0, 2, 210),
    ],
)
def test_windows_from_many_threads_match_the_whole_picture(layout, colour_range, matrix, width, tmp_path):
    (picture,) = read_pictures(noise_video(tmp_path / "a.mkv", layout, colour_range, matrix, width))
    rng = np.random.default_rng(0)
    boxes = [(0, 0, width, 90)]
    for _ in range(100):
        (left, right), (top, bottom) = (sorted(rng.choice(side + 1, 2, replace=False)) for side in (width, 90))
        boxes.append((left, top, right, bottom))
    with ThreadPoolExecutor(4) as pool:
        for (left, top, right, bottom), found in zip(boxes, pool.map(lambda box: picture.window(*box), boxes)):
            np.testing.assert_allclose(found.astype(int), picture.pixels("rgb24")[top:bottom, left:right], atol=3)


def test_a_picture_of_an_array_has_a_shape_and_windows():
    picture = Picture(None, lambda mode: FACE)
    assert picture.shape == (96, 128) and error(picture.window(1, 2, 30, 40), FACE[2:40, 1:30]) == 0


@pytest.mark.parametrize(
    ("layout", "colour_range", "matrix"),
    [("yuv420p", 0, 2), ("yuv420p", 1, 6), ("yuv420p", 1, 1), ("yuv420p", 2, 5), ("gray", 0, 2)],
)
def test_stretching_only_the_faces_window_changes_no_crop(layout, colour_range, matrix, tmp_path):
    (picture,) = read_pictures(noise_video(tmp_path / "a.mkv", layout, colour_range, matrix), 90)
    (codes, levels), points = picture.grey(), np.array([[25.0, 80], [65, 84], [44, 130]])
    assert (levels is not None) == (layout == "yuv420p" and colour_range != 2 and matrix != 1)
    np.testing.assert_array_equal(
        align(codes, points, LBP().crop, levels), align(picture.pixels("gray"), points, LBP().crop)
    )


def test_images_of_every_kind_in_natural_order(tmp_path, monkeypatch):
    grey, exif = np.asarray(Image.fromarray(portrait()).convert("L"))[:, :150], Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(grey).save(tmp_path / "f1.png")
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / "f2.png")
    Image.fromarray(grey).convert("RGBA").save(tmp_path / "f10.PNG")
    Image.fromarray(np.rot90(grey)).save(tmp_path / "f11.png", exif=exif)
    write(tmp_path / "._f1.png", "junk")
    assert [f.stem for f in video.image_files(tmp_path)] == ["f1", "f2", "f10", "f11"]
    assert all((p.pixels("gray") == grey).all() and p.shape == grey.shape for p in read_pictures(tmp_path))
    monkeypatch.setattr(video, "MOST_PIXELS", 1000)
    with pytest.raises(InputError, match="over the limit"):
        list(read_pictures(tmp_path))


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mp4", "libx264"), ("a.mkv", "libx265"), ("trimmed.mp4", "libx264"), ("a.ts", "libx264"), ("a.avi", "mpeg4")],
)
def test_a_trial_has_the_frames_numbers_and_times_of_the_whole_video(tmp_path, name, codec):
    path = encode(tmp_path / name, MOVING, codec)  # x265 leaves its groups of pictures open
    if name == "trimmed.mp4":
        patch(path, b"elst", 12, [2000, 512 * 7])
    whole = [(p.number, p.time, p.pixels("gray").tobytes()) for p in read_pictures(path)]
    assert [number for number, *_ in whole] == list(range(len(whole)))
    for first, stop in [(0, 5), (11, 13), (12, 30), (23, 25), (35, 49), (47, None)]:
        found = read_pictures(path, start=whole[first][1], end=stop and whole[stop][1])
        assert [(p.number, p.time, p.pixels("gray").tobytes()) for p in found] == whole[first:stop]
    with pytest.raises(InputError, match="no frames from 9 s to its end"):
        list(read_pictures(path, start=9))


def test_frames_before_a_trial_are_not_decoded(tmp_path, monkeypatch):
    seen, view = [], video._view
    monkeypatch.setattr(video, "_view", lambda frame, *more: seen.append(frame.time) or view(frame, *more))
    assert next(read_pictures(encode(tmp_path / "a.mp4", MOVING), start=2)).number == 50
    assert 1.5 < seen[0] <= 2


def test_a_tag_that_is_not_utf8_does_not_stop_the_pictures(tmp_path):
    write_video(path := tmp_path / "a.mp4", [(0, np.zeros((32, 32, 3), np.uint8))])
    path.write_bytes(path.read_bytes().replace(b"VideoHandler", b"Vid\xe9oHandler"))
    assert b"\xe9oHandler" in path.read_bytes() and len(list(read_pictures(path))) == 1


@pytest.mark.parametrize("rotate", [0, 90])
def test_a_window_that_is_shrunk_before_it_is_converted_matches_one_shrunk_after(rotate, tmp_path):
    write_video(tmp_path / "a.mp4", [(0, portrait(400))])
    (picture,) = read_pictures(tmp_path / "a.mp4", rotate)
    after = np.asarray(Image.fromarray(picture.pixels("rgb24")[40:344, 22:382]).reduce(4))
    assert error(picture.window(22, 40, 382, 344, 4), after) < 3
