"""Can a default model file single out its four trainees among 60 people, from another photograph of each?

python experiments/who_trained.py DATA

Every array of the file that has a number for each feature is compared with each person's features, as it is and
by its size. A search that is no better than chance ranks the trainees near 0.5, and a perfect one at 1.
"""

import tempfile
from pathlib import Path

import datasets
import jax
import numpy as np
from scipy import stats

import jaxau


def searches(arrays, faces):
    """For each way of comparing, how like the file each face is."""
    apart = stats.zscore(faces + np.random.default_rng(0).normal(0, 1e-6, faces.shape))
    for name, array in arrays.items():
        if array.size % faces.shape[1] == 0 and array.size:
            row = array.reshape(-1, faces.shape[1])[0]
            for way, values in (("value", row), ("size", np.abs(row))):
                yield f"{name} by {way}", apart @ stats.zscore(values) / np.linalg.norm(apart, axis=1)


def main():
    folder = datasets.parser(__doc__).parse_args().data
    for task in ("phase", "intensity"):
        config, recipe = jaxau.method(task)
        data = datasets.load(folder, "animated_faces", recipe)
        photos = [jaxau.io.Source(folder / "london_photos" / "smiling" / f"{s[1:]}_08.jpg") for s in data.subjects]
        faces = np.array([r.features.ravel() for r in jaxau.features.extract(photos, recipe)], float)
        active = [i for i, r in enumerate(data) if (r.target("AU12", task) > 0).any()]
        found = {}
        for own in np.array(active[:32]).reshape(-1, 4):
            (model,) = jaxau.train(jax.random.key(0), config, data.select(data.subjects[i] for i in own), "AU12")
            with tempfile.TemporaryDirectory() as scratch:
                jaxau.save(Path(scratch) / "model", model)
                with np.load(Path(scratch) / "model") as arrays:
                    for name, likeness in searches(arrays, faces):
                        found.setdefault(name, []).append(stats.rankdata(likeness)[own] / 61)
        for name, ranks in found.items():
            print(f"{task}, {name}: {np.mean(ranks):.2f} over {np.size(ranks)} trainees", flush=True)


if __name__ == "__main__":
    main()
