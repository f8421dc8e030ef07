"""Small dense networks. Their weights are a flat mapping, in which several networks go by name."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxau.core.arrays import precise

__all__ = ["Weights", "apply", "initial"]

Weights = Mapping[str, Any]


def initial(key: Array, name: str, sizes: Sequence[int]) -> dict[str, Array]:
    """Random weights of a network with these layer sizes, from input to output."""
    weights = {}
    for layer, (inputs, outputs) in enumerate(itertools.pairwise(sizes)):
        weights[f"{name}.kernel{layer}"] = (
            jax.random.normal(jax.random.fold_in(key, layer), (inputs, outputs)) / inputs**0.5
        )
        weights[f"{name}.bias{layer}"] = jnp.zeros((1, outputs))
    return weights


@precise
def apply(weights: Weights, name: str, x: Any) -> Any:
    """The outputs for each row of `x`. NumPy arrays stay NumPy, so that a short job compiles nothing."""
    for layer in range(sum(entry.startswith(f"{name}.kernel") for entry in weights)):
        if layer:
            x = x * (1 + x.__array_namespace__().tanh(0.85 * x)) / 2  # a smooth ramp, close to GELU
        x = x @ weights[f"{name}.kernel{layer}"] + weights[f"{name}.bias{layer}"]
    return x
