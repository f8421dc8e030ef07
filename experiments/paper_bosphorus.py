"""Tables I and II and Figures 4 and 5 of Gehrig et al., beside the published figures.

python experiments/paper_bosphorus.py BOSPHORUS_FOLDER [--ckplus FOLDER] [--folds TABLE] --out DIR

Without a table of au, subject and fold, the folds are ours, not the official benchmark's.
"""

import argparse
from pathlib import Path

import jax
import numpy as np

import jaxau

WITHIN = {"hpls": (61.7, 57.9), "pls": (59.6, 57.3), "rbf-pls": (60.5, 56.0), "adasvr": (57.6, np.nan)}
ACROSS = {"hpls": (44.9, 41.2), "pls": (37.0, 35.8), "rbf-pls": (41.2, 26.2)}


def commonest(data, count=25):
    """The paper does not list its 25 AUs; take the facial ones with the most samples."""
    samples = {
        au: sum((r.target(au, "intensity") > 0).sum() for r in data) for au in data.aus("intensity") if int(au[2:]) < 50
    }
    return [au for au in sorted(samples, key=samples.get, reverse=True)[:count] if samples[au] >= 20]


def report(results, published, out):
    result = jaxau.Result.joined(results)
    jaxau.report.write_evaluation(result, out)
    table = (100 * result.scores.query("au == 'weighted'").set_index("method")[["pcc", "icc_3_1"]]).round(1)
    table[["published_pcc", "published_icc"]] = [published[name] for name in table.index]
    jaxau.io.write_csv(out / "table.csv", table.reset_index())
    print(f"{out.name}\n{table}\n")


def main(argv=None):
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("bosphorus", type=Path)
    arguments.add_argument("--ckplus", type=Path)
    arguments.add_argument("--folds", type=Path)
    arguments.add_argument("--out", type=Path, required=True)
    options = arguments.parse_args(argv)
    study, key = jaxau.io.datasets.read_bosphorus(options.bosphorus), jax.random.key(0)
    folds = options.folds and jaxau.io.read_folds(options.folds)
    within, across = [], []
    for name in WITHIN:
        config, recipe = jaxau.method("intensity", name, paper=True)
        data = jaxau.features.extract(study, recipe, progress=True)
        aus = [au for au in folds or () if au] or commonest(data)
        within.append(jaxau.cross_validate(key, config, data, aus, folds, name=name, progress=True))
        if options.ckplus and name in ACROSS:
            test = jaxau.features.extract(jaxau.io.datasets.read_ckplus(options.ckplus), recipe, progress=True)
            shared = [au for au in aus if any(r.target(au, "intensity") > 0 for r in test)]
            across.append(jaxau.cross_dataset(key, config, data, test, shared, name=name))
    report(within, WITHIN, options.out / "bosphorus")
    if across:
        report(across, ACROSS, options.out / "ckplus")


if __name__ == "__main__":
    main()
