"""The default phase model under drift and a change of gain, and the Laplacian term when few clips are coded.

python experiments/stress.py DATA drift|laplacian
"""

import datasets
import jax
import numpy as np

import jaxau
from jaxau.evaluation import metrics


def disturbed(recording, gain, rng):
    """Its movements times `gain`, on a wave with a period of a minute and a height of the feature's deviation."""
    seen = recording.features[recording.face]
    wave = np.sin(2 * np.pi * (recording.time / 60 + rng.random()))[:, None] * seen.std(0)
    return recording.replace(features=np.median(seen, 0) + gain * (recording.features - np.median(seen, 0)) + wave)


def scores(pairs, au):
    """Macro F1 and event F1 over (model, recordings) pairs."""
    counts = [
        metrics.phase_counts(r.target(au, "phase"), found.values)
        for model, recordings in pairs
        for r, found in zip(recordings, model.predict(recordings))
    ]
    total = metrics.phase_scores({name: sum(own[name] for own in counts) for name in counts[0]})
    return np.array([total["f1"], total["event_f1"]])


def drift(folder):
    trials = jaxau.evaluation.trials(jax.random.key(0), datasets.load(folder, "eyeblink8"), "phase")
    pairs = [(jaxau.kcorf.fit(job.key, jaxau.kcorf.Config(), *job[1:4])[0], test) for job, _, test in trials]
    print("as recorded:", scores(pairs, "AU45").round(3))
    for gain in (0.7, 1.0, 1.4):
        rng = np.random.default_rng(0)
        changed = [(model, [disturbed(r, gain, rng) for r in test]) for model, test in pairs]
        print(f"drift, gain {gain}:", scores(changed, "AU45").round(3))


def laplacian(folder):
    """Two draws of three clips for each AU; the last twenty clips test."""
    data, rng = datasets.load(folder, "animated_faces"), np.random.default_rng(0)
    pool, test, found = data.recordings[:40], list(data.recordings[40:]), {}
    for au in data.aus("phase") * 2:
        active = [r for r in pool if (r.target(au, "phase") > 0).any()]
        few = jaxau.Dataset([active[i] for i in rng.permutation(len(active))[:3]])
        for weight in (0.0, 1e-3, 3e-2, 1.0):
            model, _ = jaxau.kcorf.fit(jax.random.key(0), jaxau.kcorf.Config(laplacian=weight), few, au)
            found.setdefault(weight, []).append(scores([(model, test)], au))
    for weight, each in found.items():
        print(f"laplacian={weight}:", np.mean(each, 0).round(3))


if __name__ == "__main__":
    arguments = datasets.parser(__doc__)
    arguments.add_argument("what", choices=("drift", "laplacian"))
    options = arguments.parse_args()
    {"drift": drift, "laplacian": laplacian}[options.what](options.data)
