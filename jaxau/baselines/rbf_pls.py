"""PLS with a Gaussian kernel: the paper's second baseline."""

import dataclasses
import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxau import dispatch, regression
from jaxau.core import kernels, nodes, pls
from jaxau.core.arrays import map_blocks, masked_mean, precise, static
from jaxau.core.programs import compiled
from jaxau.regression import Model

__all__ = ["Config", "Expansion", "Model", "fit", "predict"]

fit = dispatch.fits_datasets(regression.fit)
predict = dispatch.predicts_datasets(regression.predict)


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
        def block(rows: Array) -> Array:  # a wide kernel is nearly 1, which would swamp its variation in float32
            return jnp.expm1(-kernels.squared_distances(rows, self.bases) / self.width) @ self.weights

        return map_blocks(block, z, 1024) + (self.intercept + self.weights.sum())


@functools.partial(compiled, static_argnums=4)
def _fit(x: Array, y: Array, fold: Array, widths: Array, most: int) -> tuple[Expansion, Array]:
    real = fold >= 0
    centred = x - masked_mean(x, real)[None]
    inner = centred @ centred.T
    squared = jnp.maximum(jnp.diag(inner)[:, None] + jnp.diag(inner)[None] - 2 * inner, 0)
    widths = widths * 2 * masked_mean(jnp.diag(inner), real) + 1e-20

    def attempt(width: Array) -> tuple[Array, Array, Array]:
        gram = jnp.expm1(-squared / width)  # the fit centres the 1 away, and float32 keeps more without it
        model, predicted = pls.out_of_fold(lambda mask: pls.fit_kernel(gram, y, most, mask), fold, nodes.INNER_FOLDS)
        errors = nodes.fold_errors(predicted[..., 0], y, fold)
        weights, intercept = pls.coefficients(model, errors.argmin() + 1)
        return errors, weights, intercept - weights.sum()

    errors, weights, intercepts = jax.lax.map(attempt, widths)
    best = errors.min(1).argmin()
    return Expansion(None, x, widths[best], weights[best, :, 0], intercepts[best, 0]), errors


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Config(regression.Config):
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
        rows = regression.thinned(y, self.max_samples)
        return _fit(*nodes.padded(x[rows], y[rows], fold[rows]), jnp.asarray(self.widths), self.max_components)
