"""Training and inference as pure functions of flat arrays: they jit, vmap and shard."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxau.core import chain, field, kernels, subspace
from jaxau.core.arrays import masked_mean, precise, sample_evenly
from jaxau.core.calibration import People
from jaxau.core.devices import LANE_AXIS
from jaxau.core.field import Params, Penalties, Projector, Spec
from jaxau.core.lbfgs import Info as SolverInfo
from jaxau.data import APEX, NEUTRAL, OFFSET, ONSET
from jaxau.models.corf import histograms, inputs, tensor
from jaxau.models.corf.config import Config
from jaxau.models.frames import Frames

_HELD = 96  # frames of held expression added to training
GRAMMAR = ((NEUTRAL, ONSET), (ONSET, APEX), (APEX, OFFSET), (OFFSET, NEUTRAL), (ONSET, OFFSET), (OFFSET, ONSET))


class Problem(NamedTuple):
    """One training job."""

    key: Array  # as `jax.random.key_data`
    frames: Frames
    labels: Array  # states, -1 where not coded, (N,)
    validation: Array  # frames that choose the penalties, (N,)
    part: Array  # inner fold of each frame, (N,)


class Promises(NamedTuple):
    """Static facts about a problem that save work. The defaults promise nothing."""

    narrow: bool = False  # features are uint8 histograms whose regions sum to at most 255
    complete: bool = False  # all frames are coded, and validation frames come last
    tuning: int | None = None  # no training frame lies past this many


class Weights(NamedTuple):
    """Everything that training learns."""

    encoder: inputs.Linear | inputs.Histogram
    front: inputs.Front
    bases: Array | None  # of the RBF kernel, (M, D); None for a linear field
    width: Array
    centre: Array  # subtracted from the kernel responses
    params: Params
    allowed: Array  # legal steps, (S, S)
    gain: Array  # weight of each state's marginal in decoding, (S,)


class Info(NamedTuple):
    """The P penalty settings, the macro F1 of each on validation frames, the best, and the last solve."""

    penalties: Penalties
    validation_f1: Array
    best: Array
    solver: SolverInfo


def allowed_steps(config: Config, labels: Array, link: Array) -> Array:
    """The grammar and whatever else the labels contain, among the states that they contain."""
    states = len(config.levels)
    hot = jax.nn.one_hot(labels, states)
    seen = hot.sum(0) > 0
    if not config.grammar or config.task != "phase":
        return seen[:, None] & seen[None]
    rules = jnp.eye(states, dtype=bool).at[tuple(zip(*GRAMMAR))].set(True)
    return (rules | (hot[:-1].T @ (hot[1:] * link[1:, None]) > 0)) & seen[:, None] & seen[None]


def decode(config: Config, allowed: Array, gain: Array, probabilities: Array, link: Array) -> Array:
    """The legal path of greatest weighted marginals."""
    gain = jnp.where(allowed.any(1)[None], probabilities * gain[None], -1e3)
    return chain.decode(gain, allowed, link, parallel=config.spec().parallel)


def _infer(config: Config, weights: Weights, heads: Array, frames: field.Chain) -> tuple[Array, Array]:
    spec = config.spec()
    node, edge = field.potentials(spec, weights.params, heads, frames)
    probabilities = chain.marginals(node, edge, parallel=spec.parallel)
    if config.decoding == "marginal":
        return decode(config, weights.allowed, weights.gain, probabilities, frames.link), probabilities
    legal = weights.allowed[None] | ~frames.link[1:, None, None]
    return chain.viterbi(node, jnp.where(legal, edge, -jnp.inf), parallel=spec.parallel), probabilities


def _chain(spec: Spec, z: Array, link: Array, people: People, allowed: Array) -> field.Chain:
    change = jnp.abs(jnp.diff(z, axis=0, prepend=z[:1])) if spec.edge == "features" else z[:, :0]
    return field.Chain(link, people.usable, allowed, change)


def _responses(x: Array, bases: Array | None, width: Array) -> Array:
    return x if bases is None else kernels.rbf(x, bases, width)


@precise
def infer(config: Config, weights: Weights, z: Array, link: Array, people: People) -> tuple[Array, Array, Array]:
    """States (N,), their probabilities (N, S) and the ordinal score (N,) of encoded frames (N, Z)."""
    x = inputs.apply(weights.front, z, link, people)
    heads = weights.params.weights @ (_responses(x, weights.bases, weights.width) - weights.centre[None]).T
    return *_infer(config, weights, heads, _chain(config.spec(), z, link, people, weights.allowed)), heads[0]


def macro_f1(true: Array, predicted: Array, states: int) -> Array:
    """Mean F1 over the states, on frames whose `true` is not -1."""
    truth, guess = jax.nn.one_hot(true, states), jax.nn.one_hot(jnp.where(true >= 0, predicted, -1), states)
    return (2 * (truth * guess).sum(0) / jnp.maximum((truth + guess).sum(0), 1)).mean()


def _tune(
    config: Config,
    problem: Problem,
    weights: Weights,
    projector: Callable[[int], Projector],
    frames: field.Chain,
    shrink: Array,
    promises: Promises,
    devices: int,
) -> tuple[Params, Info]:
    """Train every penalty setting in step, and keep the best on the validation frames.

    `projector(n)` gives the function from parameters to the heads of the first n frames.
    """
    spec, states = dataclasses.replace(config.spec(), complete=promises.complete), len(config.levels)
    grids = jnp.meshgrid(*(jnp.asarray(grid, jnp.float32) for grid in (config.laplacian, config.ridge, config.other)))
    settings = Penalties(*(grid.ravel() for grid in grids))
    every = len(frames.link)
    size, project = min(promises.tuning or every, every), projector(every)
    front, project_front = (
        field.Chain(frames.link[:size], frames.evidence[:size], frames.allowed, frames.change[:size]),
        projector(size),
    )
    seen, unseen = (jnp.where(problem.validation == held, problem.labels, -1) for held in (False, True))
    count, own = len(settings.ridge), settings
    if devices > 1:
        share = -(-count // devices)
        own = jax.tree.map(
            lambda grid: grid[(jax.lax.axis_index(LANE_AXIS) * share + jnp.arange(share)) % count], settings
        )

    def train(penalties: Penalties) -> tuple[Params, SolverInfo]:
        return field.train(spec, project_front, weights.params, front, seen[:size], penalties, shrink, config.steps)

    together = tensor.lanes_at_once(weights.params, size) if isinstance(project, field.Local) else count
    lanes, solver = jax.vmap(train)(own) if together >= count else jax.lax.map(train, own, batch_size=together)

    def judge(lane: tuple[Params, Array]) -> Array:
        predicted = _infer(config, weights._replace(params=lane[0]), lane[1], frames)[0]
        return macro_f1(unseen, predicted, states)

    judged = (lanes, jax.vmap(project)(lanes))
    scores = jax.vmap(judge)(judged) if spec.parallel else jax.lax.map(judge, judged)
    if devices > 1:
        lanes, solver, scores = jax.lax.all_gather((lanes, solver, scores), LANE_AXIS, tiled=True)
        scores = scores[:count]
    middle = jnp.abs(jnp.arange(len(scores)) - (len(scores) - 1) / 2)
    best = jnp.argmax(scores - 1e-6 * middle)  # with nothing to choose by, take the middle
    params, solver, penalties = jax.tree.map(lambda lane: lane[best], (lanes, solver, settings))
    if config.refit:
        params, solver = field.train(
            spec, project, params, frames, problem.labels, penalties, shrink, config.steps, field.JOINT
        )
    return params, Info(settings, scores, best, solver)


@precise
def encode_training(
    config: Config, problem: Problem, narrow: bool
) -> tuple[inputs.Linear | inputs.Histogram, inputs.Front, Array]:
    """The encoder and the steps after it, fitted, and the problem's encoded frames (N, Z)."""
    frames, level = problem.frames, config.spec().level_of(_fitted_labels(config, problem))
    key = jax.random.wrap_key_data(problem.key)
    encoder: inputs.Linear | inputs.Histogram
    if config.uses_histograms(frames.features.ndim):
        encoder, z = histograms.fit_score(key, config, frames, level, problem.part, narrow)
    else:
        train = frames.people.usable & (config.refit | ~problem.validation)
        encoder = inputs.fit_linear(key, frames, train, config.pca, config.context, config.calibrate)
        z = inputs.encode(encoder, frames.features)
    return encoder, inputs.fit(z, frames.link, frames.people, level, config.calibrate, config.context), z


def _fitted_labels(config: Config, problem: Problem) -> Array:
    """The labels that may shape the features: without a refit, validation frames only choose."""
    return jnp.where(problem.frames.people.usable & (config.refit | ~problem.validation), problem.labels, -1)


def _untrained(config: Config, problem: Problem) -> tuple[Array, Array]:
    """The legal steps and the decoding gains."""
    labels = jnp.where(config.refit | ~problem.validation, problem.labels, -1)
    gain = jnp.where(jnp.arange(len(config.levels)) > 0, config.active_weight, 1.0)
    return allowed_steps(config, labels, problem.frames.link), gain


def _solve_chi(config: Config, problem: Problem, promises: Promises, lanes: int) -> tuple[Weights, Info]:
    """The paper's model: the chain trains the CHI kernel's weights directly."""
    key, frames = jax.random.wrap_key_data(problem.key), problem.frames
    projector, start, shrink, encoder = histograms.joint_problem(
        key, config, frames, _fitted_labels(config, problem), promises.narrow
    )
    heads, (allowed, gain) = len(start.weights), _untrained(config, problem)
    weights = Weights(
        encoder(start), inputs.Front(None, None), None, jnp.ones(()), jnp.zeros(heads), start, allowed, gain
    )
    steps = field.Chain(frames.link, frames.people.usable, allowed, jnp.zeros((len(frames.link), 0)))
    params, info = _tune(config, problem, weights, projector, steps, shrink, promises, lanes)
    return weights._replace(encoder=encoder(params), params=params._replace(weights=jnp.eye(heads))), info


def _with_held_frames(
    config: Config, key: Array, problem: Problem, x: Array, steps: field.Chain
) -> tuple[Problem, Array, field.Chain]:
    """Put in front one recording of a held expression, made from training frames."""
    level = config.spec().level_of(jnp.where(problem.validation | ~steps.evidence, -1, problem.labels))
    held, peaks = inputs.held_frames(
        key, x, level, level == level.max() if config.task == "phase" else level > 0, _HELD
    )
    problem = problem._replace(
        labels=jnp.append(jnp.asarray(problem.labels)[peaks], problem.labels),
        validation=jnp.pad(problem.validation, (_HELD, 0)),
    )
    link, evidence = (
        jnp.append(jnp.arange(_HELD) > 0, steps.link),
        jnp.pad(steps.evidence, (_HELD, 0), constant_values=True),
    )
    return (
        problem,
        jnp.concatenate([held, x]),
        field.Chain(link, evidence, steps.allowed, jnp.pad(steps.change, ((_HELD, 0), (0, 0)))),
    )


@precise
def solve(config: Config, problem: Problem, promises: Promises = Promises(), lanes: int = 1) -> tuple[Weights, Info]:  # noqa: B008
    """Train one model. Inside `shard_map`, `lanes` devices share the penalty settings."""
    spec, frames = config.spec(), problem.frames
    if config.uses_histograms(frames.features.ndim) and not (config.calibrate or config.context):
        return _solve_chi(config, problem, promises, lanes)
    base_key, held_key = jax.random.split(jax.random.fold_in(jax.random.wrap_key_data(problem.key), 1))
    encoder, front, z = encode_training(config, problem, promises.narrow)
    allowed, gain = _untrained(config, problem)
    x, labels = inputs.apply(front, z, frames.link, frames.people), _fitted_labels(config, problem)
    steps = _chain(spec, z, frames.link, frames.people, allowed)
    if config.calibrate and config.context:
        problem, x, steps = _with_held_frames(config, held_key, problem, x, steps)
        labels = jnp.append(problem.labels[:_HELD], labels)
        promises = promises._replace(tuning=promises.tuning and promises.tuning + _HELD)

    bases, width, gram = None, jnp.ones(()), None
    if config.kernel != "linear" and (config.context or isinstance(encoder, inputs.Linear)):
        count = config.context_bases if config.context else config.num_bases
        # Most neutral frames are flat and alike; the restless ones mark the boundary.
        weight = jnp.where((labels == 0) & config.context, (x**2).sum(1) + 1e-9, 1)
        bases = x[sample_evenly(base_key, labels, len(config.levels), count, weight)[0]]
        width = config.width * 2 * bases.var(0).sum() + 1e-12
        gram = _responses(bases, bases, width) if config.kernel_norm else None
    responses = _responses(x, bases, width)
    centre = masked_mean(responses, labels >= 0)
    basis, shrink = subspace.whiten(responses - centre[None], labels >= 0, gram)
    features = (responses - centre[None]) @ basis
    start = field.initial(spec, features, labels, num_changes=max(steps.change.shape[1], 1))
    weights = Weights(encoder, front, bases, width, centre, start, allowed, gain)

    def projector(size: int) -> Projector:
        rows = features[:size]
        return lambda params: kernels.linear(params.weights, rows)

    params, info = _tune(config, problem, weights, projector, steps, shrink, promises, lanes)
    return weights._replace(params=params._replace(weights=params.weights @ basis.T)), info
