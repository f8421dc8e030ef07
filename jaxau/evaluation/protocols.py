"""Testing on people that training never saw."""

import contextlib
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd
from jax import Array
from tqdm import tqdm

from jaxau import behaviours
from jaxau.data import Dataset, InputError, Task, subject_key
from jaxau.evaluation import coverage
from jaxau.evaluation.folds import Folds, assign_folds
from jaxau.evaluation.result import HEADLINES, MEAN, Outcome, Result
from jaxau.study import hosts
from jaxau.study.base import Config, Job, Model
from jaxau.study.train import seeded

Aus = str | Sequence[str] | None


class Trial(NamedTuple):
    """A training job and the recordings that test it."""

    job: Job
    fold: int
    test: Dataset


def chosen_aus(data: Dataset, task: Task, au: Aus) -> list[str]:
    """The AUs asked for, or else all that are active somewhere in the labels."""
    names, reasons = coverage.chosen(data, task, au)
    if reasons:
        warnings.warn(f"Left out, as never active: {', '.join(reasons)}.", stacklevel=2)
    return names


def _job_key(key: Array, au: str, fold: int = 0) -> Array:
    return jax.random.fold_in(jax.random.fold_in(key, behaviours.seed(au)), fold)


def train(key: Array, config: Config, data: Dataset, au: Aus = None, progress: bool = False) -> list[Model]:
    """A model for each AU, from all the data."""
    data = coverage.trainable(data)
    jobs = [Job.of(_job_key(key, name), data, name, config.task) for name in chosen_aus(data, config.task, au)]
    return [
        seeded(model, key)
        for model, _ in tqdm(hosts.fit_all(config, jobs), "training", len(jobs), disable=None if progress else True)
    ]


def trials(key: Array, data: Dataset, task: Task, au: Aus = None, folds: Folds = None) -> list[Trial]:
    """For each AU and test fold, a job on the other folds, the next of which validates."""
    data, found = coverage.corrected(data, task), []
    for name in chosen_aus(data, task, au):
        coded = data.coded(name, task)
        fold_of = assign_folds(coded, name, task, folds)
        count = max(fold_of.values()) + 1
        for fold in range(count):
            test, validation = ([s for s, f in fold_of.items() if f == k % count] for k in (fold, fold + 1))
            rest = data.select(set(data.subjects) - set(test))
            job = Job.of(_job_key(key, name, fold), rest, name, task, validation if count > 2 else None)
            found.append(Trial(job, fold, coded.select(test)))
    return found


def _run(config: Config, planned: Sequence[Trial], name: str, progress: bool) -> Result:
    outcomes, examples, infos = [], [], {}  # type: ignore[var-annotated]
    with contextlib.closing(hosts.fit_all(config, [trial.job for trial in planned])) as found:  # an error ends the jobs
        fitted = tqdm(found, name, len(planned), disable=None if progress else True)
        for (model, info), (job, fold, test) in zip(fitted, planned):
            infos.setdefault((name, job.au), []).append(info)
            examples += [model] * (fold == 0)
            unlabelled = [r.replace(labels={}) for r in test]
            for recording, prediction in zip(test, model.predict(unlabelled)):
                true = recording.target(job.au, config.task)
                true = true if config.zeros else np.where(true > 0, true, np.nan)
                if not np.isnan(true).all():
                    outcomes.append(Outcome(name, job.au, fold, recording, true, prediction))
    return Result(config.task, outcomes, {name: config}, infos, examples)


def cross_validate(
    key: Array,
    config: Config,
    data: Dataset,
    au: Aus = None,
    folds: Folds = None,
    *,
    name: str = "model",
    progress: bool = False,
) -> Result:
    """Subject-wise cross-validation of one method.

    Args:
        key: Random key.
        config: The method.
        data: Recordings with labels.
        au: One AU or several; by default all that have labels.
        folds: How many, or each subject's; see `assign_folds`.
        name: What to call the method in the tables.
        progress: Show a progress bar on a terminal.
    """
    return _run(config, trials(key, data, config.task, au, folds), name, progress)


def cross_dataset(
    key: Array,
    config: Config,
    data: Dataset,
    test: Dataset,
    au: Aus = None,
    *,
    name: str = "model",
    progress: bool = False,
) -> Result:
    """Train on all of `data` and test on all of `test`, for the AUs that both have."""
    for subject in {subject_key(s) for s in data.subjects} & {subject_key(s) for s in test.subjects}:
        raise InputError(
            f"Subject {subject} is in both studies. Remove them from one, or rename them if they are two people."
        )
    task = config.task
    data, test = coverage.trainable(data), coverage.corrected(test, task)
    aus = [a for a in chosen_aus(data, task, au) if au or a in test.aus(task)]
    if not aus:
        raise InputError(f"The two studies have {task} labels for no AU in common.")
    planned = [Trial(Job.of(_job_key(key, a), data, a, task), 0, test.coded(a, task)) for a in aus]
    return _run(config, planned, name, progress)


def learning_curve(
    key: Array, config: Config, data: Dataset, au: Aus = None, folds: Folds = None, sizes: Sequence[int] | None = None
) -> pd.DataFrame:
    """Scores on unseen people against the number of coded clips trained on, with 95% intervals.

    Each fold draws its clips at random from those with an event, and larger sets contain smaller.
    """
    planned, task = trials(key, data, config.task, au, folds), config.task
    pools = [[r for r in job.data if (r.target(job.au, task) > 0).any()] for job, *_ in planned]
    pools = [
        [pool[i] for i in np.asarray(jax.random.permutation(t.job.key, len(pool)))] for t, pool in zip(planned, pools)
    ]
    most, tables = min(map(len, pools)), []
    for size in sizes or sorted({2**i for i in range(most.bit_length())} | {most}):
        if not 1 <= size <= most:
            raise InputError(f"A fold has only {most} training clips with an event, so {size} cannot be drawn.")
        smaller = [
            t._replace(job=t.job._replace(data=Dataset(pool[:size], data.recipe), validation=None))
            for t, pool in zip(planned, pools)
        ]
        table = _run(config, smaller, "model", False).intervals
        tables.append(table[(table.au == MEAN) & table.score.isin(HEADLINES[task])].assign(clips=size))
    return pd.concat(tables, ignore_index=True)[["clips", "score", "value", "low", "high"]]
