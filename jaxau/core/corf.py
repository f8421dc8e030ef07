"""The ordinal chain as the last layer of any network: scores in, potentials out."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxau.core import field, ordinal
from jaxau.errors import InputError

__all__ = ["Head", "init", "potentials"]


class Head(NamedTuple):
    """The chain's own parameters."""

    bounds: Array  # unconstrained; `ordinal.thresholds` gives the thresholds, (L - 1,)
    edge: Array  # weight of the score's change on each step, (S, S)
    transition: Array  # a constant for each step, (S, S)


def init(levels: tuple[int, ...] = ordinal.PHASE_LEVELS) -> Head:
    """A start for states at these ordinal `levels`: thresholds one apart, and no preference among steps."""
    zeros = jnp.zeros((len(levels), len(levels)))
    return Head(ordinal.unconstrained(jnp.arange(max(levels)) - (max(levels) - 1) / 2), zeros, zeros)


def potentials(head: Head, score: Array, levels: tuple[int, ...] = ordinal.PHASE_LEVELS) -> tuple[Array, Array]:
    """Node (T, S) and edge (T - 1, S, S) scores for `jaxau.core.chain`, from one score a frame, (T,) or (T, 1).

    >>> [part.shape for part in potentials(init(), jnp.zeros(9))]
    [(9, 4), (8, 4, 4)]
    """
    if jnp.ndim(score) == 0 or jnp.shape(score)[1:] not in ((), (1,)):
        raise InputError(f"score has shape {jnp.shape(score)}. Give one for each frame, and use jax.vmap for a batch.")
    every, none = jnp.ones(len(score), bool), jnp.zeros(0)
    params = field.Params(none, none, head.bounds, none, head.edge[..., None], head.transition)
    frames = field.Chain(every, every, jnp.ones(head.edge.shape, bool), none)
    return field.potentials(field.Spec(levels, transition_bias=True), params, score.reshape(1, -1), frames)
