"""The table reader, and the output of other AU tools."""

import numpy as np
import pandas as pd
import pytest
from helpers import write
from hypothesis import given
from hypothesis import strategies as st

from jaxau import InputError
from jaxau.io import read_landmarks, read_tables, sheet, tables
from jaxau.io.files import write_csv

CLEAN = "frame,time,AU1,gap\n0,0.0,0.25,-1.5\n1,0.04,,2\n2,0.08,1.125,3\n"


def only(path, **options):
    (table,) = read_tables(path, **options)
    return table.recording


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").replace(".", ","),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "My study, day 2\n\n" + CLEAN.replace("\n", "\n,,,\n \n"),
        CLEAN.replace("frame,time,AU1,gap", " Frame , Time (s) ,au 01,GAP").replace(",,", ",NA,"),
        CLEAN.replace("\n", ",\n"),
        "frame,time,AU1,gap,note\n3,0.08,1.125,3,ok\n1,00:00.0,0.25,-1.5,\n2,0.04,,2,a b\n",
        "frame,time_ms,AU1,gap\n0,0,0.25,-1.5\n1,40,,2\n2,80,1.125,3\n",
        CLEAN.replace("time", "time_ms"),
        ",frame,time,AU1,gap\n0,0,0.0,0.25,-1.5\n1,1,0.04,,2\n2,2,0.08,1.125,3\n",
        None,
    ],
)
def test_everyday_variants_read_as_the_clean_file(text, tmp_path):
    path = tmp_path / "t.xlsx"
    if text is None:
        pd.read_csv(write(tmp_path / "t.csv", CLEAN)).to_excel(path, index=False, startrow=2)
    found = only(path if text is None else write(tmp_path / "t.csv", text))
    assert (
        found.columns == ("AU1", "gap")
        and found.frame.tolist() == [0, 1, 2]
        and found.face.tolist() == [True, False, True]
    )
    assert found.time.tolist() == [0, 0.04, 0.08] and found.features[found.face].tolist() == [[0.25, -1.5], [1.125, 3]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("1.125", "1.1z5"), "line 4, column AU1: '1.1z5' is not a number"),
        (CLEAN.replace("1.125", '"1,125"'), "decimal or thousands"),
        (CLEAN.replace("1.125", "1,125"), "line 4: more cells than the header"),
        (CLEAN.replace("\n2,", "\n1,"), "comes twice"),
        (CLEAN.replace("0.08", "0.01"), "not later than the row before"),
        (CLEAN.replace("0.04", "40").replace("0.08", "80"), "cannot be seconds"),
        (CLEAN.replace("gap", "AU01"), "two columns for AU1"),
        ("frame,time,AU1\n", "no rows"),
        ("\n\n", "empty"),
    ],
)
def test_ambiguous_files_name_the_cause(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read_tables(write(tmp_path / "t.csv", text))


def test_a_table_past_the_limit_is_refused(tmp_path, monkeypatch):
    write(tmp_path / "t.csv", CLEAN)
    monkeypatch.setattr(sheet, "MOST_TABLE_BYTES", 10)
    with pytest.raises(InputError, match="over the limit"):
        read_tables(tmp_path / "t.csv")


@given(
    st.lists(st.tuples(st.floats(-0.99, 0.99), st.floats(-1e6, 1e6)), min_size=1, max_size=8),
    st.sampled_from([",.", ";,", ";.", "\t."]),
)
def test_any_numbers_come_back(tmp_path_factory, rows, style):
    path = tmp_path_factory.mktemp("t") / "t.csv"
    pd.DataFrame(rows, columns=["a", "b"]).to_csv(path, sep=style[0], decimal=style[1], index=False)
    np.testing.assert_allclose(only(path).features, rows, atol=1e-12)


@given(
    st.lists(st.sampled_from([*'012,,;\t\n\n".-a ', "frame", "time", "AU1", "face_id", "input", "inf"]), max_size=30)
)
def test_any_text_is_read_or_refused(tmp_path_factory, pieces):
    try:
        found = read_tables(write(tmp_path_factory.mktemp("t") / "t.csv", "".join(pieces)), face=0)
    except InputError as error:
        assert "t" in str(error)
    else:
        assert all(np.isfinite(table.recording.features).all() for table in found)


def test_formulas_stay_text_and_come_back(tmp_path):
    names = ["=1+1", "@x", "-5", "007", "<b>"]
    write_csv(tmp_path / "t.csv", pd.DataFrame({"subject": names, "value": -1.5}))
    assert (tmp_path / "t.csv").read_text().splitlines()[1] == "'=1+1,-1.5"
    assert sheet.read_sheet(tmp_path / "t.csv", text=True).text("subject").tolist() == names


def openface(rows):
    lines = [
        f"{frame}, {face}, {(frame - 1) / 30:.3f}, {0.98 * ok}, {ok}, 3.5, {value}, 1"
        for frame, face, ok, value in rows
    ]
    return "\n".join(["frame, face_id, timestamp, confidence, success, pose_Tx, AU04_r, AU04_c", *lines])


def test_openface_failures_are_gaps_and_their_neighbours_carry_no_evidence(tmp_path):
    found = only(write(tmp_path / "t.csv", openface((f, 0, int(f != 5), 2 * (f != 5)) for f in range(1, 10))))
    assert found.columns == ("AU4",) and found.frame[0] == 0
    assert np.flatnonzero(~found.face).tolist() == [4] and np.flatnonzero(~found.evidence).tolist() == [2, 3, 4, 5, 6]


def test_several_faces_and_inputs_are_kept_apart(tmp_path):
    path = write(tmp_path / "t.csv", openface((f, face, 1, face) for f in (1, 2) for face in (0, 1)))
    with pytest.warns(UserWarning, match="several faces"):
        assert [t.recording.name for t in read_tables(path)] == ["t.face0", "t.face1"]
    assert only(path, face=1).features.tolist() == [[1], [1]]
    rows = [
        "300,5,50,.9,.7,a.mp4,0",
        "10,5,50,.9,.1,a.mp4,0",
        "12,5,50,.9,.2,a.mp4,2",
        "303,5,50,.9,.8,a.mp4,2",
        "9,5,50,.9,.5,d/b.mp4,0",
    ]
    write(path, "\n".join(["FaceRectX,FaceRectY,FaceRectWidth,FaceScore,AU12,input,frame", *rows]))
    with pytest.warns(UserWarning, match="several faces"):
        found = {t.recording.name: t.recording for t in read_tables(path, fps=10)}
    assert {name: r.features[:, 0].tolist() for name, r in found.items()} == {
        "a.face0": [0.1, 0.2],
        "a.face1": [0.7, 0.8],
        "b": [0.5],
    }
    assert found["a.face0"].time.tolist() == [0, 0.2]


@pytest.mark.parametrize("unit", [1, 1000])
def test_libreface_gets_back_its_dropped_frames(unit, tmp_path):
    rows = "".join(f"{f},{f * 0.04 * unit},1,{f / 2}\n" for f in (1, 2, 5))
    found = only(write(tmp_path / "t.csv", "frame_idx,frame_time_in_ms,au_4,au_4_intensity\n" + rows))
    np.testing.assert_allclose(found.time, np.arange(6) * 0.04, atol=1e-9)
    assert found.face.tolist() == [False, True, True, False, False, True] and found.features[5] == 2.5


def test_facereader_and_blendshapes(tmp_path):
    header = "Video Time\tHappy\tAction Unit 12 - Lip Corner Puller\tAction Unit 12 - Left - Lip Corner Puller"
    rows = "00:00.0\t.1\tNotActive\tE\n00:00.0\tFIT_FAILED\tFIT_FAILED\tFIT_FAILED\n00:00.1\t.1\tC\tE"
    found = only(write(tmp_path / "t.txt", f"Video analysis detailed log\n\nFrame rate:\t25.0\n\n{header}\n{rows}"))
    assert found.time.tolist() == [0, 0.04, 0.08] and found.features[found.face].tolist() == [[0], [3]]
    found = only(write(tmp_path / "t.csv", "frame,_neutral,eyeBlinkLeft,eyeBlinkRight,eyeWideLeft\n0,0,0.25,0.75,0\n"))
    assert found.columns == ("AU45", "AU45_left", "AU45_right") and found.features.tolist() == [[0.5, 0.25, 0.75]]


def test_label_columns_are_never_features_of_their_own_file(tmp_path):
    path = write(tmp_path / "t.csv", "frame,x,AU1_phase,AU1_intensity\n0,1,apex,3\n")
    assert only(path, holds_labels=True).columns == ("x",) and tables.stem(tmp_path / "a.b.csv.gz") == "a.b"


def test_real_tool_files(data_folder):
    folder = data_folder / "tool_files"
    for pattern, tool, aus in (
        ("openface*/*.csv", "OpenFace", 17),
        ("pyfeat/classic*", "py-feat", 20),
        ("facereader/au_log*", "FaceReader", 20),
    ):
        for path in folder.glob(pattern):
            (table,) = read_tables(path, fps=30 if tool != "FaceReader" else None)
            assert (table.tool, sum(c.startswith("AU") for c in table.recording.columns)) == (tool, aus)
            assert table.recording.face.all()
            assert table.recording.time[9] == pytest.approx(0.3, abs=0.01)
    path = next(folder.glob("openface2/*.csv"))
    raw = pd.read_csv(path, skipinitialspace=True)
    np.testing.assert_allclose(read_landmarks(path).points[:, 2], raw[["x_62", "y_62"]])
    with pytest.raises(InputError, match="no AU columns"):
        read_tables(folder / "facereader" / "testdata_detailed_excerpt.txt")
    assert len(read_tables(data_folder / "lse_gfe_openface" / "frames.csv.gz")) == 467
