"""hPLS against linear and RBF PLS on real spectra: test PCC.

python experiments/spectra.py DATA
"""

import datasets
import jax
import numpy as np

import jaxau

CONFIGS = {
    "hPLS": jaxau.hpls.Config(),
    "hPLS, --paper": jaxau.hpls.Config.paper(),
    "hPLS, PCR nodes": jaxau.hpls.Config(regressor=jaxau.hpls.pcr_node),
    "Linear PLS": jaxau.pls.Config(),
    "RBF PLS": jaxau.rbf_pls.Config(),
}


def main():
    print("| Target | " + " | ".join(CONFIGS) + " |\n" + "|---" * (len(CONFIGS) + 1) + "|")
    for name, x, y, train in datasets.spectra(datasets.parser(__doc__).parse_args().data):
        x = ((x - x[train].mean(0)) / x[train].std(0)).astype(np.float32)
        fold = np.random.default_rng(0).permutation(train.sum()) % 5
        fitted = (config.regress(jax.random.key(0), x[train], y[train], fold)[0] for config in CONFIGS.values())
        scores = (jaxau.evaluation.metrics.pcc(y[~train], model.finish(model.encode(x[~train]))) for model in fitted)
        print(f"| {name} | " + " | ".join(f"{score:.3f}" for score in scores) + " |", flush=True)


if __name__ == "__main__":
    main()
