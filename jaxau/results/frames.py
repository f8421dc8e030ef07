"""What a model says of each frame, and the table of it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxau.data import LABELS, PHASES, Recording, Task


class Prediction(NamedTuple):
    """One behaviour through one recording of T frames."""

    values: np.ndarray  # phase indices or intensities, NaN where the face or this part of it is not seen, (T,)
    score: np.ndarray  # what the phases rest on, or the intensity, (T,)
    probabilities: np.ndarray | None = None  # of each state, (T, S)
    thresholds: np.ndarray | None = None  # between the levels of the score
    level: np.ndarray | None = None  # how far each frame is from neutral, where the model calibrates
    sides: np.ndarray | None = None  # the intensity, or else the level, on the person's left and right, (T, 2)
    rest: float | None = None  # the level that the built-in model took as rest
    rest_frame: int | None = None  # a row that shows the rest face

    def rows(self, which: slice) -> "Prediction":
        """The prediction for a stretch of frames."""
        return self._replace(**{name: getattr(self, name)[which] for name in _each_frame(self)})


Predictions = dict[tuple[str, Task], Prediction]


def _each_frame(found: Prediction) -> list[str]:
    return [name for name in ("values", "score", "probabilities", "level", "sides") if getattr(found, name) is not None]


def joined(shots: Sequence[Prediction]) -> Prediction:
    """Predictions for stretches that follow one another, as one. Thresholds and rest are the longest stretch's."""
    lengths = [len(shot.values) for shot in shots]
    main = shots[longest := int(np.argmax(lengths))]
    whole: dict[str, Any] = {name: np.concatenate([getattr(s, name) for s in shots]) for name in _each_frame(main)}
    return main._replace(
        **whole, rest_frame=None if main.rest_frame is None else main.rest_frame + sum(lengths[:longest])
    )


def phase_names(values: np.ndarray) -> pd.Categorical:
    """Phase indices as words; NaN stays missing."""
    codes = np.nan_to_num(values, nan=-1).astype(np.int8)
    return pd.Categorical.from_codes(codes, LABELS if codes.max(initial=0) >= len(PHASES) else PHASES)


def frame_table(
    recording: Recording,
    predictions: Mapping[tuple[str, Task], Prediction],
    head: Mapping[str, np.ndarray] | None = None,
) -> pd.DataFrame:
    """The frames file of one recording. `head` holds further columns, about the face as a whole."""
    columns: dict[str, Any] = {
        "frame": recording.frame,
        "time": np.nan if recording.time is None else recording.time.round(3),
    }
    details = dict(head or {})
    for (name, task), found in predictions.items():
        columns[f"{name}_{task}"] = phase_names(found.values) if task == "phase" else found.values.round(3)
        if found.sides is not None:
            columns[f"{name}_left"], columns[f"{name}_right"] = found.sides.T.round(3)
        if task == "phase" and found.level is not None and (name, "intensity") not in predictions:
            details[f"{name}_level"] = found.level.round(4)
        if task == "phase" and found.probabilities is not None:
            shown = np.where(np.isnan(found.values)[:, None], np.nan, found.probabilities).round(4)
            details |= {f"{name}_p_{phase}": shown[:, i] for i, phase in enumerate(PHASES)}
    return pd.DataFrame(columns | details)
