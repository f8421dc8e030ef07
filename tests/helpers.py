"""Synthetic inputs that several test files use."""

import jax
import numpy as np
import pandas as pd
import skimage.data
from PIL import Image

import jaxau
from jaxau.evaluation import metrics

KEY = jax.random.key(0)


def trace(seed, frames=240, fps=25, pace=1.0, **more):
    """One person: a column that falls as AU12 acts, at a level of their own, and a column of noise."""
    rng = np.random.default_rng(seed)
    phase, level = jaxau.synthetic.movements(rng, frames, pace)
    x = np.column_stack([rng.normal(0, 3) - level, np.zeros(frames)]) + rng.normal(0, 0.1, (frames, 2))
    labels = {"AU12_phase": phase, "AU12_intensity": level}
    return jaxau.Recording.of(x, labels, name=f"r{seed}", fps=fps, columns=["gap", "noise"], **more)


def traces(count, **more):
    return jaxau.Dataset([trace(seed, **more) for seed in range(count)])


def histogram_data(people=4):
    """Six regions, of which only number 2 follows the AU."""
    rng, recordings = np.random.default_rng(0), []
    for r in traces(people, frames=120):
        shares = np.exp(
            np.einsum("t,r,b->trb", r.labels["AU12_intensity"], np.arange(6) == 2, np.linspace(-0.4, 0.4, 8))
        )
        counts = rng.multinomial(200, shares / shares.sum(2, keepdims=True)).astype(np.uint8)
        recordings.append(r.replace(features=counts, columns=()))
    return jaxau.Dataset(recordings)


def f1(true, predicted, score="f1"):
    return float(metrics.phase_scores(metrics.phase_counts(true, predicted))[score])


def write_tables(folder, data):
    """A dataset as tables with a manifest."""
    for r in data:
        table = pd.DataFrame(r.features, columns=r.columns).assign(frame=r.frame, time=r.time.round(3))
        table.to_csv(folder / f"{r.name}.csv", index=False)
        words = np.array(jaxau.PHASES)[r.labels["AU12_phase"].astype(int)]
        labels = pd.DataFrame({"frame": r.frame, "AU12_phase": words, "AU12_intensity": r.labels["AU12_intensity"]})
        labels.to_csv(folder / f"{r.name}.labels.csv", index=False)
    rows = "".join(f"{r.name}.csv,{r.subject},{r.name}.labels.csv\n" for r in data)
    return write(folder / "manifest.csv", "recording,subject,labels\n" + rows)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def portrait(size=200):
    """A real face: NASA's public-domain photograph that scikit-image ships."""
    return np.asarray(Image.fromarray(skimage.data.astronaut()[20:220, 125:325]).resize((size, size)))
