"""A fitted field, and inference with it."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxau.batch import Batch, Frames, as_batch
from jaxau.core import chain, field, kernels
from jaxau.core.programs import compiled
from jaxau.errors import InputError
from jaxau.kcorf import encoders, inputs
from jaxau.kcorf.config import Config
from jaxau.kcorf.labels import ACTIVE


class Model(NamedTuple):
    """Everything that training learns, as a pytree."""

    config: Config
    encoder: encoders.Encoder
    front: inputs.Front
    bases: Array | None  # of the RBF kernel, (M, D); None for a linear field
    width: Array
    centre: Array  # subtracted from the kernel responses
    params: field.Params
    allowed: Array  # legal steps, (S, S)
    gain: Array  # weight of each state's marginal in decoding, (S,)
    phased: Array | bool = True  # False if the labels gave only starts and ends

    @property
    def region_weights(self) -> Array:
        """Beta of the CHI kernel, (R,)."""
        if isinstance(self.encoder, encoders.Linear):
            raise InputError("Only a model with the CHI kernel has region weights.")
        return jax.nn.softmax(self.encoder.regions)


class Inference(NamedTuple):
    """What a model says of each frame."""

    states: Array  # 0-3, or 0 and 4 for "active" if the labels had no phases
    probabilities: Array  # of each state, with a last axis of S
    score: Array  # the ordinal score f
    activity: Array | None  # distance from the person's neutral, where the usual peak is 1; None without calibration


def responses(model: Model, x: Array) -> Array:
    """The kernel between the chain's inputs and the bases, not yet centred."""
    if model.bases is None:
        return x
    return kernels.rbf(x, model.bases, model.width)


def links(config: Config, frames: Frames, allowed: Array) -> field.Chain:
    """How encoded frames connect."""
    z = frames.features
    change = jnp.abs(jnp.diff(z, axis=0, prepend=z[:1])) if config.spec().edge == "features" else z[:, :0]
    return field.Chain(frames.link, frames.people.usable, allowed, change)


def best_path(model: Model, probabilities: Array, link: Array) -> Array:
    """The legal path of greatest weighted marginals (N, S). Without phases, the active states count as one."""
    merged = jnp.where(jnp.arange(len(model.gain))[None] > 0, 1 - probabilities[:, :1], probabilities)
    gain = jnp.where(model.phased, probabilities, merged) * model.gain[None]
    gain = jnp.where(model.allowed.any(1)[None], gain, -1e3)
    return chain.decode(gain, model.allowed, link, parallel=model.config.spec().parallel)


def label(model: Model, heads: Array, frames: field.Chain) -> tuple[Array, Array]:
    """States (N,) and their probabilities (N, S), from the projected features."""
    spec = model.config.spec()
    node, edge = field.potentials(spec, model.params, heads, frames)
    probabilities = chain.marginals(node, edge, parallel=spec.parallel)
    if model.config.decoding == "marginal":
        return best_path(model, probabilities, frames.link), probabilities
    legal = model.allowed[None] | ~frames.link[1:, None, None]
    return chain.viterbi(node, jnp.where(legal, edge, -jnp.inf), parallel=spec.parallel), probabilities


def named(path: Any, phased: Any) -> Array:
    """A path with every active state called "active", if the labels had no phases."""
    return path + (ACTIVE - path) * (path > 0) * (1 - phased)


def _infer_encoded(model: Model, frames: Frames) -> Inference:
    x, z = inputs.apply(model.front, frames)
    heads = model.params.weights @ (responses(model, x) - model.centre[None]).T
    path, probabilities = label(model, heads, links(model.config, frames, model.allowed))
    calibration = model.front.calibration
    return Inference(
        named(path, model.phased), probabilities, heads[0], None if calibration is None else z @ calibration.direction
    )


infer_encoded = compiled(_infer_encoded, once=True)
"""`infer` for flat frames that `encode` has already shrunk, as when a long video streams."""


def infer(model: Model, x: Batch | Array) -> Inference:
    """Everything about each frame: (B, T, ...) with -1 on padding for a batch, and (T, ...) for one sequence."""
    if not isinstance(model, Model):
        raise InputError(f"model is a {type(model).__name__}. Give the first result of kcorf.fit on a batch.")
    batch = as_batch(x, encoders.feature_shape(model.encoder))
    found = infer_encoded(model, batch.frames._replace(features=encoders.encode(model.encoder, batch.frames.features)))
    return jax.tree.map(batch.padded, found) if batch is x else found


def decode(model: Model, x: Batch | Array) -> Array:
    """The state of each frame: (B, T) with -1 on padding for a batch, and (T,) for one sequence."""
    return infer(model, x).states
