"""The package's shape, and the examples in its documentation."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import nbformat
import pandas as pd
import pytest
from nbclient import NotebookClient

import jaxau

ROOT = Path(__file__).parents[1]


def test_importing_needs_no_video_tracking_or_plotting_and_changes_no_setting():
    code = """
import sys, jax
sys.modules.update(av=None, tflite=None, matplotlib=None, sklearn=None)
before = dict(jax.config.values)
from jaxau import *
assert all(jax.config.values[name] == value for name, value in before.items())
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_version_and_the_error_type_need_neither_jax_nor_pandas():
    code = "import sys; sys.modules.update(jax=None, pandas=None); from jaxau import InputError, __version__"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_readmes_examples_run(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (ROOT / "README.md").read_text()
    commands = re.findall(
        r"^(?:.* && \S*)?jaxau (demo|(?:train|predict|evaluate) jaxau-demo[^#\n]*)", text, re.MULTILINE
    )
    assert len(commands) >= 4
    for command in commands:
        assert cli(*shlex.split(command)) is None
    demo = tmp_path / "jaxau-demo"
    assert pd.read_csv(demo / "scores.csv").f1.min() > 0.7 and set(pd.read_csv(demo / "events.csv").grade) <= set(
        "ABCDE"
    )
    eyes = jaxau.load(demo / "synthetic-phase.jaxau")[1].region_weights.reshape(10, 10)[2:4]
    assert eyes.sum() > 0.4
    example, _ = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    exec(example, {})


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("name", ["study", "custom_loss"])
def test_the_notebooks_run(name, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    notebook = nbformat.read(ROOT / "experiments" / f"{name}.ipynb", 4)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    assert notebook.cells[-1].outputs
