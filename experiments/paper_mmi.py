"""Tables 1 and 2 and Figures 2 and 3 of Rudovic et al., beside the published figures.

python experiments/paper_mmi.py MMI_FOLDER --out DIR [--rotate S001-001=90 ...]
"""

import argparse
from pathlib import Path

import jax
import pandas as pd

import jaxau

AUS = ("AU1", "AU2", "AU4", "AU5", "AU6", "AU7", "AU43", "AU45", "AU46")
TABLE_1 = {
    "svm-hmm": (0.65, 0.69, 0.54, 0.45, 0.58, 0.34, 0.72, 0.78, 0.29, 0.56),
    "lap-corf": (0.67, 0.64, 0.52, 0.55, 0.59, 0.54, 0.57, 0.65, 0.48, 0.58),
    "lap-kcorf": (0.70, 0.68, 0.58, 0.60, 0.63, 0.59, 0.69, 0.71, 0.62, 0.65),
}
TABLE_2 = {
    "svm-hmm": (0.78, 0.45, 0.57, 0.44),
    "lap-corf": (0.65, 0.48, 0.68, 0.50),
    "lap-kcorf": (0.72, 0.53, 0.79, 0.54),
}


def beside(ours, published, columns):
    tables = {"jaxau": ours.reindex(columns=columns), "published": pd.DataFrame(published, columns).T}
    return pd.concat(tables, names=["source", "method"]).round(3).reset_index()


def main(argv=None):
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("mmi", type=Path)
    arguments.add_argument("--out", type=Path, required=True)
    arguments.add_argument("--rotate", nargs="*", default=[], help="CLIP=DEGREES clockwise, for clips stored sideways")
    arguments.add_argument("--folds", type=int, default=5)
    options = arguments.parse_args(argv)
    study = jaxau.io.datasets.read_mmi(
        options.mmi, {clip: int(d) for clip, d in (r.split("=") for r in options.rotate)}
    )
    study = [source for source in study if any(f"{au}_phase" in source.labels.columns for au in AUS)]
    results = []
    for name in reversed(TABLE_1):
        config, recipe = jaxau.method("phase", name, paper=True)
        data = jaxau.features.extract(study, recipe, progress=True)
        for recording in (r for r in data if not r.face.any()):
            raise SystemExit(
                f"{recording.name} shows no upright face. If it is stored sideways, add --rotate {recording.name}=90."
            )
        aus = [au for au in AUS if au in data.aus("phase")]
        results.append(
            jaxau.cross_validate(jax.random.key(0), config, data, aus, options.folds, name=name, progress=True)
        )
    result = jaxau.Result.joined(results)
    jaxau.report.write_evaluation(result, options.out)
    by_phase = result.scores.query("au == 'mean'").set_index("method").rename(columns=lambda c: c.removeprefix("f1_"))
    tables = {
        "table1": beside(result.scores.pivot(index="method", columns="au", values="f1"), TABLE_1, [*AUS, "mean"]),
        "table2": beside(by_phase, TABLE_2, list(jaxau.PHASES)),
    }
    for name, table in tables.items():
        jaxau.io.write_csv(options.out / f"{name}.csv", table)
        print(table.to_string(index=False), end="\n\n")


if __name__ == "__main__":
    main()
