"""hPLS against linear and RBF PLS on real spectra: test PCC.

python experiments/spectra.py DATA
"""

import datasets
import jax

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
        batch = jaxau.pack(x[:, None], y[:, None])  # each spectrum is a sequence of one frame
        fitted = (jaxau.hpls.fit(jax.random.key(0), config, batch, train=train)[0] for config in CONFIGS.values())
        scores = (jaxau.evaluation.metrics.pcc(y[~train], jaxau.hpls.predict(model, x[~train])) for model in fitted)
        print(f"| {name} | " + " | ".join(f"{score:.3f}" for score in scores) + " |", flush=True)


if __name__ == "__main__":
    main()
