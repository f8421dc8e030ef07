"""Changes of basis fitted on training frames: scaling, PCA and whitening."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxau.core.arrays import masked_mean, precise

__all__ = ["pca", "row_factor", "standardise", "whiten"]


@precise
def standardise(x: Array, mask: Array) -> tuple[Array, Array]:
    """Mean and reciprocal standard deviation of the masked rows. A constant column gets 0."""
    first = x[jnp.argmax(mask)]
    mean = first + masked_mean(x - first[None], mask)
    deviation = jnp.sqrt(masked_mean((x - mean[None]) ** 2, mask))
    return mean, jnp.where(deviation > 0, 1 / jnp.where(deviation > 0, deviation, 1), 0)


@precise
def pca(key: Array, centred: Array, most: int, share: float = 1.0) -> Array:
    """Principal axes of `centred` (N, D), (D, min(D, most)); zero past `share` of the variance.

    Wide data takes a randomised subspace iteration in place of a D x D decomposition.
    """
    centred = jnp.asarray(centred)
    width = centred.shape[1]
    basis = jnp.eye(width, dtype=centred.dtype)
    if width > 4 * most:
        basis = jax.lax.fori_loop(
            0,
            3,
            lambda _, basis: jnp.linalg.qr(((centred @ basis).T @ centred).T)[0],
            jax.random.normal(key, (width, most + 16), centred.dtype),
        )
    reduced = centred @ basis
    variance, axes = jnp.linalg.eigh(reduced.T @ reduced)
    variance, axes = variance[::-1][:most], axes[:, ::-1][:, :most]
    keep = (jnp.cumsum(variance) - variance < share * (centred**2).sum()) & (variance > 1e-6 * variance[0])
    return basis @ axes * keep[None]


@precise
def whiten(centred: Array, mask: Array, gram: Array | None = None, damping: float = 2e-3) -> tuple[Array, Array]:
    """A basis in which both the loss and the ridge are well conditioned.

    Args:
        centred: Features, (N, M).
        mask: The training rows, (N,).
        gram: The bases' Gram matrix if the ridge is the kernel's norm; None if it is |alpha|^2.
        damping: Directions with less than this share of the variance are not fully stretched.

    Returns:
        `basis` (M, M) and `ridge_weights` (M,). With alpha = basis @ w, the ridge is sum(ridge_weights * w^2),
        in units of the features' total variance.
    """
    root = jnp.eye(centred.shape[1], dtype=centred.dtype)
    if gram is not None:
        values, vectors = jnp.linalg.eigh(gram)
        root = vectors * jax.lax.rsqrt(jnp.maximum(values, 0) + 1e-5 * values[-1] + 1e-20)[None]
    rows = jnp.where(mask[:, None], centred, 0) @ root
    variance, axes = jnp.linalg.eigh(rows.T @ rows / jnp.maximum(mask.sum(), 1))
    total = variance.sum() + 1e-20
    ridge_weights = total / (jnp.maximum(variance, 0) + damping * total)
    return root @ axes * jnp.sqrt(ridge_weights / total)[None], ridge_weights


@precise
def row_factor(x: Array, mask: Array) -> tuple[Array, Array]:
    """A triangular (N, N) stand-in for wide `x` (N, D), and whether it is accurate enough to use.

    Its rows have the same distances as the masked rows of `x`, so any centred linear fit is the
    same on both. Weights w on it are `x.T @ solve(factor.T, w)` on `x`.
    """
    parts = jnp.array_split(x, 4)
    lower = {(i, j): parts[i] @ parts[j].T for i in range(4) for j in range(i + 1)}  # the rest mirrors these
    gram = jnp.block([[lower[i, j] if j <= i else lower[j, i].T for j in range(4)] for i in range(4)])
    typical = masked_mean(jnp.diag(gram), mask)
    # A constant feature makes centred data full rank, and is centred away again by the fit.
    both = mask[:, None] & mask[None]
    factor = jnp.linalg.cholesky(jnp.where(both, gram + typical / mask.sum(), typical * jnp.eye(len(x), dtype=x.dtype)))
    return factor, jnp.diag(factor).min() ** 2 > 1e-3 * typical
