"""Whole commands, as a user waits for them. BEFORE names a checkout of another version to run beside them."""

import functools
import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import jaxau
from bench.timing import Timed, faster, process, within
from jaxau.face import weights
from jaxau.io import cache

_SCRATCH = tempfile.TemporaryDirectory()
FOLDER = Path(_SCRATCH.name)
OUT = FOLDER / "out"


def command(*arguments, checkout=None, repeats=1, check=True):
    """Seconds with an empty cache, seconds with only the compiled programs kept, and the later run's peak megabytes."""
    weights.load()
    own, runs = FOLDER / "cache", []
    settings = {"JAXAU_WEIGHTS": os.environ.get("JAXAU_WEIGHTS") or cache.folder("weights"), "JAXAU_CACHE_DIR": own}
    settings |= {"JAXAU_CACHE_GB": 5, "PYTHONPATH": checkout or Path(jaxau.__file__).parents[1]}
    settings["PYTHONPATH"] = os.pathsep.join([str(settings["PYTHONPATH"]), *sys.path[1:]])
    settings |= {"PYTHONDONTWRITEBYTECODE": ""}  # an installed package has its bytecode
    env = {name: str(value) for name, value in (os.environ | settings).items() if "COMPILATION_CACHE" not in name}
    shutil.rmtree(own, ignore_errors=True)
    for _ in range(1 + repeats):
        for folder in (own / "features", OUT):
            shutil.rmtree(folder, ignore_errors=True)
        runs.append(process(sys.executable, "-m", "jaxau", *arguments, env=env, cwd=FOLDER, check=check))
    return Timed(runs[0].seconds, min(run.seconds for run in runs[-repeats:]), runs[-1].megabytes)


def beside_before(work, *arguments, **options):
    """A row for a command, against the other version if there is one."""
    theirs = command(*arguments, checkout=os.environ["BEFORE"], **options) if "BEFORE" in os.environ else None
    ours = command(*arguments, **options)
    memory = f"{ours.result:.0f} MB" + (f" against {theirs.result:.0f}" if theirs else "")
    return faster(work, ours, "release 0.1.0" if theirs else "", theirs, memory)


@functools.cache
def _openface(data):
    """Real OpenFace output, as a table for each clip."""
    table = pd.read_csv(data / "lse_gfe_openface" / "frames.csv.gz")
    return [clip.drop(columns=["clip", "signer"]) for _, clip in table.groupby("clip")]


def _table(data, minutes):
    """The clips end to end at 30 frames a second, and over again."""
    rows, path = np.arange(round(minutes * 1800)), FOLDER / f"{minutes:.0f}min.csv"
    table = pd.concat(_openface(data))
    table.iloc[rows % len(table)].assign(frame=rows + 1, timestamp=(rows / 30).round(3)).to_csv(path, index=False)
    return path


def start_up(data):
    yield beside_before("`--help`", "--help", repeats=3)
    yield beside_before("A mistyped path", "predict", "absent.csv", "--out", OUT, repeats=3, check=False)


def tables(data):
    yield beside_before("`predict`, a ten-second table", "predict", _table(data, 1 / 6), "--out", OUT, repeats=3)
    yield beside_before("`predict`, a 100-minute table", "predict", _table(data, 100), "--out", OUT)
    paths = [FOLDER / f"clip{number}.csv" for number in range(len(_openface(data)))]
    for clip, path in zip(_openface(data), paths):
        clip.to_csv(path, index=False)
    yield beside_before(f"`predict`, {len(paths)} OpenFace clips", "predict", *paths, "--out", OUT, repeats=0)
    results = Path(shutil.move(OUT, FOLDER / "results"))
    reading = "import pandas, pathlib, sys; [pandas.read_csv(f) for f in pathlib.Path(sys.argv[1]).glob('*.csv')]"
    floor = process(sys.executable, "-c", reading, results).seconds
    ours = command("summarise", results / "manifest.csv", "--out", OUT, repeats=0)
    yield within("`summarise`, those clips", ours, "pandas reading them", floor)


def training(data):
    blinks = data / "eyeblink8" / "manifest.csv"
    yield beside_before("`train` on `eyeblink8`", "train", blinks, "--task", "phase", "--out", OUT / "model")
    yield beside_before("`evaluate` on `eyeblink8`", "evaluate", blinks, "--task", "phase", "--out", OUT, repeats=0)
    floor = process(sys.executable, "-c", "import jax, pandas").seconds
    yield within(
        "`agree` on `eyeblink8`", command("agree", blinks, blinks, "--out", OUT), "loading JAX and pandas", floor
    )
    yield beside_before("`demo`", "demo", "--out", OUT)
