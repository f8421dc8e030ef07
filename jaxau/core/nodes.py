"""Linear regressors that choose their number of components by inner folds, as hPLS nodes do."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxau.core import pls, subspace
from jaxau.core.arrays import bucket, masked_mean, pad, precise
from jaxau.core.programs import compiled

__all__ = ["Line", "Node", "NodeRegressor", "fit_line", "pcr_node", "pls_node"]

INNER_FOLDS = 5


class Line(NamedTuple):
    """`x @ weights + intercept`."""

    weights: Array
    intercept: Array

    @precise
    def encode(self, x: Array) -> Array:
        return x @ self.weights[:, None]

    def finish(self, z: Array) -> Array:
        return z[:, 0] + self.intercept


class Node(NamedTuple):
    """Three affine maps of the features: the prediction and two latent scores."""

    weights: Array  # (3, D)
    intercepts: Array  # (3,)
    components: Array
    held_out: Array  # each row's prediction without its fold, (N,)


NodeRegressor = Callable[[Array, Array, Array, int], Node]
"""Takes features (N, D), targets (N,), inner folds (N,), -1 for rows to ignore, and the most components."""


def fold_errors(predicted: Array, y: Array, fold: Array) -> Array:
    """Mean squared error of each row of out-of-fold predictions (A, N)."""
    return masked_mean(((predicted - y[None]) ** 2).T, fold >= 0)


def _chosen(model: pls.Fit, predicted: Array, y: Array, fold: Array) -> Node:
    best = fold_errors(predicted[..., 0], y, fold).argmin()
    weights, intercept = pls.coefficients(model, best + 1)
    latent = model.rotations[:2] * model.lengths[:2, None], -model.offsets[:2] * model.lengths[:2]
    return Node(
        jnp.concatenate([weights.T, latent[0]]),
        jnp.concatenate([intercept, latent[1]]),
        best + 1,
        predicted[best, :, 0],
    )


@functools.partial(compiled, static_argnums=3)
def pls_node(x: Array, y: Array, fold: Array, most: int) -> Node:
    """Linear PLS."""
    return _chosen(*pls.out_of_fold(lambda mask: pls.fit(x, y, most, mask), fold, INNER_FOLDS), y, fold)


@functools.partial(compiled, static_argnums=3)
def pcr_node(x: Array, y: Array, fold: Array, most: int) -> Node:
    """Principal component regression: a second node regressor, whose latent space ignores the target."""

    def fit_on(mask: Array) -> pls.Fit:
        centre, mean = masked_mean(x, mask), masked_mean(y, mask)
        axes = subspace.pca(jax.random.key(0), jnp.where(mask[:, None], x - centre[None], 0), most).T
        axes = jnp.pad(axes, ((0, most - len(axes)), (0, 0)))
        lengths = jnp.linalg.norm(jnp.where(mask[None], axes @ (x - centre[None]).T, 0), axis=1)
        rotations = axes / jnp.maximum(lengths, 1e-20)[:, None]
        scores = rotations @ (x - centre[None]).T
        return pls.Fit(
            rotations, rotations @ centre, scores, lengths, (scores @ jnp.where(mask, y - mean, 0))[:, None], mean[None]
        )

    in_turn = jax.custom_batching.sequential_vmap(fit_on)  # see `jaxau.parallel` on batched decompositions
    return _chosen(*pls.out_of_fold(in_turn, fold, INNER_FOLDS), y, fold)


def aligned(x: np.ndarray, size: int, rows: np.ndarray | None = None) -> Any:
    """The `rows` of `x`, padded to `size` in float32. On a CPU, JAX takes over this buffer without copying it."""
    count, spare = len(x if rows is None else rows), np.empty(size * x.shape[1] + 16, np.float32)
    out = spare[-spare.ctypes.data % 64 // 4 :][: size * x.shape[1]].reshape(size, -1)  # on a 64-byte boundary
    out[:count], out[count:] = x if rows is None else x[rows], 0
    return out


def padded(x: np.ndarray, y: np.ndarray, fold: np.ndarray, room: int = 0) -> tuple[Array, Array, Array]:
    """Float32 rows padded to a bucket that has `room`, with padding in fold -1."""
    size = bucket(max(len(x), room), steps=4)
    return jax.device_put(
        (aligned(x, size), pad(np.asarray(y, np.float32), size), pad(fold.astype(np.int32), size, -1))
    )


def fit_line(x: Any, y: Any, fold: Any, most: int = 20) -> tuple[Line, float]:
    """Linear PLS of padded rows, with its components chosen by `fold`, and its out-of-fold mean squared error."""
    node, y, fold = jax.device_get((pls_node(x, y, fold, most), y, fold))
    return Line(node.weights[0], node.intercepts[0]), float(np.mean((node.held_out - y)[fold >= 0] ** 2))
