"""Encoders shrink each frame by itself to a few numbers."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxau.batch import Frames
from jaxau.core import calibration, kernels, subspace
from jaxau.core.arrays import bucket, map_blocks, masked_mean, precise
from jaxau.core.programs import compiled
from jaxau.kcorf.config import Config

MOST_AXES = 128
MOST_AXES_WITH_CONTEXT = 64


class Linear(NamedTuple):
    """Encodes features as `(x - mean) * scale @ axes`; without PCA, `axes` is None."""

    mean: Array
    scale: Array
    axes: Array | None


class Histogram(NamedTuple):
    """Encodes histograms as H CHI scores, `chi(x, bases, regions) @ alpha.T - offset`. The bases are frames."""

    bases: Array  # (M, R, B)
    regions: Array  # logits, (R,)
    alpha: Array  # (H, M)
    offset: Array  # (H,)


class Roots(NamedTuple):
    """Encodes histograms as one score, linear in the square roots of their counts. It holds no frame."""

    weights: Array  # (R, B)
    regions: Array  # logits of the region weights, which `weights` includes, (R,)


Encoder = Linear | Histogram | Roots


def roots(x: Array) -> Array:
    """Flat square roots of counts. Their inner product is the Hellinger kernel."""
    return jnp.sqrt(x.reshape(len(x), -1).astype(jnp.float32))


def feature_shape(encoder: Encoder) -> tuple[int, ...]:
    """The shape of the frames that it takes."""
    return encoder.bases.shape[1:] if isinstance(encoder, Histogram) else encoder[0].shape


@functools.partial(compiled, once=True)
def encode(encoder: Encoder, x: Array) -> Array:
    """Each frame's few numbers, (N, Z)."""
    if isinstance(encoder, Linear):
        scaled = (x.reshape(len(x), -1) - encoder.mean[None]) * encoder.scale[None]
        return scaled if encoder.axes is None else scaled @ encoder.axes
    if isinstance(encoder, Roots):
        return map_blocks(lambda rows: roots(rows) @ encoder.weights.reshape(-1, 1), x, 512)
    responses = map_blocks(lambda rows: kernels.chi(rows, encoder.bases, encoder.regions), x, 512)
    return responses @ encoder.alpha.T - encoder.offset[None]


@functools.partial(compiled, static_argnums=1)
def _tables(encoder: Histogram, largest: int) -> Array:
    return jax.vmap(lambda alpha: kernels.chi_table(encoder.bases, alpha, encoder.regions, largest))(encoder.alpha)


@compiled
def _look_up(tables: Array, offset: Array, x: Array) -> Array:
    return jnp.stack([kernels.chi_score(x, table) for table in tables], 1) - offset[None]


def streaming(encoder: Encoder) -> Callable[[Array], Array]:
    """`encode` for many calls. A CHI score of whole counts then takes one look-up a bin, whatever its bases."""
    if isinstance(encoder, Histogram) and (encoder.bases % 1 == 0).all() and encoder.bases.max() < 1024:
        tables = _tables(encoder, bucket(int(encoder.bases.max()) + 1, 16) - 1)
        return functools.partial(_look_up, tables, encoder.offset)
    return functools.partial(encode, jax.device_put(encoder))


@precise
def fit_linear(key: Array, config: Config, frames: Frames, train: Array) -> Linear:
    """Z-score a table, and reduce features that are wide or where the config asks for PCA.

    With calibration, both follow the variation within people, and the mean, which is their faces, is not kept.
    """
    x = frames.features.reshape(len(train), -1).astype(jnp.float32)
    mean, scale = subspace.standardise(x, train)
    x -= mean[None]
    if config.calibrate:
        x -= calibration.person_mean(x, train, frames.people)[frames.people.person]
        mean, scale = jnp.zeros_like(mean), jnp.minimum(subspace.standardise(x, train)[1], 1e3 * scale)
    if frames.features.ndim == 3:
        scale = jnp.ones_like(scale)
    most = MOST_AXES_WITH_CONTEXT if config.context else MOST_AXES
    if config.pca is None and x.shape[1] <= most:
        return Linear(mean, scale, None)
    x = jnp.where(train[:, None], x * scale[None], 0)
    axes = subspace.pca(key, x, most, config.pca or 1.0)
    spread = jnp.sqrt(masked_mean(((x @ axes) ** 2).sum(1), train) / (axes != 0).any(0).sum())
    return Linear(mean, scale, axes / (spread + 1e-20))
