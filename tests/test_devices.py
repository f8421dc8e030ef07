"""Simulated devices and two processes on loopback give one device's results."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import vmapped_folds
from helpers import KEY, traces, write_tables

import jaxau

TESTS = Path(__file__).parent
FOUR_DEVICES = """
import sys, jax, numpy as np, jaxau
from helpers import KEY, traces
assert jax.device_count() == 4
result = jaxau.cross_validate(KEY, jaxau.kcorf.Config(), traces(5))  # five jobs: two waves
_, info = jaxau.kcorf.fit(KEY, jaxau.kcorf.Config(), traces(4), "AU12")  # one job: the penalties are shared out
np.savez(sys.argv[1], probabilities=[o.prediction.probabilities for o in result.outcomes], f1=info.validation_f1)
"""


def environment(devices):
    cache = str(jaxau.io.cache.folder("compiled"))
    return os.environ | {
        "JAX_PLATFORMS": "cpu",
        "JAX_NUM_CPU_DEVICES": str(devices),
        "JAX_COMPILATION_CACHE_DIR": cache,
        "PYTHONPATH": os.pathsep.join([str(TESTS), *sys.path]),
    }


def one_device():
    return jaxau.cross_validate(KEY, jaxau.kcorf.Config(), traces(5))


def test_four_devices(tmp_path):
    subprocess.run(
        [sys.executable, "-c", FOUR_DEVICES, tmp_path / "out.npz"], env=environment(4), check=True, timeout=600
    )
    with np.load(tmp_path / "out.npz") as found:
        assert (
            np.abs(found["probabilities"] - [o.prediction.probabilities for o in one_device().outcomes]).mean() < 2e-3
        )
        np.testing.assert_allclose(
            found["f1"], jaxau.kcorf.fit(KEY, jaxau.kcorf.Config(), traces(4), "AU12")[1].validation_f1, atol=0.02
        )


def test_two_hosts(tmp_path):
    manifest = write_tables(tmp_path, traces(5))
    with socket.create_server(("127.0.0.1", 0)) as spare:
        address = f"127.0.0.1:{spare.getsockname()[1]}"
    command = [
        sys.executable,
        TESTS.parent / "experiments" / "cluster.py",
        manifest,
        "--coordinator",
        address,
        "--hosts",
        "2",
        "--out",
        tmp_path / "out",
    ]
    hosts = [subprocess.Popen([*command, "--rank", rank], env=environment(1)) for rank in "01"]
    try:
        assert [host.wait(600) for host in hosts] == [0, 0]
    finally:
        for host in hosts:
            host.kill()
    assert (
        pd.read_csv(tmp_path / "out" / "predictions.csv").predicted == one_device().predictions.predicted.astype(str)
    ).mean() > 0.995


def test_folds_vmapped_in_one_program_agree_with_folds_in_sequence():
    assert abs(vmapped_folds.cross_validate(jaxau.kcorf.Config(), traces(5), "AU12") - one_device().scores.f1[0]) < 0.01
