"""The commands as users run them, and that nothing is lost."""

import errno
import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import portrait, trace, traces, write, write_tables
from PIL import Image
from studies import au_table

import jaxau
from jaxau.io.store import read_store, write_store

FIXTURES = Path(__file__).parent / "models"


def test_train_predict_correct_and_train_again(cli, tmp_path):
    manifest, out = write_tables(tmp_path, traces(4)), tmp_path / "out"
    write_tables(new := tmp_path / "new", new.mkdir() or [trace(9)])
    for task in ("phase", "intensity"):
        assert cli("train", manifest, "--task", task, "--au", "au 12", "--out", tmp_path / task) is None
    assert (
        cli(
            "predict",
            new / "r9.csv",
            "--model",
            tmp_path / "phase",
            "--model",
            tmp_path / "intensity",
            "--neutral",
            "0-0.15",
            "--out",
            out,
        )
        is None
    )
    frames, events, truth = (
        pd.read_csv(out / "r9.frames.csv"),
        pd.read_csv(out / "events.csv"),
        pd.read_csv(new / "r9.labels.csv"),
    )
    assert list(frames)[:5] == ["frame", "time", "AU12_phase", "AU12_intensity", "AU12_p_neutral"]
    assert (frames.AU12_phase == truth.AU12_phase).mean() > 0.93 and (
        (frames.AU12_phase == "neutral") == (frames.AU12_intensity == 0)
    ).all()
    assert [m["method"] for m in json.loads((out / "run.json").read_text())["models"]] == ["lap-kcorf", "hpls"]
    assert all(author in (out / "methods.txt").read_text() for author in ("Rudovic, O.", "Gehrig, T."))
    spans = jaxau.events.event_spans(trace(9).labels["AU12_phase"])
    np.testing.assert_allclose(events.peak, [truth.AU12_intensity[a:b].max() for a, b in spans], atol=0.5)
    assert set(events.grade) <= set("CDE") and pd.read_csv(out / "summary.csv").events[0] == len(spans)
    for labels in ("r9.frames.csv", "r9.eaf", "events.csv"):
        (again,) = jaxau.features.extract([jaxau.io.Source(new / "r9.csv", labels=out / labels)])
        assert [jaxau.PHASES[int(v)] for v in again.labels["AU12_phase"]] == frames.AU12_phase.tolist()


def test_evaluate_writes_its_tables(cli, tmp_path, capsys):
    manifest = write_tables(tmp_path, traces(5))
    assert (
        cli(
            "evaluate",
            manifest,
            "--task",
            "phase",
            "--method",
            "lap-kcorf",
            "--method",
            "svm-hmm",
            "--out",
            tmp_path / "out",
        )
        is None
    )
    rows, scores = (pd.read_csv(tmp_path / "out" / f"{name}.csv") for name in ("predictions", "scores"))
    assert (
        list(rows) == ["method", "recording", "frame", "subject", "fold", "au", "true", "predicted"]
        and len(rows) == 2400
    )
    assert (rows.groupby("subject").fold.nunique() == 1).all() and (scores.f1 > 0.85).all()
    assert "svm-hmm" in capsys.readouterr().out and (tmp_path / "out" / "differences.csv").exists()
    assert "9 folds do not suit the 5 subjects" in cli(
        "evaluate", manifest, "--task", "phase", "--folds", 9, "--out", tmp_path / "x"
    )
    folds = write(tmp_path / "folds.csv", "subject,fold\n" + "".join(f"r{i},{i // 3}\n" for i in range(5)))
    assert cli("evaluate", manifest, "--task", "intensity", "--folds", folds, "--out", tmp_path / "i") is None
    assert pd.read_csv(tmp_path / "i" / "predictions.csv").groupby("subject").fold.max().tolist() == [0, 0, 0, 1, 1]


def test_one_bad_recording_does_not_stop_the_others(cli, tmp_path):
    bad, good = write(tmp_path / "bad.mp4", "not a video"), au_table(tmp_path / "good.csv")
    message = cli("predict", bad, tmp_path / "absent.csv", good, "--out", tmp_path / "out")
    assert "bad.mp4 cannot be read" in message and "absent.csv: no such file" in message
    assert pd.read_csv(tmp_path / "out" / "events.csv").recording.tolist() == ["good"]


def test_same_names_keep_separate_outputs_within_a_run_and_across_runs(cli, tmp_path):
    paths, out = [au_table(tmp_path / folder / "=x$^$.csv") for folder in "abc"], tmp_path / "out"
    assert cli("predict", *paths[:2], "--out", out) is None
    for path in (paths[2], paths[0], paths[2]):
        assert cli("predict", path, "--out", out) is None
    assert sorted(pd.read_csv(out / "events.csv").recording) == ["'=x$^$", "a_=x$^$", "b_=x$^$"]
    assert len(list(out.glob("*.frames.csv"))) == 3


@pytest.mark.parametrize("name", ["x.eaf", "x.frames.csv", "events.csv"])
def test_a_persons_corrections_are_never_overwritten(cli, tmp_path, name):
    path = au_table(tmp_path / "x.csv")
    assert cli("predict", path, "--out", tmp_path) is None
    corrected = (tmp_path / name).read_text() + "\n"
    write(tmp_path / name, corrected)
    au_table(path, (0.5, 1, 2, 3))
    assert f"{name} has changed since jaxau wrote it" in cli("predict", path, "--out", tmp_path)
    assert (tmp_path / name).read_text() == corrected


def test_inputs_are_never_overwritten(cli, tmp_path):
    assert "is an input" in cli("predict", au_table(tmp_path / "events.csv"), "--out", tmp_path)
    manifest = write_tables(tmp_path, traces(2))
    assert "not a jaxau model" in cli("train", manifest, "--task", "phase", "--out", manifest)


def test_a_full_disk_leaves_the_old_model_whole(table_model, tmp_path, monkeypatch):
    jaxau.save(tmp_path / "model", table_model)

    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        jaxau.save(tmp_path / "model", [table_model] * 2)
    assert [file.name for file in tmp_path.iterdir()] == ["model"] and len(jaxau.load(tmp_path / "model")) == 1


def test_damaged_newer_and_unsuitable_models_get_a_message(cli, table_model, tmp_path):
    path, table = tmp_path / "model", au_table(tmp_path / "x.csv")
    jaxau.save(path, table_model)
    whole, (header, arrays) = path.read_bytes(), read_store(path)

    def message(recording=table):
        return cli("predict", recording, "--model", path, "--out", tmp_path / "out")

    assert "lacks the column 'gap'" in message()
    assert "trained on tables" in message(write(tmp_path / "x.mp4", ""))
    for damaged in (whole[:-30], whole[:5000] + b"abcd" + whole[5004:], b""):
        path.write_bytes(damaged)
        assert "damaged" in message()
    write_store(path, header | {"jaxau": 99}, arrays)
    assert "newer jaxau" in message()


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*.jaxau")), ids=lambda path: path.stem)
def test_released_model_files_open_and_predict_as_they_did(path):
    (model,) = jaxau.load(path)
    with np.load(path.with_suffix(".npz")) as kept:
        found = model.predict([jaxau.Recording.of(kept["features"], fps=25)])[0]
        np.testing.assert_allclose(found.score, kept["score"], atol=5e-3)
        np.testing.assert_allclose(found.values, kept["values"], atol=5e-3)


def test_no_rate_is_guessed_for_the_built_in_segmenter(cli, tmp_path):
    path = write(tmp_path / "x.csv", pd.read_csv(au_table(tmp_path / "x.csv")).drop(columns="time").to_csv(index=False))
    assert "Give --fps" in cli("predict", path, "--out", tmp_path / "out")
    assert cli("predict", path, "--fps", 15, "--out", tmp_path / "out") is None
    assert pd.read_csv(tmp_path / "out" / "events.csv").apex_start[0] == pytest.approx(2.8, abs=0.15)


def test_review_video(cli, tmp_path, capsys):
    jaxau.io.write_video(tmp_path / "a.mp4", ((i / 25, portrait(256) * (i != 3)) for i in range(10)))
    assert cli("predict", tmp_path / "a.mp4", "--review", "--out", tmp_path / "out") is None
    assert "a face in 90.0%" in capsys.readouterr().out
    assert len(list(jaxau.io.read_pictures(tmp_path / "out" / "a.review.mp4"))) == 10


def test_a_subjects_tables_share_a_neutral_whatever_their_names_but_two_faces_do_not(tmp_path):
    def levels(*paths):
        found = jaxau.analyse([jaxau.io.Source(path, "ann") for path in paths])
        return [round(np.median(analysis.predictions["AU12", "phase"].level)) for analysis in found]

    rest = pd.DataFrame({"frame": range(90), "time": np.arange(90) / 30, "AU12": 0.0})
    held = rest.assign(AU12=3.0)
    paths = [write(tmp_path / name, t.to_csv(index=False)) for name, t in (("a.csv", rest), ("b.face2.csv", held))]
    assert levels(*paths) == [0, 3]
    both = pd.concat([rest.assign(face_id=0), held.assign(face_id=1)])
    with pytest.warns(UserWarning, match="several faces"):
        assert levels(write(tmp_path / "both.csv", both.to_csv(index=False))) == [0, 0]


def test_photos_make_one_table(cli, tmp_path):
    for name, image in {"album/a.png": portrait(256), "album/b.png": portrait(256) * 0, "a.png": portrait(256)}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.fromarray(image).save(tmp_path / name)
    assert cli("predict", tmp_path / "album", "--out", tmp_path / "out") is None
    photos = pd.read_csv(tmp_path / "out" / "photos.csv")
    assert photos.photo.tolist() == ["a.png", "b.png"] and photos.AU12_intensity.notna().tolist() == [True, False]
    assert cli("predict", write(tmp_path / "m.csv", "recording,age\na.png,30\n"), "--out", tmp_path / "out") is None
    photos = pd.read_csv(tmp_path / "out" / "photos.csv", dtype=str, keep_default_na=False)
    assert photos[["source", "age"]].to_numpy().tolist() == [["../a.png", "30"], ["../album", ""], ["../album", ""]]
    assert sorted(file.name for file in (tmp_path / "out").glob("[!.]*")) == ["photos.csv", "run.json"]
