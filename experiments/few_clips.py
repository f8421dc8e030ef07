"""Do a few coded clips improve on the built-in model, and how soon do more stop helping?

python experiments/few_clips.py DATA [--draws 10] [--manifest manifest.csv]

The faces are photographs with synthetic motion. Clips are drawn from the first 40 people, and the last 20 test.
"""

import datasets
import jax
import numpy as np
import pandas as pd

import jaxau

POOL = 40


def main():
    arguments = datasets.parser(__doc__)
    arguments.add_argument("--draws", type=int, default=10)
    arguments.add_argument("--manifest", default="manifest_raw.csv")
    options = arguments.parse_args()
    study = jaxau.io.read_manifest(options.data / "animated_faces" / options.manifest)
    config, recipe = jaxau.method("phase")
    data, rng = jaxau.features.extract(study, recipe, progress=True), np.random.default_rng(0)
    test, built_in = data.select(data.subjects[POOL:]), jaxau.score_model(study[POOL:]).scores.set_index("au").f1
    rows = {"built-in": built_in}
    for clips, draws in ((3, options.draws), (10, options.draws // 3), (POOL, 1)):
        chosen = (data.select(rng.choice(data.subjects[:POOL], clips, replace=False)) for _ in range(draws))
        results = (jaxau.cross_dataset(jax.random.key(0), config, own, test) for own in chosen)
        scores = pd.DataFrame([result.scores.set_index("au").f1 for result in results])
        rows |= {f"{clips} clips, mean of {draws}": scores.mean(), f"{clips} clips, worst": scores.min()}
    print(pd.DataFrame(rows).T.round(3))


if __name__ == "__main__":
    main()
