"""Training. One compiled solver runs every stage, every penalty setting and the refit."""

import functools
import warnings
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from tqdm import tqdm

from jaxau.batch import Batch
from jaxau.core import field, kernels, lbfgs
from jaxau.core.arrays import masked_mean, traced
from jaxau.core.field import Params, Penalties
from jaxau.core.programs import compiled
from jaxau.errors import InputError
from jaxau.kcorf import labels, tangent
from jaxau.kcorf.config import Config
from jaxau.kcorf.model import Model, label
from jaxau.kcorf.problem import Problem, finished, prepare

# Warm starts gain little in their first steps, so the solver waits longer than for the paper.
_SOLVER: dict[str, Any] = {"tolerance": 5e-4, "patience": 4, "curvature": 0.04}
_MOST_WEIGHT = 4.0
_CHANCE = 0.17  # a macro F1 less than this above guessing has learned next to nothing


class Info(NamedTuple):
    """How tuning went."""

    penalties: Penalties  # the P settings tried
    validation_f1: Array  # the macro F1 of each on the validation frames, (P,)
    merit: Array  # what chose among them: that F1, or with marginal decoding 1 less the mean squared error, (P,)
    best: Array
    solver: lbfgs.Info  # how the last solve ended


class _Attempts(NamedTuple):
    """A row for each penalty setting, and a last one for the refit."""

    params: Params
    solver: lbfgs.Info
    f1: Array  # macro F1 on the validation frames
    merit: Array
    active_f1: Array


def macro_f1(true: Any, predicted: Any, states: int) -> Any:
    """Mean F1 over the states that occur, on frames whose `true` is not below 0. NumPy or JAX arrays."""
    truth, guess = ((path[:, None] == np.arange(states)[None]) & (true >= 0)[:, None] for path in (true, predicted))
    count = truth.sum(0) + guess.sum(0)
    return (2 * (truth & guess).sum(0) / count.clip(1)).sum() / (count > 0).sum().clip(1)


def _best(merit: Array) -> Array:
    """The best setting; with nothing to choose by, the middle one."""
    return jnp.argmax(merit - 1e-7 * jnp.abs(jnp.arange(len(merit)) - (len(merit) - 1) / 2))


def _blend(grid: Array, merit: Array) -> Array:
    """The penalty to refit with: the best, moved towards those nearly as good, so that a near tie is no coin toss."""
    weight = jax.nn.softmax(merit / (0.1 * (1 - merit.max()) + 1e-6))
    return jnp.exp((weight * jnp.log(grid + 1e-20)).sum())


def _at_once(problem: Problem, count: int) -> int:
    """Settings to train in step. That pays only where they share each read of the CHI tensor."""
    if not isinstance(problem.features, tangent.Tensor) or problem.model.config.refit:
        return 1
    return min(count, tangent.settings_at_once(problem.model.params, len(problem.chain.link)))


@functools.partial(compiled, once=True, static_argnums=6)
def _begin(*arguments: Any) -> tuple[Problem, Penalties, _Attempts]:
    problem = prepare(*arguments)
    settings, zero, none = problem.model.config.settings(), jnp.zeros(()), jnp.zeros((), jnp.int32)
    empty = _Attempts(problem.model.params, lbfgs.Info(zero, none, none), zero, zero, zero)
    return problem, settings, jax.tree.map(lambda leaf: jnp.repeat(leaf[None], len(settings.ridge) + 1, 0), empty)


@functools.partial(compiled, static_argnums=4)
def _solve(
    problem: Problem, settings: Penalties, done: _Attempts, number: Array, narrow: bool
) -> tuple[Params, lbfgs.Info, Array]:
    """Train the settings from `number` on; or past the last, refit on the validation frames too.

    With a refit to come, each setting starts where the one before ended.
    """
    config, features, count = problem.model.config, problem.features, len(settings.ridge)
    project: field.Projector = lambda params: kernels.linear(params.weights, features)  # type: ignore[arg-type] # noqa: E731
    if isinstance(features, tangent.Tensor):
        project = tangent.projector(features, len(problem.chain.link), narrow)
    refit, best = number >= count, _best(done.merit[:-1])
    allowed = problem.labels.allowed | (problem.labels.validation & ~refit)[:, None]

    def attempt(setting: Array) -> tuple[Params, lbfgs.Info, Array]:
        warm = config.refit & (setting > 0)
        earlier = jax.tree.map(lambda leaf: leaf[jnp.where(refit, best, setting - 1)], done.params)
        penalties = jax.tree.map(lambda grid: jnp.where(refit, _blend(grid, done.merit[:-1]), grid[setting]), settings)
        start, first = optax.tree.where(warm, earlier, problem.model.params), jnp.where(warm, field.JOINT, field.STATIC)
        arguments = (problem.chain, allowed, penalties, problem.ridge_weights, config.steps, first)
        params, solver = field.train(config.spec(), project, start, *arguments, **(_SOLVER if config.refit else {}))
        return params, solver, project(params)

    if (width := _at_once(problem, count)) == 1:
        return jax.tree.map(lambda leaf: leaf[None], attempt(number))
    return jax.vmap(attempt)(jnp.minimum(number + jnp.arange(width), count - 1))


@functools.partial(compiled, once=True)
def _record(
    model: Model, frames: field.Chain, coded: labels.Labels, done: _Attempts, number: Array, solved: tuple
) -> _Attempts:
    """Score what `_solve` found on the validation frames, and add it to `done`."""

    def judge(found: tuple[Params, lbfgs.Info, Array]) -> _Attempts:
        path, probabilities = label(model._replace(params=found[0]), found[2], frames)
        true = jnp.where((coded.allowed & jax.nn.one_hot(path, len(model.gain), dtype=bool)).any(1), path, coded.state)
        true = jnp.where(coded.validation & (coded.state >= 0), true, -1)
        hits, both = ((true > 0) & (path > 0)).sum(), (true > 0).sum() + ((true >= 0) & (path > 0)).sum()
        true, path = (jnp.where(model.phased, states, jnp.minimum(states, 1)) for states in (true, path))
        f1 = macro_f1(true, path, len(model.gain))
        # Unlike F1, this error does not jump when rounding flips a frame, so the choice is steady.
        error = masked_mean(jnp.where(coded.allowed, 0, probabilities).sum(1) ** 2, true >= 0)
        merit = f1 if model.config.decoding == "viterbi" else jnp.where((true >= 0).any(), 1 - error, 0)
        return _Attempts(*found[:2], f1, merit, jnp.where(both > 0, 2 * hits / both, 1))

    rows = number + jnp.arange(len(solved[2]))
    return jax.tree.map(lambda old, new: old.at[rows].set(new, mode="drop"), done, jax.lax.map(judge, solved))


@functools.partial(compiled, once=True)
def _end(problem: Problem, settings: Penalties, done: _Attempts) -> tuple[Model, Info]:
    config, best = problem.model.config, _best(done.merit[:-1])
    params, solver = jax.tree.map(lambda leaf: leaf[-1 if config.refit else best], done[:2])
    # The best threshold for an F1 of F is F / 2, so a behaviour that is hard to find gets a lower one.
    weight = jnp.clip(
        2 / done.active_f1[best] - 1, config.active_weight, jnp.maximum(config.active_weight, _MOST_WEIGHT)
    )
    model = finished(problem, params)
    info = Info(settings, done.f1[:-1], done.merit[:-1], best, solver)
    return model._replace(gain=model.gain.at[1:].set(weight)), info


def check(config: Config, batch: Batch, train: Any) -> None:
    """Refuse what cannot be fitted, as far as the numbers can be read."""
    if not isinstance(config, Config):
        raise InputError(f"config is a {type(config).__name__}. Give a kcorf.Config.")
    config.check(len(batch.shape) == 2)
    if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves((batch, train))):
        return
    used = np.asarray(batch.frames.people.usable) & (True if train is None else np.asarray(train))
    labels.check(config, np.asarray(batch.target), used)
    features = np.asarray(batch.frames.features)
    if all(
        (features[i : i + 256][used[i : i + 256]] == features[used.argmax()]).all() for i in range(0, len(used), 256)
    ):
        raise InputError("Every feature is constant in the training frames, so nothing can be learned.")


def remarks(model: Model, info: Info) -> list[str]:
    """What the user should hear about a fit."""
    if info.solver.status == lbfgs.Status.NOT_FINITE or not all(np.isfinite(part).all() for part in model.params):
        raise InputError("Training did not stay finite. Check the features for huge values.")
    found, f1 = [], np.max(info.validation_f1)
    if info.solver.status == lbfgs.Status.MAX_STEPS:
        found.append(f"Training stopped at its limit of {model.config.steps[-1]} steps, before it converged.")
    states = np.any(model.allowed, 1).sum() if model.phased else 2
    if model.config.task == "phase" and 0 < f1 < 1 / states + _CHANCE * (states - 1) / 3:
        found.append(
            "On held-out frames the model is hardly better than chance. "
            "Check that labels and recordings belong together, or code more."
        )
    return found


def _compile_solver(narrow: bool, begun: tuple[Problem, Penalties, _Attempts]) -> None:
    """Compile the later steps from the shapes of the first one's results."""
    (problem, settings, done), number = begun, np.int32(0)

    def then_the_rest(solved: tuple) -> None:
        _record.program(problem.model, problem.chain, problem.labels, done, number, solved)
        _end.program(problem, settings, done)

    _solve.program(problem, settings, done, number, narrow, meanwhile=then_the_rest)


def solve(key: Array, config: Config, batch: Batch, train: Any, validation: Any, progress: bool) -> tuple[Model, Info]:
    """`fit` without its warnings."""
    train = None if train is None else batch.per_frame(train, "train")
    validation = batch.per_frame(np.zeros(len(batch.lengths), bool) if validation is None else validation, "validation")
    check(config, batch, train)
    arguments = key, config, batch.frames, batch.target, train, validation, batch.narrow
    if not traced(arguments):
        _begin.program(*arguments, meanwhile=functools.partial(_compile_solver, batch.narrow))
    problem, settings, done = _begin(*arguments)

    def step(done: _Attempts, number: Any) -> tuple[_Attempts, None]:
        solved = _solve(problem, settings, done, number, batch.narrow)
        return _record(problem.model, problem.chain, problem.labels, done, number, solved), None

    count = len(settings.ridge)
    numbers = np.arange(0, count + config.refit, _at_once(problem, count), dtype=np.int32)
    if traced(problem):
        done = jax.lax.scan(step, done, numbers)[0]
    else:
        for number in tqdm(numbers, "fitting", delay=2, leave=False, disable=not progress):
            done = jax.block_until_ready(step(done, number)[0])
    return _end(problem, settings, done)


def fit(
    key: Array, config: Config, batch: Batch, *, train: Any = None, validation: Any = None, progress: bool = True
) -> tuple[Model, Info]:
    """Train a model. It works under `jit`, and under `vmap` over folds, keys or the config's penalties.

    Args:
        key: Random key.
        config: The settings.
        batch: From `jaxau.pack`.
        train: Which sequences to learn from, (B,); by default all. The others leave no trace in the model.
        validation: Which of those choose the penalties, (B,); by default about a quarter of the people.
        progress: Show a bar if the fit takes over two seconds.

    Under a transformation nothing can be checked or warned of; read `info.solver.status`.
    """
    model, info = solve(key, config, batch, train, validation, progress)
    for remark in () if traced(info) else remarks(*jax.device_get((model, info))):
        warnings.warn(remark, stacklevel=3)
    return model, info
