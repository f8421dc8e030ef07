"""Training data: what the mesh network says of simulated people, and of real speakers."""

from typing import NamedTuple

import numpy as np
from PIL import Image, ImageFilter
from tqdm import trange

from faces import filming
from jaxau.face import Tracker, frontal, mesh
from jaxau.face.muscles import AUS
from jaxau.face.squares import around, crop
from jaxau.io import read_pictures
from jaxau.io.picture import Picture

_NOT_IN_SPEECH = ("AU1", "AU2", "AU4", "AU5", "AU6", "AU9", "AU10", "AU12", "AU14", "AU15", "AU17")


class Footage(NamedTuple):
    """G groups of `filming.SHOTS` pictures. A group is one person, and starts with their resting face."""

    source: np.ndarray  # which photographed person, (G,)
    points: np.ndarray  # (G, S, 478, 3)
    presence: np.ndarray  # (G, S)
    appearance: np.ndarray  # (G, S, A)
    edges: np.ndarray  # (G, S, 4, 32)
    levels: np.ndarray  # NaN where unknown, (G, S, AUS, 2)
    hidden: np.ndarray  # (G, S, 3)


def _group(source, shots):
    crops, levels, hidden = map(np.array, zip(*shots))
    points, presence, appearance, edges, _ = map(np.asarray, mesh.read(mesh.weights(), crops))
    return source, points, presence, appearance.astype(np.float16), edges, np.float32(levels), np.float32(hidden)


def simulated(studio, count, seed):
    groups = []
    for number in trange(count, desc="filming", disable=None):
        rng = np.random.default_rng([seed, number])
        person = studio.people[rng.integers(len(studio.people))]
        groups.append(_group(person.number, filming.film(rng, studio, person)))
    return Footage(*map(np.array, zip(*groups)))


def _speaker(rng, frames):
    """Shots of one real speaker, the first with closed lips. Only the AUs that speech leaves at rest are known."""
    gaps = np.array([np.diff(frontal(found.points[None])[0][0, [13, 14], 1])[0] for _, found in frames])
    rows = [
        *rng.choice(np.argsort(gaps)[: len(gaps) // 4], filming.RESTING),
        *rng.integers(len(gaps), size=filming.SHOTS),
    ]
    levels = np.where(np.isin(AUS, _NOT_IN_SPEECH), 0, np.nan)[:, None].repeat(2, 1)
    seed, restless, step = rng.integers(2**32), rng.choice([0.08, 0.2, 0.5, 1]), rng.choice([1, -1])
    for picture, found in (frames[row] for row in rows[: filming.SHOTS]):
        square = filming.loosely(rng, around(found.points))
        yield filming.camera(rng, crop(picture, square, mesh.SIZE)[:, ::step], seed, restless), levels, np.zeros(3)


def spoken(folder, count, seed):
    """`count` groups of each speaker of the GRID clips, who read a sentence with an otherwise still face."""
    groups = []
    for number, path in enumerate(sorted(folder.glob("*.mpg"))):
        rng = np.random.default_rng([seed, number])
        frames = [(picture, found[0]) for picture, found in Tracker().follow(read_pictures(path))]
        groups += [_group(2 * number, _speaker(rng, frames)) for _ in range(count)]
    return Footage(*map(np.array, zip(*groups)))


def _still(rng, person):
    """One neutral photograph, as the light and the focus change."""
    picture, seed = Picture(None, lambda _: person.photos[0]), rng.integers(2**32)
    ramp = np.linspace(-1, 1, mesh.SIZE)
    for shot in range(filming.SHOTS):
        image = Image.fromarray(crop(picture, filming.loosely(rng, around(person.points[0])), mesh.SIZE))
        sizes = rng.uniform((0, 0, -1, -0.6), (2.4, 0.65, 1, 0.6))
        blur, dim, across, down = sizes * (rng.random(4) < 0.4 * min(shot, 1))
        light = (1 - dim) * (1 + across * ramp[None] + down * ramp[:, None]).clip(0.25, 1.35)
        pixels = np.asarray(image.filter(ImageFilter.GaussianBlur(float(blur)))) * light[..., None]
        yield filming.camera(rng, pixels, seed, 0.1), np.zeros((len(AUS), 2)), np.zeros(3)


def unmoved(studio, count, seed):
    """`count` groups of each photographed person at rest."""
    rng = np.random.default_rng(seed)
    groups = [_group(person.number, _still(rng, person)) for person in studio.people for _ in range(count)]
    return Footage(*map(np.array, zip(*groups)))
