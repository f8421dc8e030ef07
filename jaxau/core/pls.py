"""Partial least squares, linear and kernel (Gehrig et al., Eq. 1 to 5).

One fit gives every number of components. Rows outside `mask` shape nothing but get scores too,
so folds are vmapped masks over one matrix. X is never deflated: orthogonalising each score against
the earlier ones gives the same components as NIPALS, and as accurately.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxau.core.arrays import masked_mean, precise, product
from jaxau.core.programs import compiled
from jaxau.core.subspace import row_factor

__all__ = ["Fit", "coefficients", "cross_validate", "fit", "fit_kernel", "out_of_fold", "predictions"]


class Fit(NamedTuple):
    """A components for Y targets. Components past the numerical rank are zero.

    The scores of a row x, or of its kernel values against the N rows, are `rotations @ x - offsets`.
    """

    rotations: Array  # (A, D), or (A, N) for a kernel
    offsets: Array  # (A,)
    scores: Array  # of every row, orthonormal on the mask, (A, N)
    lengths: Array  # of each score for a unit weight vector, (A,)
    loadings: Array  # (A, Y)
    mean: Array  # (Y,)


def _components(
    direction: Callable[[Array, Array], tuple[Array, Array]],
    width: int,
    floor: Array,
    y: Array,
    mask: Array,
    count: int,
) -> Fit:
    """`direction(residual, earlier weights)` gives the next unit weight vector and its raw score."""
    y = jnp.where(mask[:, None], y.reshape(len(y), -1), 0)
    mean = masked_mean(y, mask)

    def step(carry: tuple[Fit, Array, Array], a: Array) -> tuple[tuple[Fit, Array, Array], None]:
        done, weights, residual = carry
        weight, score = direction(residual, weights)
        offset, rotation = masked_mean(score, mask), weight
        score -= offset
        for _ in range(2):  # the second pass removes what rounding left of the first
            overlap = product(done.scores, jnp.where(mask, score, 0))
            score -= product(overlap, done.scores)
            rotation -= product(overlap, done.rotations)
            offset -= overlap @ done.offsets
        length = jnp.linalg.norm(jnp.where(mask, score, 0))
        alive = (length > floor) & ((a == 0) | (done.lengths[a - 1] > 0))
        scale = jnp.where(alive, 1 / jnp.where(alive, length, 1), 0)
        inside = jnp.where(mask, score * scale, 0)
        loading = inside @ residual
        residual -= jnp.outer(inside, loading)
        residual = jnp.where(mask[:, None], residual - masked_mean(residual, mask)[None], 0)
        new = (rotation * scale, offset * scale, score * scale, length * alive, loading)
        done = Fit(*(old.at[a].set(row) for old, row in zip(done, new)), mean)  # type: ignore[call-arg]
        return (done, weights.at[a].set(weight), residual), None

    shapes = ((count, width), (count,), (count, len(y)), (count,), (count, y.shape[1]))
    empty = Fit(*(jnp.zeros(shape, y.dtype) for shape in shapes), mean)  # type: ignore[call-arg]
    start = (empty, empty.rotations, jnp.where(mask[:, None], y - mean[None], 0))
    return lax.scan(step, start, jnp.arange(count))[0][0]


def _mix(covariance: Array) -> Array:
    """The blend of targets that the next component follows."""
    return jnp.linalg.eigh(covariance)[1][:, -1] if len(covariance) > 1 else jnp.ones(1, covariance.dtype)


def _unit(vector: Array) -> Array:
    vector /= jnp.abs(vector).max() + jnp.finfo(vector.dtype).tiny
    return vector / jnp.maximum(jnp.linalg.norm(vector), 1)


@precise
def fit(x: Array, y: Array, num_components: int, mask: Array | None = None) -> Fit:
    """Linear PLS of targets (N,) or (N, Y) on features (N, D), centred but not scaled."""
    x = jnp.asarray(x, jnp.result_type(x, 1.0))
    mask = jnp.ones(len(x), bool) if mask is None else mask
    floor = jnp.finfo(x.dtype).eps * jnp.sqrt(mask @ (x**2).sum(1))
    centre = x.mean(0)
    x = x - centre[None]

    def direction(residual: Array, earlier: Array) -> tuple[Array, Array]:
        cross = residual.T @ x
        weight = _unit(_mix(cross @ cross.T) @ cross)
        weight = _unit(weight - product(product(earlier, weight), earlier))
        return weight, x @ weight

    result = _components(direction, x.shape[1], floor, y.astype(x.dtype), mask, num_components)
    return result._replace(offsets=result.offsets + result.rotations @ centre)


@precise
def fit_kernel(gram: Array, y: Array, num_components: int, mask: Array | None = None) -> Fit:
    """Kernel PLS on an uncentred Gram matrix (N, N)."""
    gram = jnp.asarray(gram)
    mask = jnp.ones(len(gram), bool) if mask is None else mask
    noise = jnp.finfo(gram.dtype).eps * jnp.sqrt(mask @ gram**2 @ mask) / 4

    def direction(residual: Array, _: Array) -> tuple[Array, Array]:
        residual = _unit(residual)
        spread = gram @ residual
        mix = _mix(residual.T @ spread)
        squared = (residual @ mix) @ (spread @ mix)
        scale = jnp.where(squared > noise, lax.rsqrt(jnp.maximum(squared, noise)), 0)
        return residual @ mix * scale, spread @ mix * scale

    return _components(direction, len(gram), jnp.sqrt(noise), y.astype(gram.dtype), mask, num_components)


def predictions(model: Fit) -> Array:
    """Every row's prediction with 1 to A components, (A, N, Y)."""
    return jnp.cumsum(model.scores[:, :, None] * model.loadings[:, None, :], axis=0) + model.mean[None, None]


@precise
def coefficients(model: Fit, count: int | Array) -> tuple[Array, Array]:
    """The regression matrix (D, Y) and intercept (Y,) with `count` components (Eq. 3)."""
    loadings = jnp.where((jnp.arange(len(model.offsets)) < count)[:, None], model.loadings, 0)
    return model.rotations.T @ loadings, model.mean - model.offsets @ loadings


def out_of_fold(fit_on: Callable[[Array], Fit], fold: Array, num_folds: int) -> tuple[Fit, Array]:
    """The fit on all rows, and each row's prediction (A, N, Y) from the fit without its fold.

    `fold` (N,) is -1 for rows to leave out altogether. All fits run as one batch.
    """
    held = fold[None] == jnp.arange(num_folds + 1)[:, None]
    fits = jax.vmap(fit_on)((fold >= 0)[None] & ~held)
    predicted = jnp.where(held[:, None, :, None], jax.vmap(predictions)(fits), 0).sum(0)
    return jax.tree.map(lambda lanes: lanes[-1], fits), predicted


@functools.partial(compiled, static_argnums=(3, 4))
def cross_validate(x: Array, y: Array, fold: Array, num_components: int, num_folds: int) -> Array:
    """Out-of-fold predictions of linear PLS with 1 to A components, (A, N, Y).

    Wide data is first reduced to N columns: by one Gram matrix where that is well conditioned,
    and by QR where squaring the condition number would spoil float32.
    """
    if x.shape[1] > len(x):
        centred = x - x.mean(0, keepdims=True)
        factor, sound = row_factor(centred, jnp.ones(len(x), bool))
        x = lax.cond(sound, lambda: factor, lambda: jnp.linalg.qr(centred.T, mode="r").T)
    return out_of_fold(lambda mask: fit(x, y, num_components, mask), fold, num_folds)[1]
