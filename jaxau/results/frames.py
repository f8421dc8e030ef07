"""What a model says of each frame, and the table of it."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxau.data import LABELS, PHASES, Recording, Task


class Prediction(NamedTuple):
    """One AU through one recording of T frames."""

    values: np.ndarray  # phase indices or intensities, NaN where there is no face, (T,)
    score: np.ndarray  # the ordinal score, or the intensity, (T,)
    probabilities: np.ndarray | None = None  # of each state, (T, S)
    thresholds: np.ndarray | None = None  # between the levels of the score
    level: np.ndarray | None = None  # how far each frame is from neutral, where the model calibrates


def phase_names(values: np.ndarray) -> pd.Categorical:
    """Phase indices as words; NaN stays missing."""
    codes = np.nan_to_num(values, nan=-1).astype(np.int8)
    return pd.Categorical.from_codes(codes, LABELS if codes.max(initial=0) >= len(PHASES) else PHASES)


def frame_table(recording: Recording, predictions: dict[tuple[str, Task], Prediction]) -> pd.DataFrame:
    """The frames file of one recording."""
    columns: dict[str, Any] = {
        "frame": recording.frame,
        "time": np.nan if recording.time is None else recording.time.round(3),
    }
    for (au, task), prediction in predictions.items():
        columns[f"{au}_{task}"] = phase_names(prediction.values) if task == "phase" else prediction.values.round(3)
    for (au, task), prediction in predictions.items():
        if task == "phase" and prediction.probabilities is not None:
            shown = np.where(recording.face[:, None], prediction.probabilities, np.nan).round(4)
            columns |= {f"{au}_p_{phase}": shown[:, i] for i, phase in enumerate(PHASES)}
    return pd.DataFrame(columns)
