"""Which of a study's labels count."""

import warnings

import numpy as np
from natsort import natsorted

from jaxau.data import Dataset, InputError, Recording, Task
from jaxau.io.drafts import CHECKED, WHOLE

__all__ = ["corrected", "trainable"]

_REMEDY = f"Correct it in ELAN; where it is right already, write '{CHECKED}' on its coded tier."


def _listed(names: list[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")


def _is_draft(recording: Recording) -> bool:
    return bool(recording.labels) and WHOLE in recording.uncorrected


def _without_drafts(data: Dataset) -> Dataset:
    drafts = [r.name for r in data if _is_draft(r)]
    if not drafts:
        return data
    warnings.warn(f"Left out, as jaxau's own uncorrected output: {_listed(drafts)}. {_REMEDY}", stacklevel=3)
    return Dataset([r.replace(labels={}) if _is_draft(r) else r for r in data], data.recipe)


def trainable(data: Dataset) -> Dataset:
    """The data to learn from: once some files are corrected, those that are not count as uncoded."""
    if any(r.labels and not _is_draft(r) for r in data):
        return _without_drafts(data)
    if any(map(_is_draft, data)):
        warnings.warn("All labels are jaxau's own uncorrected output, so the model can only copy it.", stacklevel=2)
    return data


def corrected(data: Dataset, task: Task | None = None) -> Dataset:
    """The data to score against: without files that nobody changed, or columns that nobody changed in any file."""
    kept = _without_drafts(data) if any(r.labels and not _is_draft(r) for r in data) else data
    ending = f"_{task}" if task else ("_phase", "_intensity")
    columns = {c for r in kept for c in r.labels if c.endswith(ending)}
    # Neutral frames that another coder's file only implies do not make a column theirs.
    untouched = {c for r in kept for c in r.uncorrected & columns if c in r.labels} - {
        c for r in kept for c in r.labels.keys() - r.uncorrected if r.uncorrected or np.any(r.labels[c] > 0)
    }
    if any(map(_is_draft, kept)) or (untouched and untouched == columns):
        raise InputError(
            f"The {task or 'frame'} labels of {_listed([r.name for r in kept if r.labels])} are jaxau's own "
            f"uncorrected output, so a score against them would not be agreement with a coder. {_REMEDY}"
        )
    if not untouched:
        return kept
    warnings.warn(f"Left out, as corrected in no file: {_listed(natsorted(untouched))}. {_REMEDY}", stacklevel=2)
    return Dataset(
        [r.replace(labels={c: v for c, v in r.labels.items() if c not in untouched}) for r in kept], data.recipe
    )
