"""Predicting in other processes."""

import pandas as pd
import pytest
from studies import au_table

from jaxau.io import Source
from jaxau.report import write_predictions


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return [Source(au_table(tmp_path / f"{n}.csv", (1, 1.4, 2, 2.6 + n / 10)).relative_to(tmp_path)) for n in range(6)]


def as_alone(study, out):
    assert write_predictions(study, [], "alone", jobs=1) == []
    pd.testing.assert_frame_equal(pd.read_csv(f"{out}/events.csv"), pd.read_csv("alone/events.csv"))


def test_two_processes_give_what_one_does(study, tmp_path):
    (tmp_path / "bad.csv").write_text("frame,time\n")
    (error,) = write_predictions([*study, Source("bad.csv")], [], "out", jobs=2)
    assert "bad.csv has a header but no rows" in str(error)
    as_alone(study, "out")


def test_a_cluster_finishes_although_a_worker_is_killed(study):
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}) as cluster:
        alive = [nanny.process.process for nanny in cluster.workers.values()]

        def kill_one(analysis):
            if len(alive) == 2:
                cluster.sync(alive.pop().kill)

        assert write_predictions(study, [], "out", done=kill_one, jobs=cluster.scheduler_address) == []
    assert len(alive) == 1
    as_alone(study, "out")
