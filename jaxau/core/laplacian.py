"""The graph Laplacian over ordinal levels, without an N x N matrix (Rudovic et al., Eq. 8 and 9)."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxau.core.arrays import masked_mean, precise

__all__ = ["klpp", "penalty", "similarity"]


def similarity(num_levels: int) -> Array:
    """Edge weight between frames of any two levels (Eq. 9), (L, L)."""
    level = jnp.arange(num_levels)
    return 1 - jnp.abs(level[:, None] - level[None, :]) / (num_levels - 1)


@precise
def penalty(score: Array, level: Array, num_levels: int) -> Array:
    """Eq. 8 divided by the squared number of coded frames, so that one weight suits any size.

    Args:
        score: Ordinal scores, (N,).
        level: Ordinal levels, -1 where not coded, (N,).
        num_levels: L.
    """
    member = jax.nn.one_hot(level, num_levels, dtype=score.dtype, axis=0)
    member /= jnp.maximum(member.sum(), 1)
    centred = score - masked_mean(score, level >= 0)
    share, first, second = member.sum(1), member @ centred, member @ centred**2
    weight = similarity(num_levels).astype(score.dtype)
    return 2 * (second @ weight @ share - first @ weight @ first)


@precise
def klpp(features: Array, level: Array, num_levels: int, ridge: Array | float = 1e-4) -> Array:
    """Weights of the smoothest non-constant function of `features`, rising with the level.

    Solves K'LKa = lambda K'DKa for its least eigenvalue. With L = D - W that is the greatest
    eigenvalue of K'WK, which follows from per-level sums.

    Args:
        features: Kernel responses, (N, M).
        level: Ordinal levels, -1 where not coded, (N,).
        num_levels: L.
        ridge: Added to K'DK, relative to its mean diagonal.
    """
    member = jax.nn.one_hot(level, num_levels, dtype=features.dtype)
    weight = similarity(num_levels).astype(features.dtype)
    degree = member @ (weight @ member.mean(0))
    centred = features - (degree @ features / degree.sum())[None]
    gram = centred.T @ (centred * degree[:, None])
    gram += (ridge * jnp.diag(gram).mean() + 1e-20) * jnp.eye(len(gram), dtype=gram.dtype)
    sums = member.T @ centred
    half = sums.T @ jnp.linalg.cholesky(weight)
    solved = jnp.linalg.solve(gram, half)
    direction = solved @ jnp.linalg.eigh(half.T @ solved)[1][:, -1]
    rank = jnp.arange(num_levels) - masked_mean(level.astype(features.dtype), level >= 0)
    return jnp.where(rank @ sums @ direction < 0, -direction, direction)
