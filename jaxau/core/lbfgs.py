"""An L-BFGS solver that runs inside `jit` and stays in step under `vmap`."""

import dataclasses
import enum
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax
from jax.flatten_util import ravel_pytree

from jaxau.core.arrays import precise

__all__ = ["LBFGS", "Info", "State", "Status"]

_ARMIJO = 1e-4
_MOST_REJECTIONS = 15


class Status(enum.IntEnum):
    """Why the solver stopped."""

    RUNNING = 0
    CONVERGED = 1
    MAX_STEPS = 2
    STALLED = 3  # no step along a descent direction lowered the loss
    NOT_FINITE = 4  # the loss or its gradient was not finite at the start


class Info(NamedTuple):
    """The best loss, the evaluations spent and a `Status`."""

    value: Array
    steps: Array
    status: Array


class State(NamedTuple):
    """What the solver carries between steps. Vectors are flat."""

    info: Info
    gradient: Array
    direction: Array
    length: Array
    rejections: Array
    quiet: Array
    memory: Any


@dataclasses.dataclass(frozen=True)
class LBFGS:
    """Minimises `fun(params, *args)` over a pytree, with directions from `optax.scale_by_lbfgs`.

    Each step makes exactly one evaluation. A trial that is not finite or not low enough is
    rejected and shortened at the next step, so under `vmap` no problem waits on another's line search.

    Attributes:
        fun: The scalar loss.
        max_steps: Most evaluations.
        tolerance: Converged once `patience` steps in a row each gain less than this share of the loss.
        memory: Curvature pairs kept.
        patience: See `tolerance`.

    >>> params, info = LBFGS(lambda x: ((x - 3) ** 2).sum()).run(jnp.zeros(2))
    >>> params.round().tolist(), Status(int(info.status)).name
    ([3.0, 3.0], 'CONVERGED')
    """

    fun: Callable[..., Array]
    max_steps: int | Array = 200
    tolerance: float | Array = 1e-6
    memory: int = 10
    patience: int = 3

    def init(self, params: Any) -> State:
        """The state before any evaluation; the first `update` evaluates `params` itself."""
        flat = ravel_pytree(params)[0]
        zero, count = jnp.zeros_like(flat), jnp.zeros((), jnp.int32)
        info = Info(jnp.full((), jnp.inf, flat.dtype), count, count)
        memory = optax.scale_by_lbfgs(self.memory).init(flat)
        memory = memory._replace(weights_memory=memory.weights_memory.astype(flat.dtype))
        return State(info, zero, zero, jnp.ones((), flat.dtype), count, count, memory)

    def resume(self, state: State) -> State:
        """The state to go on from after `fun` has changed a little: it keeps the curvature, and counts steps anew."""
        count = jnp.zeros_like(state.info.steps)
        info = Info(jnp.full_like(state.info.value, jnp.inf), count, count)
        return state._replace(info=info, length=jnp.zeros_like(state.length), rejections=count)

    @precise
    def update(self, params: Any, state: State, *args: Any) -> tuple[Any, State]:
        """Try one step. The parameters returned are never worse than those given."""
        flat, unravel = ravel_pytree(params)
        trial = flat + state.length * state.direction
        value, gradient = jax.value_and_grad(lambda x: self.fun(unravel(x), *args))(trial)
        value, best, first = value.astype(flat.dtype), state.info.value, state.info.steps == 0
        slope = state.length * (state.gradient @ state.direction)
        finite = jnp.isfinite(value) & jnp.isfinite(gradient).all()
        accepted = finite & (value <= best + _ARMIJO * slope)

        scaled, memory = optax.scale_by_lbfgs(self.memory).update(gradient, state.memory, trial)
        bent = ((gradient - state.gradient) @ state.direction > 0) & (gradient @ scaled > 0)
        curved = jnp.where(first, state.memory.count == 0, bent)
        # Without positive curvature the pair would spoil the memory: drop it and stride on.
        stride = jnp.where(first, 1, 2 * state.length)
        onward = jnp.where(gradient @ state.direction < 0, stride * state.direction, -gradient)
        memory = optax.tree.where(curved, memory, state.memory._replace(params=trial, updates=gradient))
        small = jnp.abs(best - value) <= self.tolerance * jnp.abs(value)
        moved = state._replace(
            gradient=gradient,
            direction=jnp.where(curved, -scaled, onward),
            length=jnp.ones_like(state.length),
            rejections=jnp.zeros_like(state.rejections),
            quiet=jnp.where(small, state.quiet + 1, 0),
            memory=memory,
        )
        parabola = jnp.nan_to_num(-slope / (2 * (value - best - slope)))
        shortened = state._replace(length=state.length * jnp.clip(parabola, 0.1, 0.5), rejections=state.rejections + 1)
        state = optax.tree.where(accepted, moved, shortened)

        steps, stuck = state.info.steps + 1, state.rejections >= _MOST_REJECTIONS
        rounding = finite & (jnp.abs(value - best) <= 8 * jnp.finfo(flat.dtype).eps * jnp.abs(best))
        converged = (state.quiet >= self.patience) | (stuck & rounding) | (state.gradient == 0).all()
        status = jnp.select(
            [first & ~finite, converged, stuck, steps >= self.max_steps],
            [int(s) for s in (Status.NOT_FINITE, Status.CONVERGED, Status.STALLED, Status.MAX_STEPS)],
        )
        info = Info(jnp.where(accepted, value, best), steps, status.astype(jnp.int32))
        return unravel(jnp.where(accepted, trial, flat)), state._replace(info=info)

    def finish(self, params: Any, state: State, *args: Any) -> tuple[Any, State]:
        """Step until the status is no longer `RUNNING`."""
        return lax.while_loop(
            lambda carry: carry[1].info.status == int(Status.RUNNING),
            lambda carry: self.update(*carry, *args),
            (params, state),
        )

    def run(self, params: Any, *args: Any) -> tuple[Any, Info]:
        """Minimise from `params`."""
        params, state = self.finish(params, self.init(params), *args)
        return params, state.info
