"""Does coding the clips that `predict` ranks first train a better model than coding random ones?

The faces are photographs with synthetic motion. The last 15 people test; the others form pools to choose from.
"""

import tempfile
from pathlib import Path

import datasets
import jax
import numpy as np
import pandas as pd

import jaxau

POOL, CHOSEN = 15, 3


def main():
    arguments = datasets.parser(__doc__)
    arguments.add_argument("--draws", type=int, default=3, help="random choices from each pool")
    options = arguments.parse_args()
    study = [
        s.replace(landmarks=None) for s in jaxau.io.read_manifest(options.data / "animated_faces" / "manifest.csv")
    ]
    with tempfile.TemporaryDirectory() as out:
        jaxau.report.write_predictions(study[:-POOL], [], out)
        order = pd.read_csv(Path(out, "code_next.csv")).subject
    config, recipe = jaxau.method("phase")
    data, rng, rows = jaxau.features.extract(study, recipe), np.random.default_rng(0), []
    test = data.select(data.subjects[-POOL:])
    for number, pool in enumerate(np.reshape(data.subjects[:-POOL], (-1, POOL))):
        choices = [("ranked", order[order.isin(pool)][:CHOSEN])]
        choices += [("random", rng.choice(pool, CHOSEN, replace=False)) for _ in range(options.draws)]
        for how, subjects in choices:
            scores = jaxau.cross_dataset(jax.random.key(0), config, data.select(subjects), test).scores.set_index("au")
            rows.append({"pool": number, "how": how, "f1": scores.f1["mean"]})
            print(rows[-1], flush=True)
    print(pd.DataFrame(rows).pivot_table("f1", "pool", "how", margins=True).round(3))


if __name__ == "__main__":
    main()
