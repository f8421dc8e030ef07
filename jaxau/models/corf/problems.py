"""From a dataset to the flat arrays of a training job, with every check that arrays cannot make."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np

from jaxau.core.arrays import bucket
from jaxau.data import PHASES, InputError, Recording, frame_rate
from jaxau.models.corf.arrays import Problem, Promises
from jaxau.models.corf.config import Config
from jaxau.models.corf.histograms import INNER_FOLDS
from jaxau.models.frames import join, pack, regrid
from jaxau.models.splits import inner_folds
from jaxau.study.base import Job


class Plan(NamedTuple):
    """A checked job: its recordings on one time grid, with their states and roles."""

    job: Job
    rate: float | None
    recordings: list[Recording]
    labels: np.ndarray
    validation: np.ndarray
    part: np.ndarray

    def problem(self, size: int | None = None, num_people: int | None = None) -> Problem:
        """The arrays, padded to `size` frames."""
        size = size or common_shape([self])[0]
        arrays: list = [join([self.labels], size, -1), join([self.validation], size), join([self.part], size)]
        return Problem(np.asarray(self.job.key), pack(self.recordings, size, num_people), *arrays)  # type: ignore[arg-type]


def common_shape(plans: Sequence[Plan]) -> tuple[int, int]:
    """A number of frames and of people that suits all the plans, so that they compile once."""
    return bucket(max(len(plan.labels) for plan in plans), 512, 8), max(len(plan.job.data.subjects) for plan in plans)


def promises(plans: Sequence[Plan]) -> Promises:
    """What holds for all the plans."""
    features = {id(r.features): r.features for plan in plans for r in plan.recordings}.values()
    return Promises(
        all(x.ndim == 3 and x.dtype == np.uint8 and x.sum(2, dtype=np.uint16).max() <= 255 for x in features),
        all((plan.labels >= 0).all() and (plan.validation[1:] >= plan.validation[:-1]).all() for plan in plans),
        bucket(max(int(np.flatnonzero(~plan.validation)[-1]) + 1 for plan in plans), 512, 8),
    )


def _check_labels(config: Config, au: str, labels: np.ndarray, recordings: Sequence[Recording]) -> None:
    names = PHASES if config.task == "phase" else [f"intensity {level}" for level in range(6)]
    seen = set(np.unique(labels[labels >= 0]).tolist())
    if len(seen) < 2 or (config.task == "phase" and 0 not in seen):
        found = " and ".join(names[state] for state in sorted(seen)) or "no"
        raise InputError(
            f"{au}: the training frames with a face have {found} labels{' only' * bool(seen)}. "
            "Code both neutral and active frames, each with its phase or level, in more recordings."
        )
    if config.task == "phase" and len(seen) < 4:
        absent = " or ".join(name for state, name in enumerate(names) if state not in seen)
        warnings.warn(
            f"{au}: no training frame is labelled {absent}, so the model will never predict it.", stacklevel=2
        )
    reference = next(r.features[r.evidence.argmax()] for r in recordings if r.evidence.any())
    if all((r.features[r.evidence] == reference).all() for r in recordings):
        raise InputError(f"Every feature is constant in the frames for {au}, so nothing can be learned.")


def plan(config: Config, job: Job) -> Plan:
    """Check a job, and settle its frame rate, validation frames and inner folds."""
    config.check(job.data.recordings[0].features.ndim == 3)
    rates = [rate for r in job.data if (rate := frame_rate(r.time))]
    rate = float(np.quantile(rates, 0.5, method="lower")) if rates else None
    recordings = [regrid(r, rate) for r in job.data]
    subjects = job.data.subjects
    person = np.concatenate([np.full(len(r), subjects.index(r.subject)) for r in recordings])
    target = np.concatenate([np.where(r.evidence, r.target(job.au, config.task), np.nan) for r in recordings])
    labels = np.floor(np.nan_to_num(target, nan=-1) + 0.5).astype(np.int32)
    if not config.zeros:
        labels[labels == 0] = -1
    _check_labels(config, job.au, labels, recordings)
    part = inner_folds(person, labels > 0, INNER_FOLDS)
    validation = part == part[labels > 0].max()
    if job.validation is not None:
        validation = np.isin(person, [i for i, subject in enumerate(subjects) if subject in job.validation])
    if set(np.unique(labels[~validation])) | {-1} != set(np.unique(labels)) | {-1}:
        validation = np.zeros_like(validation)  # too little is coded to hold any out
    rows = np.split(np.arange(len(labels)), np.cumsum([len(r) for r in recordings])[:-1])
    order = np.argsort([validation[own].all() for own in rows], kind="stable")  # validation last, so tuning can skip it
    arrays = (array[np.concatenate([rows[i] for i in order])] for array in (labels, validation, part))
    return Plan(job._replace(key=jax.random.key_data(job.key)), rate, [recordings[i] for i in order], *arrays)
