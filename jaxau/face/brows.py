"""Brow heights from the picture, since the mesh follows only part of a brow's travel."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxau.face.graph import sample

SPOTS = ((107, 55), (336, 285), (63, 53, 70, 46), (293, 283, 300, 276))
"""Mesh points around the inner and then the outer end of each brow."""

SAMPLES = 32
_STEP = 0.01  # between samples, in distances between the outer eye corners
_LAGS = np.arange(-8, 9)  # samples that a brow may be from where the mesh puts it
_GRID = _STEP * np.mgrid[:SAMPLES, :6][::-1].reshape(2, -1).T * (1.5, 1)
_GRID = (_GRID - _GRID.mean(0)).astype(np.float32)


def edges(green: Array, points: Array) -> Array:
    """How brightness changes down a narrow strip through each spot, scaled to unit length, (4, SAMPLES).

    `green` is one channel of a picture (H, W, 1), and `points` its mesh in pixels (P, 3).
    """
    span = points[263] - points[33]
    cos, sin = span[:2] * jnp.linalg.norm(span) / jnp.linalg.norm(span[:2])
    spots = jnp.stack([points[np.array(spot), :2].mean(0) for spot in SPOTS])
    places = spots[:, None] + (_GRID @ jnp.array([[cos, sin], [-sin, cos]]))[None]
    strips = jax.vmap(sample, (None, 0))(green, places).reshape(len(SPOTS), SAMPLES, -1).mean(2)
    change = jnp.diff(jnp.pad(jnp.log(strips + 10), ((0, 0), (1, 1)), "edge"), axis=1)
    change = change[:, 1:] + change[:, :-1]
    change = (change - change.mean(1, keepdims=True)) * np.float32(np.hanning(SAMPLES)[None] ** 0.5)
    return change / (jnp.linalg.norm(change, axis=1, keepdims=True) + 1e-6)


def drop(edges: Any, usual: Any) -> Any:
    """How much further down the mesh each brow lies in `edges` than in `usual`, (N, 4). NumPy or JAX arrays.

    Both are (N, 4, SAMPLES). The unit is the distance between the outer eye corners. Strips that are unlike give 0.
    """
    xp = edges.__array_namespace__()
    padded = xp.pad(usual, ((0, 0), (0, 0), (_LAGS[-1],) * 2))
    match = xp.stack([(edges * padded[..., _LAGS[-1] - lag :][..., :SAMPLES]).sum(2) for lag in _LAGS.tolist()], 2)
    best = match.max(2, keepdims=True)
    weight = xp.exp(25 * (match - best))
    return _STEP * (weight @ np.float32(_LAGS)) / weight.sum(2) * xp.clip(4 * best[..., 0] - 1.5, 0, 1)
