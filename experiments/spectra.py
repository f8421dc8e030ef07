"""hPLS against linear and RBF PLS on real spectra, and on small synthetic sets: test PCC.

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


def held_out_pcc(config, x, y, train):
    batch = jaxau.pack(x[:, None], y[:, None])  # each row is a sequence of one frame
    model, _ = jaxau.hpls.fit(jax.random.key(0), config, batch, train=train)
    return jaxau.evaluation.metrics.pcc(y[~train], jaxau.hpls.predict(model, x[~train]))


def main():
    print("| Target | " + " | ".join(CONFIGS) + " |\n" + "|---" * (len(CONFIGS) + 1) + "|")
    for name, *data in datasets.spectra(datasets.parser(__doc__).parse_args().data):
        print(f"| {name} | " + " | ".join(f"{held_out_pcc(c, *data):.3f}" for c in CONFIGS.values()) + " |", flush=True)
    sets = (datasets.nearly_linear(seed)[1:] for seed in range(1000, 1300))
    gaps = np.array(
        [held_out_pcc(CONFIGS["hPLS"], *data) - held_out_pcc(CONFIGS["Linear PLS"], *data) for data in sets]
    )
    print(f"hPLS less PLS on 300 synthetic sets: worst {gaps.min():.4f}, {(gaps < -0.002).sum()} below -0.002")


if __name__ == "__main__":
    main()
