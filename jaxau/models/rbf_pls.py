"""PLS with a Gaussian kernel: the paper's second baseline."""

import dataclasses
import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxau.core import kernels, pls
from jaxau.core.arrays import map_blocks, masked_mean, precise, static
from jaxau.models import intensity, linear
from jaxau.models.intensity import Model
from jaxau.study.base import fit, predict

__all__ = ["Config", "Expansion", "Model", "fit", "predict"]


class Expansion(NamedTuple):
    """`rbf(x[:, columns], bases, width) @ weights + intercept`; with `columns` None, all of them."""

    columns: Array | None
    bases: Array
    width: Array
    weights: Array
    intercept: Array

    def encode(self, x: Array) -> Array:
        return x if self.columns is None else x[:, self.columns]

    @precise
    def finish(self, z: Array) -> Array:
        return (
            map_blocks(lambda rows: kernels.rbf(rows, self.bases, self.width) @ self.weights, z, 1024) + self.intercept
        )


def thinned(y: np.ndarray, most: int) -> np.ndarray:
    """At most `most` rows, evenly spaced in time, with up to half of them active."""
    active, rest = np.flatnonzero(y != 0), np.flatnonzero(y == 0)
    count = min(len(active), max(most // 2, most - len(rest)))
    picks = [
        rows[np.linspace(0, len(rows) - 1, min(n, len(rows))).astype(int)]
        for rows, n in ((active, count), (rest, most - count))
    ]
    return np.sort(np.concatenate(picks))


@functools.partial(jax.jit, static_argnums=4)
@precise
def _fit(x: Array, y: Array, fold: Array, widths: Array, most: int) -> tuple[Expansion, Array]:
    real = fold >= 0
    centred = x - masked_mean(x, real)[None]
    inner = centred @ centred.T
    squared = jnp.maximum(jnp.diag(inner)[:, None] + jnp.diag(inner)[None] - 2 * inner, 0)
    widths = widths * 2 * masked_mean(jnp.diag(inner), real) + 1e-20

    def attempt(width: Array) -> tuple[Array, Array, Array]:
        gram = jnp.expm1(-squared / width)  # the fit centres the 1 away, and float32 keeps more without it
        model, predicted = pls.out_of_fold(lambda mask: pls.fit_kernel(gram, y, most, mask), fold, linear.INNER_FOLDS)
        errors = linear.fold_errors(predicted[..., 0], y, fold)
        weights, intercept = pls.coefficients(model, errors.argmin() + 1)
        return errors, weights, intercept - weights.sum()

    errors, weights, intercepts = jax.lax.map(attempt, widths)
    best = errors.min(1).argmin()
    return Expansion(None, x, widths[best], weights[best, :, 0], intercepts[best, 0]), errors


@dataclasses.dataclass(frozen=True)
class Config(intensity.Config):
    """Inner folds choose the components and the width.

    Attributes:
        max_components: Most components.
        widths: Multiples of the mean squared distance between rows.
        max_samples: The kernel is rows by rows, so more than this many are thinned.
    """

    max_components: int = static(20)
    widths: tuple[float, ...] = (0.1, 0.3, 1.0, 3.0, 10.0, 30.0)
    max_samples: int = static(2048)

    def regress(self, key: Array, x: np.ndarray, y: np.ndarray, fold: np.ndarray) -> tuple[Expansion, Array]:
        rows = thinned(y, self.max_samples)
        return _fit(*linear.padded(x[rows], y[rows], fold[rows]), jnp.asarray(self.widths), self.max_components)
