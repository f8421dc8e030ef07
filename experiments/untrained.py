"""The built-in model, with no training, beside a threshold rule that is tuned on the other subjects.

python experiments/untrained.py DATA
"""

import itertools

import datasets
import numpy as np
from scipy.ndimage import median_filter

import jaxau
from jaxau.evaluation import metrics


def pooled(recordings, au, predict):
    counts = [metrics.phase_counts(r.target(au, "phase"), predict(r)) for r in recordings]
    scores = metrics.phase_scores({name: sum(c[name] for c in counts) for name in counts[0]})
    return np.array([scores["f1"], scores["event_f1"]])


def built_in(recording):
    return jaxau.builtin.from_traces([recording])[0]["AU45", "phase"].values


def threshold_rule(recording, high, low, top):
    """Runs above `low` that reach `high` over the running median; the apex is within `top` of the peak."""
    good = np.flatnonzero(recording.face)
    x = np.interp(np.arange(len(recording)), good, recording.features[good, 0])
    height, phase = x - median_filter(x, 31), np.zeros(len(x))
    for start, stop in jaxau.events.event_spans(1.0 * (height > low)):
        if height[start:stop].max() > high:
            apex = start + np.flatnonzero(height[start:stop] >= top * height[start:stop].max())
            phase[start : apex[0]], phase[apex[0] : apex[-1] + 1], phase[apex[-1] + 1 : stop] = 1, 2, 3
    return np.where(recording.face, phase, np.nan)


def main():
    folder = datasets.parser(__doc__).parse_args().data
    blinks = [r.replace(features=-r.features, columns=("AU45",)) for r in datasets.load(folder, "eyeblink8")]
    grid, best = list(itertools.product((0.04, 0.06, 0.08), (0.005, 0.015, 0.03), (0.7, 0.8, 0.9))), {}
    for subject in {r.subject for r in blinks}:
        others = [r for r in blinks if r.subject != subject]
        best[subject] = max(grid, key=lambda s, rs=others: pooled(rs, "AU45", lambda r: threshold_rule(r, *s)).sum())
    rows = {
        "eyeblink8, built-in": pooled(blinks, "AU45", built_in),
        "eyeblink8, tuned threshold rule": pooled(blinks, "AU45", lambda r: threshold_rule(r, *best[r.subject])),
    }
    study = jaxau.io.read_manifest(folder / "animated_faces" / "manifest_raw.csv")
    faces = jaxau.features.extract(study, jaxau.features.Traces(), progress=True)
    found = {analysis.recording.name: analysis.predictions for analysis in jaxau.analyse(study)}
    each = {
        f"animated_faces {au}": pooled(faces, au, lambda r, au=au: found[r.name][au, "phase"].values)
        for au in faces.aus("phase")
    }
    print("| Data | Macro F1 | Event F1 |\n|---|---|---|")
    for name, (frames, events) in (
        rows | each | {"animated_faces, mean": np.mean(list(each.values()), axis=0)}
    ).items():
        print(f"| {name} | {frames:.3f} | {events:.3f} |")


if __name__ == "__main__":
    main()
