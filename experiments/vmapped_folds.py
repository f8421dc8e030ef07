"""Five-fold cross-validation of one AU as a single jitted program, vmapped over the folds.

python experiments/vmapped_folds.py MANIFEST --au AU43
"""

import argparse
import time

import jax
import numpy as np

import jaxau
from jaxau import kcorf


def cross_validate(config, data, au, folds=5):
    """Macro F1 of the pooled test frames."""
    subjects, fold_of = [r.subject for r in data], jaxau.evaluation.assign_folds(data, au, "phase", folds)
    batch = jaxau.pack([r.features for r in data], [r.target(au, "phase") for r in data], groups=subjects)
    own = np.array([fold_of[subject] for subject in subjects])

    def fold(batch, train):
        model, _ = kcorf.fit(jax.random.key(0), config, batch, train=train)
        return kcorf.decode(model, batch)

    masks, start = own != np.arange(folds)[:, None], time.perf_counter()
    compiled = jax.jit(jax.vmap(fold, (None, 0))).lower(batch, masks).compile()
    ready = time.perf_counter()
    states = compiled(batch, masks).block_until_ready()
    print(f"compiled in {ready - start:.1f} s, ran in {time.perf_counter() - ready:.1f} s")
    return float(kcorf.macro_f1(batch.labels.ravel(), states[own, np.arange(len(own))].ravel(), 4))


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("manifest")
    arguments.add_argument("--au", default="AU43")
    options = arguments.parse_args()
    data = jaxau.features.extract(jaxau.io.read_manifest(options.manifest), progress=True)
    print(f"{options.au}: macro F1 {cross_validate(kcorf.Config(), data, options.au):.3f}")


if __name__ == "__main__":
    main()
