"""What every method and every trained model has in common."""

import abc
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from jax import Array

from jaxau.core.arrays import bucket, pad
from jaxau.data import Dataset, InputError, Recording, Task, au_name
from jaxau.results.frames import Prediction, frame_table

__all__ = ["Job", "Method", "Model", "Prediction", "fit", "predict"]

_BLOCK = 256


class Job(NamedTuple):
    """One AU to learn from `data`, tuning on the `validation` subjects; None picks some."""

    key: Array
    data: Dataset
    au: str
    validation: Sequence[str] | None = None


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
    portrait: np.ndarray | None  # the mean aligned face of the training recordings

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.au} {self.task}, features {self.shape}, recipe {self.recipe})"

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
        return self.finish([r.replace(features=self.project(self.features_of(r))) for r in recordings])


class Method(abc.ABC):
    """A way of training models: the base of every `Config`."""

    task: Task
    zeros: bool = True  # whether frames labelled 0 are trained on and scored

    @abc.abstractmethod
    def fit_job(self, job: Job) -> tuple[Model, Any]:
        """A model and its diagnostics."""

    @property
    def spreads(self) -> bool:
        """Whether jobs may run in threads, and their results pass between hosts. Of a subclass that is not known."""
        return type(self).__module__.startswith("jaxau.")

    def fit_all(self, jobs: Sequence[Job]) -> Iterator[tuple[Model, Any]]:
        """`fit_job` for each job."""
        return map(self.fit_job, jobs)

    def tuned(self, infos: Sequence[Any]) -> Self:
        """These settings narrowed to those that validation preferred."""
        return self

    def replace(self, **changes: Any) -> Self:
        """A copy with some settings changed."""
        return dataclasses.replace(self, **changes)  # type: ignore[type-var]


def described(job: Job, task: Task) -> tuple[str, Task, Any, tuple[int, ...], tuple[str, ...], np.ndarray | None]:
    """The fields that every model starts with."""
    first = job.data.recordings[0]
    faces = [r.portrait for r in job.data if r.portrait is not None]
    portrait = np.mean(faces, axis=0).astype(np.uint8) if faces else None
    return job.au, task, job.data.recipe, first.features.shape[1:], first.columns, portrait


def fit(key: Array, config: Method, data: Dataset, au: str, validation: Sequence[str] | None = None) -> tuple[Any, Any]:
    """Train a model of one AU, and give it with its diagnostics."""
    return config.fit_job(Job(key, data.coded(au_name(au), config.task), au_name(au), validation))


def predict(model: Model, data: Dataset | Recording) -> pd.DataFrame:
    """A row for each frame: `recording`, `frame`, `time` and the columns of a frames file."""
    recordings = [data] if isinstance(data, Recording) else list(data)
    tables = [frame_table(r, {(model.au, model.task): p}) for r, p in zip(recordings, model.predict(recordings))]
    return (
        pd.concat(tables, keys=[r.name for r in recordings], names=["recording"]).reset_index(0).reset_index(drop=True)
    )
