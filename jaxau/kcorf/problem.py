"""Everything that is fitted before the solver runs: encoder, calibration, context, bases and start."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxau.batch import Frames, inner_folds
from jaxau.core import field, kernels, subspace
from jaxau.core.arrays import masked_mean, sample_evenly
from jaxau.kcorf import chi, encoders, inputs, tangent
from jaxau.kcorf.config import Config
from jaxau.kcorf.labels import INNER_FOLDS, Labels, legal_steps, states_of
from jaxau.kcorf.model import Model, links


class Problem(NamedTuple):
    """What the solver works on."""

    model: Model  # its `params` are the start
    features: Array | tangent.Tensor  # whitened kernel responses (N, M), or the tensor that they come from
    whitening: Array  # from the solver's weights to the kernel's, (M, M)
    ridge_weights: Array  # (M,)
    chain: field.Chain
    labels: Labels


def training_frames(frames: Frames, target: Array, train: Array, validation: Array) -> tuple[Frames, Array, Array]:
    """Move the `train` frames to the front and blank the rest, so that no trace of other frames is left."""
    rows, real = jnp.argsort(~train, stable=True), jnp.arange(len(train)) < train.sum()

    def moved(values: Array) -> Array:
        return jnp.where(real.reshape(-1, *[1] * (values.ndim - 1)), values[rows], jnp.zeros((), values.dtype))

    features, link, people, target, validation = jax.tree.map(
        moved, (*frames[:2], frames.people[:3], target, validation)
    )
    person = jnp.cumsum(jnp.diff(people[0], prepend=people[0][:1]) != 0) * real
    return (
        Frames(features, link, frames.people._replace(person=person, usable=people[1], named=people[2])),
        target,
        validation,
    )


def labels_of(config: Config, frames: Frames, target: Array, validation: Array) -> Labels:
    """The labels, with inner folds. Unless `validation` has an event, the last fold with an event validates."""
    allowed, state = states_of(config, target, frames.link, frames.people.usable)
    fold = inner_folds(frames.people.person, state > 0, frames.people.slots, INNER_FOLDS)
    validation = jnp.where((validation & (state > 0)).any(), validation, fold == jnp.where(state > 0, fold, 0).max())
    seen = jax.nn.one_hot(state, len(config.levels), dtype=bool)
    enough = ((seen & ~validation[:, None]).any(0) == seen.any(0)).all()  # or too little is coded to hold any out
    return Labels(allowed, state, validation & enough, fold)


def fit_inputs(
    key: Array, config: Config, frames: Frames, labels: Labels, narrow: bool
) -> tuple[encoders.Encoder, inputs.Front, Array, Frames, Labels]:
    """The encoder, and then what `inputs.fit` gives."""
    taught, noise = frames.people.usable & (config.refit | ~labels.validation), _noise(key, len(frames.link))
    encoder: encoders.Encoder
    if config.uses_histograms(frames.features.ndim):
        level = config.spec().level_of(jnp.where(taught, labels.state, -1))
        encoder, z = chi.fit_score(noise[: len(level)], config, frames, level, labels.fold, narrow)
    else:
        encoder = encoders.fit_linear(key, config, frames, taught)
        z = encoders.encode(encoder, frames.features)
    return encoder, *inputs.fit(config, noise, frames._replace(features=z), labels, taught)


def _noise(key: Array, frames: int) -> Array:
    """All the randomness of a fit: a number for each frame, synthetic ones included. Padding does not change it."""
    with jax.threefry_partitionable(True):
        return jax.random.exponential(key, (frames + inputs.HELD,))


def trains_kernel(config: Config, ndim: int) -> bool:
    """Whether the chain trains the CHI kernel's weights directly, as in the paper."""
    return config.uses_histograms(ndim) and not (config.calibrate or config.context)


def prepare(
    key: Array, config: Config, frames: Frames, target: Array, train: Array | None, validation: Array, narrow: bool
) -> Problem:
    """The problem of the `train` frames (N,), or of all."""
    frames, target = jax.lax.optimization_barrier(
        (frames, target)
    )  # or XLA folds a captured batch as constants, slowly
    if train is not None:
        frames, target, validation = training_frames(frames, target, train, validation)
    spec, labels, direct = (
        config.spec(),
        labels_of(config, frames, target, validation),
        trains_kernel(config, frames.features.ndim),
    )
    noise, front = _noise(key, len(target)), inputs.Front(None, None)
    encoder: encoders.Encoder
    if not direct:
        encoder, front, x, frames, labels = fit_inputs(key, config, frames, labels, narrow)
    state, states = jnp.where(config.refit | ~labels.validation, labels.state, -1), jnp.arange(len(config.levels))
    noise, allowed = noise[: len(state)], legal_steps(config, state, frames.link)
    bases, width, gram, centre = None, jnp.ones(()), None, jnp.zeros(())
    if direct:
        projected, features, whitening, ridge_weights, encoder = chi.joint_problem(
            noise, config, frames.features, state, narrow
        )
        frames = frames._replace(features=features)
    else:
        if config.kernel != "linear" and (config.context or isinstance(encoder, encoders.Linear)):
            # Most neutral frames are flat and alike; the restless ones mark the boundary.
            weight = jnp.where(
                (state == 0) & config.context, ((x - masked_mean(x, state == 0)[None]) ** 2).sum(1) + 1e-9, 1
            )
            count = config.context_bases if config.context else config.num_bases
            bases = x[sample_evenly(noise / weight, state, len(states), count)[0]]
            width = config.width * 2 * bases.var(0).sum() + 1e-12
            gram = kernels.rbf(bases, bases, width) if config.kernel_norm else None
            x = kernels.rbf(x, bases, width)
        centre = masked_mean(x, state >= 0)
        whitening, ridge_weights = subspace.whiten(x - centre[None], state >= 0, gram)
        projected = features = (x - centre[None]) @ whitening
    chain = links(config, frames, allowed)
    regions = len(projected.centre) if isinstance(projected, tangent.Tensor) else 0
    start = field.initial(spec, features, state, regions, max(chain.change.shape[1], 1))
    phased = labels.phased | (config.task != "phase")
    gain = jnp.where(states > 0, config.active_weight, 1.0)
    model = Model(config, encoder, front, bases, width, centre, start, allowed, gain, phased)
    return Problem(model, projected, whitening, ridge_weights, chain, labels)


def finished(problem: Problem, params: field.Params) -> Model:
    """The model whose solver ended at `params`."""
    model, alpha = problem.model, params.weights @ problem.whitening.T
    if not (isinstance(model.encoder, encoders.Histogram) and trains_kernel(model.config, 3)):
        return model._replace(params=params._replace(weights=alpha))
    regions = params.regions if params.regions.size else model.encoder.regions
    encoder = model.encoder._replace(
        regions=regions, alpha=alpha, offset=alpha @ (jax.nn.softmax(regions) @ model.encoder.offset)
    )
    return model._replace(
        encoder=encoder, centre=jnp.zeros(len(alpha)), params=params._replace(weights=jnp.eye(len(alpha)))
    )
