"""Recordings with features and labels, and the names that all parts of jaxau share."""

import collections
import dataclasses
import itertools
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from jaxau import behaviours
from jaxau.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["LABELS", "PHASES", "Dataset", "InputError", "Recording", "Task", "au_name"]

PHASES = ("neutral", "onset", "apex", "offset")
LABELS = (*PHASES, "active")
"""What a phase column can say of a frame. "active" is onset, apex or offset, without saying which."""

NEUTRAL, ONSET, APEX, OFFSET, ACTIVE = range(5)
GRADES = "ABCDE"
Task = Literal["phase", "intensity"]

au_name, sorted_aus, split_au = behaviours.name, behaviours.ordered, behaviours.split_au
_UNNAMED = itertools.count(1)


def subject_key(name: str) -> str:
    """What two spellings of one subject's name have in common: case, spaces and Unicode form do not count."""
    return "".join(unicodedata.normalize("NFKC", name).split()).casefold()


def frame_rate(time: np.ndarray | None) -> float | None:
    """Typical frames per second, not swayed by gaps or by times rounded to the millisecond."""
    if time is None or len(time) < 2:
        return None
    steps = np.diff(time)
    typical = np.partition(steps, middle := (len(steps) - 1) // 2)[middle]
    return float(1 / steps[(steps >= typical / 2.5) & (steps <= typical * 1.6)].mean())


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Recording:
    """T frames of one person. Build one from arrays with `Recording.of`.

    Attributes:
        name: Unique within a dataset.
        subject: The person.
        features: (T, D) numbers or (T, R, B) histogram counts; zero where there is no face.
        frame: Frame numbers from 0, (T,).
        time: Increasing seconds, (T,), or None where unknown.
        face: A face was found, (T,).
        evidence: The features can be trusted, (T,). Never True without a face.
        neutral: The user named this frame as the person's neutral face, (T,).
        labels: Columns like "AU12_phase" (indices into `LABELS`) and "laugh_intensity"; NaN is not coded.
        columns: Names of a table's features.
        portrait: The mean aligned face, for figures.
        uncorrected: The label columns that are still as jaxau wrote them, and "*" if their whole file is.
        notes: What its labels file holds that was left out.
    """

    name: str
    subject: str
    features: np.ndarray
    frame: np.ndarray
    time: np.ndarray | None
    face: np.ndarray
    evidence: np.ndarray
    neutral: np.ndarray
    labels: Mapping[str, np.ndarray]
    columns: tuple[str, ...] = ()
    portrait: np.ndarray | None = None
    uncorrected: frozenset[str] = frozenset()
    notes: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        features: Any,
        labels: Mapping[str, Any] | None = None,
        *,
        name: str | None = None,
        subject: str | None = None,
        fps: float | None = None,
        time: Any = None,
        frame: Any = None,
        face: Any = None,
        columns: Sequence[str] = (),
    ) -> "Recording":
        """Check arrays and wrap them. A frame with a NaN or infinite feature counts as having no face.

        Phases are words from `LABELS` or indices into it. NaN and -1 both mean not coded.
        With no `subject`, the recording is a person of its own.
        """
        name = name or f"recording {next(_UNNAMED)}"
        features = np.asarray(features)
        features = features[:, None] if features.ndim == 1 else features
        count = len(features)
        if not features.size:
            raise InputError(f"{name} has no frames or no features.")
        face = np.ones(count, bool) if face is None else np.asarray(face, bool)
        if features.ndim == 2:
            features = features if features.dtype.kind == "f" else features.astype(float)
            face = face & np.isfinite(features).all(1)
            features = features if face.all() else np.where(face[:, None], features, 0)
        elif features.ndim != 3 or features.dtype.kind not in "ui" or features.min() < 0:
            raise InputError(f"{name}: features must be (frames, columns), or (frames, regions, bins) counts.")
        frame = np.arange(count) if frame is None else np.asarray(frame, int)
        if time is None and fps is not None:
            if not 0 < fps < np.inf:
                raise InputError(f"The frame rate must be above 0, not {fps}.")
            time = frame / fps
        if time is not None:
            time = np.asarray(time, float)
            if time.shape != (count,) or not np.isfinite(time).all() or (np.diff(time) <= 0).any():
                raise InputError(f"{name}: times must rise from each frame to the next.")
        checked = dict(_checked(name, column, values, count) for column, values in (labels or {}).items())
        unnamed = np.zeros(count, bool)
        return cls(name, subject or name, features, frame, time, face, face, unnamed, checked, tuple(columns))

    def __len__(self) -> int:
        return len(self.frame)

    def __repr__(self) -> str:
        return f"Recording({self.name!r}, subject={self.subject!r}, features={self.features.shape})"

    def replace(self, **changes: Any) -> "Recording":
        """A copy with some fields changed."""
        return dataclasses.replace(self, **changes)

    def rows(self, kept: slice | np.ndarray) -> "Recording":
        """Some of the frames, with their labels."""
        fields = {name: getattr(self, name) for name in ("features", "frame", "time", "face", "evidence", "neutral")}
        labels = {column: values[kept] for column, values in self.labels.items()}
        return self.replace(labels=labels, **{name: v[kept] for name, v in fields.items() if v is not None})

    def target(self, au: str, task: Task) -> np.ndarray:
        """The labels of one behaviour, NaN where not coded, (T,). AU12L is AU12 where its side is the left."""
        whole, side = behaviours.split_side(au)
        if side is not None and f"{au}_{task}" not in self.labels:
            values = self.target(whole, task)
            return np.where((values > 0) & (self.labels.get(f"{whole}_side", behaviours.BOTH) != side), 0, values)
        return self.labels.get(f"{au}_{task}", np.full(len(self), np.nan))


def _checked(name: str, column: str, values: Any, count: int) -> tuple[str, np.ndarray]:
    """A label column's standard name, and its values as floats."""
    behaviour, _, task = column.rpartition("_")
    if not behaviour or task not in ("phase", "intensity", "side", "left", "right"):
        raise InputError(f"{name}: {column!r} is not a label column. Name it like AU12_phase or laugh_intensity.")
    values = np.asarray(values)
    if values.shape != (count,):
        raise InputError(f"{name}: {column} has labels of shape {values.shape} for {count} frames.")
    rule = f"Phases are 0-4 or {', '.join(LABELS)}; intensities are 0-5; NaN or -1 is not coded."
    try:
        if values.dtype.kind in "OUT":
            codes = {word: i for i, word in enumerate(LABELS) if task == "phase"} | {"": -1, "none": -1, "<na>": -1}
            values = np.array([codes.get(str(value).strip().lower(), value) for value in values.tolist()])
        values = np.asarray(values, float)
    except ValueError as error:
        raise InputError(f"{name}: {column}: {error}. {rule}") from error
    values = np.where(values == -1, np.nan, values)
    coded = values[~np.isnan(values)]
    wrong = ~np.isin(coded, range(len(LABELS))) if task == "phase" else (coded < 0) | (coded > 5)
    if wrong.any():
        raise InputError(f"{name}: {column} holds {coded[wrong][0]:g}. {rule}")
    return f"{au_name(behaviour)}_{task}", values


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Recordings with one kind of features. `recipe` says how they were made; models keep it."""

    recordings: Sequence[Recording]
    recipe: Any = None

    def __post_init__(self) -> None:
        if not self.recordings:
            raise InputError("The dataset has no recordings.")
        first, spelling = self.recordings[0], {}  # type: ignore[var-annotated]
        for other in self.recordings:
            if other.features.shape[1:] != first.features.shape[1:] or other.columns != first.columns:
                raise InputError(f"{other.name} and {first.name} have different features. Give all the same.")
        for name, count in collections.Counter(r.name for r in self).items():
            if count > 1:
                raise InputError(f"{count} recordings are named {name!r}. Give each its own name.")
        named = [r.replace(subject=spelling.setdefault(subject_key(r.subject), r.subject)) for r in self]
        object.__setattr__(self, "recordings", tuple(named))

    def __iter__(self) -> Iterator[Recording]:
        return iter(self.recordings)

    def __len__(self) -> int:
        return len(self.recordings)

    def __repr__(self) -> str:
        return f"Dataset({len(self)} recordings, {len(self.subjects)} subjects, {sum(map(len, self))} frames)"

    def _repr_html_(self) -> str:
        return self.to_frame().to_html(max_rows=20, index=False)

    @property
    def subjects(self) -> list[str]:
        """Distinct subjects, in order of first appearance."""
        return list(dict.fromkeys(r.subject for r in self))

    def aus(self, task: Task) -> list[str]:
        """The behaviours that have labels for `task`."""
        columns = {c for r in self for c, values in r.labels.items() if not np.isnan(values).all()}
        return sorted_aus(c.removesuffix(f"_{task}") for c in columns if c.endswith(f"_{task}"))

    def select(self, subjects: Iterable[str]) -> "Dataset":
        """The recordings of some subjects."""
        wanted = set(subjects)
        return Dataset([r for r in self if r.subject in wanted], self.recipe)

    def coded(self, au: str, task: Task) -> "Dataset":
        """All recordings of the subjects who have labels for `au`."""
        subjects = [r.subject for r in self if not np.isnan(r.target(au, task)).all()]
        if not subjects:
            known = ", ".join(self.aus(task)) or "no AU"
            raise InputError(f"No recording has {task} labels for {au}. There are {task} labels for {known}.")
        return self.select(subjects)

    def to_frame(self) -> "pd.DataFrame":
        """One row for each recording."""
        import pandas as pd

        rows = [(r.name, r.subject, len(r), frame_rate(r.time), r.face.mean()) for r in self]
        return pd.DataFrame(rows, columns=["recording", "subject", "frames", "fps", "face_share"])
