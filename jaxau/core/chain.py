"""Exact inference on a linear chain (Rudovic et al., Eq. 1).

Every function takes `node`, the state scores (T, S); `edge`, the scores indexed
[step, from, to] (T - 1, S, S); and an optional `mask` (T,) that is False on trailing padding.
A score of -inf forbids a state or a step. `parallel=True` swaps `lax.scan` for an
`associative_scan` of depth log T, which suits accelerators.

Inside, time is the last axis and sums over states are unrolled: XLA vectorises that layout.
"""

import functools
from collections.abc import Callable

import chex
import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.nn import logsumexp

from jaxau.core.arrays import precise

__all__ = ["decode", "log_likelihood", "log_partition", "marginals", "viterbi"]

_FLOOR = 1e-32  # added to every step weight in the scaled pass, so that nothing underflows
_LEAST_MASS = 1e-25  # below this, paths through the floor could matter
_SCALE = 1e20  # of the messages, so that two such steps in a row stay within float32


def _steps(node: Array, edge: Array, mask: Array | None) -> Array:
    """Score of entering each frame, (S, S, T). Frame 0 is entered from a uniform dummy state."""
    frames, states = node.shape
    chex.assert_shape(edge, (frames - 1, states, states))
    entering = lax.optimization_barrier(node.T)  # or XLA works the node scores out again for each state left
    steps = jnp.pad(edge.transpose(1, 2, 0), ((0, 0), (0, 0), (1, 0))) + entering[None]
    if mask is None:
        return steps
    stay = jnp.where(jnp.eye(states, dtype=bool), 0.0, -jnp.inf).astype(steps.dtype)
    return jnp.where(mask[None, None], steps, stay[:, :, None])


def _total(parts: Array) -> Array:
    return functools.reduce(jnp.add, list(parts))


def _messages(steps: Array, reduce: Callable[..., Array], parallel: bool) -> Array:
    """Log messages into each of the steps (T, S, S) and past the last, normalised, (T + 1, S)."""
    start = jnp.zeros((1, steps.shape[1]), steps.dtype)

    def product(left: Array, right: Array) -> Array:
        result = reduce(left[..., None] + right[..., None, :, :], axis=-2)
        return result - result.max((-2, -1), keepdims=True)

    if parallel:
        rest = reduce(lax.associative_scan(product, steps), axis=1)
    else:
        rest = lax.scan(lambda message, step: (product(message, step),) * 2, start, steps)[1][:, 0]
    return jnp.concatenate([start, rest])


def _log_pass(steps: Array, parallel: bool = False) -> tuple[Array, Array]:
    """Log partition and flat pair marginals, in log space: right for any scores."""
    in_time = steps.transpose(2, 0, 1)
    forward = jax.nn.log_softmax(_messages(in_time, logsumexp, parallel)[:-1]).T
    backward = _messages(in_time[::-1].swapaxes(1, 2), logsumexp, parallel)[-2::-1].T
    entered = (forward[:, None] + steps).reshape(-1, steps.shape[2])
    pairs = jax.nn.softmax(entered + jnp.tile(backward, (len(steps), 1)), axis=0)
    return logsumexp(entered, axis=0).sum(), pairs.ravel()


def _scaled_pass(steps: Array) -> tuple[Array, Array]:
    """As `_log_pass`, several times faster, on probabilities rescaled at each step.

    The posterior mass of the paths that use the floor is at most the sum of `_FLOOR / mass`.
    If that is not negligible, the log-space pass gives the answer.
    """
    states, _, frames = steps.shape
    top = steps.reshape(-1, frames).max(0)
    weights = jnp.exp(steps - top[None, None])
    # Rows a multiple of 1,024 apart would all compete for the same cache lines.
    floored = jnp.pad(weights + _FLOOR, ((0, 0), (0, 0), (0, (16 - frames) % 32)))

    def advance(message: Array, step: Array) -> Array:
        return _total(message[:, None] * step) * (_SCALE / _total(message))

    def both_ways(messages: Array, t: Array) -> tuple[Array, Array]:
        # One array holds both directions: with two outputs, JAX 0.12 runs a long scan twenty times slower.
        ahead = advance(messages[:states], floored[:, :, t])
        behind = advance(messages[states:], floored[:, :, frames - 1 - t].T)
        return jnp.concatenate([ahead, behind]), messages

    messages = lax.scan(both_ways, jnp.full(2 * states, _SCALE, steps.dtype), jnp.arange(frames))[1].T
    forward, backward = messages[:states], messages[states:, ::-1]
    entered = (forward / _total(forward)[None])[:, None] * weights
    pairs = entered * (backward / _total(backward)[None])[None]
    mass = _total(_total(pairs))
    return lax.cond(
        (mass > _LEAST_MASS).all(),
        lambda: ((jnp.log(_total(_total(entered))) + top).sum(), (pairs * (1 / mass)[None, None]).ravel()),
        lambda: _log_pass(steps),
    )


def _posterior(steps: Array, parallel: bool) -> tuple[Array, Array]:
    """Log partition and pair marginals (S, S, T)."""
    value, pairs = _log_pass(steps, True) if parallel else _scaled_pass(steps)
    return value, pairs.reshape(steps.shape)


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def _log_normaliser(steps: Array, parallel: bool) -> Array:
    return _posterior(steps, parallel)[0]


@_log_normaliser.defjvp
def _log_normaliser_jvp(parallel: bool, primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    value, pairs = _posterior(primals[0], parallel)
    return value, (pairs * tangents[0]).sum()


def log_partition(node: Array, edge: Array, mask: Array | None = None, *, parallel: bool = False) -> Array:
    """Log of the summed weight of all paths.

    >>> round(float(jnp.exp(log_partition(jnp.zeros((3, 2)), jnp.zeros((2, 2, 2))))))
    8
    """
    return _log_normaliser(_steps(node, edge, mask), parallel)


def marginals(node: Array, edge: Array, mask: Array | None = None, *, parallel: bool = False) -> Array:
    """Probability of each state at each frame, (T, S). Padding repeats the last real frame."""
    return _total(_posterior(_steps(node, edge, mask), parallel)[1]).T


@precise
def log_likelihood(
    node: Array,
    edge: Array,
    labels: Array,
    mask: Array | None = None,
    *,
    parallel: bool = False,
    complete: bool = False,
) -> Array:
    """Log probability of `labels` (T,), summed over the states of frames labelled -1.

    `complete=True` promises that every real frame has a label, which saves one of two passes.
    """
    steps = _steps(node, edge, mask)
    coded = labels >= 0 if mask is None else (labels >= 0) & mask
    chosen = labels[None, :] == jnp.arange(node.shape[1])[:, None]
    if complete:
        before = jnp.roll(chosen, 1, axis=1).at[:, 0].set(chosen[:, 0])
        agreeing = jnp.where(before[:, None] & (chosen & coded[None])[None], steps, 0).sum()
    else:
        agreeing = _log_normaliser(jnp.where((chosen | ~coded[None])[None], steps, -jnp.inf), parallel)
    return agreeing - _log_normaliser(steps, parallel)


def viterbi(node: Array, edge: Array, mask: Array | None = None, *, parallel: bool = False) -> Array:
    """The most probable path, (T,). Padding repeats the last real state."""
    steps = _steps(node, edge, mask).transpose(2, 0, 1)
    best = _messages(steps, jnp.max, parallel)
    last = best[-1].argmax()
    pointers = (best[:-1, :, None] + steps).argmax(1)
    if parallel:
        composed = lax.associative_scan(
            lambda later, earlier: jnp.take_along_axis(earlier, later, axis=1), pointers, reverse=True
        )
        return jnp.append(composed[1:, last], last)
    return lax.scan(lambda state, back: (back[state], state), last, pointers, reverse=True)[1]


def decode(gain: Array, allowed: Array, link: Array, *, parallel: bool = False) -> Array:
    """The legal path of greatest summed `gain`, such as weighted marginals.

    Args:
        gain: Reward for each state, (T, S).
        allowed: Legal steps, (S, S).
        link: False where a frame starts afresh, so that any step into it is legal, (T,).
        parallel: Use the associative scan.
    """
    legal = allowed[None] | ~link[1:, None, None]
    return viterbi(gain, jnp.where(legal, 0.0, -jnp.inf).astype(gain.dtype), parallel=parallel)
