"""A study's table: how often, how long and how strongly each group showed each behaviour."""

import dataclasses
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from natsort import natsort_keygen

from jaxau import behaviours
from jaxau.data import InputError, subject_key
from jaxau.io.coding.study import read_coding, with_labels
from jaxau.io.coding.words import Words
from jaxau.io.files import PathLike, csv_bytes
from jaxau.io.folder import OutputFolder
from jaxau.io.layout import key
from jaxau.io.manifest import Source, Study, named_apart, read_manifest
from jaxau.results import pairs
from jaxau.results.events import frame_edges
from jaxau.results.study_columns import apart
from jaxau.results.study_measures import (
    EVENT_COLUMNS,
    Coded,
    Patterns,
    parse_patterns,
    read_predicted,
    with_corrections,
    with_frames_file,
)

if TYPE_CHECKING:
    from jaxau.plot.style import Figure

_MEANS = (
    "duration",
    "onset_seconds",
    "apex_seconds",
    "offset_seconds",
    "peak",
    "onset_speed",
    "offset_speed",
    "asymmetry",
)
_COUNTS = ("events", "seconds", "per_minute", "share_active", "seconds_active", "recordings", "subjects", "time", "sem")
_OWN = (*EVENT_COLUMNS, *_COUNTS, *pairs.COLUMNS, "subject")
_MOST_STEPS = 150  # of a time course


@dataclasses.dataclass(frozen=True, repr=False)
class Summary:
    """A study's tidy tables. Each has the `by` columns, and `au` for the behaviour or pattern.

    Attributes:
        study: A row for each group and behaviour.
        subjects: The same for each subject within each group.
        events: A row for each event, with all the manifest's columns.
        time_course: The share of time active in steps from the start of a trial: the mean over subjects, and its error.
        pairs: For people in one recording, how many of one's events the other joins, and the lag.
    """

    by: list[str]
    study: pd.DataFrame
    subjects: pd.DataFrame
    events: pd.DataFrame
    time_course: pd.DataFrame
    pairs: pd.DataFrame

    def _shown(self) -> pd.DataFrame:
        table = self.study[[*self.by, "au", "events", "seconds", "per_minute", "share_active", "duration", "peak"]]
        return table[table.au.isin(self.events.au)] if len(self.events) else table

    def __repr__(self) -> str:
        return self._shown().to_string(index=False, max_rows=30, float_format="{:.2f}".format, na_rep="")

    def _repr_html_(self) -> str:
        return self._shown().to_html(index=False, max_rows=30, float_format="%.2f", na_rep="")

    def plot_groups(self) -> "Figure":
        """Each group's subjects as points."""
        from jaxau.plot import study

        return study.groups(self.subjects, self.by)

    def plot_time_course(self) -> "Figure":
        """Each group's mean time course from the start of a trial."""
        from jaxau.plot import study

        return study.time_course(self.time_course, self.by)

    def write(self, out: PathLike) -> None:
        """Write the files of `jaxau summarise`, in place of an earlier summary's."""
        from jaxau.plot.files import png

        tables = {"study": self.study} | {f"study_{n}": getattr(self, n) for n in ("subjects", "events", "time_course")}
        tables |= {"study_pairs": self.pairs} if len(self.pairs) else {}
        files = {f"{name}.csv": csv_bytes(table.round(4), for_excel=True) for name, table in tables.items()}
        if len(self.events):
            files |= {"study.png": png(self.plot_groups), "study_time_course.png": png(self.plot_time_course)}
        OutputFolder(out).replace_all(files, "summary")


def _typed(cells: pd.Series) -> pd.Series:
    """The commonest spelling for values that differ only in case or spaces; numbers if all are, but 007 is a name."""
    text = cells.astype(object).fillna("").astype(str)
    text = text.groupby(text.map(subject_key)).transform(lambda own: own.value_counts().idxmax())
    if cells.name not in ("recording", "subject") and text.str.fullmatch(r"(-?(0|[1-9]\d{0,14})(\.\d+)?)?").all():
        return pd.to_numeric(text.mask(text == ""))
    return text


def _design(study: Study, by: Sequence[str]) -> tuple[pd.DataFrame, list[str]]:
    """A row for each recording with all that the manifest says of it, and which of these columns are `by`."""
    rows = [
        {"subject": s.subject or s.name}
        | ({} if s.face is None else {"face": s.face})
        | {apart(name, _OWN): value for name, value in s.carried.items()}
        for s in study
    ]
    design = pd.DataFrame(rows, dtype=object).apply(_typed)
    design.insert(0, "recording", [source.name for source in study])
    known = {key(column): column for column in design}
    names = [part for name in by for part in ([name] if key(name) in known else name.split(","))]
    found = [
        known.get(key(name)) or known.get(key(apart(name, _OWN))) or known.get(f"trial_{key(name)}") for name in names
    ]
    for name in (name for name, column in zip(names, found) if column is None):
        raise InputError(f"The manifest has no column {name!r} to group by. It has {', '.join(design)}.")
    return design, list(dict.fromkeys(filter(None, found)))


def _read(study: Study, words: Words | None) -> list[Coded]:
    """Each source's labels, on its predicted frames where it has any, so that its video is not needed."""
    unread = [source.replace(labels=None) for source in study if source.frames is None]
    clocks = iter(read_coding(unread) if unread else ())
    recordings = [next(clocks) if source.frames is None else read_predicted(source) for source in study]
    for source in (source for source, recording in zip(study, recordings) if recording.time is None):
        raise InputError(f"{source.path} has no times, so its events cannot be timed. Give --fps.")
    measured = [{column.rpartition("_")[0] for column in recording.columns} for recording in recordings]
    anywhere = frozenset().union(*measured)
    return [
        Coded(recording, np.asarray(recording.time), anywhere - own if own else frozenset())
        for recording, own in zip(with_labels(study, recordings, words), measured)
    ]


def _behaviours(coded: Sequence[Coded], patterns: Patterns) -> list[str]:
    columns = filter(None, map(behaviours.split_column, {column for one in coded for column in one.recording.labels}))
    names = behaviours.ordered(name for name, field in columns if field in ("phase", "intensity"))
    if not names:
        raise InputError("The labels name no behaviour, so there is nothing to count.")
    for pattern, parts in patterns.items():
        if behaviours.name(pattern) in names:
            raise InputError(f"{pattern} is a behaviour already. Give the pattern another name.")
        for part in (part for part in parts if behaviours.split_side(part)[0] not in names):
            raise InputError(f"The pattern {pattern} needs {part}, which is not coded. There are {', '.join(names)}.")
    return names


def _steps(longest: float) -> np.ndarray:
    """Round times that cover the longest trial."""
    least = max(longest / _MOST_STEPS, 0.1)
    step = next(s for s in 10.0 ** math.floor(math.log10(least)) * np.array([1, 2, 5, 10]) if s >= least)
    return (np.arange(math.ceil(longest / step - 1e-6) + 1) * step).round(6)


def _aggregate(times: pd.DataFrame, events: pd.DataFrame, by: Sequence[str]) -> pd.DataFrame:
    """Pool recordings' seconds and events within groups."""
    keys, seen = [*by, "au"], times.seconds > 0
    times = times.assign(recordings=seen, subjects=times.subject.where(seen))
    table = times.groupby(keys, dropna=False).agg(
        {"events": "sum", "seconds": "sum", "seconds_active": "sum", "recordings": "sum", "subjects": "nunique"}
    )
    seconds = table.seconds.where(table.seconds > 0)
    table.insert(2, "per_minute", 60 * table.events / seconds)
    table.insert(3, "share_active", table.pop("seconds_active") / seconds)
    means = events.groupby(keys, dropna=False, observed=True).agg(
        **{name: (name, "mean") for name in _MEANS},
        cut_off=("cut_off", "sum"),
        unit=("unit", "first"),
        units=("unit", "nunique"),
    )
    means.loc[means.pop("units") > 1, ["peak", "onset_speed", "offset_speed", "unit"]] = np.nan
    table = table.reset_index().merge(means.reset_index(), "left", keys).fillna({"cut_off": 0}).astype({"cut_off": int})
    table = table[
        [*keys, "events", "seconds", "per_minute", "share_active", *_MEANS, "unit", "cut_off", "recordings", "subjects"]
    ]
    return _in_order(table, by, times.au)


def _in_order(table: pd.DataFrame, by: Sequence[str], aus: Iterable[str]) -> pd.DataFrame:
    """Groups as people count, p2 before p10, and behaviours as in `aus`."""
    ranks = {column: sorted(table[column].unique(), key=natsort_keygen()) for column in by} | {"au": dict.fromkeys(aus)}

    def rank(cells: pd.Series) -> pd.Series:
        return cells.map({value: place for place, value in enumerate(ranks[cells.name])})

    return table.sort_values([*by, "au"], key=rank, kind="stable", ignore_index=True)


def _time_course(
    design: pd.DataFrame, by: list[str], names: list[str], steps: np.ndarray, seconds: np.ndarray
) -> pd.DataFrame:
    """From (recordings, 2, behaviours, steps) seconds observed and active. Each subject weighs the same."""
    tables, index = [], pd.MultiIndex.from_product([names, steps[:-1]], names=["au", "time"])
    for values, group in design.groupby(by, dropna=False):
        seen, active = np.stack([seconds[own.index].sum(0) for _, own in group.groupby("subject")], axis=1)
        shares = pd.DataFrame((active / np.where(seen > 1e-6, seen, np.nan)).reshape(len(seen), -1).T, index)
        table = pd.DataFrame(
            {"share_active": shares.mean(axis=1), "sem": shares.sem(axis=1), "subjects": shares.count(axis=1)}
        )
        tables.append(table[table.subjects > 0].reset_index().assign(**dict(zip(by, values))))
    return _in_order(pd.concat(tables)[[*by, "au", "time", "share_active", "sem", "subjects"]], by, names)


def _pairs(study: Study, events: pd.DataFrame, seen: Sequence[Mapping[str, np.ndarray]]) -> pd.DataFrame:
    together: dict[object, list[int]] = {}
    for number, source in enumerate(study):
        together.setdefault((source.path.resolve(), source.input, source.span), []).append(number)
    tables = [
        pairs.pair_table(
            {study[n].name: events[events.recording == study[n].name] for n in people},
            {study[n].name: seen[n] for n in people},
        )
        for people in together.values()
        if len(people) > 1
    ]
    return pd.concat(tables) if tables else pairs.pair_table({}, {})


def summarise(
    study: PathLike | Study,
    by: str | Sequence[str] = "subject",
    patterns: str | Iterable[str] | Mapping[str, str | Sequence[str]] = (),
    *,
    fps: float | None = None,
    words: Words | None = None,
) -> Summary:
    """Count and time the events in a study's labels, whether jaxau predicted them or a person coded them.

    Args:
        study: A manifest, such as the one that `predict` writes, or its sources.
        by: The manifest's columns to group by.
        patterns: Behaviours that act together, like "duchenne=AU6+AU12" or {"duchenne": ["AU6", "AU12"]}.
        fps: The frame rate of recordings with no times.
        words: What a lab's own words mean, as for `features.extract`.
    """
    combined = parse_patterns(patterns)
    sources: list[Source] = (
        read_manifest(study, needs=(), files=("labels",))
        if isinstance(study, str | os.PathLike)
        else named_apart(study)
    )
    sources = [with_frames_file(source.replace(fps=source.fps or fps)) for source in sources]
    design, by = _design(sources, [by] if isinstance(by, str) else by or ["subject"])
    coded = _read(with_corrections(sources), words)
    names = [*combined, *_behaviours(coded, combined)]
    clocks = [frame_edges(one.time) - (one.time[0] if s.start is None else s.start) for s, one in zip(sources, coded)]
    steps = _steps(max(edges[-1] for edges in clocks))
    stepped, rows, found, seen = np.zeros((len(sources), 2, len(names), len(steps) - 1)), [], [], []
    for number, (source, one, edges) in enumerate(zip(sources, coded, clocks)):
        phases = {name: one.pattern(combined[name]) if name in combined else one.phase(name) for name in names}
        seen.append({name: pairs.observed(phase, one.time) for name, phase in phases.items()})
        for place, (name, phase) in enumerate(phases.items()):
            so_far = np.pad(np.cumsum([np.isfinite(phase), phase > 0] * np.diff(edges)[None], axis=1), ((0, 0), (1, 0)))
            stepped[number, :, place] = [np.diff(np.interp(steps, edges, total)) for total in so_far]
            own = one.events(name, phase, combined.get(name, ()))
            rows.append((source.name, name, len(own), *so_far[:, -1]))
            found += [event | {"recording": source.name} for event in own]
    times = design.merge(pd.DataFrame(rows, columns=["recording", "au", "events", "seconds", "seconds_active"]))
    kinds = dict.fromkeys((*EVENT_COLUMNS[1:5], *_MEANS), float) | {"cut_off": bool, "recording": str, "au": str}
    events = design.merge(pd.DataFrame(found, columns=["recording", *EVENT_COLUMNS]).astype(kinds), on="recording")
    return Summary(
        by,
        _aggregate(times, events, by),
        _aggregate(times, events, list(dict.fromkeys([*by, "subject"]))).drop(columns="subjects"),
        events,
        _time_course(design, by, names, steps, stepped),
        design.merge(_pairs(sources, events, seen), on="recording"),
    )
