"""The conditional (ordinal) random field: potentials, loss and staged training.

Recordings lie end to end in one chain of N frames, so nothing is padded to the longest. The field
sees features only through `heads` (H, N): row 0 is the ordinal score f, and with `state_term` the
last S rows are a linear term for each state.
"""

import dataclasses
import functools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax

from jaxau.core import chain, laplacian, ordinal
from jaxau.core.arrays import in_turn, masked_mean, on_accelerator, precise
from jaxau.core.lbfgs import LBFGS, Info, State, Status

__all__ = ["Chain", "Linearised", "Params", "Penalties", "Spec", "initial", "loss", "potentials", "train"]

_FORBIDDEN = -30.0  # finite, so that labels around an uncoded frame always have a path
_UNSEEN_CHANGE = -6.0  # score of changing state at a frame without evidence
_EDGE_SCALE = 6.0  # edge terms have little curvature, so the solver sees them scaled down
_ROUND = 10  # evaluations between linearisations
_DAMPING = 3.0  # starting weight of the linearisation's error in the loss, which keeps steps short
_FEW = 2000  # coded frames, beyond which the framewise likelihood fades
_STAYING = 20.0  # beside that likelihood, the weight on the squared biases for staying in a state
STATIC, EDGES, JOINT = range(3)


@dataclasses.dataclass(frozen=True)
class Spec:
    """Which terms the field has.

    Attributes:
        levels: Ordinal level of each state.
        ordinal: Score nodes by the probit likelihood; without it the field is a plain CRF.
        state_term: Add a linear term for each state.
        edge: What weighs a step: "score" (signed change of f, Eq. 7), "features" (absolute change
            of each feature, Eq. 4) or "none".
        transition_bias: Add a constant for each pair of states.
        parallel: Use the associative scan. None chooses it on accelerators.
        complete: Every sequence has one state for each frame, or no labels at all.
        framewise: Weight of a second likelihood in the loss, of each frame by itself. From few frames a chain
            alone learns just the boundaries of events, and then misses a whole event whose start is soft.
    """

    levels: tuple[int, ...] = ordinal.PHASE_LEVELS
    ordinal: bool = True
    state_term: bool = False
    edge: str = "score"
    transition_bias: bool = False
    parallel: bool | None = None
    complete: bool = False
    framewise: float = 0.0

    @property
    def num_levels(self) -> int:
        return max(self.levels) + 1

    def level_of(self, labels: Array) -> Array:
        """Levels of states (N,), or the mean level that a mask (N, S) allows; -1 where not coded."""
        if jnp.ndim(labels) == 2:
            mean = (labels * jnp.asarray(self.levels)[None]).sum(1) / labels.sum(1)
            return jnp.where(labels.all(1), -1, jnp.rint(mean).astype(int))
        return jnp.where(labels >= 0, jnp.asarray(self.levels)[labels], -1)


class Params(NamedTuple):
    """Weights (H, D), region logits (R,), free thresholds (L - 1,) and the chain's own terms."""

    weights: Array
    regions: Array
    bounds: Array
    state_bias: Array  # (S,)
    edge: Array  # (S, S, E)
    transition: Array  # (S, S)


class Chain(NamedTuple):
    """How N frames connect."""

    link: Array  # the frame continues the one before, (N,)
    evidence: Array  # its features can be trusted, (N,)
    allowed: Array  # legal steps, (S, S); a state with none is never used
    change: Array  # absolute change of each feature from the frame before, (N, E), or (N, 0)


class Penalties(NamedTuple):
    """The weights of Eq. 10: on the Laplacian, the kernel weights and all other parameters."""

    laplacian: Array
    ridge: Array
    other: Array


Projector = Callable[[Params], Array]


@dataclasses.dataclass(frozen=True)
class Linearised:
    """A costly projector that training may replace by its tangent.

    `near(p)` is right to first order around `p`. With the heads it gives their rough relative squared error.
    """

    exact: Projector
    near: Callable[[Params], Callable[[Params], tuple[Array, Array]]]

    def __call__(self, params: Params) -> Array:
        return self.exact(params)


def _node(spec: Spec, params: Params, heads: Array, frames: Chain) -> Array:
    """(S, N)."""
    node = jnp.zeros((len(spec.levels), heads.shape[1]), heads.dtype)
    if spec.ordinal:
        by_level = ordinal.log_probabilities(heads[0], ordinal.thresholds(params.bounds)).T
        node += jnp.stack([by_level[level] for level in spec.levels])
    if spec.state_term:
        node += heads[-len(spec.levels) :] + params.state_bias[:, None]
    unused = jnp.where(frames.allowed.any(1), 0, _FORBIDDEN)
    return jnp.where(frames.evidence[None], node, 0) + unused[:, None]


@precise
def potentials(spec: Spec, params: Params, heads: Array, frames: Chain) -> tuple[Array, Array]:
    """Node (N, S) and edge (N - 1, S, S) scores for `jaxau.core.chain` (Eq. 2).

    Frames without evidence score nothing, and no difference is taken across them. The learned bias
    is balanced against node scores, so there a fixed preference for staying takes its place.
    """
    bias = params.transition if spec.transition_bias else jnp.zeros_like(params.transition)
    # One product of per-step features with weights: its gradient is then a product too.
    seen = frames.evidence[1:] | (not spec.transition_bias)
    unseen = jnp.where(jnp.eye(len(bias), dtype=bool), 0, _UNSEEN_CHANGE * spec.transition_bias)
    steps = [jnp.stack([frames.link[1:] & seen, frames.link[1:] & ~seen]).astype(heads.dtype)]
    weights = [jnp.where(frames.allowed[..., None], jnp.stack([bias, unseen], axis=2), _FORBIDDEN)]
    if spec.edge != "none":
        change = jnp.diff(heads[:1]) if spec.edge == "score" else frames.change[1:].T
        steps.append(jnp.where((frames.link[1:] & frames.evidence[1:] & frames.evidence[:-1])[None], change, 0))
        weights.append(params.edge)
    edge = jnp.concatenate(weights, axis=2) @ jnp.concatenate(steps)
    return _node(spec, params, heads, frames).T, edge.transpose(2, 0, 1)


@jax.custom_jvp
def _log_total(scores: Array) -> Array:
    """`logsumexp` over the few rows of (S, N), unrolled, which XLA runs several times faster on a CPU."""
    top = functools.reduce(jnp.maximum, list(scores))
    return top + jnp.log(sum(jnp.exp(scores - top[None])))


@_log_total.defjvp
def _log_total_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    value = _log_total(*primals)
    return value, (jnp.exp(primals[0] - value[None]) * tangents[0]).sum(0)


@precise
def loss(
    spec: Spec,
    params: Params,
    heads: Array,
    frames: Chain,
    labels: Array,
    penalties: Penalties,
    ridge_weights: Array,
    static: Array | bool = False,
) -> Array:
    """Negative log-likelihood per coded frame, plus the penalties (Eq. 5 and 10).

    Args:
        spec: The field's terms.
        params: Its parameters.
        heads: The features projected by `params`, (H, N).
        frames: How frames connect.
        labels: States (N,), -1 where not coded or held out; or a mask of allowed states, (N, S).
        penalties: Their weights.
        ridge_weights: How hard the ridge acts on each column of `params.weights`, (D,).
        static: Treat frames as independent, as the first training stage does.
    """
    allowed = chain.allowed_states(labels, len(spec.levels))
    coded = ~allowed.all(1)

    def by_frame(node: Array) -> Array:
        each = _log_total(node) - _log_total(jnp.where(allowed.T, node, -1e30))
        return jnp.where(frames.evidence, each, 0).sum()

    if static is True:  # no edge scores anything, so the chain is not needed
        total = by_frame(_node(spec, params, heads, frames))
    else:
        node, edge = potentials(spec, params, heads, frames._replace(link=frames.link & jnp.logical_not(static)))
        mask = coded if spec.complete else None
        total = -chain.log_likelihood(node, edge, allowed, mask, parallel=spec.parallel, complete=spec.complete)
        if spec.framewise:  # a learned reward for staying could cancel what the frames say, so it is held back too
            staying = _STAYING * (jnp.diag(params.transition) ** 2).sum()
            total += spec.framewise * (by_frame(node.T) + staying) / (1 + (coded.sum() / _FEW) ** 2)
    total /= jnp.maximum(coded.sum(), 1)
    if spec.ordinal:
        level = jnp.where(frames.evidence, spec.level_of(allowed), -1)
        total += penalties.laplacian * laplacian.penalty(heads[0], level, spec.num_levels)
    centred = params.regions - params.regions.mean() if params.regions.size else params.regions
    rest = (centred, params.state_bias, params.edge, params.transition)
    total += penalties.other * sum((part**2).sum() for part in rest)
    return total + penalties.ridge * (params.weights**2 @ ridge_weights).sum()


@precise
def initial(spec: Spec, features: Array, labels: Array, num_regions: int = 0, num_changes: int = 1) -> Params:
    """The KLPP start: f scaled to unit noise, with thresholds between the levels' means."""
    states, dtype = len(spec.levels), jnp.result_type(features)
    weights = jnp.zeros((spec.ordinal + spec.state_term * states, features.shape[1]), dtype)
    bounds = jnp.arange(spec.num_levels - 1, dtype=dtype)
    if spec.ordinal:
        level = spec.level_of(labels)
        direction = laplacian.klpp(features, level, spec.num_levels, ridge=1e-2)
        score, member = features @ direction, jax.nn.one_hot(level, spec.num_levels, dtype=dtype)
        means = score @ member / jnp.maximum(member.sum(0), 1)
        within = masked_mean((score - member @ means) ** 2, level >= 0)
        noise = jnp.sqrt(within + 0.05 * masked_mean(score**2, level >= 0) + 1e-30)
        weights = weights.at[0].set(direction / noise)
        bounds = lax.cummax((means[1:] + means[:-1]) / (2 * noise)) + 0.1 * bounds
    return Params(
        weights,
        jnp.zeros(num_regions, dtype),
        ordinal.unconstrained(bounds),
        jnp.zeros(states, dtype),
        jnp.zeros((states, states, num_changes), dtype),
        jnp.zeros((states, states), dtype),
    )


class _Progress(NamedTuple):
    """What one round of training leaves to the next. All but `params` serve a `Linearised` projector."""

    params: Params
    state: State
    value: Array
    damping: Array


def train(
    spec: Spec,
    project: Projector,
    params: Params,
    frames: Chain,
    labels: Array,
    penalties: Penalties,
    ridge_weights: Array,
    steps: tuple[int, ...] = (40, 20, 80),
    first: Array | int = STATIC,
    tolerance: float = 1e-4,
    patience: int = 3,
    curvature: float = jnp.inf,
) -> tuple[Params, Info]:
    """The paper's three stages: nodes alone, then edges alone, then all together (Section 3.3).

    `project` gives the heads for some parameters, and `steps` the most evaluations in each stage;
    one number alone runs only the first stage, and `first` skips stages. See `loss` for the rest.
    `vmap` this over `labels` for folds and over `penalties` for a sweep. Given the likelihood's rough
    `curvature`, the solver takes shorter steps in weights that the ridge holds more stiffly than that.

    For speed, a `Linearised` projector is linearised every ten evaluations, and the solver keeps its
    curvature from round to round. If the exact loss rose, that round is discarded.
    """
    local, plan = isinstance(project, Linearised), []
    for number, most in enumerate(steps):
        span = _ROUND if local and number != EDGES else max(most, 1)
        plan += [(number, min(span, most - done), done > 0) for done in range(0, max(most, 1), span)]

    each: Any = in_turn if local and not on_accelerator() else operator.call  # settings share only the linearising
    unit = lax.rsqrt(1 + 2 * penalties.ridge * ridge_weights / curvature)[None]

    def rescaled(params: Params, power: int) -> Params:
        """From the solver's units to the loss's, or with `power` -1 back."""
        edge, transition = (part * _EDGE_SCALE**power for part in (params.edge, params.transition))
        return params._replace(weights=params.weights * unit**power, edge=edge, transition=transition)

    def one_round(carry: _Progress, row: tuple[Array, ...]) -> tuple[_Progress, Info]:
        params, (number, most, resumed) = carry.params, row
        nodes, edges = number != EDGES, number != STATIC
        moves = Params(nodes, nodes, nodes, jnp.asarray(True), edges, edges)
        static = len(steps) == 1 or number == STATIC
        model = project.near(params) if isinstance(project, Linearised) else lambda trial: (project(trial), 0)

        def objective(trial: Params) -> Array:
            trial = jax.tree.map(jnp.where, moves, rescaled(trial, 1), params)
            heads, error = model(trial)
            return loss(spec, trial, heads, frames, labels, penalties, ridge_weights, static) + carry.damping * error

        solver = LBFGS(objective, most, tolerance, patience=patience)
        state = optax.tree.where(resumed, solver.resume(carry.state), fresh) if local else fresh
        skipped = (number < first) | (most == 0)
        state = state._replace(
            info=state.info._replace(status=jnp.where(skipped, int(Status.CONVERGED), state.info.status))
        )
        found, state = each(lambda: solver.finish(rescaled(params, -1), state))
        found = rescaled(found, 1)
        if not local:
            return carry._replace(params=found), state.info
        # Reject the round if the exact loss rose. Raise the damping when it fell by less than half the prediction.
        heads = project(found)
        value = each(lambda: loss(spec, found, heads, frames, labels, penalties, ridge_weights, static))
        before = jnp.where(resumed | ((number == JOINT) & (first < JOINT)), carry.value, jnp.inf)
        delivered = (before - value) / (before - state.info.value)
        damping = carry.damping * jnp.select([delivered < 0.5, delivered > 0.9], [8.0, 0.5], 1)
        found, value = optax.tree.where(value <= before, (found, value), (params, before))
        return _Progress(found, state, value, damping), state.info._replace(value=value)

    fresh = LBFGS(loss).init(params)
    start = _Progress(params, fresh, fresh.info.value, jnp.full_like(fresh.info.value, _DAMPING))
    end, info = lax.scan(one_round, start, tuple(map(jnp.asarray, zip(*plan))))
    return end.params, Info(info.value[-1], info.steps.sum(), info.status[-1])
