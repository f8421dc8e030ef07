"""Training on a study: datasets become batches, and fitted arrays become models that know their features."""

import contextlib
import dataclasses
import functools
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxau import behaviours, parallel, regression
from jaxau.batch import pack
from jaxau.data import ACTIVE, PHASES, Dataset, InputError
from jaxau.features.recipes import BuiltIn
from jaxau.kcorf import train as kcorf
from jaxau.kcorf.config import Config as FieldConfig
from jaxau.study import grid, reduction, tune
from jaxau.study.base import Config, Job, Method, Model, described
from jaxau.study.models import FieldModel, IntensityModel

MOST_VALUES = 1.5e8
"""Training frames times features in the PLS family. Past it, features are reduced, or else frames are thinned."""


@contextlib.contextmanager
def about(au: str) -> Iterator[None]:
    """Name the behaviour in any refusal."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{au}: {error}") from error


def _warn(job: Job, remark: str) -> None:
    warnings.warn(f"{job.au}: {remark}", stacklevel=3)


def _fit_field(
    config: FieldConfig, shape: dict[str, int], progress: bool, job: Job, warn: tune.Warn = _warn
) -> tuple[Model, kcorf.Info]:
    rate, batch, validation = grid.training_batch(job, config, shape)
    with about(job.au):
        weights, info = jax.device_get(kcorf.solve(job.key, config, batch, None, validation, progress))
        remarks = kcorf.remarks(weights, info)
    absent = [name for name, steps in zip(PHASES, weights.allowed) if not steps.any()]
    if absent and config.task == "phase" and ACTIVE not in batch.target:
        remarks.append(f"No training frame is labelled {' or '.join(absent)}, so the model will never predict it.")
    for remark in remarks:
        warn(job, remark)
    return FieldModel(**described(job, config.task), rate=rate, weights=weights), info


def _rows(features: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    return features if chosen.all() else features[chosen]


def _fit_regression(config: regression.Config, job: Job, warn: tune.Warn = _warn) -> tuple[Model, regression.Info]:
    targets = [r.target(job.au, "intensity") for r in job.data]
    target, evidence = np.concatenate(targets), np.concatenate([r.evidence for r in job.data])
    if (active := (target[evidence] > 0).sum()) < 10:
        warn(job, f"There are only {active} active frames. Code more before trusting the model.")
    rows = np.flatnonzero(evidence & (config.calibrate | (target >= 0 if config.zeros else target > 0)))
    important = (target > 0) | np.concatenate([r.neutral for r in job.data])
    keep, width, reduce = np.zeros(len(target), bool), job.data.recordings[0].features[0].size, None
    scored = np.where(evidence & (config.zeros | (target > 0)), target, np.nan)
    if config.linear and len(rows) * width > MOST_VALUES and width > reduction.AXES and (scored > 0).any():
        features, width = [r.features for r in job.data], reduction.AXES
        reduce = reduction.fit(job.key, features, grid.split(scored, targets), config.calibrate)
    keep[rows[regression.thinned(important[rows], int(MOST_VALUES / width))]] = True
    parts = [(r, y, own) for r, y, own in zip(job.data, targets, grid.split(keep, targets)) if own.any()]
    with about(job.au):
        if not parts:
            raise InputError("No coded frame has a face and an intensity to learn from. Code more.")
        batch = pack(
            [(reduce or _rows)(r.features, own) for r, _, own in parts],
            [y[own] for _, y, own in parts],
            [r.subject for r, _, _ in parts],
            neutral=[r.neutral[own] for r, _, own in parts],
            size=int(keep.sum()),
        )
        weights, info = regression.fit(job.key, config, batch)
    weights = reduce.lifted(weights) if reduce else weights
    return IntensityModel(**described(job, "intensity"), weights=weights, clip=config.clip), info


def parallelisable(config: Config) -> bool:
    """Whether jobs may run in threads, and their results pass between hosts. Of a user's own code that is not known."""
    parts = (type(config), getattr(config, "regressor", type(config)))
    return all(getattr(part, "__module__", "").startswith("jaxau.") for part in parts)


def fit_all(config: Config, jobs: Sequence[Job], progress: bool = False) -> Iterator[tuple[Model, Any]]:
    """A model and its diagnostics for each job, side by side as cores, devices and memory allow."""
    if isinstance(config, Method):
        return config.fit_all(jobs)
    values = max(sum(r.features.size for r in job.data) for job in jobs)
    if isinstance(config, FieldConfig):
        shape = grid.common_shape(jobs, config)
        fit_job: Any = functools.partial(_fit_field, config, shape, progress)
        memory = 12.0 * values + shape["size"] * (8e3 if config.context else 6e4) + 2e8
    elif isinstance(config, regression.Config):
        fit_job, memory = functools.partial(_fit_regression, config), 24 * min(values, MOST_VALUES) + 2e8
    else:
        raise InputError(f"config is a {type(config).__name__}. Give a Config, such as jaxau.kcorf.Config().")
    if isinstance(jobs[0].data.recipe, BuiltIn):
        fit_job = functools.partial(tune.fit, config.task, fit_job, _warn)
    return parallel.map_jobs(fit_job, jobs, memory) if parallelisable(config) else map(fit_job, jobs)


def seeded(model: Model, key: Array) -> Model:
    """The model with the seed of the caller's `key` on record."""
    words = np.asarray(jax.random.key_data(key), ">u4")
    return dataclasses.replace(model, seed=int.from_bytes(words.tobytes()))


def fit(key: Array, config: Config, data: Dataset, au: str, validation: Sequence[str] | None = None) -> tuple[Any, Any]:
    """Train a model of one behaviour, tuning on the `validation` subjects, and give it with its diagnostics."""
    au = behaviours.name(au)
    ((model, info),) = fit_all(config, [Job.of(key, data, au, config.task, validation)], progress=True)
    return seeded(model, key), info
