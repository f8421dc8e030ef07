"""Can a default model file single out its trainees among 60 people, from a photograph of each?

python experiments/who_trained.py DATA [--trainees 4]

The file's weights on the built-in levels and on the texture are compared with each person's features, as they are
and by their size. The smiles are the very ones that the training videos were made from, which favours the search.
A search that is no better than chance ranks the trainees near 0.5, and a perfect one at 1.
"""

import tempfile
from pathlib import Path

import datasets
import jax
import numpy as np
from scipy import stats

import jaxau
from jaxau.features.levels import COLUMNS


def searches(model, photos):
    """For each way of comparing, how like the weights each person is."""
    weights, aus = model.lines.sum(1), COLUMNS.index("AU46") + 1
    for photo, faces in photos.items():
        yield f"{photo}, reach", -np.abs(faces[:, :aus].clip(0) // 1 + 1 - model.reach[:aus]).sum(1)
        for part, columns in (("levels", slice(COLUMNS.index("yaw"))), ("texture", slice(len(COLUMNS), None))):
            own = faces[:, columns]
            apart = stats.zscore(own + np.random.default_rng(0).normal(0, 1e-6, own.shape))
            for way, values in (("value", weights[columns]), ("size", np.abs(weights[columns]))):
                yield f"{photo}, {part} by {way}", apart @ (values - values.mean()) / np.linalg.norm(apart, axis=1)


def main():
    arguments = datasets.parser(__doc__)
    arguments.add_argument("--trainees", type=int, default=4)
    options = arguments.parse_args()
    data, photos = datasets.load(options.data, "animated_faces", jaxau.method("phase")[1]), {}
    for photo, number in (("smiling", "08"), ("neutral", "03")):
        files = [options.data / "london_photos" / photo / f"{subject[1:]}_{number}.jpg" for subject in data.subjects]
        faces = jaxau.features.extract(list(map(jaxau.io.Source, files)), data.recipe)
        photos[photo] = np.array([r.features.ravel() for r in faces], float)
    for task in ("phase", "intensity"):
        found, rng = {}, np.random.default_rng(0)
        for own in np.concatenate([rng.permutation(len(data)) for _ in range(3)]).reshape(-1, options.trainees):
            trainees = data.select(data.subjects[i] for i in own)
            with tempfile.TemporaryDirectory() as scratch:
                jaxau.save(
                    Path(scratch, "model"), jaxau.train(jax.random.key(0), jaxau.method(task)[0], trainees, "AU12")
                )
                (model,) = jaxau.load(Path(scratch, "model"))
            for name, likeness in searches(model, photos):
                found.setdefault(name, []).append(stats.rankdata(likeness)[own] / 61)
        for name, ranks in found.items():
            print(f"{task}, {name}: {np.mean(ranks):.2f} +- {1.96 * stats.sem(ranks, None):.2f}", flush=True)


if __name__ == "__main__":
    main()
