"""Small array helpers that the numerical routines share."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

P = ParamSpec("P")
T = TypeVar("T")


def precise(function: Callable[P, T]) -> Callable[P, T]:
    """Run `function` with full float32 products, which GPUs and TPUs otherwise round."""

    @functools.wraps(function)
    def wrapped(*args: P.args, **kwargs: P.kwargs) -> T:
        with jax.default_matmul_precision("highest"):
            return function(*args, **kwargs)

    return wrapped


def traced(*values: Any) -> bool:
    """Whether the caller runs under `jit`, or any of `values` is being transformed, so that numbers cannot be read."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves((values, jax.device_put(0))))


def product(left: Array, right: Array) -> Array:
    """`left @ right` in full precision, for a matrix with a vector in a hot loop.

    A CPU has no other precision, and is not asked: JAX 0.12 would then use a plain loop, twenty times slower.
    """
    cpu, other = (functools.partial(jnp.matmul, precision=precision) for precision in ("default", "highest"))
    return jax.lax.platform_dependent(left, right, cpu=cpu, default=other)


def in_turn(function: Callable[[], T]) -> T:
    """`function()`, which `vmap` runs for one element after another, so that each one's arrays stay in cache."""
    program, shapes = jax.make_jaxpr(function, return_shape=True)()
    run = jax.custom_batching.sequential_vmap(lambda captured: jax.core.eval_jaxpr(program.jaxpr, captured))
    return jax.tree.unflatten(jax.tree.structure(shapes), run(program.consts))


def static(default: Any = dataclasses.MISSING) -> Any:
    """A dataclass field that decides shapes or control flow, so JAX does not trace it."""
    return dataclasses.field(default=default, metadata={"static": True})


class Settings:
    """The base of every `Config`, each a frozen dataclass."""

    def replace(self, **changes: Any) -> Self:
        """A copy with some settings changed."""
        return dataclasses.replace(self, **changes)  # type: ignore[type-var]

    def tuned(self, infos: Sequence[Any]) -> Self:
        """These settings narrowed to those that validation preferred in several fits."""
        return self


def on_accelerator() -> bool:
    """Whether JAX computes on a GPU or TPU by default."""
    return jax.default_backend() != "cpu"


def bucket(size: int, least: int = 64, steps: int = 1) -> int:
    """Round a length up to one of `steps` sizes per doubling, so that few shapes are compiled.

    >>> bucket(700), bucket(700, steps=4), bucket(3)
    (1024, 768, 64)
    """
    size = max(int(size), least)
    unit = max(2 ** ((size - 1).bit_length() - 1) // steps, 1)
    return -(-size // unit) * unit


def pad(array: np.ndarray, size: int, fill: Any = 0) -> np.ndarray:
    """Lengthen the first axis to `size`."""
    if len(array) == size:
        return array
    return np.concatenate([array, np.full((size - len(array), *array.shape[1:]), fill, array.dtype)])


@precise
def masked_mean(values: Array, mask: Array) -> Array:
    """Mean of the rows of `values` where `mask` holds; zero if it never does."""
    weight = jnp.asarray(mask, jnp.result_type(values))
    return jnp.tensordot(weight, values, 1) / jnp.maximum(weight.sum(), 1)


def map_blocks(function: Callable[[Array], Array], rows: Array, size: int) -> Array:
    """Apply a row-wise `function` to `size` rows at a time, which bounds its working memory.

    `lax.map(batch_size=)` would compile `function` a second time for the last, shorter block.
    """
    count = len(rows)
    if count <= size:
        return function(rows)
    filled = jnp.pad(rows, [(0, -count % size)] + [(0, 0)] * (rows.ndim - 1))
    result = jax.lax.map(jax.checkpoint(function), filled.reshape(-1, size, *rows.shape[1:]))
    return result.reshape(-1, *result.shape[2:])[:count]


def sample_evenly(noise: Array, group: Array, num_groups: int, count: int) -> tuple[Array, Array]:
    """Draw `count` rows without replacement, equally from each group while it lasts.

    Args:
        noise: Positive; the lowest go first, (N,). Exponential noise over a weight draws in proportion to it.
        group: Each row's group, negative for rows never to draw, (N,).
        num_groups: Number of groups.
        count: Rows to draw.

    Returns:
        Row indices, (count,), and which are real. When rows run out, the rest repeat real ones.
    """
    member = group[None] == jnp.arange(num_groups)[:, None]
    score, rows = jax.lax.top_k(jnp.where(member, -noise[None], -jnp.inf), min(count, len(group)))
    real, slot = (score > -jnp.inf).T.ravel(), jnp.arange(count)
    order = rows.T.ravel()[jnp.argsort(~real, stable=True)]
    return order[slot % jnp.maximum(real.sum(), 1)], slot < real.sum()
