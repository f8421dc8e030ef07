"""Kills, second runs, moves and damage lose nothing and leave nothing stale."""

import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import traces, write, write_tables
from studies import au_table

import jaxau
from jaxau.io import Source, cache
from jaxau.io.files import csv_bytes
from jaxau.io.folder import OutputFolder
from jaxau.io.store import write_store
from jaxau.report import write_predictions, write_scores


def listed(out, table="summary.csv"):
    return sorted(pd.read_csv(out / table).recording)


def in_folder(out):
    return sorted(file.stem for file in out.glob("*.eaf"))


def test_the_cache_deletes_only_its_own_files(tmp_path, monkeypatch):
    monkeypatch.setenv("JAXAU_CACHE_DIR", str(tmp_path))
    mine = [write(tmp_path / name, "mine") for name in ("features/a.csv", f"features/{'0' * 64}", "compiled/x/y")]
    write_store(older := tmp_path / "features" / ("1" * 64), {}, {"x": np.zeros(3)})
    program = write(tmp_path / "compiled" / f"jit_f-{'2' * 64}-cache", "damaged")
    monkeypatch.setenv("JAXAU_CACHE_GB", "1e-9")
    cache.cached(mine[:1], b"", lambda: {"x": np.zeros(9)})
    assert not older.exists() and not cache.forget_damaged_program("Another warning") and program.exists()
    assert cache.forget_damaged_program("Error reading persistent compilation cache entry for 'jit_f': error")
    assert not program.exists()
    cache.clear()
    assert sorted(file for file in tmp_path.rglob("*") if file.is_file()) == sorted(mine)


def test_a_cache_entry_damaged_anywhere_is_rebuilt(tmp_path, monkeypatch):
    monkeypatch.setenv("JAXAU_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(os, "fsync", lambda _: None)
    arrays = {"x": np.arange(12.0), "y": np.ones(2)}
    cache.cached([], b"", lambda: arrays)
    (entry,) = cache.folder("features").iterdir()
    whole = entry.read_bytes()
    for at in range(len(whole)):
        entry.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :])
        found = cache.cached([], b"", lambda: arrays)
        assert {name: values.tolist() for name, values in found.items()} == {"x": list(range(12)), "y": [1, 1]}


def test_a_model_that_is_trained_over_is_kept(cli, table_model, tmp_path):
    jaxau.save(path := tmp_path / "m.jaxau", table_model)
    first, taken = path.read_bytes(), write(tmp_path / "m.earlier-1.jaxau", "another")
    assert (
        cli("train", write_tables(tmp_path, traces(2)), "--task", "intensity", "--method", "pls", "--out", path) is None
    )
    assert (tmp_path / "m.earlier-2.jaxau").read_bytes() == first != path.read_bytes()
    assert taken.read_text() == "another"


@pytest.mark.parametrize("renames", [1, 2, 3, 4])
def test_a_run_killed_between_files_is_finished_by_the_next(tmp_path, monkeypatch, renames):
    a, b = (Source(au_table(tmp_path / f"{name}.csv")) for name in "ab")
    out, left, replace = tmp_path / "out", iter(range(renames)), Path.replace

    def dying(path, target):
        if Path(target).suffix != ".partial" and next(left, None) is None:  # staging changes nothing yet
            raise KeyboardInterrupt
        return replace(path, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", dying)
        write_predictions([a], [], out)
    assert not (out / "summary.csv").exists()
    assert write_predictions([b], [], out) == []
    assert listed(out) == listed(out, "events.csv") == in_folder(out) == ["a", "b"]


def test_two_runs_at_once_share_the_tables_and_not_a_name(tmp_path):
    sources, out = [Source(au_table(tmp_path / name)) for name in ("a.csv", "one/x.csv", "two/x.csv")], tmp_path / "out"

    def meanwhile(analysis):
        if analysis.recording.name == "a":
            write_predictions(sources[2:], [], out)

    assert write_predictions(sources[:2], [], out, done=meanwhile) == []
    assert listed(out) == in_folder(out) == ["a", "one_x", "x"]


@pytest.mark.parametrize("how", [shutil.move, shutil.copytree])
@pytest.mark.parametrize("what", ["", "raw", "out"])
def test_a_study_that_is_moved_keeps_one_result_and_its_corrections(tmp_path, how, what):
    old, new = tmp_path / "old", tmp_path / "new"
    write_predictions([Source(au_table(old / "raw" / "x.csv"))], [], old / "out")
    corrected = write(old / "out" / "x.eaf", (old / "out" / "x.eaf").read_text() + "\n").read_text()
    new.mkdir() if what else None
    how(old / what, new / what)
    raw, out = ((new if what in ("", part) else old) / part for part in ("raw", "out"))
    assert write_predictions([Source(raw / "x.csv")], [], out) == []
    is_a_second_file = how is shutil.copytree and what == "raw"
    assert listed(out, "events.csv") == ["raw_x"] * is_a_second_file + ["x"]
    assert (out / "x.eaf").read_text() == corrected


def test_results_that_no_longer_hold_leave_the_folder_and_the_tables(tmp_path):
    one, out = pd.read_csv(path := au_table(tmp_path / "x.csv")).rename_axis("frame").reset_index(), tmp_path / "out"
    pd.concat([one.assign(face_id=0), one.assign(face_id=1)]).to_csv(path, index=False)
    with pytest.warns(UserWarning, match="several faces"):
        write_predictions([Source(path), Source(au_table(tmp_path / "y.csv"))], [], out)
    assert listed(out) == ["x.face0", "x.face1", "y"]
    (out / "y.frames.csv").unlink()
    write_predictions([Source(au_table(path))], [], out)
    assert listed(out) == ["x"] and not list(out.glob("x.face*"))


def test_two_peoples_results_never_overwrite_each_other(tmp_path):
    one = pd.read_csv(path := au_table(tmp_path / "x.csv")).rename_axis("frame").reset_index()
    pd.concat([one.assign(face_id=0), one.assign(face_id=1, AU12=0.0)]).to_csv(path, index=False)
    for face in (0, 1, 0, 1):
        write_predictions([Source(path, face=face)], [], tmp_path / "out")
    assert pd.read_csv(tmp_path / "out" / "summary.csv").set_index("recording").events.to_dict() == {
        "x": 1,
        "x.face1": 0,
    }


def test_rows_of_results_without_a_record_stay(tmp_path):
    write_predictions([Source(au_table(tmp_path / "a.csv"))], [], out := tmp_path / "out")
    shutil.rmtree(out / ".jaxau")
    write_predictions([Source(au_table(tmp_path / "b.csv"))], [], out)
    assert listed(out, "events.csv") == ["a", "b"]


def test_new_scores_take_the_place_of_all_earlier_ones_but_edited_files(tmp_path):
    table = pd.DataFrame({"f1": [0.5]})
    OutputFolder(tmp_path).commit({"events.csv": b"another command's"}, "other")
    write_scores(tmp_path, dict.fromkeys(["scores", "differences", "edited"], table), {})
    write(tmp_path / "edited.csv", "mine")
    write_scores(tmp_path, {"scores": table}, {})
    assert sorted(file.name for file in tmp_path.glob("*.csv")) == ["edited.csv", "events.csv", "scores.csv"]


def test_numbers_stay_numbers_and_text_stays_text(tmp_path):
    assert (
        csv_bytes(pd.DataFrame({"=a": ["-1.5", "+2e3", "-1+1", "=1", None]})) == b"'=a\n-1.5\n+2e3\n'-1+1\n'=1\n\"\"\n"
    )
    early = pd.read_csv(au_table(tmp_path / "x.csv")).eval("time = time - 2")
    for name in "xy":
        write_predictions([Source(write(tmp_path / f"{name}.csv", early.to_csv(index=False)))], [], tmp_path / "out")
    assert pd.read_csv(tmp_path / "out" / "events.csv").start.tolist() == pytest.approx([-1, -1], abs=0.1)


def test_a_name_that_differs_only_in_capitals_is_seen_whoever_wrote_it_and_when(tmp_path):
    write(tmp_path / "Mine.eaf", "mine")
    folder = OutputFolder(tmp_path)
    assert folder.has_other_case(["mine.eaf"]) and not folder.has_other_case(["later.eaf"])
    OutputFolder(tmp_path).commit({"Later.eaf": b""}, "other")
    with folder.locked():
        assert folder.has_other_case(["later.eaf"]) and not folder.has_other_case(["Later.eaf"])
