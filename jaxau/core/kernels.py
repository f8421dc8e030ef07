"""Kernels between frames (N) and bases (M). Histograms have R regions of B bins."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxau.core.arrays import map_blocks, precise, product
from jaxau.errors import InputError

__all__ = ["chi", "chi_heads", "chi_score", "chi_table", "intersection", "linear", "rbf", "region_intersections"]


@precise
def linear(x: Array, bases: Array) -> Array:
    """Inner products of (N, D) with (M, D)."""
    if len(x) == 1:
        return product(bases, x[0])[None]
    return jnp.einsum("nd,md->nm", x, bases)  # no transpose, which the gradient would copy


@precise
def squared_distances(x: Array, bases: Array) -> Array:
    """|x - base|^2, (N, M)."""
    centre = bases.mean(0, keepdims=True)
    x, bases = x - centre, bases - centre
    return jnp.maximum((x**2).sum(1)[:, None] + (bases**2).sum(1)[None, :] - 2 * x @ bases.T, 0)


def rbf(x: Array, bases: Array, width: Array | float) -> Array:
    """exp(-|x - base|^2 / width), (N, M) (Gehrig et al., Eq. 5)."""
    return jnp.exp(-squared_distances(x, bases) / width)


def _intersect(x: Array, bases: Array, dtype: jnp.dtype) -> Array:
    """(B, N) with (B, M) gives (N, M). Unrolling the bins keeps the sum in registers."""
    total = jnp.zeros((x.shape[1], bases.shape[1]), dtype)
    for left, right in zip(x, bases):
        total += jnp.minimum(left[:, None], right[None, :]).astype(dtype)
    return total


def intersection(x: Array, bases: Array) -> Array:
    """Histogram intersection of (N, B) with (M, B), as floats."""
    return _intersect(x.T, bases.T, jnp.result_type(float))


def region_intersections(x: Array, bases: Array, *, narrow: bool = False) -> Array:
    """Histogram intersection in each region: (N, R, B) with (M, R, B) gives (N, R, M).

    The result is float. `narrow=True` keeps the input's type, which is fastest for uint8 and
    right only while a region's counts sum to at most 255.
    """
    if x.shape[1:] != bases.shape[1:]:
        raise InputError(f"The histograms have {x.shape[1:]} regions and bins, but the bases have {bases.shape[1:]}.")
    dtype = x.dtype if narrow else jnp.result_type(float)
    regions = (x.transpose(1, 2, 0), bases.transpose(1, 2, 0))
    return lax.map(lambda pair: _intersect(pair[0], pair[1], dtype), regions).transpose(1, 0, 2)


def chi(x: Array, bases: Array, region_logits: Array, *, narrow: bool = False) -> Array:
    """The composite histogram intersection kernel (Rudovic et al., Eq. 12), (N, M).

    The region weights are the softmax of `region_logits` (R,).
    """
    dtype = x.dtype if narrow else region_logits.dtype

    def add(total: Array, region: tuple[Array, Array, Array]) -> tuple[Array, None]:
        return total + region[2] * _intersect(region[0], region[1], dtype), None

    regions = (x.transpose(1, 2, 0), bases.transpose(1, 2, 0), jax.nn.softmax(region_logits))
    return lax.scan(add, jnp.zeros((len(x), len(bases)), region_logits.dtype), regions)[0]


@precise
def chi_heads(tensor: Array, alpha: Array, region_logits: Array) -> Array:
    """H CHI scores (H, N) from flat region intersections (N, R * M), by one product with outer(beta, alpha)."""
    weights = jax.nn.softmax(region_logits)[None, :, None] * alpha[:, None, :]
    return linear(weights.reshape(len(alpha), -1), tensor)


@precise
def chi_table(bases: Array, alpha: Array, region_logits: Array, largest: int) -> Array:
    """What each count up to `largest` adds to `chi(x, bases) @ alpha`, (R, B, largest + 1)."""
    regions, bins = bases.shape[1:]
    index = (jnp.arange(regions)[None, :, None], jnp.arange(bins)[None, None, :], bases.astype(int))
    mass = jnp.zeros((regions, bins, largest + 1), alpha.dtype).at[index].add(alpha[:, None, None])
    counts = jnp.arange(largest + 1, dtype=alpha.dtype)
    return jax.nn.softmax(region_logits)[:, None, None] * (mass @ jnp.minimum(counts[:, None], counts[None]))


def chi_score(x: Array, table: Array) -> Array:
    """The CHI score of counts (N, R, B) by one look-up a bin, whatever the number of bases, (N,)."""
    regions, bins, counts = table.shape
    start = jnp.arange(regions * bins)[None, :] * counts

    def block(rows: Array) -> Array:
        return table.ravel().at[start + rows].get(mode="promise_in_bounds").sum(1)

    return map_blocks(block, jnp.minimum(x.astype(jnp.int32), counts - 1).reshape(len(x), -1), 64)
