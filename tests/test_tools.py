"""Other tools' traces: their times, their gaps and their faces."""

import numpy as np
import pandas as pd
import pytest
from helpers import write

from jaxau import InputError
from jaxau.io import read_landmarks, read_tables, timing, tools

RATE = 30


def clock(seconds):
    return f"{int(seconds // 3600) % 24:02}:{int(seconds // 60) % 60:02}:{seconds % 60:06.3f}"


def row(tool, frame, brow, smile, face=1):
    """One frame as a tool writes it. With `face` 0, every measure is 0."""
    ms, brow, smile = round(1000 * frame / RATE), brow * face, smile * face
    shapes = {"browInnerUp": brow, "mouthSmileLeft": smile * 1.5, "mouthSmileRight": smile * 0.5}
    odds = [np.log10(p / (1 - p)) if p else 0 for p in (brow, smile)]
    ticks = 2 * frame + 60 * 86398  # two seconds before midnight
    return {
        "table": {"frame": frame, "time": ms / 1000, "AU1": brow if face else None, "AU12": smile},
        "OpenFace": {"frame": frame + 1, "face_id": 0, "timestamp": ms / 1000, "confidence": 0.9 * face}
        | {"success": face, "AU01_r": brow, "AU12_r": smile},
        "OpenFace 3": {"timestamp": "2026-03-04 09:00:00", "video_path": "a.mp4", "frame_index": frame, "face_id": 0}
        | {"face_detection": [9.0 * face, 9.0 * face, 80.0 * face, 80.0 * face, 0.9 * face]}
        | {"action_units": [[brow, 0.0, 0.0, 1e-05 * face, 0.0, smile, 0.0, 0.0]]},
        "iMotions": {"Name": "p1", "Timestamp": ms, "FrameNo": frame, "AU1 Evidence": odds[0]}
        | {"AU12 Evidence": odds[1]},
        "py-feat": {"FaceRectX": 9 * face, "FaceRectY": 9 * face, "FaceRectWidth": 70 * face, "AU01": brow}
        | {"AU12": smile, "input": "a.mp4", "frame": frame},
        "LibreFace": {"frame_idx": frame, "frame_time_in_ms": ms, "pitch": 2 * face, "au_1": 0}
        | {"au_1_intensity": brow, "au_12_intensity": smile},
        "FaceReader": {"Video Time": clock(ms / 1000), "Happy": 0.2 * face, "Action Unit 01 - Inner Brow Raiser": brow}
        | {"Action Unit 12 - Left - Lip Corner Puller": smile * 1.5}
        | {"Action Unit 12 - Right - Lip Corner Puller": smile * 0.5},
        "Live Link Face": {"Timecode": f"{clock(ticks // 60)[:8]}:{ticks % 60:02}.250", "BlendShapeCount": 61} | shapes,
        "MediaPipe": {"timestamp_ms": 1_800_000_000_000 + ms} | shapes,
    }[tool]


def read(path, rows, **options):
    pd.DataFrame(rows).to_csv(path / "t.csv", index=False)
    return read_tables(path / "t.csv", **options)


def one(path, rows, **options):
    (table,) = read(path, rows, **options)
    return table.recording


def trace(recording, column):
    return np.where(recording.face, recording.features[:, recording.columns.index(column)], np.nan)


@pytest.mark.parametrize("tool", [tool.name for tool in tools.TOOLS])
@pytest.mark.parametrize("seed", range(6))
def test_traces_with_random_gaps_come_back_on_their_frames(tool, seed, tmp_path):
    rng = np.random.default_rng(seed)
    count = rng.integers(200, 400)
    values, state = rng.uniform(0.2, 0.6, (count, 2)).round(4), np.full(count, "seen", object)
    for start in rng.integers(1, count - 41, 5):
        state[start : start + rng.choice([1, 2, 7, 40])] = rng.choice(["absent", "zeros"])
    rows = [row(tool, f, *values[f].tolist(), int(state[f] == "seen")) for f in range(count) if state[f] != "absent"]
    (table,) = read(tmp_path, rows, fps=RATE if tool in ("py-feat", "OpenFace 3") else None)
    found = table.recording
    assert table.tool == tool and found.frame.tolist() == list(range(count))
    np.testing.assert_allclose(found.time, np.arange(count) / RATE, atol=1e-3)
    values[state != "seen"] = np.nan
    np.testing.assert_allclose(np.column_stack([trace(found, "AU1"), trace(found, "AU12")]), values)
    if tool in ("FaceReader", "Live Link Face", "MediaPipe"):
        np.testing.assert_allclose(trace(found, "AU12_left"), 1.5 * values[:, 1])


@pytest.mark.parametrize("tool", ["table", "OpenFace", "py-feat", "LibreFace", "FaceReader", "Live Link Face"])
def test_a_trace_that_rests_at_zero_has_no_gap(tool, tmp_path):
    smile = np.interp(np.arange(90), [20, 30, 50, 60], [0, 0.6, 0.6, 0]).tolist()
    assert one(tmp_path, [row(tool, f, 0.0, value) for f, value in enumerate(smile)]).face.all()


def test_grades_at_rest_are_no_gap_and_keep_their_scale(tmp_path):
    rows = [{"Video Time": clock(f / 25), "Action Unit 12": "C" if 3 < f < 9 else "NotActive"} for f in range(12)]
    (graded,), (fine,) = read(tmp_path, rows), read(tmp_path, [row("FaceReader", f, 0.1, 0.4) for f in range(3)])
    assert graded.recording.face.all() and (graded.present, graded.least) == (1, 0.5) and fine.present < 0.5


@pytest.mark.parametrize(
    ("frames", "absent"), [([0, 24, 48, 120, 144], [72, 96]), ([100, 102, 105, 107, 110], []), ([7, 8, 9, 11], [10])]
)
def test_a_stride_is_no_gap(frames, absent, tmp_path):
    found = one(tmp_path, [row("py-feat", f, 0.1, 0.2) for f in frames], fps=24)
    assert found.frame[found.face].tolist() == frames and found.frame[~found.face].tolist() == absent
    np.testing.assert_allclose(found.time, found.frame / 24)


def test_a_jittery_clock_has_gaps_only_at_long_holes(tmp_path):
    time = np.cumsum(np.random.default_rng(0).uniform(0.02, 0.07, 100)) + 2 * (np.arange(100) >= 60)
    found = one(tmp_path, {"time": time, "AU12": 0.5})
    assert found.time[found.face] == pytest.approx(time) and np.ptp(found.time[~found.face]) == pytest.approx(2, 0.05)
    assert len(one(tmp_path, {"time": time, "AU12": 0.5}, holds_labels=True)) == 100


def test_rounded_times_still_show_a_hole(tmp_path):
    frames = np.r_[0:40, 100:140]
    rows = "".join(f"00:{f / 25:04.1f}\tB\n" for f in frames)
    (table,) = read_tables(write(tmp_path / "t.txt", f"Frame rate\t25\n\nVideo Time\tAction Unit 12\n{rows}"))
    np.testing.assert_allclose(table.recording.time[table.recording.face], frames / 25, atol=0.1)


@pytest.mark.parametrize(
    ("column", "written", "start"),
    [
        ("time", lambda t: 1.8e9 + t, 0),
        ("timestamp", lambda t: 1_800_000_000_000 + round(t * 1000), 0),
        ("timestamp", lambda t: 1_800_000_000_000_000_000 + round(t * 1e9), 0),
        ("timestamp", lambda t: f"2026-03-04T{clock(36000 + t)}Z", 0),
        ("time", lambda t: f"04/03/2026 {clock(86399 + t)}", 0),
        ("timecode", lambda t: f"01:00:0{int(t)}:{round(t * 25) % 25:02}", 0),
        ("time", lambda t: clock(90 + t), 90),
        ("time", lambda t: t - 1, -1),
        ("Video Time", lambda t: clock(4000 + t), 4000),
        ("Video Time", lambda t: clock(3599 + t)[3:], 3599),
    ],
)
def test_wall_clocks_count_from_the_first_row_and_other_times_stay(column, written, start, tmp_path):
    time = np.arange(60) / 25
    found = one(tmp_path, {column: [written(t) for t in time], "AU12": 0.5})
    np.testing.assert_allclose(found.time, start + time, atol=1e-5)


def test_the_time_of_processing_is_never_the_videos(tmp_path):
    assert one(tmp_path, [row("OpenFace 3", f, 0.1, 0.2) for f in range(3)]).time is None


def test_a_gap_past_the_limit_names_its_row(tmp_path):
    with pytest.raises(InputError, match=r"line 5, column frame.*over the limit"):
        read(tmp_path, {"frame": [0, 1, 2, 2 * timing.MOST_FRAMES], "x": 1})


def test_other_sensors_rows_are_passed_over(tmp_path):
    rows = []
    for f in range(5):
        rows += [{"Name": "p1", "Timestamp": f * 33 - 4, "FrameNo": frame} for frame in (-1, None, f)]
        rows.append(row("iMotions", f, 0.1, 0.9) | {"NoOfFaces": int(f != 3)})
    found = one(tmp_path, rows)
    np.testing.assert_allclose(trace(found, "AU12"), [0.9, 0.9, 0.9, np.nan, 0.9])
    assert found.time.tolist() == [0, 0.033, 0.067, 0.1, 0.133]


def with_ids(*tracks, placed=False):
    """OpenFace rows for (id, frames, smile); a person sits at 1000 times their smile."""
    return [
        row("OpenFace", f, 0.1, smile) | {"face_id": number} | ({"pose_Tx": 1000 * smile} if placed else {})
        for number, frames, smile in tracks
        for f in frames
    ]


def smiles(path, rows, **options):
    with pytest.warns(UserWarning, match="several faces"):
        found = [table.recording for table in read(path, rows, **options)]
    return {r.name: (set(trace(r, "AU12")[r.face].tolist()), r.face.sum(), len(r)) for r in found}


def test_ids_that_never_overlap_are_one_person_and_a_stray_is_nobody(tmp_path):
    rows = with_ids((3, range(40), 0.2), (0, range(10, 13), 0.9), (5, range(45, 90), 0.2))
    for found in (one(tmp_path, rows), one(tmp_path, rows, face=5)):
        assert found.name == "t" and np.flatnonzero(trace(found, "AU12") != 0.2).tolist() == list(range(40, 45))


def test_among_people_a_new_id_continues_only_the_right_one(tmp_path):
    first = [(0, range(40), 0.2), (1, range(40), 0.6)]
    both = {"t.face0": ({0.2}, 80, 80), "t.face1": ({0.6}, 80, 80)}
    assert smiles(tmp_path, with_ids((0, range(80), 0.2), first[1], (2, range(40, 80), 0.6))) == both
    swapped = [*first, (2, range(40, 80), 0.6), (3, range(40, 80), 0.2)]
    assert smiles(tmp_path, with_ids(*swapped, placed=True)) == both
    assert len(smiles(tmp_path, with_ids(*swapped))) == 4


def boxed(left, frames, smile, face=1):
    return [row("py-feat", f, 0.1, smile, face) | {"FaceRectX": left * face} for f in frames]


def test_boxes_tell_people_from_strays_and_placeholders(tmp_path):
    rows = boxed(5, range(3), 0.9) + boxed(200, range(60), 0.2) + boxed(0, range(20, 50), 0, face=0)
    assert (trace(one(tmp_path, rows, face=0), "AU12") == 0.2).all()
    rows += boxed(400, [*range(20), *range(40, 55)], 0.6)
    assert smiles(tmp_path, rows) == {"t.face0": ({0.2}, 60, 60), "t.face1": ({0.6}, 35, 60)}


def test_openface_3s_ranks_are_not_people_and_its_copies_are_not_measures(tmp_path):
    def ranked(f, rank, left, smile):
        return row("OpenFace 3", f, 0.1, smile) | {"face_id": rank, "face_detection": [left, 0, left + 70, 70, 0.9]}

    seats = [(0, 0.2), (300, 0.6)]
    rows = [ranked(f, rank, *seats[(rank + f) % 2]) for f in range(20) for rank in (0, 1)]
    assert smiles(tmp_path, rows) == {"t.face0": ({0.2}, 20, 20), "t.face1": ({0.6}, 20, 20)}
    copies = [ranked(f, rank, 300 * rank, f / 40) for f in range(20) for rank in (0, 1)]
    assert trace(one(tmp_path, copies), "AU12").tolist() == [f / 40 for f in range(20)]


def test_faces_share_times_where_there_are_no_frame_numbers(tmp_path):
    rows = [{"time": f / 10, "face_id": i, "AU12": i} for f in range(30) for i in (0, 1) if i == 0 or f >= 10]
    assert smiles(tmp_path, rows) == {"t.face0": ({0}, 30, 30), "t.face1": ({1}, 20, 30)}


def test_landmarks_follow_a_person_through_new_ids(tmp_path):
    shape = {f"{axis}_{i}": 10 + (i * step) % 23 for axis, step in (("x", 3), ("y", 5)) for i in range(68)}
    pd.DataFrame([r | shape for r in with_ids((0, range(20), 0.1), (1, range(25, 50), 0.1))]).to_csv(tmp_path / "t.csv")
    found = read_landmarks(tmp_path / "t.csv")
    assert found.frame.tolist() == [*range(20), *range(25, 50)] and np.isfinite(found.points).all() and found.stored


def test_real_live_link_takes(data_folder):
    path = data_folder / "live_link_face" / "take3.csv.gz"
    raw, found = pd.read_csv(path), read_tables(path)[0].recording
    np.testing.assert_allclose(trace(found, "AU6_right")[found.face], raw.CheekSquintRight)
    assert (~found.face).sum() == 3 and np.diff(found.time) == pytest.approx(1 / 30, abs=1e-3)


def test_names_split_into_words_and_an_empty_trace(tmp_path):
    shapes = {"Mouth Smile Left": 0.4, "Mouth Smile Right": 0.2, "Brow Inner Up": None}
    found = one(tmp_path, [{"time": frame / RATE} | shapes for frame in range(3)])
    assert found.columns == ("AU12", "AU12_left", "AU12_right") and found.face.all()


def test_head_and_gaze_angles_follow_the_traces_and_make_no_gap(tmp_path):
    pose = [{"pose_Tx": 9, "pose_Ry": yaw, "gaze_angle_x": gaze} for yaw, gaze in ((-0.2, 1), (0.1, None), (0.3, 2))]
    found = one(tmp_path, [row("OpenFace", frame, 0.5, 0.5) | angles for frame, angles in enumerate(pose)])
    assert found.columns == ("AU1", "AU12", "yaw", "gaze_x") and found.face.all()
    assert found.features[:, 2:].tolist() == [[-0.2, 1], [0.1, 1.5], [0.3, 2]]
