"""Learning from histograms: a weight for each region, and a kernel within each."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxau.batch import Frames
from jaxau.core import calibration, kernels, ridge, subspace
from jaxau.core.arrays import map_blocks, masked_mean, precise, sample_evenly
from jaxau.kcorf import tangent
from jaxau.kcorf.config import Config
from jaxau.kcorf.encoders import Encoder, Histogram, Roots, roots
from jaxau.kcorf.labels import INNER_FOLDS, can_hold_out

_BLOCK = 512
_SAMPLE = 1536  # frames that the static score is learned on
_RIDGE = 5.0


def _responses(x: Array, bases: Array, regions: Array, narrow: bool) -> Array:
    return map_blocks(lambda rows: kernels.chi(rows, bases, regions, narrow=narrow), x, _BLOCK)


@precise
def joint_problem(
    noise: Array, config: Config, x: Array, state: Array, narrow: bool
) -> tuple[Array | tangent.Tensor, Array, Array, Array, Histogram]:
    """The paper's problem, in which the chain trains the kernel's weights directly.

    Gives what the solver projects, the whitened responses at equal region weights, the whitening, the ridge's
    weights, and an encoder that has its bases. Its `offset` is the responses' centre in each region, (R, M).
    """
    coded, uniform = state >= 0, jnp.zeros(x.shape[1])
    bases = x[sample_evenly(noise, state, len(config.levels), config.num_bases)[0]]
    responses = _responses(x, bases, uniform, narrow)
    # Centring only helps the solver, so a sample's mean serves.
    sample = x[sample_evenly(noise, jnp.where(coded, 0, -1), 1, _BLOCK)[0]]
    centre = kernels.region_intersections(sample, bases, narrow=narrow).mean(0, dtype=jnp.float32)
    centred = responses - centre.mean(0)[None]
    gram = kernels.chi(bases, bases, uniform, narrow=narrow) if config.kernel_norm else None
    whitening, ridge_weights = subspace.whiten(centred, coded, gram)
    features = centred @ whitening
    projected = features if config.kernel == "intersection" else tangent.tensor_of(x, bases, centre, whitening, narrow)
    return projected, features, whitening, ridge_weights, Histogram(bases, uniform, jnp.zeros(()), centre)


@precise
def fit_score(
    noise: Array, config: Config, frames: Frames, level: Array, fold: Array, narrow: bool
) -> tuple[Encoder, Array]:
    """A static score for a sequence model to build on, by ridge regression on the levels, and its values (N, 1).

    One model is trained without each inner `fold`. A frame's value comes from the model that never
    saw it, so the sequence model learns how noisy new people are. The encoder is their average.
    """
    x, num_levels = frames.features, max(config.levels) + 1
    rows, real = sample_evenly(noise, level, num_levels, min(_SAMPLE, len(x)))
    y = jnp.where(real, level[rows], 0).astype(jnp.float32)
    people = frames.people._replace(person=frames.people.person[rows], usable=real)

    def centred(sample: Array) -> Array:
        rest = (
            calibration.resting_mean(sample, y, people)[people.person]
            if config.calibrate
            else masked_mean(sample, real)[None]
        )
        return jnp.where(real[:, None], sample - rest, 0)

    # A region's weight is the share of its variation that follows the level.
    sample, spread = centred(roots(x[rows])), jnp.where(real, y - masked_mean(y, real), 0)
    follows, varies = (
        part.reshape(x.shape[1:]).sum(1) for part in ((spread @ sample) ** 2, jnp.einsum("nd,nd->d", sample, sample))
    )
    regions = jnp.log(follows / (varies + 1e-12) + 1e-12) * (config.kernel != "intersection")
    held = (fold[rows][None] == jnp.arange(INNER_FOLDS)[:, None]) & can_hold_out(level, fold)[:, None]
    train, y = real[None] & ~held, y if config.calibrate else spread
    if config.kernel == "auto":
        scale = jnp.sqrt(jax.nn.softmax(regions)).repeat(x.shape[2])[None]
        weights = ridge.out_of_fold_wide(sample * scale, y, train, _RIDGE) * scale
        encoder: Encoder = Roots(weights.mean(0).reshape(x.shape[1:]), regions)
        scores = map_blocks(lambda block: roots(block) @ weights.T, x, _BLOCK)
    else:
        bases = x[rows[: config.num_bases]]
        responses = _responses(x, bases, regions, narrow)
        values, vectors = jnp.linalg.eigh(responses[rows[: config.num_bases]])
        root = (
            vectors * jax.lax.rsqrt(jnp.maximum(values, 0) + 1e-5 * values[-1])[None]
        )  # so the ridge is the kernel's norm
        weights = ridge.out_of_fold_wide(centred(responses[rows]) @ root, y, train, _RIDGE) @ root.T
        encoder, scores = Histogram(bases, regions, weights.mean(0, keepdims=True), jnp.zeros(1)), responses @ weights.T
    # Each fold's score has its own zero; move them all to the encoder's.
    shift = masked_mean(scores, level >= 0)
    return encoder, jnp.take_along_axis(scores - shift[None] + shift.mean(), fold[:, None], axis=1)
