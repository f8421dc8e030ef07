"""The CHI score as the paper trains it, with kernel weights and region weights both moving.

It is bilinear: beta and alpha contracted with a tensor of regions x bases x frames. The solver works
on a tangent to that, which needs a row for each region and each basis in place of one for each pair.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxau.core import field, kernels
from jaxau.core.arrays import precise, product
from jaxau.core.field import Params

MOST_BYTES = 2**30
"""Room for the tensor, and as much for its tangents. A larger tensor is worked out anew for each tangent."""

_BLOCK = 64  # frames; a block of the tensor stays in cache for both of its products


class Tensor(NamedTuple):
    """The region intersections of N frames with M bases, in blocks of frames."""

    blocks: Array  # the intersections (blocks, R, M, frames), or where `bases` is given the frames themselves
    bases: Array | None
    centre: Array  # subtracted from them, (R, M)
    whitening: Array  # from the solver's weights to alpha, (M, M)


def _intersections(rows: Array, bases: Array, narrow: bool) -> Array:
    return kernels.region_intersections(bases, rows, narrow=narrow).transpose(1, 0, 2)


def tensor_of(x: Array, bases: Array, centre: Array, whitening: Array, narrow: bool) -> Tensor:
    """Work out the intersections of histograms `x`, if they fit in `MOST_BYTES`."""
    blocks = jnp.pad(x, ((0, -len(x) % _BLOCK), (0, 0), (0, 0))).reshape(-1, _BLOCK, *x.shape[1:])
    if len(x) * centre.size * (1 if narrow else 4) > MOST_BYTES:
        return Tensor(blocks, bases, centre, whitening)
    return Tensor(lax.map(lambda rows: _intersections(rows, bases, narrow), blocks), None, centre, whitening)


def _by_blocks(function: Callable[[Array], Array], size: int) -> Array:
    """`function(i)` of each block of `size` frames, joined along the last axis."""
    count, one = -(-size // _BLOCK), jax.eval_shape(function, 0)
    return lax.fori_loop(
        0,
        count,
        lambda i, done: lax.dynamic_update_slice_in_dim(done, function(i), i * _BLOCK, 1),
        jnp.zeros((len(one), count * _BLOCK), one.dtype),
    )


@jax.custom_vjp
def _weigh(mix: Array, rows: Array) -> Array:
    """`mix @ rows` for constant rows. The gradient has them on the left, where they are read without a copy."""
    return product(mix, rows)


_weigh.defvjp(lambda mix, rows: (product(mix, rows), rows), lambda rows, pull: (product(rows, pull.T).T, None))


def settings_at_once(start: Params, size: int) -> int:
    """How many penalty settings' tangents over `size` frames fit in memory together."""
    heads, bases = start.weights.shape
    return max(MOST_BYTES // (4 * size * (bases + heads * len(start.regions))), 1)


def projector(stored: Tensor, size: int, narrow: bool) -> field.Linearised:
    """The function from parameters to the heads of `size` frames."""
    centre, basis = stored.centre, stored.whitening

    def block(i: Array) -> Array:
        return stored.blocks[i] if stored.bases is None else _intersections(stored.blocks[i], stored.bases, narrow)

    def by_region(params: Params, tensor: Array) -> Array:
        return jnp.einsum("hm,rmn->hrn", params.weights @ basis.T, tensor)

    @precise
    def exact(params: Params) -> Array:
        beta = jax.nn.softmax(params.regions)
        return _by_blocks(lambda i: beta @ by_region(params, block(i) - centre[..., None]), size)[:, :size]

    @precise
    def near(anchor: Params) -> Callable[[Params], tuple[Array, Array]]:
        old, beta = anchor.weights, jax.nn.softmax(anchor.regions)

        def contracted(i: Array) -> Array:
            tensor = block(i) - centre[..., None]
            return jnp.concatenate([jnp.tensordot(beta, tensor, 1), *by_region(anchor, tensor)])

        rows = _by_blocks(contracted, size)

        @precise
        def tangent(params: Params) -> tuple[Array, Array]:
            """It lacks only the product of the parts of alpha and beta at right angles to the old ones."""
            shares = jax.nn.softmax(params.regions)
            along, kept = (params.weights * old).sum(1) / ((old**2).sum(1) + 1e-12), shares @ beta / (beta @ beta)
            across = params.weights - along[:, None] * old
            heads = _weigh(jnp.hstack([kept * across @ basis.T, jnp.kron(jnp.diag(along), shares[None])]), rows)
            turned = (across**2).sum() / ((old**2).sum() + 1e-12)
            return heads[:, :size], turned * ((shares - kept * beta) ** 2).sum() / (beta @ beta)

        return tangent

    return field.Linearised(exact, near)
