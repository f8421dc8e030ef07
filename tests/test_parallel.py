"""Jobs side by side on one CPU."""

import re
import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import threadpoolctl
from helpers import KEY, traces

import jaxau
from jaxau import hpls, kcorf, parallel
from jaxau.study.train import parallelisable


@pytest.fixture
def three_cores(monkeypatch):
    monkeypatch.setattr(parallel.joblib, "cpu_count", lambda: 3)
    monkeypatch.setattr(parallel, "on_accelerator", lambda: False)
    monkeypatch.setattr(jax, "local_device_count", lambda: 1)


def test_jobs_overlap_but_keep_their_order_and_precision(three_cores, x64):
    together = threading.Barrier(3, timeout=60)

    def job(number):
        together.wait()
        return number, jnp.ones(1).dtype

    assert list(parallel.map_jobs(job, range(9), 1)) == [(number, np.float64) for number in range(9)]


def test_blas_has_one_thread_inside_jobs_and_its_own_number_after(three_cores):
    def counts(_=None):
        return {pool["num_threads"] for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"}

    with threadpoolctl.threadpool_limits(2):
        assert list(parallel.map_jobs(counts, range(7), 1)) == [{1}] * 7
        assert counts() == {2}
        jaxau.cross_validate(KEY, hpls.Config(), traces(5))
        assert counts() == {2}


def test_large_jobs_run_one_at_a_time(three_cores):
    assert set(parallel.map_jobs(lambda _: threading.get_ident(), range(4), 0.6 * parallel.ROOM)) == {
        threading.get_ident()
    }


def test_a_failure_or_a_reader_that_stops_leaves_the_rest_undone(three_cores):
    done = []
    with pytest.raises(ZeroDivisionError):
        list(parallel.map_jobs(lambda number: done.append(1 / number), range(100), 1))
    stopped = parallel.map_jobs(done.append, range(100), 1)
    next(stopped)
    assert len(done) <= 8
    stopped.close()


@pytest.mark.parametrize("config", [kcorf.Config(), hpls.Config(regressor=hpls.pcr_node)], ids=["kcorf", "hpls"])
def test_threads_change_no_result(config, three_cores, monkeypatch):
    together = jaxau.cross_validate(KEY, config, traces(5))
    monkeypatch.setattr(parallel, "ROOM", 0)
    for ours, alone in zip(together.outcomes, jaxau.cross_validate(KEY, config, traces(5)).outcomes, strict=True):
        np.testing.assert_array_equal(ours.prediction.score, alone.prediction.score)


def test_a_users_own_code_stays_in_the_callers_thread():
    class Own(jaxau.pls.Config):
        pass

    assert parallelisable(hpls.Config()) and not any(map(parallelisable, (Own(), hpls.Config(regressor=lambda *a: a))))


def test_the_pcr_node_batches_no_decomposition():
    x = np.zeros((256, 100), np.float32)
    traced = jax.jit(hpls.pcr_node, static_argnums=3).trace(x, x[:, 0], np.zeros(256, np.int32), 5)
    text = traced.lower(lowering_platforms=("cpu",)).as_text()
    assert set(re.findall(r'lapack_.*num_batch_dims = "(\d)"', text)) == {"0"}
