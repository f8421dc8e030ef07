"""From a folder of recordings to the study's table."""

import json
import shutil
import types
import warnings

import numpy as np
import pandas as pd
import pytest
from helpers import portrait, write
from hypothesis import given
from hypothesis import strategies as st
from reference_outputs import drawing
from studies import add_annotation, au_table, delete_annotations, planted, save
from test_face_tracking import scene, video

from jaxau import InputError
from jaxau.io import Source, read_manifest
from jaxau.report import summarise, write_predictions
from jaxau.results import pairs, run


def table(path, *index):
    found = pd.read_csv(path)
    return found.set_index(list(index)) if index else found


def test_predict_correct_and_summarise_two_conditions(cli, tmp_path):
    for who in ("p1", "p2"):
        save(tmp_path / "raw" / f"{who}_joke.csv", planted(AU12=[(1, 3), (7, 9)], AU6=[(1, 3)], AU4=[]))
        save(tmp_path / "raw" / f"{who}_news.csv", planted(AU12=[(4, 5)] * (who == "p1"), AU6=[], AU4=[]))
    rows = [f"raw/{who}_{kind}.csv,{who},{kind},-1\n" for who in ("p1", "p2") for kind in ("joke", "news")]
    manifest, out = write(tmp_path / "m.csv", "recording,subject,condition,dose\n" + "".join(rows)), tmp_path / "out"
    assert cli("predict", tmp_path / "raw", "--out", out) is None
    assert cli("predict", manifest, "--out", out) is None
    for name in ("events.csv", "summary.csv", "p1_joke.frames.csv", "manifest.csv"):
        assert table(out / name)[["subject", "condition", "dose"]].iloc[0].tolist() == ["p1", "joke", -1]
    assert len(table(out / "manifest.csv")) == 4

    def study():
        options = ("--by", "Condition", "--pattern", "duchenne=AU6+AU12", "--out", tmp_path / "study")
        assert cli("summarise", out / "manifest.csv", *options) is None
        return table(tmp_path / "study" / "study.csv", "condition", "au")

    before = study()
    assert before.events.loc["joke"].to_dict() == {"duchenne": 2, "AU4": 0, "AU6": 2, "AU12": 4}
    assert before.events.loc["news"].to_dict() == {"duchenne": 0, "AU4": 0, "AU6": 0, "AU12": 1}
    assert before.duration[:, "AU12"].tolist() == pytest.approx([2, 1], abs=0.15)
    assert before.seconds.tolist() == pytest.approx([24] * 8) and before.per_minute["joke", "AU12"] == 10
    assert before.peak["joke", "AU12"] == pytest.approx(table(out / "events.csv").peak.median(), abs=0.01)
    assert all((tmp_path / "study" / name).exists() for name in ("study.png", "study_time_course.png"))

    delete_annotations(out / "p2_joke.eaf", lambda tier: tier.get("TIER_ID") == "AU12", after=6)
    shutil.rmtree(tmp_path / "raw")  # the results are enough
    after = study()
    assert (before.events - after.events).loc[lambda change: change != 0].to_dict() == {("joke", "AU12"): 1}
    assert after.share_active["joke", "AU12"] == pytest.approx(6 / 24, abs=0.02)


def test_two_people_who_cross_keep_their_events(cli, tmp_path):
    across = np.linspace(0, 600, 300)
    people = [
        planted(AU12=spans).assign(FaceRectX=x, FaceRectY=y, FaceRectWidth=100)
        for spans, x, y in (([(1, 3), (8, 10)], across, 50), ([(8.6, 11)], across[::-1], 90))
    ]
    path, out = save(tmp_path / "dyad.csv", pd.concat(people).sort_values(["frame", "FaceRectX"])), tmp_path / "out"
    assert cli("predict", path, "--face", "all", "--out", out) is None
    assert [file.name for file in out.glob("*.eaf")] == ["dyad.eaf"]
    found = summarise(out / "manifest.csv")
    assert found.study.set_index("subject").events.to_dict() == {"dyad.face0": 2, "dyad.face1": 1}
    assert found.study.duration.tolist() == pytest.approx([2, 2.4], abs=0.15)
    for both in (found.pairs, table(out / "pairs.csv")):
        assert both.share_joined.tolist() == [0.5, 1] and both.lag.tolist() == pytest.approx([0.6, -0.6], abs=0.05)
    assert "would count twice" in cli("predict", out / "manifest.csv", "--out", out)
    delete_annotations(out / "dyad.eaf", lambda t: t.get("PARTICIPANT") == "face0" and "AU12" in t.get("TIER_ID"), 6)
    assert summarise(out / "manifest.csv").study.events.tolist() == [1, 1]


def test_trials_of_one_recording_are_timed_from_their_own_starts(cli, tmp_path):
    save(tmp_path / "long.csv", planted(20, AU12=[(2, 4), (12, 14), (19, 22)]))
    rows = "recording,subject,start,end,trial\nlong.csv,a,1,9,1\nlong.csv,a,11,,2\n"
    assert cli("predict", write(tmp_path / "m.csv", rows), "--out", tmp_path / "out") is None
    assert table(tmp_path / "out" / "long.11-end.frames.csv").frame[0] == 275
    found = summarise(tmp_path / "out" / "manifest.csv", by="trial")
    assert found.study[["trial", "events", "cut_off"]].to_numpy().tolist() == [[1, 1, 0], [2, 2, 1]]
    assert found.study.seconds.tolist() == pytest.approx([8, 9])
    assert found.study.duration.tolist() == pytest.approx([2, 2], abs=0.15)  # the cut-off event is left out
    course = found.time_course.set_index(["time", "trial"]).share_active
    assert [course[time].tolist() for time in (0.5, 2.0, 4.0)] == [[0, 0], [1, 1], [0, 0]]


def test_a_table_of_many_clips_is_a_study_by_its_own_columns(cli, tmp_path):
    clips = [planted(4, AU12=[(1, 2)] * (n > 0)).assign(clip=f"c{n}", signer="ab"[n // 2]) for n in range(3)]
    assert cli("predict", save(tmp_path / "all.csv", pd.concat(clips)), "--out", tmp_path / "out") is None
    found = summarise(tmp_path / "out" / "manifest.csv", by="signer").study
    assert found[["signer", "events", "recordings"]].to_numpy().tolist() == [["a", 1, 2], ["b", 1, 1]]


def test_a_corrected_frames_file_counts_where_the_elan_file_was_left_alone(tmp_path):
    write_predictions([Source(save(tmp_path / "a.csv", planted(AU12=[(1, 3), (7, 9)])))], [], out := tmp_path / "out")
    frames = table(out / "a.frames.csv")
    save(out / "a.frames.csv", frames.assign(AU12_phase=frames.AU12_phase.mask(frames.time > 5, "neutral")))
    assert summarise(out / "manifest.csv").study.events.tolist() == [1]
    delete_annotations(out / "a.eaf", lambda tier: tier.get("TIER_ID") == "AU12", after=0)
    assert summarise(out / "manifest.csv").study.events.tolist() == [0]


def test_an_au_that_a_recording_lacks_is_not_a_zero(tmp_path):
    tables = {"a": planted(4, AU12=[], AU6=[(1, 2)]), "b": planted(4, AU12=[])}
    write_predictions([Source(save(tmp_path / f"{name}.csv", t)) for name, t in tables.items()], [], tmp_path / "out")
    found = summarise(tmp_path / "out" / "manifest.csv").study.set_index(["subject", "au"])
    assert found.per_minute["b", "AU12"] == 0 == found.seconds["b", "AU6"] and np.isnan(found.per_minute["b", "AU6"])


def test_a_coders_intervals_count_only_the_time_with_a_face(tmp_path):
    traces = planted(10, AU12=[])
    save(tmp_path / "a.csv", traces.assign(AU12=traces.AU12.mask(traces.time >= 8)))
    save(tmp_path / "b.csv", traces)
    write(tmp_path / "a.labels.csv", "behaviour,start,end\nlaugh,1,3\nnod,2,5\n")
    write(tmp_path / "b.labels.csv", "behaviour,start,end\n")
    rows = "recording,subject,labels,group\na.csv,007,a.labels.csv,=Ñ\nb.csv,8,b.labels.csv,=ñ \n"
    found = summarise(write(tmp_path / "m.csv", rows), "group", {"both": "laugh+nod"})
    assert found.study[["au", "events"]].to_numpy().tolist() == [["both", 1], ["laugh", 1], ["nod", 1]]
    np.testing.assert_allclose(found.study[["seconds", "duration"]], [[18, 1], [18, 2], [18, 3]])
    assert found.study[["peak", "onset_seconds"]].isna().all(axis=None)
    assert found.subjects.groupby("subject").events.sum().to_dict() == {"007": 3, "8": 0}
    found.write(tmp_path / "out")
    assert (tmp_path / "out" / "study.csv").read_text("utf-8-sig").splitlines()[1].startswith("'=Ñ,both,1,18")
    for options, message in [
        ({"by": "age"}, "no column 'age'"),
        ({"patterns": "x=laugh+AU6"}, "needs AU6"),
        ({"patterns": "nod=laugh+nod"}, "a behaviour already"),
        ({"patterns": "x=laugh+"}, "Write it like"),
    ]:
        with pytest.raises(InputError, match=message):
            summarise(tmp_path / "m.csv", **options)


spans = st.sets(st.integers(0, 40), max_size=12).map(lambda s: np.reshape(sorted(s)[: len(s) // 2 * 2], (-1, 2)) * 1.0)


@given(spans, spans)
def test_lags_match_a_search_of_all_pairs(own, other):
    expected = [min((c - a for c, d in other if c < b and d > a), key=abs, default=np.nan) for a, b in own]
    np.testing.assert_array_equal(pairs.lags(own, other), expected)


def test_a_second_run_does_only_what_is_new_and_says_what_was_run(cli, tmp_path, capsys):
    for name in "ab":
        au_table(tmp_path / "raw" / f"{name}.csv")
    out = tmp_path / "raw" / "out"
    assert cli("predict", tmp_path / "raw", "--out", out) is None
    assert "[1/2] a:" in capsys.readouterr().out
    delete_annotations(out / "a.eaf", lambda tier: tier.get("TIER_ID") == "AU12", after=0)
    edited = write(out / "manifest.csv", (out / "manifest.csv").read_text().replace(",a,", ",Ann,")).read_text()
    au_table(tmp_path / "raw" / "c.csv")
    au_table(tmp_path / "raw" / "b.csv", (0.5, 1, 2, 3))
    with warnings.catch_warnings(action="default"):
        assert cli("predict", tmp_path / "raw", "--out", out) is None
    said, warned = capsys.readouterr()
    assert "manifest.csv is yours" in warned
    assert "1 of 3 recordings have up-to-date" in said and "] b:" in said and "] c:" in said
    assert (out / "manifest.csv").read_text() == edited
    assert summarise(out / "manifest.new-1.csv").study.events.tolist() == [0, 1, 1]
    info = json.loads((out / "run.json").read_text())
    assert info["command"].startswith("jaxau predict") and info["models"] == [{"method": "built-in"}]
    assert [r["run"] == info["started"] for r in info["recordings"]] == [False, True, True] and len(
        info["earlier_runs"]
    ) == 1
    assert "3 recordings (360 frames)" in (out / "methods.txt").read_text()
    assert [source.labels.name for source in read_manifest(out / "manifest.new-1.csv")] == ["a.eaf", "b.eaf", "c.eaf"]


def test_the_time_left_goes_by_the_pace_after_start_up(tmp_path, monkeypatch):
    clock, said = iter([0, 8, 12, 16, 20]), []
    monkeypatch.setattr(run, "time", types.SimpleNamespace(monotonic=lambda: next(clock)))
    write_predictions([Source(au_table(tmp_path / f"{n}.csv")) for n in "abcd"], [], tmp_path / "out", say=said.append)
    assert [line.split("]")[0] for line in said] == ["[1/4", "[2/4, 0:00:04 left", "[3/4, 0:00:03 left", "[4/4"]


def test_the_most_doubtful_clips_come_first_but_each_subject_has_a_turn(tmp_path):
    clear = planted(6, AU12=[(1, 3)])
    faint = clear.assign(AU12=clear.AU12 + np.random.default_rng(0).normal(0, 0.7, len(clear)))
    study = [
        ("a1", clear, "a"),
        ("a2", faint, "a"),
        ("a3", faint.assign(AU12=faint.AU12[::-1].array), "a"),
        ("b", clear, "b"),
    ]
    write_predictions([Source(save(tmp_path / f"{name}.csv", t), who) for name, t, who in study], [], tmp_path / "out")
    order = table(tmp_path / "out" / "code_next.csv").recording.tolist()
    assert order[0] in ("a2", "a3") and order[1::2] == ["b", "a1"]


def test_sides_come_from_the_levels_unless_a_coder_says_otherwise(tmp_path):
    smiles = planted(9, left=[(1, 3), (5, 7)], right=[(5, 7)])
    shapes = smiles.assign(mouthSmileLeft=smiles.pop("left") / 4, mouthSmileRight=smiles.pop("right") / 4, _neutral=0.1)
    write_predictions([Source(save(tmp_path / "a.csv", shapes))], [], out := tmp_path / "out")
    found = summarise(out / "manifest.csv", patterns="lopsided=L12")
    assert found.study.events.tolist() == [1, 2] and found.study.asymmetry[1] == pytest.approx(0.5, abs=0.02)
    assert found.events.side[found.events.au == "AU12"].tolist() == ["left", "both"]
    write(
        out / "a.eaf",
        (out / "a.eaf").read_text().replace('CVE_REF="left"', 'CVE_REF="right"').replace("VALUE>left<", "VALUE>right<"),
    )
    corrected = summarise(out / "manifest.csv").events
    assert corrected.side.tolist() == ["right", "both"] and corrected.asymmetry.isna().tolist() == [True, False]


def test_two_people_who_cross_in_a_video_keep_their_corrections(cli, tmp_path):
    places = np.linspace(10, 430, 60).astype(int)
    scenes = (scene((a, portrait()), (b + 20, drawing(150))) for a, b in zip(places, places[::-1]))
    assert cli("predict", video(tmp_path / "two.mp4", scenes), "--face", "all", "--out", tmp_path / "out") is None
    for who, start, end in (("face0", 0.08, 0.4), ("face0", 2.0, 2.24), ("face1", 2.08, 2.32)):
        add_annotation(tmp_path / "out" / "two.eaf", who, "AU9", start, end)
    found = summarise(tmp_path / "out" / "manifest.csv")
    wrinkles, both = (own[own.au == "AU9"] for own in (found.study, found.pairs))
    assert wrinkles.events.tolist() == [2, 1] and wrinkles.duration.tolist() == pytest.approx([0.28, 0.24])
    assert both.joined.tolist() == [1, 1] and both.lag.tolist() == pytest.approx([0.08, -0.08])
    assert (tmp_path / "out" / "two.faces.png").exists()
