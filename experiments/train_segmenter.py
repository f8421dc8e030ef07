"""Rebuild the built-in segmenter from simulated traces. No real data shapes its weights.

python experiments/train_segmenter.py
"""

import argparse
from pathlib import Path

import jax
import numpy as np
import optax
from descent import descend
from scipy.ndimage import gaussian_filter1d

from jaxau.core import mlp
from jaxau.pretrained import segmenter, weights

RATES = (5, 10, 15, 24, 25, 25, 30, 30, 30, 30, 50, 60, 100)
GAIN = np.float32([[1, 1.3, 1.3, 1.3]])  # in decoding, the rarer states count a little more


def between(rng, low, high):
    """A draw that is even on a log scale."""
    return np.exp(rng.uniform(np.log(low), np.log(high)))


def ramp(rng, share):
    """A rise from 0 to 1: straight, eased at both ends, or quick at one end."""
    eased = rng.uniform(0, 0.9)
    return ((1 - eased) * share + eased * (1 - np.cos(np.pi * share)) / 2) ** between(rng, 0.8, 1.4)


def wander(rng, time, seconds):
    """Noise of unit size that changes over this many seconds."""
    noise = gaussian_filter1d(rng.normal(size=len(time)), seconds / time[1] + 1e-3, mode="wrap")
    return noise / noise.std()


def events(rng, time, blinks):
    """Phases and heights: blinks of about 0.3 s, or expressions of 0.2 to 15 s. One below 1 is neutral."""
    phase, height = np.zeros(len(time), int), np.zeros(len(time))
    pace, start, usual = between(rng, 0.08, 0.9), rng.uniform(-2, 3), between(rng, 1.6, 4 if blinks else 9)
    while start < time[-1]:
        if blinks:
            rise, hold, fall = between(rng, 0.05, 0.14), between(rng, 0.02, 0.12), between(rng, 0.09, 0.25)
        else:
            rise = pace * between(rng, 0.6, 1.7)
            hold, fall = min(rise * between(rng, 0.3, 14), 12), rise * between(rng, 0.8, 2)
        edges = start + np.cumsum([0, rise, hold, fall])
        shape = ramp(rng, np.interp(time, edges, [0, 1, 1, 0]))
        part = np.searchsorted(edges, time) % 4
        if blinks:  # lids open slowly at the end, and look closed a little short of the peak
            part = np.where(shape > 0.9, 2, np.searchsorted(edges + np.array([0, 0, 0, 0.02]), time) % 4)
        unsteady = between(rng, 0.01, 0.3 if hold > 1 else 0.06)  # a held expression waxes and wanes
        own = shape * usual * rng.uniform(0.4, 1.2) * np.exp(unsteady * wander(rng, time, between(rng, 0.1, 0.6)))
        own *= 1 + rng.uniform(0, 0.12) * (not blinks) * wander(rng, time, 0)  # a tracker jitters more on a moving face
        if own.max() >= 1:
            phase = np.where(part > 0, part, phase)
        height += own
        start = edges[-1] + between(rng, 0.15, 5) * (1 if blinks else max(2 * pace, 0.6))
    return phase, height


def simulate(rng, number):
    """One trace with noise, drift and, for blinks, shifts of gaze, and its phases."""
    blinks = number % 4 == 0
    rate = max(rng.choice(RATES), 15 * blinks)
    time = np.arange(int(rate * between(rng, 5, 20))) / rate
    phase, height = events(rng, time, blinks)
    noise = between(rng, 0.01, 0.2)
    height += noise * (wander(rng, time, 0) + rng.uniform(0, 1) * wander(rng, time, between(rng, 0.02, 0.15)))
    height += between(rng, 0.01, 0.3) * wander(rng, time, between(rng, 0.3, 2)) / (1 + blinks)
    for moment in rng.uniform(0, time[-1], rng.poisson(time[-1] / 4)):  # other muscles and the gaze leak in
        height += rng.normal(0, 1.5 * noise) * np.clip((time - moment) / between(rng, 0.05, 0.4), 0, 1)
    height = np.maximum(height, 0) if rng.random() < 0.3 else height  # some tools clip at zero
    return segmenter.Trace(height[:, None], time, np.array([noise * between(rng, 0.7, 2)]), np.array([blinks])), phase


def train(count, steps):
    rng, rows, labels = np.random.default_rng(0), [], []
    for number in range(count):
        trace, phase = simulate(rng, number)
        frames = rng.integers(len(phase), size=int(12 * trace.time[-1]))
        rows.append(segmenter.describe(trace)(frames)[..., 0].T)
        labels.append(phase[frames])
    x, y = jax.device_put((np.concatenate(rows), np.concatenate(labels)))

    def loss(found, key):
        picked = jax.random.randint(key, (512,), 0, len(x))
        return optax.softmax_cross_entropy_with_integer_labels(
            mlp.apply(found, "segmenter", x[picked]), y[picked]
        ).mean()

    start = mlp.initial(jax.random.key(0), "segmenter", (x.shape[1], 48, 48, 4))
    return descend(loss, start, steps, rate=1e-2, decay=0.01) | {"segmenter.gain": GAIN}


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--out", type=Path, default=weights.FOLDER, help="the folder for the weights")
    weights.save(arguments.parse_args().out, train(count=4000, steps=8000))


if __name__ == "__main__":
    main()
