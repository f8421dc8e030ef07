"""Ridge regression whose fitted values are out of fold, for a later model to build on."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxau.core.arrays import precise

__all__ = ["out_of_fold", "out_of_fold_wide"]


def _solve(gram: Array, ridge: Array, right: Array) -> Array:
    return jax.scipy.linalg.solve(gram + ridge * jnp.eye(len(gram), dtype=gram.dtype), right, assume_a="pos")


@precise
def out_of_fold(x: Array, y: Array, weight: Array, ridges: Array, held: Array) -> Array:
    """For each of F folds, the weights (F, D, Y) learned on the others, with the ridge that predicts best.

    Args:
        x: Centred rows, fold by fold, (F, N, D).
        y: Centred targets, (F, N, Y).
        weight: Of each row, (F, N); 0 for padding.
        ridges: Values to try, relative to the weights' sum.
        held: False for a fold that learning cannot do without, (F,).
    """
    weighted = x * weight[..., None]
    own = jnp.einsum("fnd,fne->fde", weighted, x), jnp.einsum("fnd,fny->fdy", weighted, y)
    every = [part.sum(0) for part in own]

    def attempt(number: Array) -> tuple[Array, Array]:
        ridge, fold = ridges[number // len(x)], number % len(x)
        gram, cross = (part[fold] for part in own)
        found = _solve(every[0] - held[fold] * gram, ridge * weight.sum(), every[1] - held[fold] * cross)
        return found, (found * (gram @ found - 2 * cross)).sum()  # the squared error, less a constant

    found, errors = jax.lax.map(attempt, jnp.arange(len(ridges) * len(x)))
    best = jnp.nan_to_num(errors.reshape(len(ridges), -1).sum(1), nan=jnp.inf).argmin()
    return found.reshape(len(ridges), len(x), *found.shape[1:])[best]


@precise
def out_of_fold_wide(x: Array, y: Array, train: Array, ridge: float) -> Array:
    """Weights (F, D) of rows (N, D) for each mask in `train` (F, N), through the N x N Gram matrix.

    `ridge` is relative to the rows' mean squared length.
    """
    gram = x @ x.T
    penalty = ridge * jnp.trace(gram) / train.any(0).sum() + 1e-20
    return jax.lax.map(lambda rows: _solve(gram * jnp.outer(rows, rows), penalty, y * rows), train) @ x
