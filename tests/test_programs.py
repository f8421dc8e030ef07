"""Compiled programs that are kept between processes."""

import os
import subprocess
import sys
from typing import NamedTuple

import jax
import numpy as np
import pytest

from jaxau import regression
from jaxau.core import pls, subspace
from jaxau.core.programs import compiled

X = np.random.default_rng(0).normal(size=(30, 4)).astype(np.float32)
AGAIN = """
import sys, jax, numpy as np
from jaxau.core import pls
jax.stages.Lowered.compile = None
x = np.random.default_rng(0).normal(size=(20, 40)).astype(np.float32)
np.save(sys.argv[1], pls.cross_validate(x, x[:, 0], np.arange(20) % 4, 3, 4))
"""


@pytest.fixture
def kept(tmp_path, monkeypatch):
    if jax.default_backend() != "cpu" or jax.device_count() > 1 or jax.config.values["jax_compilation_cache_dir"]:
        pytest.skip("programs are kept only on one CPU device, and without JAX's own cache")
    monkeypatch.setenv("JAXAU_CACHE_DIR", str(tmp_path))
    return lambda: sorted(tmp_path.glob("compiled/*"))


def test_a_new_process_runs_a_kept_decomposition_without_compiling(kept, tmp_path):
    x = np.random.default_rng(0).normal(size=(20, 40)).astype(np.float32)
    here = pls.cross_validate(x, x[:, 0], np.arange(20) % 4, num_components=3, num_folds=4)
    env = os.environ | {"JAX_NUMPY_RANK_PROMOTION": "raise"}  # as the tests set it
    subprocess.run([sys.executable, "-c", AGAIN, tmp_path / "found.npy"], env=env, check=True)
    np.testing.assert_array_equal(np.load(tmp_path / "found.npy"), here)


def test_shapes_static_values_and_precision_each_get_their_own_program(kept):
    def axes(x, most):
        return compiled(subspace.pca, static_argnums=2)(jax.random.key(0), x, most)

    assert [axes(*case).shape for case in ((X, 2), (X, 3), (X[:, :3], 2), (2 * X, 2))] == [
        (4, 2),
        (4, 3),
        (3, 2),
        (4, 2),
    ]
    with jax.enable_x64(True):
        assert axes(X.astype(float), 2).dtype == np.float64
    assert len(kept()) == 4


@pytest.mark.parametrize("damage", [lambda b: b[: len(b) // 2], lambda b: b[:99] + bytes(9) + b[108:], lambda b: b""])
def test_a_damaged_program_is_built_again(kept, damage):
    compiled(subspace.standardise)(X, X[:, 0] > 0)
    (file,) = kept()
    file.write_bytes(damaged := damage(file.read_bytes()))
    np.testing.assert_allclose(compiled(subspace.standardise)(X, X[:, 0] > 0)[0], X[X[:, 0] > 0].mean(0), atol=1e-6)
    assert file.read_bytes() != damaged


def test_a_users_code_is_never_kept_as_it_may_change(kept):
    for power in (1, 2):

        class Own(NamedTuple):
            weights: np.ndarray

            def encode(self, x, power=power):
                return x**power

        model = regression.Model(np.ones(4), np.zeros(()), Own(np.ones(4)), None)
        np.testing.assert_allclose(regression.encode(model, X), X**power, rtol=1e-6)
    assert not kept()


def test_nothing_is_kept_with_the_cache_off(kept, monkeypatch):
    monkeypatch.setenv("JAXAU_CACHE_GB", "0")
    compiled(subspace.standardise)(X, X[:, 0] > 0)
    assert not kept()
