"""Exact inference on a linear chain (Rudovic et al., Eq. 1).

Every function takes `node`, the state scores (T, S); `edge`, the scores indexed
[step, from, to] (T - 1, S, S), or one (S, S) matrix for all steps; and, where the chain is padded,
either its `length` or a `mask` (T,) that is False on the padding.
A score of -inf forbids a state or a step. `parallel=True` swaps `lax.scan` for an
associative scan of depth log T, as is the default on an accelerator.

Inside, time is the last axis and sums over states are unrolled: XLA vectorises that layout.
"""

import functools
from collections.abc import Callable, Iterable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.nn import logsumexp

from jaxau.core.arrays import on_accelerator, traced
from jaxau.errors import InputError

__all__ = ["allowed_states", "decode", "log_likelihood", "log_partition", "marginals", "viterbi"]

_FLOOR = 1e-32  # added to every step weight in the scaled pass, so that nothing underflows
_LEAST_MASS = 1e-25  # below this, paths through the floor could matter
_SCALE = 1e20  # of the messages, so that two such steps in a row stay within float32
_NEVER = -1e30  # stands for -inf in derivatives, which would be NaN


class _Scores(NamedTuple):
    """A chain with time last. Frame 0 is entered from a uniform dummy state, and padding only stays."""

    node: Array  # (S, T)
    edge: Array  # into each frame, (S, S, T)

    def steps(self, allowed: Array | None = None) -> Array:
        """Score of entering each frame, (S, S, T), in the `allowed` states (S, T)."""
        node = self.node if allowed is None else jnp.where(allowed, self.node, -jnp.inf)
        return self.edge + lax.optimization_barrier(node)[None]  # or XLA works `node` out again for each state left


def _is_parallel(parallel: bool | None) -> bool:
    return on_accelerator() if parallel is None else parallel


def _real(frames: int, mask: Array | None, length: Array | int | None) -> Array | None:
    return mask if length is None else jnp.arange(frames) < length


def _scores(node: Array, edge: Array, mask: Array | None) -> _Scores:
    if jnp.ndim(node) != 2:
        raise InputError(f"node has shape {jnp.shape(node)}, not (frames, states). Use jax.vmap for several chains.")
    frames, states = node.shape
    if jnp.shape(edge) not in (full := (frames - 1, states, states), full[1:]):
        raise InputError(f"edge has shape {jnp.shape(edge)}. For node {node.shape} it must be {full} or {full[1:]}.")
    dtype = jnp.result_type(node, edge, 1.0)
    edge = jnp.pad(jnp.broadcast_to(edge, full).astype(dtype).transpose(1, 2, 0), ((0, 0), (0, 0), (1, 0)))
    if mask is None:
        return _Scores(jnp.asarray(node, dtype).T, edge)
    stay = jnp.where(jnp.eye(states, dtype=bool), 0.0, -jnp.inf).astype(dtype)
    return _Scores(
        jnp.where(mask[None], jnp.asarray(node, dtype).T, 0), jnp.where(mask[None, None], edge, stay[..., None])
    )


def _total(parts: Array) -> Array:
    return functools.reduce(jnp.add, list(parts))


def _prefixes(combine: Callable[[Array, Array], Array], items: Array) -> Array:
    """An associative scan that doubles its reach in a loop. JAX's own unrolls, and takes twice as long to compile."""
    place = jnp.arange(len(items)).reshape(-1, *[1] * (items.ndim - 1))

    def double(done: Array, reach: Array) -> tuple[Array, None]:
        return jnp.where(place >= reach, combine(jnp.roll(done, reach, axis=0), done), done), None

    return lax.scan(double, items, 2 ** jnp.arange((len(items) - 1).bit_length()))[0]


def _messages(steps: Array, reduce: Callable[..., Array], parallel: bool) -> Array:
    """Log messages into each of the steps (T, S, S) and past the last, normalised, (T + 1, S)."""
    start = jnp.zeros((1, steps.shape[1]), steps.dtype)

    def product(left: Array, right: Array) -> Array:
        result = reduce(left[..., None] + right[..., None, :, :], axis=-2)
        return result - result.max((-2, -1), keepdims=True)

    if parallel:
        rest = reduce(_prefixes(product, steps), axis=1)
    else:
        rest = lax.scan(lambda message, step: (product(message, step),) * 2, start, steps)[1][:, 0]
    return jnp.concatenate([start, rest])


def _log_pass(steps: Array, parallel: bool) -> tuple[Array, Array]:
    """Log partition and pair marginals (S, S, T), in log space: right for any scores."""
    in_time = steps.transpose(2, 0, 1)
    forward = jax.nn.log_softmax(_messages(in_time, logsumexp, parallel)[:-1]).T
    backward = _messages(in_time[::-1].swapaxes(1, 2), logsumexp, parallel)[-2::-1].T
    entered = (forward[:, None] + steps).reshape(-1, steps.shape[2])
    pairs = jax.nn.softmax(entered + jnp.tile(backward, (len(steps), 1)), axis=0)
    return logsumexp(entered, axis=0).sum(), pairs.reshape(steps.shape)


def _top(parts: Array) -> Array:
    return jnp.maximum(functools.reduce(jnp.maximum, list(parts)), _NEVER)


def _net(parts: Iterable[Array]) -> Array:
    """The first of one or two, less the second."""
    return functools.reduce(jnp.subtract, list(parts))


def _in_log_space(scores: _Scores, allowed: Array, parallel: bool) -> tuple[Array, Array]:
    def one(own: Array) -> tuple[Array, Array]:
        steps = scores.steps(own)
        return _log_pass(jnp.where(steps < _NEVER, _NEVER, steps), parallel)

    value, pairs = jax.vmap(one)(allowed) if parallel else lax.map(one, allowed)
    return _net(value), _net(pairs)


def _scaled_pass(weights: Array, gains: Array) -> Array:
    """Forward and backward messages (2, S, T), for steps that weigh `weights` (S, S, T) times `gains` (S, T)."""
    states, frames = gains.shape

    def both_ways(messages: Array, t: Array) -> tuple[Array, Array]:
        # One array holds both directions: with two outputs, JAX 0.12 runs a long scan twenty times slower.
        ahead, behind, back = messages[:states], messages[states:], frames - 1 - t
        ahead = _total(ahead[:, None] * weights[:, :, t]) * gains[:, t] * (_SCALE / _total(ahead))
        behind = _total((behind * gains[:, back])[:, None] * weights[:, :, back].T) * (_SCALE / _total(behind))
        return jnp.concatenate([ahead, behind]) + _FLOOR * _SCALE, messages

    messages = lax.scan(both_ways, jnp.full(2 * states, _SCALE, gains.dtype), jnp.arange(frames))[1].T
    return jnp.stack([messages[:states], messages[states:, ::-1]])


@jax.custom_batching.sequential_vmap  # on a CPU a batched scan is slower than a loop of scans
def _rescaled(scores: _Scores, allowed: Array) -> tuple[Array, Array]:
    """As `_in_log_space`, several times faster, on probabilities rescaled at each step.

    The posterior mass of the paths that use the floor is at most the sum of `_FLOOR / mass`.
    If that is not negligible, log space gives the answer.
    """
    into = _top(scores.edge)
    weights, frames = jnp.exp(scores.edge - into[None]), into.shape[1]
    # Rows a large power of two apart would all compete for the same cache lines.
    spaced = jnp.pad(weights, ((0, 0), (0, 0), (0, 0 if frames % 128 else 16)))

    def one(own: Array) -> tuple[Array, Array, Array, Array]:
        node = lax.optimization_barrier(jnp.where(own, scores.node + into, -jnp.inf))
        gains = jnp.exp(node - (top := _top(node))[None])
        forward, backward = (part / _total(part)[None] for part in _scaled_pass(spaced, gains))
        entered = sum(share[None] * row[:, :frames] for share, row in zip(forward, spaced)) * gains
        mass = _total(entered * backward)
        value = (jnp.log(_total(entered)) + top).sum()
        return value, forward, gains * backward * (1 / mass)[None], (mass > _LEAST_MASS).all()

    value, before, after, sound = lax.map(one, allowed)
    return lax.cond(
        sound.all(),
        lambda: (_net(value), spaced[..., :frames] * _net([b[:, None] * a[None] for b, a in zip(before, after)])),
        lambda: _in_log_space(scores, allowed, False),
    )


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _posterior(parallel: bool, scores: _Scores, allowed: Array) -> tuple[Array, Array]:
    """Log partition and pair marginals of the paths through `allowed[0]` (S, T), less those of any `allowed[1]`."""
    return _in_log_space(scores, allowed, True) if parallel else _rescaled(scores, allowed)


@_posterior.defjvp
def _posterior_jvp(parallel: bool, primals: tuple, tangents: tuple) -> tuple:
    """Derivatives of marginals come from log space: those of the scaled pass overflow float32."""
    return jax.jvp(lambda scores: _in_log_space(scores, primals[1], parallel), primals[:1], tangents[:1])


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _log_weight(parallel: bool, scores: _Scores, allowed: Array) -> Array:
    return _posterior(parallel, scores, allowed)[0]


@_log_weight.defjvp
def _log_weight_jvp(parallel: bool, primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    value, pairs = _posterior(parallel, *primals)
    return value, (_total(pairs) * tangents[0].node).sum() + (pairs * tangents[0].edge).sum()


def _every(node: Array) -> Array:
    """`allowed` for all paths."""
    return jnp.ones((1, *node.shape[::-1]), bool)


def log_partition(
    node: Array,
    edge: Array,
    mask: Array | None = None,
    *,
    length: Array | int | None = None,
    parallel: bool | None = None,
) -> Array:
    """Log of the summed weight of all paths.

    >>> round(float(jnp.exp(log_partition(jnp.zeros((3, 2)), jnp.zeros((2, 2))))))
    8
    """
    return _log_weight(_is_parallel(parallel), _scores(node, edge, _real(len(node), mask, length)), _every(node))


def marginals(
    node: Array,
    edge: Array,
    mask: Array | None = None,
    *,
    length: Array | int | None = None,
    parallel: bool | None = None,
) -> Array:
    """Probability of each state at each frame, (T, S). Padding repeats the last real frame."""
    scores = _scores(node, edge, _real(len(node), mask, length))
    return _total(_posterior(_is_parallel(parallel), scores, _every(node))[1]).T


def allowed_states(labels: Array, states: int) -> Array:
    """Labels as a mask (T, S). A state (T,) allows itself; -1, NaN and a row with no True allow all."""
    labels = jnp.asarray(labels)
    chosen = labels.astype(bool) if labels.ndim == 2 else labels[:, None] == jnp.arange(states)[None]
    return chosen | ~chosen.any(1, keepdims=True)


def log_likelihood(
    node: Array,
    edge: Array,
    labels: Array,
    mask: Array | None = None,
    *,
    length: Array | int | None = None,
    parallel: bool | None = None,
    complete: bool = False,
) -> Array:
    """Log probability of all the paths that agree with `labels`.

    `labels` are states (T,), -1 where not coded, or a mask (T, S) of the states that each frame may have.
    `complete=True` promises one state for every real frame, which saves one of two passes.
    """
    mask = _real(len(node), mask, length)
    scores, mask = _scores(node, edge, mask), jnp.ones(len(node), bool) if mask is None else mask
    if jnp.shape(labels) not in (node.shape, node.shape[:1]):
        raise InputError(f"labels have shape {jnp.shape(labels)}. Give states {node.shape[:1]} or a mask {node.shape}.")
    if not traced(labels) and (top := np.nanmax(labels, initial=0)) >= node.shape[1]:
        raise InputError(f"labels hold state {top}, but node has {node.shape[1]} states, counted from 0.")
    allowed, parallel = allowed_states(labels, node.shape[1]).T, _is_parallel(parallel)
    if complete:
        before = jnp.roll(allowed, 1, axis=1).at[:, 0].set(allowed[:, 0])
        edges = jnp.where(before[:, None] & (allowed & mask[None])[None], scores.edge, 0)
        return jnp.where(allowed, scores.node, 0).sum() + edges.sum() - _log_weight(parallel, scores, _every(node))
    return _log_weight(parallel, scores, jnp.concatenate([(allowed | ~mask[None])[None], _every(node)]))


def viterbi(
    node: Array,
    edge: Array,
    mask: Array | None = None,
    *,
    length: Array | int | None = None,
    parallel: bool | None = None,
) -> Array:
    """The most probable path, (T,). Padding repeats the last real state."""
    steps = _scores(node, edge, _real(len(node), mask, length)).steps().transpose(2, 0, 1)
    best = _messages(steps, jnp.max, parallel := _is_parallel(parallel))
    last = best[-1].argmax()
    pointers = (best[:-1, :, None] + steps).argmax(1)
    if parallel:
        composed = _prefixes(lambda later, earlier: jnp.take_along_axis(earlier, later, axis=1), pointers[::-1])
        return jnp.append(composed[-2::-1, last], last)
    return lax.scan(lambda state, back: (back[state], state), last, pointers, reverse=True)[1]


def decode(gain: Array, allowed: Array, link: Array, *, parallel: bool | None = None) -> Array:
    """The legal path of greatest summed `gain`, such as weighted marginals.

    Args:
        gain: Reward for each state, (T, S).
        allowed: Legal steps, (S, S).
        link: False where a frame starts afresh, so that any step into it is legal, (T,).
        parallel: Use the associative scan.
    """
    legal = allowed[None] | ~link[1:, None, None]
    return viterbi(gain, jnp.where(legal, 0.0, -jnp.inf).astype(gain.dtype), parallel=parallel)
