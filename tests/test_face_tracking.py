"""Following faces: small ones, several, and across cuts."""

import numpy as np
import pytest
from helpers import portrait
from PIL import Image
from reference_outputs import drawing

import jaxau
from jaxau.face import mesh, track
from jaxau.features import geometry, pictures
from jaxau.io import Source, read_pictures, write_video
from jaxau.io.picture import Picture
from jaxau.pretrained import weights


def scene(*faces, width=640, height=300):
    """Each face is its left edge and a picture."""
    canvas = np.full((height, width, 3), 90, np.uint8)
    for left, face in faces:
        canvas[30 : 30 + len(face), left : left + len(face)] = face
    return canvas


def tracked(images, **options):
    frames = (Picture(i / 25, lambda _, image=image: image, number=i) for i, image in enumerate(images))
    return track(weights.load(), frames, **options)


def video(path, images):
    write_video(path, ((i / 25, image) for i, image in enumerate(images)))
    return path


def test_tracked_points_follow_a_known_move():
    upright = scene((200, portrait()))
    moved = np.asarray(Image.fromarray(upright).rotate(15, Image.Resampling.BILINEAR, center=(300, 130)))
    (found,) = tracked([upright, moved], stills=True)
    before, after = geometry.alignment_points(found._replace(time=found.time * np.nan)) @ (1, 1j)
    assert np.abs(before - [279 + 111j, 322 + 113j, 299 + 153j]).max() < 4
    assert np.abs(after - (300 + 130j + (before - (300 + 130j)) * np.exp(-1j * np.radians(15)))).max() < 2
    np.testing.assert_allclose(found.pose[1] - found.pose[0], [0, 0, -15], atol=2)


def test_points_match_the_london_sets_own(data_folder):
    for path in sorted((data_folder / "london_photos" / "neutral").glob("*.jpg"))[:6]:
        pupils = np.loadtxt(path.with_suffix(".tem"), skiprows=1, max_rows=2) / 2
        eyes = geometry.alignment_points(track(weights.load(), read_pictures(path), stills=True)[0])[0, :2]
        assert np.abs(eyes - pupils).max() < 0.06 * np.ptp(pupils[:, 0])


def test_one_person_is_followed_and_never_swapped(tmp_path):
    small, large = (20, portrait(170)), (380, portrait(230))
    path = video(tmp_path / "two.mp4", [scene(small, large)] * 3 + [scene(small)] * 3 + [scene(small, large)] * 3)
    with pytest.warns(UserWarning, match="shows 2 faces"):
        x = pictures.face_track(Source(path)).points[:, 0, 0]
    assert np.isnan(x[3:6]).all() and (x[[0, 1, 2, 6, 7, 8]] > 400).all()
    assert (pictures.face_track(Source(path, face=0)).points[:, 0, 0] < 200).all()


def test_two_people_who_cross_keep_their_numbers(tmp_path):
    places = np.linspace(10, 430, 60).astype(int)
    path = video(
        tmp_path / "two.mp4", (scene((a, portrait()), (b + 20, drawing(150))) for a, b in zip(places, places[::-1]))
    )
    first, second = jaxau.analyse([Source(path, face="all")])
    assert (first.recording.name, second.recording.name) == ("two.face0", "two.face1")
    for analysis, wanted in ((first, places + 100), (second, places[::-1] + 95)):
        seen, x = analysis.recording.face, analysis.boxes[:, ::2].mean(1)
        assert seen[:15].all() and seen[-12:].all() and np.abs(x - wanted)[seen].max() < 35


@pytest.mark.parametrize(("width", "size"), [(1920, 150), (3840, 300)])
def test_a_small_face_is_found(width, size):
    """Its eyes are a sixtieth of the picture's width apart."""
    assert tracked([scene((width * 2 // 3, portrait(size)), width=width, height=width * 9 // 16)])[0].seen.all()


def test_a_cut_is_found_and_quick_movement_is_none():
    one, other = portrait(), drawing(150)
    assert tracked([scene((100, one))] * 7 + [scene((125, other))] * 8 + [scene((400, other))] * 5)[
        0
    ].cuts.tolist() == [7, 15]
    assert not len(tracked(scene((int(x), one)) for x in np.interp(range(16), [3, 12], [100, 280]))[0].cuts)


def test_an_error_is_not_shown_as_no_face(monkeypatch):
    assert not tracked([scene()])[0].seen.any()
    monkeypatch.setattr(mesh, "weights", lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        tracked([scene((60, portrait()))])
