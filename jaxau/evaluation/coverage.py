"""Which of a study's labels count, and how much of each behaviour they hold."""

import collections
import warnings
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd
from natsort import natsorted

from jaxau import behaviours
from jaxau.data import Dataset, InputError, Recording, Task
from jaxau.features.recipes import BuiltIn
from jaxau.io.coding.drafts import CHECKED, WHOLE
from jaxau.io.coding.owners import NO_ROW
from jaxau.results.events import event_spans

__all__ = ["chosen", "columns", "corrected", "describe", "table", "trainable"]

Aus = str | Sequence[str] | None

_MOST_LINES = 12
_REMEDY = (
    f"Correct them. If one is right already, write '{CHECKED}' on its ELAN file's coded tier, "
    "or delete its table's _p_ columns."
)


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
    present = {c for r in kept for c in r.labels if c.endswith(ending)}
    # Neutral frames that another coder's file only implies do not make a column theirs.
    untouched = {c for r in kept for c in r.uncorrected & present if c in r.labels} - {
        c for r in kept for c in r.labels.keys() - r.uncorrected if r.uncorrected or np.any(r.labels[c] > 0)
    }
    if any(map(_is_draft, kept)) or (untouched and untouched == present):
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


def table(data: Dataset, task: Task, names: Iterable[str] | None = None) -> pd.DataFrame:
    """For each behaviour: the clips and people coded, those with an event, the events, and the clips not coded."""
    rows = []
    for name in data.aus(task) if names is None else names:
        coded = [(r, values) for r in data if not np.isnan(values := r.target(name, task)).all()]
        events = [(r, count) for r, values in coded if (count := len(event_spans(values)))]
        people = [len({r.subject for r, _ in found}) for found in (coded, events)]
        total = sum(count for _, count in events)
        rows.append((name, len(coded), people[0], total, len(events), people[1], len(data) - len(coded)))
    return pd.DataFrame(rows, columns=["au", "clips", "people", "events", "in_clips", "in_people", "clips_not_coded"])


def _names(asked: Aus) -> list[str]:
    return list(dict.fromkeys(map(behaviours.name, [asked] if isinstance(asked, str) else asked or ())))


def columns(asked: Aus, task: Task) -> list[str]:
    """The label columns of the behaviours that a user asked for."""
    return [f"{behaviours.split_side(name)[0]}_{task}" for name in _names(asked)]


def chosen(data: Dataset, task: Task, asked: Aus = None, people: int = 1) -> tuple[list[str], dict[str, str]]:
    """The behaviours `asked` for, or else those with events in enough `people`; and why each other is left out."""
    if names := _names(asked):
        for name in names:
            data.coded(name, task)  # refuses one that has no labels
        return names, {}
    found = dict(table(data, task)[["au", "in_people"]].to_numpy())
    if not any(found.values()):
        has = f"{', '.join(found)} only as neutral" if found else f"no column like AU12_{task}"
        raise InputError(
            f"There are no {task} labels to use: the labels have {has}. Code some events with their {task}."
        )
    least = min(people, max(found.values()))
    reasons = {
        name: "events in one person only" if count else "no event" for name, count in found.items() if count < least
    }
    return [name for name in found if name not in reasons], reasons


def describe(data: Dataset, task: Task, used: Iterable[str], reasons: Mapping[str, str] = {}) -> str:
    """The `table` of the behaviours that are used, and what was left out, for a person to read."""
    lines = [table(data, task, used).to_string(index=False)]
    by_reason = collections.defaultdict(list)
    for name, reason in reasons.items():
        by_reason[reason].append(name)
    left_out = [f"{', '.join(names)} ({reason})" for reason, names in by_reason.items()]
    left_out += dict.fromkeys(note for r in data for note in r.notes if note != NO_ROW)
    uncoded = [r.name for r in data if not r.labels and not r.neutral.all()]
    if uncoded and isinstance(data.recipe, BuiltIn):
        lines.append(f"Not coded, and used only to learn how faces move: {_listed(uncoded)}")
    elif uncoded:
        left_out.append(f"{_listed(uncoded)} (not coded)")
    lines += [f"Left out: {entry}" for entry in left_out[:_MOST_LINES]]
    lines += [f"Left out: {len(left_out) - _MOST_LINES} more"] * (len(left_out) > _MOST_LINES)
    if silent := [r.name for r in data if NO_ROW in r.notes]:
        lines.append(f"Taken as having no events, as their labels file has no row for them: {_listed(silent)}")
    return "\n".join(lines)
