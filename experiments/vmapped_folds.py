"""Five-fold cross-validation of one AU as a single jitted program, vmapped over the folds.

python experiments/vmapped_folds.py MANIFEST --au AU43
"""

import argparse
import time

import jax
import numpy as np

import jaxau
from jaxau import kcorf


def stack(trees):
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


def cross_validate(config, data, au, folds=5):
    """Macro F1 of the pooled test frames."""
    trials = jaxau.evaluation.trials(jax.random.key(0), data, "phase", au, folds)
    training = [kcorf.plan(config, trial.job) for trial in trials]
    testing = [kcorf.plan(config, trial.job._replace(data=trial.test, validation=None)) for trial in trials]
    problems, tests = (
        stack([plan.problem(*kcorf.common_shape(plans)) for plan in plans]) for plans in (training, testing)
    )
    promises = kcorf.promises(training)

    def fold(problem, frames):
        weights, _ = kcorf.solve(config, problem, promises)
        return kcorf.infer(config, weights, kcorf.encode(weights.encoder, frames.features), frames.link, frames.people)[
            0
        ]

    program, start = jax.jit(jax.vmap(fold)), time.perf_counter()
    compiled = program.lower(problems, tests.frames).compile()
    ready = time.perf_counter()
    predicted = compiled(problems, tests.frames).block_until_ready()
    print(f"compiled in {ready - start:.1f} s, ran in {time.perf_counter() - ready:.1f} s")
    return float(kcorf.macro_f1(tests.labels.ravel(), predicted.ravel(), 4))


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("manifest")
    arguments.add_argument("--au", default="AU43")
    options = arguments.parse_args()
    data = jaxau.features.extract(jaxau.io.read_manifest(options.manifest), progress=True)
    print(f"{options.au}: macro F1 {cross_validate(kcorf.Config(), data, options.au):.3f}")


if __name__ == "__main__":
    main()
