"""Histograms of uniform local binary patterns: 8 neighbours at radius 1, 59 bins."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxau.core.programs import compiled

BINS = 59
_DIAGONAL = 0.70711  # sin 45 degrees, rounded as scikit-image rounds it


def _bin_of_pattern() -> np.ndarray:
    """The bin of each 8-bit pattern, numbered as scikit-image's "nri_uniform"."""
    table = np.full(256, BINS - 1, np.int32)
    table[0], table[255] = 0, BINS - 2
    for ones in range(1, 8):
        for first in range(8):
            pattern = sum(1 << ((first + k) % 8) for k in range(ones))
            table[pattern] = 1 + (ones - 1) * 8 + (-first % 8)
    return table


def codes(image: Array) -> Array:
    """The bin of each pixel of a grey image (H, W). Beyond the border the image is zero."""
    height, width = image.shape
    image = image.astype(jnp.result_type(float))
    padded = jnp.pad(image, 1)

    def rise(down: int, right: int) -> Array:
        return padded[1 + down : 1 + down + height, 1 + right : 1 + right + width] - image

    pattern = jnp.zeros(image.shape, jnp.int32)
    ring = [(0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1), (1, 0), (1, 1)]
    for bit, (down, right) in enumerate(ring):
        difference = rise(down, right)
        if down and right:  # interpolating differences keeps a flat patch exactly tied
            difference = _DIAGONAL * difference + (1 - _DIAGONAL) * (rise(down, 0) + rise(0, right))
        pattern |= (difference >= 0).astype(jnp.int32) << bit
    return jnp.asarray(_bin_of_pattern())[pattern]


@functools.partial(compiled, hot=True, static_argnums=1)
def histograms(images: Array, cell: int = 12) -> Array:
    """Counts in each `cell` x `cell` region of images (N, H, W), row by row, (N, R, 59).

    Counts are uint8 while a region has at most 255 pixels, and uint16 beyond.
    """
    _, height, width = images.shape
    rows, columns = height // cell, width // cell
    region = (np.arange(rows * cell) // cell)[:, None] * columns + (np.arange(columns * cell) // cell)[None]
    dtype = jnp.uint8 if cell * cell <= 255 else jnp.uint16

    def one(image: Array) -> Array:
        index = region * BINS + codes(image)[: rows * cell, : columns * cell]
        counts = jnp.zeros(rows * columns * BINS, jnp.int32).at[index.ravel()].add(1, mode="promise_in_bounds")
        return counts.reshape(-1, BINS).astype(dtype)

    return jax.lax.map(one, images) if jax.default_backend() == "cpu" else jax.vmap(one)(images)
