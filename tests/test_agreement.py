"""Scoring a finished model or a second coder, and the account of what was scored."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from helpers import KEY, trace, traces, write, write_tables
from sklearn.metrics import cohen_kappa_score, f1_score

import jaxau
from jaxau.evaluation import coverage
from jaxau.io.coding.study import read_coding

HEADER = "behaviour,start,end\n"


def coder(folder, name, **clips):
    """A manifest of ten-second tables, each with a sheet of intervals."""
    for clip, rows in clips.items():
        write(folder / f"{clip}.csv", "time,gap\n" + "".join(f"{i / 10},{i % 3}\n" for i in range(100)))
        write(folder / f"{clip}.{name}.csv", HEADER + rows)
    rows = "".join(f"{clip}.csv,person {clip},{clip}.{name}.csv\n" for clip in clips)
    return write(folder / f"{name}.csv", "recording,subject,labels\n" + rows)


def active(*spans):
    return np.any([(np.arange(100) >= 10 * a) & (np.arange(100) < 10 * b) for a, b in ((0, 0), *spans)], axis=0)


def test_two_coders(cli, tmp_path, capsys):
    first = coder(tmp_path, "ann", a="laugh,1,3\n", b="", c="laugh,2,4\nlaugh,8,9\n", d="laugh,1,2\n")
    second = coder(tmp_path, "bob", c="Giggle,2,5\ncoded,0,6\n", b="giggle,5,6\nnod,1,2\n", a="giggle,1.5,3\n")
    assert cli("agree", first, second, "--map", "giggle=laugh", "--out", tmp_path / "out") is None
    scores = pd.read_csv(tmp_path / "out/scores.csv").set_index("au")
    ann = np.concatenate([active((1, 3)), active(), active((2, 4))[:60]])
    bob = np.concatenate([active((1.5, 3)), active((5, 6)), active((2, 5))[:60]])
    assert scores.frames.laugh == 260 and scores.event_f1.laugh == 0.8 and scores.event_f1.nod == 0
    assert scores.f1_active.laugh == pytest.approx(f1_score(ann, bob), abs=1e-4)
    assert scores.kappa.laugh == pytest.approx(cohen_kappa_score(ann, bob), abs=1e-4)
    assert "d (first coder only)" in capsys.readouterr().out and (tmp_path / "out/intervals.csv").exists()


def test_coders_with_copies_are_paired_by_name_and_need_one_in_common(tmp_path):
    first = jaxau.io.read_manifest(coder(tmp_path / "x", "ann", a="nod,1,3\n", b="nod,4,5\n"))
    second = jaxau.io.read_manifest(coder(tmp_path / "y", "bob", b="nod,4,5\n", a="nod,1,3\n"))
    assert jaxau.agree(first, second).scores.kappa.tolist() == [1, 1]
    with pytest.raises(jaxau.InputError, match="no recording in common"):
        jaxau.agree(first[:1], second[:1])


def test_the_account_of_a_study(tmp_path):
    path = coder(tmp_path, "m", a="laugh,1,3\nlaugh,5,6\nnod,1,2\ncough,3,4\n", b="", c="laugh,2,4\ncoded,0,9\n")
    data = read_coding(jaxau.io.read_manifest(path), {"cough": None})
    assert coverage.table(data, "phase").to_numpy().tolist() == [["laugh", 3, 3, 3, 2, 2, 0], ["nod", 3, 3, 1, 1, 1, 0]]
    text = coverage.describe(data, "phase", *coverage.chosen(data, "phase", people=2))
    assert text.splitlines()[2:] == ["Left out: nod (events in one person only)", "Left out: cough (as asked)"]


@pytest.fixture
def new_people(tmp_path):
    return write_tables(tmp_path, jaxau.Dataset([trace(seed) for seed in (7, 8, 9)]))


def test_a_saved_model_is_scored_as_it_predicts_and_false_events_count(cli, new_people, table_model, tmp_path):
    jaxau.save(tmp_path / "lab.jaxau", table_model)
    write(tmp_path / "r9.labels.csv", HEADER)
    assert (
        cli("evaluate", new_people, "--task", "phase", "--model", tmp_path / "lab.jaxau", "--out", tmp_path / "o")
        is None
    )
    found = pd.read_csv(tmp_path / "o/predictions.csv")
    expected = np.concatenate([p.values for p in table_model.predict([trace(seed) for seed in (7, 8, 9)])])
    assert set(found.method) == {"lab"} and found.predicted.tolist() == [jaxau.PHASES[int(v)] for v in expected]
    assert set(found.true[found.recording == "r9"]) == {"neutral"}
    assert 0.6 < pd.read_csv(tmp_path / "o/scores.csv").event_f1[0] < 0.9


def test_a_model_is_not_scored_on_its_trainees(table_model, tmp_path):
    study = jaxau.io.read_manifest(write_tables(tmp_path, traces(2)))
    with pytest.raises(jaxau.InputError, match="trained on r0, r1"):
        jaxau.score_model(study, "phase", [table_model])
    coded = pd.read_csv(study[0].labels)  # the model is right on every frame, which no coder would be
    coded.assign(AU12_phase=coded.AU12_phase.shift(1, fill_value="neutral")).to_csv(study[0].labels, index=False)
    with pytest.warns(UserWarning, match="too old to list"):
        result = jaxau.score_model(study, "phase", [dataclasses.replace(table_model, trainees=None)])
    assert set(result.scores.method) == {"model (trainees unknown)"}


def test_a_model_is_not_scored_on_its_own_output(new_people, table_model, tmp_path):
    study = jaxau.io.read_manifest(new_people)
    for analysis in jaxau.analyse(study, [table_model]):
        analysis.frames[["frame", "AU12_phase"]].to_csv(analysis.source.labels, index=False)
    with pytest.raises(jaxau.InputError, match="own uncorrected output"):
        jaxau.score_model(study, "phase", [table_model])


def test_the_built_in_model(cli, tmp_path, capsys):
    manifest = write_tables(tmp_path, [r.replace(features=-r.features, columns=("AU12", "noise")) for r in traces(2)])
    assert cli("evaluate", manifest, "--task", "phase", "--model", "built-in", "--out", tmp_path / "o") is None
    scores = pd.read_csv(tmp_path / "o/scores.csv").iloc[0]
    assert (scores.method, scores.au, scores.frames) == ("built-in", "AU12", 480) and scores.event_f1 > 0.8
    assert "in_people" in capsys.readouterr().out


def test_a_model_beside_a_method_is_scored_on_the_same_frames(cli, new_people, tmp_path):
    jaxau.save(tmp_path / "lab.jaxau", jaxau.train(KEY, jaxau.method("intensity", "pls")[0], traces(3)))
    arguments = ("--task", "intensity", "--model", tmp_path / "lab.jaxau", "--method", "pls", "--out", tmp_path / "o")
    assert cli("evaluate", new_people, *arguments) is None
    scores = pd.read_csv(tmp_path / "o/scores.csv").query("au == 'AU12'").set_index("method")
    assert scores.frames.to_dict() == {"pls": 720, "lab": 720} and (scores.pcc > 0.8).all()
    assert (tmp_path / "o/differences.csv").exists()
