"""From a batch's labels to what training needs: allowed states, a best guess among them, and legal steps."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxau.core import chain, context
from jaxau.errors import InputError
from jaxau.kcorf.config import Config

NEUTRAL, ONSET, APEX, OFFSET, ACTIVE = range(5)
GRAMMAR = ((NEUTRAL, ONSET), (ONSET, APEX), (APEX, OFFSET), (OFFSET, NEUTRAL), (ONSET, OFFSET), (OFFSET, ONSET))
INNER_FOLDS = 4
_RAMP = 0.2  # the share of an event with no phases that is first taken for its onset, and for its offset


class Labels(NamedTuple):
    """The labels of N frames."""

    allowed: Array  # the states that each may have; all where it is not coded, (N, S)
    state: Array  # the likeliest of them, -1 where not coded, (N,)
    validation: Array  # the frame chooses the penalties, (N,)
    fold: Array  # its inner fold, (N,)

    @property
    def phased(self) -> Array:
        """Whether any active frame has one state, so that the labels give more than starts and ends."""
        return ((self.allowed.sum(1) == 1) & (self.state > 0)).any()


def check(config: Config, target: np.ndarray, states_used: np.ndarray) -> None:
    """Refuse labels that are no states, or from which nothing can be learned. `states_used` marks training frames."""
    states, phases = len(config.levels), config.task == "phase"
    if target.ndim == 2:
        if target.shape[1] != states:
            raise InputError(f"The labels allow {target.shape[1]} states, but {config.task} has {states}.")
        return
    coded = target[states_used & ~np.isnan(target) & (target != -1)]
    wrong = ~np.isin(coded, range(ACTIVE + 1)) if phases else (coded < 0) | (coded > 5)
    if wrong.any():
        rule = "Phases are 0-3, 4 is active" if phases else "Intensities are 0-5"
        raise InputError(f"The labels hold {coded[wrong][0]:g}. {rule}, and -1 is not coded.")
    seen = set(np.floor(coded + 0.5).astype(int).tolist()) - (set() if config.zeros else {0})
    if len(seen) < 2 or (phases and NEUTRAL not in seen):
        found = "no labels" if not seen else "neutral labels only" if seen == {0} else "too few kinds of label"
        raise InputError(f"The training frames with a face have {found}. Code both neutral and active frames.")


def states_of(config: Config, target: Array, link: Array, usable: Array) -> tuple[Array, Array]:
    """The `allowed` and `state` of `Labels`. Frames that are not `usable` count as not coded."""
    states = jnp.arange(len(config.levels))[None]
    if target.ndim == 1:
        state = jnp.floor(target + 0.5)[:, None]
        target = jnp.where(state == ACTIVE, states > 0, state == states) if config.task == "phase" else state == states
    target &= (config.zeros | (states > 0)) & usable[:, None]
    allowed = chain.allowed_states(target, states.size)
    first, last = context.runs(link, ~allowed[:, NEUTRAL])
    place = (jnp.arange(len(link)) - first + 0.5) / (last - first + 1)
    guess = ONSET + (place > _RAMP) + (place > 1 - _RAMP).astype(int)
    return allowed, jnp.where(allowed.all(1), -1, (allowed * (1 + (states == guess[:, None]))).argmax(1))


def legal_steps(config: Config, state: Array, link: Array) -> Array:
    """The grammar and whatever else the labels contain, among the states that they contain, (S, S)."""
    states = len(config.levels)
    hot = jax.nn.one_hot(state, states)
    seen = hot.sum(0) > 0
    if not config.grammar or config.task != "phase":
        return seen[:, None] & seen[None]
    rules = np.eye(states, dtype=bool)
    rules[tuple(zip(*GRAMMAR))] = True
    return ((hot[:-1].T @ (hot[1:] * link[1:, None]) > 0) | rules) & seen[:, None] & seen[None]


def can_hold_out(state: Array, fold: Array) -> Array:
    """For each inner fold, whether the others have an active frame to learn from."""
    return ((fold[None] != jnp.arange(INNER_FOLDS)[:, None]) & (state > 0)[None]).any(1)
