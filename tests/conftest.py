import os
import sys
from pathlib import Path

import jax
import pytest
from helpers import KEY, traces
from hypothesis import settings

import jaxau
from jaxau.cli.main import main

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
jax.config.update("jax_numpy_rank_promotion", "raise")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep the tests out of the user's cache. Workers and subprocesses share compiled programs."""
    base = tmp_path_factory.getbasetemp()
    base = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    os.environ["JAXAU_CACHE_DIR"] = str(base / "cache")


@pytest.fixture(scope="session")
def data_folder():
    folder = Path(os.environ.get("JAXAU_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("needs the reference data, which is not distributed: set JAXAU_DATA to its folder")
    return folder


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture(scope="session")
def table_model():
    return jaxau.kcorf.fit(KEY, jaxau.kcorf.Config(), traces(4), "AU12")[0]


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run a command; gives its error message, or None if it succeeded."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["jaxau", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code or None

    return run
