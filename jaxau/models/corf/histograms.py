"""Learning with the CHI kernel: kernel weights and region weights together."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from jaxau.core import calibration, field, kernels, subspace
from jaxau.core.arrays import map_blocks, masked_mean, precise, sample_evenly
from jaxau.core.field import Params, Penalties, Projector, Spec
from jaxau.models.corf import tensor
from jaxau.models.corf.config import Config
from jaxau.models.corf.inputs import Histogram
from jaxau.models.frames import Frames

_BLOCK = 512
_SAMPLE = 2048  # frames that the score's region weights are learned on
_SCORE_RIDGES = (3e-4, 3e-3)
_REGION_STRIDE = 5.0  # region logits have little curvature, so the solver sees them scaled down
INNER_FOLDS = 4


def _responses(x: Array, bases: Array, regions: Array, narrow: bool) -> Array:
    return map_blocks(lambda rows: kernels.chi(rows, bases, regions, narrow=narrow), x, _BLOCK)


def _whiten(
    config: Config, centred: Array, mask: Array, bases: Array, regions: Array, narrow: bool
) -> tuple[Array, Array]:
    gram = kernels.chi(bases, bases, regions, narrow=narrow) if config.kernel_norm else None
    return subspace.whiten(centred, mask, gram)


@precise
def joint_problem(
    key: Array, config: Config, frames: Frames, labels: Array, narrow: bool
) -> tuple[Callable[[int], Projector], Params, Array, Callable[[Params], Histogram]]:
    """The paper's problem: a projector, the start, the ridge's weights, and a maker of the encoder."""
    spec, x, coded = config.spec(), jnp.asarray(frames.features), labels >= 0
    bases = x[sample_evenly(key, labels, len(spec.levels), config.num_bases)[0]]
    learned = config.kernel != "intersection"
    uniform = jnp.zeros(x.shape[1])
    responses = _responses(x, bases, uniform, narrow)
    centred = responses - masked_mean(responses, coded)[None]
    basis, shrink = _whiten(config, centred, coded, bases, uniform, narrow)
    start = field.initial(spec, centred @ basis, labels, x.shape[1] * learned)

    # Centring only helps the solver, so a sample's mean serves.
    sample = x[sample_evenly(key, jnp.where(coded, 0, -1), 1, _BLOCK)[0]]
    centre = kernels.region_intersections(sample, bases, narrow=narrow).mean(0, dtype=jnp.float32)
    block = tensor.tensor_of(x, bases, narrow)

    def projector(size: int) -> Projector:
        if learned:
            return tensor.projector(block, centre, basis, size)
        rows = responses[:size] - centre.mean(0)[None]
        return lambda params: kernels.linear(params.weights @ basis.T, rows)

    def encoder(params: Params) -> Histogram:
        alpha, regions = params.weights @ basis.T, params.regions if learned else uniform
        return Histogram(bases, regions, alpha, alpha @ (jax.nn.softmax(regions) @ centre))

    return projector, start, shrink, encoder


def _unlinked(spec: Spec, usable: Array) -> field.Chain:
    return field.Chain(jnp.zeros_like(usable), usable, jnp.ones((spec.num_levels,) * 2, bool), usable[:, None][:, :0])


def _learn_regions(
    key: Array, config: Config, spec: Spec, frames: Frames, level: Array, bases: Array, narrow: bool
) -> Array:
    """Region logits from a sample of frames, so that memory does not grow with the study."""
    rows, real = sample_evenly(key, level, spec.num_levels, min(_SAMPLE, len(level)))
    level = jnp.where(real, level[rows], -1)
    people = frames.people._replace(person=frames.people.person[rows], usable=real)
    flat = kernels.region_intersections(frames.features[rows], bases, narrow=narrow)
    flat = flat.reshape(len(rows), -1).astype(jnp.float32)
    rest = (
        calibration.resting_mean(flat, level, people)[people.person]
        if config.calibrate
        else masked_mean(flat, real)[None]
    )
    flat -= rest
    regions = jnp.zeros(bases.shape[1])
    centred = flat.reshape(len(rows), -1, len(bases)).mean(1)
    basis, shrink = _whiten(config, centred, real, bases, regions, narrow)
    start = field.initial(spec, centred @ basis, level, len(regions))
    params, _ = field.train(
        spec,
        lambda params: kernels.chi_heads(flat, params.weights @ basis.T, _REGION_STRIDE * params.regions),
        start,
        _unlinked(spec, real),
        level,
        Penalties(jnp.asarray(config.laplacian[0]), jnp.asarray(1e-3), jnp.asarray(1e-4 * _REGION_STRIDE**2)),
        shrink,
        steps=(20,),
    )
    return _REGION_STRIDE * params.regions


@precise
def fit_score(
    key: Array, config: Config, frames: Frames, level: Array, part: Array, narrow: bool
) -> tuple[Histogram, Array]:
    """A static ordinal score for a sequence model to build on, and its values (N, 1).

    One model is trained without each inner `part`. A frame's value comes from the model that never
    saw it, so the sequence model learns how noisy new people are. The encoder is their average.
    """
    num_levels = max(config.levels) + 1
    spec = Spec(tuple(range(num_levels)), edge="none", parallel=True)
    x, people, coded = frames.features, frames.people, level >= 0
    base_key, sample_key = jax.random.split(key)
    bases = x[sample_evenly(base_key, level, num_levels, config.num_bases)[0]]
    regions = jnp.zeros(x.shape[1])
    if config.kernel != "intersection":
        regions = _learn_regions(sample_key, config, spec, frames, level, bases, narrow)
    responses = _responses(x, bases, regions, narrow)
    centre = masked_mean(responses, coded)
    responses -= centre[None]
    centred = (
        responses - calibration.resting_mean(responses, level, people)[people.person] if config.calibrate else responses
    )
    basis, shrink = _whiten(config, centred, coded, bases, regions, narrow)
    features, chain = centred @ basis, _unlinked(spec, people.usable)
    start = field.initial(spec, features, level)

    def lane(ridge: Array, fold: Array) -> tuple[Array, Array]:
        seen, unseen = jnp.where(part == fold, -1, level), jnp.where(part == fold, level, -1)
        seen = jnp.where(seen.max() > 0, seen, level)  # one event alone cannot be held out
        penalties = Penalties(jnp.asarray(config.laplacian[0]), ridge, jnp.zeros(()))
        params, _ = field.train(
            spec, lambda p: kernels.linear(p.weights, features), start, chain, seen, penalties, shrink, (40,)
        )
        free = jax.tree.map(jnp.zeros_like, penalties)
        cost = field.loss(spec, params, params.weights @ features.T, chain, unseen, free, shrink, True)
        return params.weights[0] @ basis.T, cost * (unseen >= 0).sum()

    folds = jnp.arange(INNER_FOLDS)
    alpha, cost = jax.vmap(jax.vmap(lane, (None, 0)), (0, None))(jnp.asarray(_SCORE_RIDGES), folds)
    alpha = alpha[cost.sum(1).argmin()]
    scores = jnp.take_along_axis(responses @ alpha.T, part[:, None], axis=1)
    alpha = alpha.mean(0, keepdims=True)
    return Histogram(bases, regions, alpha, alpha @ centre), scores
