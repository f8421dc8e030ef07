"""The development data, read from a folder that holds one subfolder for each set."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import jaxau

GESTURE_PHASES = {"Rest": 0, "Preparation": 1, "Preparação": 1, "Stroke": 2, "Hold": 2, "Retraction": 3}
PHASE_SETS = ("eyeblink8", "gesture_phase", "animated_faces")


def parser(description):
    """A command line that starts with the data folder."""
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("data", type=Path, help="the folder that holds the data sets")
    return arguments


def gestures(folder):
    """Hand gestures under the stand-in name AU0. The file's timestamps jump, so 30 fps is assumed."""
    recordings = []
    for path in sorted((folder / "gesture_phase").glob("*_raw.csv")):
        table = pd.read_csv(path)
        labels = {"AU0_phase": table.phase.map(GESTURE_PHASES)}
        recordings.append(jaxau.Recording.of(table.iloc[:, :18], labels, name=path.stem, subject=path.name[0], fps=30))
    return jaxau.Dataset(recordings)


def load(folder, name, recipe=None, manifest="manifest.csv"):
    """One of `PHASE_SETS` as a dataset."""
    if name == "gesture_phase":
        return gestures(folder)
    return jaxau.features.extract(jaxau.io.read_manifest(folder / name / manifest), recipe, progress=True)


def spectra(folder):
    """For each target: its name, spectra, values and which rows train. Tecator's duplicates are dropped."""
    with np.load(folder / "nirsoil" / "nirsoil.npz") as soil:
        for name in ("Nt", "Ciso", "CEC"):
            known = np.isfinite(soil[name])
            yield f"soil {name}", soil["X"][known], soil[name][known], soil["train"][known].astype(bool)
    meat = pd.read_csv(folder / "tecator" / "tecator.csv").drop_duplicates()
    for name in ("water", "fat", "protein"):
        yield f"Tecator {name}", meat.iloc[:, :100].to_numpy(), meat[name].to_numpy(), np.arange(len(meat)) % 4 > 0


def nearly_linear(seed):
    """A synthetic set as `spectra` gives them: 60 or 120 training rows, with clusters or skew that invite a split."""
    rng = np.random.default_rng(seed)
    count = int(rng.choice([60, 120]))
    size = count + 500
    factors = rng.normal(size=(size, 5))
    factors[:, seed % 2 * 4] += rng.choice([0, 4]) * rng.integers(0, 2, size) if seed % 3 else rng.exponential(2, size)
    x = factors @ rng.normal(size=(5, 30)) + rng.normal(0, 0.3, (size, 30))
    y = factors @ rng.normal(size=5)
    y /= y.std()
    y += rng.choice([0, 0.05]) * y**2 + rng.normal(0, rng.choice([0.1, 0.3, 0.6]), size)
    return f"synthetic {seed}", x, y, np.arange(size) < count
