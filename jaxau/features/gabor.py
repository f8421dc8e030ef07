"""Pooled Gabor magnitudes.

A Gabor filter with a round envelope is separable, so filtering is two matrix products with the
mirrored border folded in. Orientations t and pi - t share all four real products.
"""

import functools

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxau.core.arrays import map_blocks, on_accelerator
from jaxau.core.programs import compiled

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


def _one_scale(images: Array, scale: int) -> list[Array]:
    """Magnitudes at each orientation, of images laid out (H, N, W) so that products span them all."""
    height, _, width = images.shape
    waves = [_waves(scale, orientation) for orientation in range(ORIENTATIONS // 2 + 1)]
    down, across = ([_operator(wave[axis], size) for wave in waves] for axis, size in enumerate((height, width)))
    flat = [float((vertical.sum() * horizontal.sum()).real) for vertical, horizontal in waves]
    # The first filter has no wave down the image, and the last none across it.
    rows = (np.vstack([*np.concatenate(down[1:]), down[0][0]]) @ images.reshape(height, -1)).reshape(9, -1, width)
    real, imaginary, blurred = rows[6:] @ across[-1][0].T
    parts = {
        0: (rows[8] @ across[0][0].T - flat[0] * blurred, rows[8] @ across[0][1].T),
        4: (real - flat[4] * blurred, imaginary),
    }
    for slant in (1, 2, 3):
        (rr, ir), (ri, ii) = (rows[2 * slant - 2 : 2 * slant] @ operator.T for operator in across[slant])
        rr -= flat[slant] * blurred
        parts |= {slant: (rr - ii, ir + ri), ORIENTATIONS - slant: (rr + ii, ir - ri)}
    return [jnp.sqrt(parts[o][0] ** 2 + parts[o][1] ** 2).reshape(images.shape) for o in range(ORIENTATIONS)]


@functools.partial(compiled, hot=True, static_argnums=1)
def magnitudes(images: Array, scales: tuple[int, ...] = tuple(range(SCALES))) -> Array:
    """Block means of filter magnitudes: (N, H, W) gives (N, scales, 8, H / 8, W / 8)."""
    _, height, width = images.shape
    pool = np.kron(np.eye(width // BLOCK), np.full((BLOCK, 1), BLOCK**-2)).astype(np.float32)

    def block(some: Array) -> Array:
        some = (some - some.mean((1, 2), keepdims=True)).swapaxes(0, 1)
        pooled = []
        for scale in scales:
            bands = (part.reshape(height // BLOCK, BLOCK, -1) for part in _one_scale(some, scale))
            pooled.append(
                jnp.stack([sum(band[:, i] for i in range(BLOCK)) for band in bands]).reshape(-1, width) @ pool
            )
        return jnp.moveaxis(
            jnp.stack(pooled).reshape(len(scales), ORIENTATIONS, height // BLOCK, -1, width // BLOCK), 3, 0
        )

    return map_blocks(block, images.astype(jnp.float32), 256 if on_accelerator() else 4)
