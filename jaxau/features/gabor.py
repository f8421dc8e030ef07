"""Pooled Gabor magnitudes.

A Gabor filter with a round envelope is separable, so filtering is two matrix products with the
mirrored border folded in. Orientations t and pi - t share all four real products.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxau.core.arrays import on_accelerator, precise

SCALES = 5
ORIENTATIONS = 8
BLOCK = 8


def _wave(scale: int, share: float) -> np.ndarray:
    """One axis of a filter whose wave vector has this share of its length along the axis."""
    frequency = np.pi / 2 / 2 ** (scale / 2)
    sigma = np.pi / frequency
    offset = np.arange(-int(3 * sigma + 0.5), int(3 * sigma + 0.5) + 1)
    envelope = np.exp(-(offset**2) / (2 * sigma**2))
    return envelope / envelope.sum() * np.exp(1j * frequency * share * offset)


def _waves(scale: int, orientation: int) -> tuple[np.ndarray, np.ndarray]:
    angle = np.pi * orientation / ORIENTATIONS
    return _wave(scale, np.sin(angle)), _wave(scale, np.cos(angle))


def kernel(scale: int, orientation: int) -> np.ndarray:
    """One complex filter of the bank, with no response to a flat image."""
    wave, envelope = np.outer(*_waves(scale, orientation)), _wave(scale, 0).real
    return wave - wave.sum().real * np.outer(envelope, envelope)


def _operator(wave: np.ndarray, size: int) -> np.ndarray:
    """Real and imaginary matrices that convolve a mirrored signal with `wave`, (2, size, size)."""
    mirrored = np.pad(np.eye(size), ((len(wave) // 2,) * 2, (0, 0)), mode="symmetric")
    matrix = np.lib.stride_tricks.sliding_window_view(mirrored, len(wave), axis=0) @ wave[::-1]
    return np.stack([matrix.real, matrix.imag]).astype(np.float32)


@functools.cache
def _bank(height: int, width: int) -> tuple[np.ndarray, ...]:
    pairs = [[_waves(s, o) for o in range(ORIENTATIONS // 2 + 1)] for s in range(SCALES)]
    down = np.array([[_operator(v, height) for v, _ in row] for row in pairs])
    across = np.array([[_operator(h, width) for _, h in row] for row in pairs])
    flat = np.array([[(v.sum() * h.sum()).real for v, h in row] for row in pairs], np.float32)
    return down, across, flat


@jax.jit
@precise
def magnitudes(images: Array) -> Array:
    """Block means of filter magnitudes: (N, H, W) gives (N, 5, 8, H / 8, W / 8)."""
    _, height, width = images.shape
    down, across, flat = _bank(height, width)
    pool = [np.kron(np.eye(n // BLOCK), np.full(BLOCK, 1 / BLOCK)).astype(np.float32) for n in (height, width)]

    def one(image: Array) -> Array:
        image = image - image.mean()

        def scale(bank: tuple[Array, Array, Array]) -> Array:
            down, across, flat = bank
            rows = (down.reshape(-1, height) @ image).reshape(len(down), 2 * height, width)
            real, imaginary = (jnp.einsum("ohw,ovw->ohv", rows, across[:, part]) for part in (0, 1))
            blurred = rows[0, :height] @ across[-1, 0].T  # both factors are bare envelopes
            rr, ir = real[:, :height] - flat[:, None, None] * blurred[None], real[:, height:]
            ri, ii = imaginary[:, :height], imaginary[:, height:]
            first = jnp.sqrt((rr - ii) ** 2 + (ir + ri) ** 2)
            mirrored = jnp.sqrt((rr + ii) ** 2 + (ir - ri) ** 2)[1:-1]
            pooled = [jnp.einsum("ah,ohb->oab", pool[0], part @ pool[1].T) for part in (first, mirrored)]
            return jnp.concatenate([pooled[0], pooled[1][::-1]])

        return jax.lax.map(scale, (down, across, flat))

    images = images.astype(jnp.float32)
    return jax.vmap(one)(images) if on_accelerator() else jax.lax.map(one, images)
