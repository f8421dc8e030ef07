"""Rebuild the built-in segmenter from simulated traces. No real data shapes its weights.

python experiments/train_segmenter.py
"""

import argparse
from pathlib import Path

import jax
import numpy as np
from scipy.ndimage import gaussian_filter1d

import jaxau

RATES = (15, 24, 25, 30, 30, 30, 50, 60, 100, 200)


def between(rng, low, high):
    """A draw that is even on a log scale."""
    return np.exp(rng.uniform(np.log(low), np.log(high)))


def ramp(rng, share):
    """A rise from 0 to 1: straight, eased at both ends, or quick at one end."""
    eased = rng.uniform(0, 0.8)
    return ((1 - eased) * share + eased * (1 - np.cos(np.pi * share)) / 2) ** between(rng, 0.8, 1.3)


def events(rng, time, blinks):
    """Phases and heights: blinks of about 0.3 s, or expressions of 0.2 to 15 s."""
    phase, height = np.zeros(len(time)), np.zeros(len(time))
    pace, start = between(rng, 0.08, 1.0), rng.uniform(-0.5, 3)
    while start < time[-1]:
        if blinks:
            rise, hold, fall = between(rng, 0.05, 0.14), between(rng, 0.02, 0.12), between(rng, 0.09, 0.25)
        else:
            rise = pace * between(rng, 0.6, 1.7)
            hold, fall = min(rise * between(rng, 0.3, 12), 12), rise * between(rng, 0.8, 2)
        edges = start + np.cumsum([0, rise, hold, fall])
        shape = ramp(rng, np.interp(time, edges, [0, 1, 1, 0]))
        part = np.searchsorted(edges, time)
        if blinks:  # lids start slowly, and look closed a little short of the peak
            part = np.where(shape > 0.9, 2, np.searchsorted(edges - [0.02, 0, 0, -0.02], time))
        wobble = gaussian_filter1d(rng.normal(size=len(time)), 0.3 / time[1], mode="wrap")
        height += shape * rng.uniform(0.4, 1) * (1 + rng.uniform(0, 0.05) * wobble / wobble.std())
        phase = np.where(part % 4 > 0, part, phase)
        start = edges[-1] + between(rng, 0.25, 5) * (1 if blinks else max(2 * pace, 0.6))
    return phase, height


def simulate(rng, number):
    """One labelled trace with noise, drift and, for blinks, shifts of gaze. One in eight is noise alone."""
    rate, blinks = rng.choice(RATES), number % 3 == 0
    time = np.arange(int(rate * between(rng, 6, 30))) / rate
    phase, height = events(rng, time, blinks)
    if number % 8 == 7:
        phase, height = 0 * phase, 0 * height
    sigma = between(rng, 0.003, 0.12)
    for seconds, size in (
        (0, 1),
        (between(rng, 0.02, 0.15), rng.uniform(0, 1)),
        (between(rng, 0.4, 2), rng.uniform(0, 1.5)),
    ):
        noise = gaussian_filter1d(rng.normal(size=len(time)), seconds * rate + 1e-3, mode="wrap")
        height = height + sigma * size * noise / noise.std()
    for moment in rng.uniform(0, time[-1], rng.poisson(time[-1] / 4) * blinks):
        height += rng.normal(0, 2 * sigma) * np.clip((time - moment) / between(rng, 0.05, 0.4), 0, 1)
    if rng.random() < 0.2:  # some tools clip at zero
        height = np.maximum(height, 0)
    au = "AU45" if blinks else "AU12"
    recording = jaxau.Recording.of(height, {"AU1_phase": phase}, name=f"trace{number}", time=time, columns=[au])
    return jaxau.builtin.segmenters(recording)[0].describe([recording])[0][0]


def main(argv=None):
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--out", type=Path, default=jaxau.builtin.FILE)
    arguments.add_argument("--traces", type=int, default=300)
    options = arguments.parse_args(argv)
    rng = np.random.default_rng(0)
    data = jaxau.Dataset([simulate(rng, number) for number in range(options.traces)])
    config = jaxau.kcorf.Config(
        kernel="rbf",
        calibrate=False,
        context=False,
        laplacian=(1e-4,),
        ridge=(1e-5,),
        active_weight=1.2,
        steps=(30, 20, 150),
    )
    model, info = jaxau.kcorf.fit(jax.random.key(0), config, data, "AU1")
    jaxau.save(options.out, model)
    print(f"{data}: macro F1 {info.validation_f1[0]:.3f} on held-out simulated traces")


if __name__ == "__main__":
    main()
