"""What every method and every trained model has in common."""

import abc
import dataclasses
import hashlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol, Self

import jax
import numpy as np
import pandas as pd
from jax import Array

from jaxau.core.arrays import Settings, bucket, pad
from jaxau.data import Dataset, InputError, Recording, Task, subject_key
from jaxau.features.recipes import BuiltIn
from jaxau.results.frames import Prediction, frame_table

__all__ = ["Config", "Job", "Method", "Model", "Prediction"]

_BLOCK = 256


class Job(NamedTuple):
    """One AU to learn from `data`, tuning on the `validation` subjects; None picks some."""

    key: Array
    data: Dataset
    au: str
    validation: Sequence[str] | None = None
    uncoded: Sequence[Recording] = ()  # other recordings that the method learns from

    @classmethod
    def of(cls, key: Array, data: Dataset, au: str, task: Task, validation: Sequence[str] | None = None) -> Self:
        """The job on the subjects of `data` who have labels. Starting from the built-in model uses all recordings."""
        uncoded = [r for r in data if isinstance(data.recipe, BuiltIn) and np.isnan(r.target(au, task)).all()]
        return cls(key, data.coded(au, task), au, validation, uncoded)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Model(abc.ABC):
    """A trained model of one AU.

    Prediction has two steps, so that long videos can stream: `project` shrinks each frame by
    itself to a few numbers, and `finish` sees all those of a person together.
    """

    au: str
    task: Task
    recipe: Any
    shape: tuple[int, ...]
    columns: tuple[str, ...]
    portrait: np.ndarray | None  # the mean aligned face of the training recordings, for figures; it is never saved
    trainees: tuple[str, ...] | None = dataclasses.field(default=(), kw_only=True)  # a salt, then a hash for each
    seed: int | None = dataclasses.field(default=None, kw_only=True)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.au} {self.task}, features {self.shape}, recipe {self.recipe})"

    def trained_on(self, subject: str) -> bool | None:
        """Whether a subject of this name was among the training subjects. Format 1 files do not say: None."""
        if not self.trainees:
            return None if self.trainees is None else False
        return _hashed(self.trainees[0], subject) in self.trainees[1:]

    @abc.abstractmethod
    def encode(self, features: np.ndarray) -> Any:
        """`project` for one block of frames."""

    @abc.abstractmethod
    def finish(self, recordings: Sequence[Recording]) -> list[Prediction]:
        """Predict from recordings whose features are already projected."""

    def project(self, features: np.ndarray) -> np.ndarray:
        """Each frame's few numbers, (T, Z). Blocks have fixed shapes, so few are ever compiled."""
        size = min(bucket(len(features)), _BLOCK if features[0].size > 256 else 16 * _BLOCK)
        blocks = [self.encode(pad(features[i : i + size], size)) for i in range(0, len(features), size)]
        return np.concatenate(blocks)[: len(features)]

    def features_of(self, recording: Recording) -> np.ndarray:
        """The recording's features in this model's order, or an error saying why they do not fit."""
        if self.columns and recording.columns:
            missing = [column for column in self.columns if column not in recording.columns]
            if missing:
                raise InputError(
                    f"{recording.name} lacks the column {missing[0]!r}, which the {self.au} model was trained on. "
                    f"It needs: {', '.join(self.columns[:20])}."
                )
            return recording.features[:, [recording.columns.index(column) for column in self.columns]]
        if recording.features.shape[1:] != self.shape:
            raise InputError(
                f"{recording.name} has features of shape {recording.features.shape[1:]}, but the {self.au} model "
                f"needs {self.shape}. Extract them with the model's recipe."
            )
        return recording.features

    def predict(self, recordings: Dataset | Sequence[Recording]) -> list[Prediction]:
        """One prediction for each recording. Those of one subject are calibrated together."""
        if not isinstance(recordings, Dataset | list | tuple) or not all(isinstance(r, Recording) for r in recordings):
            raise InputError(
                "model.predict takes a Dataset or a list of recordings. For an array x, give [Recording.of(x)]."
            )
        return self.finish([r.replace(features=self.project(self.features_of(r))) for r in recordings])

    def table(self, data: Dataset | Recording) -> pd.DataFrame:
        """A row for each frame: `recording`, `frame`, `time` and the columns of a frames file."""
        recordings = [data] if isinstance(data, Recording) else list(data)
        tables = [frame_table(r, {(self.au, self.task): p}) for r, p in zip(recordings, self.predict(recordings))]
        joined = pd.concat(tables, keys=[r.name for r in recordings], names=["recording"])
        return joined.reset_index(0).reset_index(drop=True)


class Config(Protocol):
    """The settings of any method: one of jaxau's configs, or a `Method`."""

    @property
    def task(self) -> Task: ...

    @property
    def zeros(self) -> bool: ...

    def tuned(self, infos: Sequence[Any]) -> Self: ...


class Method(Settings, abc.ABC):
    """A way of training models that is not one of jaxau's array models. Subclass it to evaluate your own."""

    task: Task
    zeros: bool = True  # whether frames labelled 0 are trained on and scored

    @abc.abstractmethod
    def fit_job(self, job: Job) -> tuple[Model, Any]:
        """A model and its diagnostics."""

    def fit_all(self, jobs: Sequence[Job]) -> Iterator[tuple[Model, Any]]:
        """`fit_job` for each job."""
        return map(self.fit_job, jobs)


def _hashed(salt: str, subject: str) -> str:
    return hashlib.sha256(f"{salt}{subject_key(subject)}".encode()).hexdigest()[:16]


def described(job: Job, task: Task) -> dict[str, Any]:
    """The fields that every model has."""
    first, salt = job.data.recordings[0], np.asarray(jax.random.key_data(job.key)).tobytes().hex()
    subjects = {r.subject for r in (*job.data, *job.uncoded)}
    faces = [r.portrait for r in job.data if r.portrait is not None]
    return {
        "au": job.au,
        "task": task,
        "recipe": job.data.recipe,
        "shape": first.features.shape[1:],
        "columns": first.columns,
        "portrait": np.mean(faces, axis=0).astype(np.uint8) if faces else None,
        "trainees": (salt, *sorted(_hashed(salt, subject) for subject in subjects)),
    }
