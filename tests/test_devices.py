"""Simulated devices and two processes on loopback give one device's results."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from helpers import KEY, traces, write_tables

import jaxau

TESTS = Path(__file__).parent
FOUR_DEVICES = """
import sys, jax, numpy as np, jaxau
from helpers import KEY, traces
from jax.sharding import Mesh, PartitionSpec
from jaxau import kcorf, parallel
assert len(set(parallel.map_jobs(lambda _: jax.numpy.ones(1).device, range(8), 1))) == jax.device_count() == 4
batch = jaxau.pack([r.features for r in traces(4)], [r.labels["AU12_phase"] for r in traces(4)])
def fold(train):
    return kcorf.decode(kcorf.fit(KEY, kcorf.Config(), batch, train=train)[0], batch)
specs = dict.fromkeys(("in_specs", "out_specs"), PartitionSpec("fold"))
folds = jax.shard_map(jax.vmap(fold), mesh=Mesh(jax.devices(), "fold"), check_vma=False, **specs)
intensities = jaxau.cross_validate(KEY, jaxau.hpls.Config(), traces(5)).predictions.predicted
np.savez(sys.argv[1], states=jax.jit(folds)(~np.eye(4, dtype=bool)), intensities=intensities)
"""
TWO_HOSTS = """
import sys, jax, numpy as np, pytest, jaxau
address, rank, out = sys.argv[1], int(sys.argv[-1]), sys.argv[2]
jax.distributed.initialize(address, 2, rank, coordinator_bind_address=address, cluster_detection_method="deactivate")
from helpers import KEY, traces
regress, fitted = jaxau.hpls.Config.regress, []
jaxau.hpls.Config.regress = lambda *arguments: fitted.append(1) or regress(*arguments)
trees, machines = (jaxau.cross_validate(KEY, m.Config(), traces(5)) for m in (jaxau.hpls, jaxau.svm_hmm))
assert len(fitted) == 3 - rank
assert len(trees.infos["model", "AU12"][1].method.rows[0]) == 960
flat = [r.replace(labels={"AU12_intensity": np.ones(len(r))}) for r in traces(5)]
with pytest.raises(jaxau.InputError, match="1 distinct intensity"):  # only the second fold, on host 1, is refused
    jaxau.cross_validate(KEY, jaxau.hpls.Config(), jaxau.Dataset([flat[0], traces(2).recordings[1], *flat[2:]]))
phases = [o.prediction.values for o in machines.outcomes]
np.savez(f"{out}/{rank}.npz", intensities=trees.predictions.predicted, phases=phases)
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


def intensities():
    return jaxau.cross_validate(KEY, jaxau.hpls.Config(), traces(5)).predictions.predicted


def on_two_hosts(command):
    """Run `command(address)` twice on loopback, with the rank as its last argument."""
    with socket.create_server(("127.0.0.1", 0)) as spare:
        address = f"127.0.0.1:{spare.getsockname()[1]}"
    hosts = [subprocess.Popen([sys.executable, *command(address), rank], env=environment(1)) for rank in "01"]
    try:
        assert [host.wait(600) for host in hosts] == [0, 0]
    finally:
        for host in hosts:
            host.kill()


def test_four_devices(tmp_path):
    subprocess.run(
        [sys.executable, "-c", FOUR_DEVICES, tmp_path / "out.npz"], env=environment(4), check=True, timeout=600
    )
    with np.load(tmp_path / "out.npz") as found:
        batch = jaxau.pack([r.features for r in traces(4)], [r.labels["AU12_phase"] for r in traces(4)])
        models = [jaxau.kcorf.fit(KEY, jaxau.kcorf.Config(), batch, train=train)[0] for train in ~np.eye(4, dtype=bool)]
        assert (found["states"] == [jaxau.kcorf.decode(model, batch) for model in models]).mean() > 0.995
        np.testing.assert_allclose(found["intensities"], intensities(), atol=2e-3)


def test_two_hosts(tmp_path):
    script = [TESTS.parent / "experiments" / "cluster.py", write_tables(tmp_path, traces(5)), "--out", tmp_path / "out"]
    on_two_hosts(lambda address: [*script, "--coordinator", address, "--hosts", "2", "--rank"])
    assert (
        pd.read_csv(tmp_path / "out" / "predictions.csv").predicted == one_device().predictions.predicted.astype(str)
    ).mean() > 0.995


def test_two_hosts_share_out_trees_and_svms_and_both_hear_a_refusal(tmp_path):
    on_two_hosts(lambda address: ["-c", TWO_HOSTS, address, tmp_path])
    phases = [o.prediction.values for o in jaxau.cross_validate(KEY, jaxau.svm_hmm.Config(), traces(5)).outcomes]
    for rank in "01":
        with np.load(tmp_path / f"{rank}.npz") as found:
            np.testing.assert_allclose(found["intensities"], intensities(), atol=2e-3)
            assert (found["phases"] == phases).mean() > 0.995
