"""Finding faces with Google's two detectors: one for faces near the camera, one for small ones."""

import functools
import math
from collections.abc import Mapping, Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxau.core.programs import compiled
from jaxau.face import graph
from jaxau.face.squares import Square, crop
from jaxau.face.weights import FAR, NEAR
from jaxau.io.picture import Picture

__all__ = ["FAR", "NEAR", "boxes", "detect", "tiles", "whole"]

_SIZES = {NEAR: 128, FAR: 192}
_ANCHORS = {NEAR: ((16, 2), (8, 6)), FAR: ((48, 1),)}  # cells across each grid, and anchors in a cell


@functools.partial(compiled, hot=True, static_argnums=0)
def boxes(name: str, weights: Mapping[int, Array], images: Array) -> tuple[Array, Array]:
    """At each of A anchors, the log odds of a face (N, A), and its centre, size, right eye and left eye (N, A, 4, 2).

    `images` are squares of RGB levels from 0 to 255, and the results are in their sides.
    """
    found, odds = graph.run(graph.load(name)[0], weights, images / 127.5 - 1)
    anchors = np.vstack([(np.mgrid[:n, :n][::-1].reshape(2, -1).T.repeat(k, 0) + 0.5) / n for n, k in _ANCHORS[name]])
    origin = jnp.asarray(anchors[None, :, None] * np.array([1, 0, 1, 1])[:, None], jnp.float32)
    return odds[..., 0], found.reshape(len(images), -1, 8, 2)[:, :, :4] / _SIZES[name] + origin


def whole(picture: Picture) -> Square:
    """The square that holds all of a picture."""
    return Square(complex(*picture.shape[::-1]) / 2, max(picture.shape))


def tiles(picture: Picture, share: float) -> list[Square]:
    """Overlapping squares that cover a picture, each with this share of its longer side."""
    side = max(picture.shape) * share
    ys, xs = (np.linspace(side / 2, n - side / 2, max(math.ceil(1.3 * (n / side - 1)) + 1, 1)) for n in picture.shape)
    return [Square(complex(x, y), side) for x in xs for y in ys]


def detect(name: str, picture: Picture, views: Sequence[Square]) -> list[Square]:
    """Squares around the likely faces in some views of a picture, the likeliest first."""
    found = []
    for view in views:
        odds, box = (
            np.asarray(a)[0] for a in boxes(name, graph.load(name)[1], crop(picture, view, _SIZES[name])[None])
        )
        for i in np.flatnonzero(odds > -0.5):
            centre, size, right, left = box[i] @ (1, 1j)
            level = (left - right) / abs(left - right)
            found.append((odds[i], Square(complex(view.place(centre)), 1.5 * size.real * view.side * level)))
    kept: list[Square] = []
    for _, square in sorted(found, key=lambda entry: -entry[0]):
        if not any(map(square.overlaps, kept)):
            kept.append(square)
    return kept
