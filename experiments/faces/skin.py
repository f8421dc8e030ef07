"""Creases and facial hair, as maps of darkness over the mean face."""

import functools

import numpy as np
from PIL import Image, ImageDraw
from scipy.ndimage import gaussian_filter

SIZE, SPAN, TOP = 160, 2.4, -0.9
"""A map has SIZE pixels across SPAN units of the head's axes, from y = TOP."""

# For the person's left side: each AU's creases as lines of (x, y), their width and their depth.
_CREASES = {
    "AU1": ([[(-0.05, y - 0.02), (0.12, y - 0.02), (0.28, y + 0.01)] for y in (-0.37, -0.45, -0.53)], 0.010, 0.22),
    "AU2": ([[(0.15, y), (0.38, y - 0.04), (0.56, y + 0.03)] for y in (-0.38, -0.46, -0.53)], 0.010, 0.22),
    "AU4": ([[(0.07, -0.33), (0.05, -0.2), (0.08, -0.1)], [(0.14, -0.36), (0.24, -0.32)]], 0.014, 0.42),
    "AU6": (
        [[(0.53, 0), (0.68, y)] for y in (-0.05, 0.04, 0.12)] + [[(0.22, 0.08), (0.38, 0.13), (0.54, 0.08)]],
        0.009,
        0.27,
    ),
    "AU7": ([[(0.22, 0.06), (0.36, 0.085), (0.5, 0.05)]], 0.009, 0.25),
    "AU9": (
        [[(0.02, y), (0.16, y + 0.07)] for y in (-0.03, 0.04, 0.11)] + [[(0.17, 0.27), (0.29, 0.38), (0.34, 0.55)]],
        0.011,
        0.35,
    ),
    "AU10": ([[(0.2, 0.33), (0.32, 0.45), (0.38, 0.64)]], 0.02, 0.35),
    "AU12": ([[(0.23, 0.38), (0.35, 0.56), (0.39, 0.76), (0.36, 0.9)]], 0.02, 0.33),
    "AU14": ([[(0.32, 0.67), (0.345, 0.75), (0.32, 0.83)], [(0.28, 0.75), (0.33, 0.75)]], 0.016, 0.4),
    "AU15": ([[(0.28, 0.75), (0.35, 0.84), (0.37, 0.97)]], 0.018, 0.33),
    "AU17": (
        [[(-0.02, 0.92), (0.12, 0.93), (0.23, 1.02)], [(0.04, 1.06), (0.06, 1.09)], [(0.12, 1.12), (0.13, 1.15)]],
        0.018,
        0.35,
    ),
    "AU18": (
        [[(x, y), (1.4 * x, y + step)] for x in (0.05, 0.13, 0.2) for y, step in ((0.66, -0.07), (0.83, 0.06))],
        0.009,
        0.2,
    ),
}
X, Y = np.meshgrid(np.linspace(-SPAN / 2, SPAN / 2, SIZE), np.linspace(TOP, TOP + SPAN, SIZE))


@functools.cache
def _crease(au, variant):
    rng, (lines, width, depth) = np.random.default_rng(variant), _CREASES[au]
    image = Image.new("L", (2 * SIZE, 2 * SIZE))
    for line in lines:
        points = (
            np.array(line) + rng.normal(0, 0.012, 2) + rng.normal(0, 0.008, (len(line), 2)) - (-SPAN / 2, TOP)
        ) / SPAN
        ImageDraw.Draw(image).line((points * 2 * SIZE).ravel().tolist(), int(rng.uniform(100, 255)), 2)
    sigma = width * rng.uniform(0.6, 1.3) * SIZE / SPAN
    valley, ridge = (gaussian_filter(np.asarray(image.reduce(2), np.float32), s) for s in (sigma, 3 * sigma))
    return depth * (valley - 0.6 * ridge) / (valley - 0.6 * ridge).max()


def creases(variant, strengths):
    """The darkness of each AU's creases at its (left, right) strength."""
    total = np.zeros((SIZE, SIZE), np.float32)
    for au, (left, right) in strengths.items():
        if au in _CREASES and (left or right):
            total += left * _crease(au, variant) + right * _crease(au, variant + 1)[:, ::-1]
    return total


def lasting(rng, variant):
    """What a person has at rest: lines of age, blotches, and perhaps a moustache or a beard."""
    age = rng.uniform(0, 0.8) * (rng.random() < 0.45)
    lines = creases(variant, {au: np.full(2, age * rng.random() ** 1.5) for au in _CREASES})
    grain = gaussian_filter(rng.normal(size=X.shape), (1.2, 0.5))
    lips = np.clip(4 * (np.hypot(X / 0.29, (Y - 0.76) / 0.1) - 1), 0, 1)
    moustache = np.clip(4 - 4 * np.hypot(X / 0.35, (Y - 0.58 - rng.uniform(0.2, 1.2) * X**2) / 0.085), 0, 1)
    beard = np.clip(8 * (Y - 0.72 + 0.7 * X**2), 0, 1) * lips * (np.abs(X) < rng.choice([0.35, 0.8]))
    hair = np.maximum(moustache * (rng.random() < 0.7), gaussian_filter(beard, 2) * (rng.random() < 0.6))
    hair *= (rng.random() < 0.18) * rng.choice([rng.uniform(0.3, 0.85), -0.35], p=[0.85, 0.15]) * (1 + 0.5 * grain)
    return lines + hair + rng.uniform(0, 0.4) * gaussian_filter(rng.normal(size=X.shape), 4)
