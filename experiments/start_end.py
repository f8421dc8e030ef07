"""Named behaviours coded by start and end: `jaxau evaluate` against a boosting peer, on the same four folds.

python experiments/start_end.py DATA --out DIR [--only jaxau|boosting]
"""

import subprocess
import sys
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
from scipy import ndimage
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import f1_score

import jaxau

BEHAVIOURS = ("i.parcial", "i.polarizada", "n.no")


def write_study(source, folder):
    """As a lab has it: an OpenFace table and a spreadsheet of intervals for each clip, and a manifest."""
    folder.mkdir(parents=True, exist_ok=True)
    intervals, rows = pd.read_csv(source / "intervals.csv"), []
    for clip, table in pd.read_csv(source / "frames.csv.gz").groupby("clip"):
        own = intervals[intervals["clip"] == clip]
        coding = pd.DataFrame({"behaviour": own.label, "start": own.start_ms / 1000, "end": own.end_ms / 1000})
        table.drop(columns=["clip", "signer"]).to_csv(folder / f"{clip}.csv", index=False)
        coding.to_csv(folder / f"{clip}.labels.csv", index=False)
        rows.append((f"{clip}.csv", table.signer.iloc[0], f"{clip}.labels.csv"))
    pd.DataFrame(rows, columns=["recording", "subject", "labels"]).to_csv(folder / "manifest.csv", index=False)
    return folder / "manifest.csv"


def boosting(data):
    """Class-balanced boosting on means and spreads over 15 and 51 frames, against each person's median, smoothed."""
    rest = {s: np.median(np.concatenate([r.features for r in data.select([s])]), 0) for s in data.subjects}

    def windows(x):
        means = [[ndimage.uniform_filter1d(x**power, size, axis=0) for power in (1, 2)] for size in (15, 51)]
        return np.hstack([part for mean, square in means for part in (mean, np.sqrt(np.abs(square - mean**2)))])

    x = np.concatenate([windows(r.features - rest[r.subject]) for r in data])
    for name in BEHAVIOURS:
        fold_of = jaxau.evaluation.assign_folds(data, name, "phase", 4)
        fold = np.concatenate([np.full(len(r), fold_of[r.subject]) for r in data])
        y, found = np.concatenate([r.target(name, "phase") > 0 for r in data]), np.zeros(len(x))
        for k in range(4):
            model = HistGradientBoostingClassifier(class_weight="balanced", early_stopping=False, random_state=0)
            model.fit(x[fold != k][::4], y[fold != k][::4])  # neighbouring frames are all but equal
            found[fold == k] = model.predict_proba(x[fold == k])[:, 1]
        smooth = [ndimage.uniform_filter1d(part, 15) for part in np.split(found, np.cumsum(list(map(len, data)))[:-1])]
        print(f"boosting {name}: F1 of the active frames {f1_score(y, np.concatenate(smooth) > 0.5):.3f}", flush=True)


def main():
    arguments = datasets.parser(__doc__)
    arguments.add_argument("--out", type=Path, required=True)
    arguments.add_argument("--only", choices=("jaxau", "boosting"))
    options = arguments.parse_args()
    manifest = write_study(options.data / "lse_gfe_openface", options.out / "study")
    if options.only != "boosting":
        chosen = [word for name in BEHAVIOURS for word in ("--au", name)]
        command = ["evaluate", manifest, "--task", "phase", "--folds", "4", *chosen, "--out", options.out / "agreement"]
        subprocess.run([sys.executable, "-m", "jaxau", *command], check=True)
    if options.only != "jaxau":
        boosting(jaxau.features.extract(jaxau.io.read_manifest(manifest)))


if __name__ == "__main__":
    main()
