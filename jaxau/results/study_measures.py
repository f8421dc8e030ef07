"""One recording's coding, predicted or corrected, as events and time observed."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxau import behaviours
from jaxau.data import ACTIVE, InputError, Recording
from jaxau.io.folder import OutputFolder
from jaxau.io.manifest import FRAMES, Source
from jaxau.io.sheet import read_sheet
from jaxau.results import events

Patterns = Mapping[str, Sequence[str]]
EVENT_COLUMNS = (
    *("au", "start", "apex_start", "apex_end", "end", "duration", "onset_seconds", "apex_seconds", "offset_seconds"),
    *("peak", "onset_speed", "offset_speed", "side", "asymmetry", "cut_off", "unit"),
)
_LEVELS = ("intensity", "level", "left", "right")


def frames_of(time: np.ndarray, start: float, end: float) -> slice:
    """An event's frames, from its times as rounded to the millisecond."""
    return slice(*np.searchsorted(time, [start - 6e-4, end - 6e-4]))


def parse_patterns(patterns: str | Iterable[str] | Mapping[str, str | Sequence[str]]) -> dict[str, list[str]]:
    """Each pattern's parts.

    >>> parse_patterns(["Duchenne = au 6 + 12", "1+2"]), parse_patterns({"shrug": ["AU17", "Head Tilt"]})
    ({'Duchenne': ['AU6', 'AU12'], '1+2': ['AU1', 'AU2']}, {'shrug': ['AU17', 'head tilt']})
    """
    if isinstance(patterns, Mapping):
        named = list(patterns.items())
    else:
        named = [
            (text.split("=")[0], text.split("=", 1)[-1])
            for text in ([patterns] if isinstance(patterns, str) else patterns)
        ]
    found: dict[str, list[str]] = {}
    for name, parts in named:
        own = [behaviours.name(part) for part in (parts.split("+") if isinstance(parts, str) else parts)]
        if not (name.strip() and own and all(own)) or found.setdefault(name.strip(), own) != own:
            raise InputError(
                f"The pattern {name!r} needs a name of its own, and parts. Write it like duchenne=AU6+AU12."
            )
    return found


def with_frames_file(source: Source) -> Source:
    """The source with the frames file that `predict` wrote for it, if any, which is also its default labels."""
    candidates = [source.frames]
    if isinstance(labels := source.labels, Path):
        name = labels.name.removesuffix(FRAMES) if labels.name.endswith(FRAMES) else labels.stem
        candidates += [labels.with_name(name + ending + FRAMES) for ending in (f".face{source.face}", "")]
    frames = next((file for file in candidates if file is not None and file.exists()), None)
    if labels is None and frames is None:
        raise InputError(f"{source.name} has no labels. Run predict, and summarise the manifest.csv that it writes.")
    return source.replace(frames=frames, labels=frames if labels is None else labels)


def with_corrections(study: Sequence[Source]) -> list[Source]:
    """Where a coder corrected the frames file and left the ELAN file beside it alone, the frames file is the labels."""
    folder_of = functools.cache(OutputFolder)

    def is_corrected(frames: Path | None, labels: object) -> bool:
        if frames is None or not isinstance(labels, Path) or labels.parent != frames.parent:
            return False
        folder = folder_of(frames.parent)
        is_edited = folder.owner(frames.name) is not None and not folder.is_replaceable(frames.name)
        return is_edited and folder.is_replaceable(labels.name)

    return [s.replace(labels=s.frames) if is_corrected(s.frames, s.labels) else s for s in study]


def read_predicted(source: Source) -> Recording:
    """A frames file as a recording: where a face was seen, and among its features the levels and cuts."""
    assert source.frames is not None

    def field(column: str) -> str:
        return column.rpartition("_")[2]

    sheet = read_sheet(
        source.frames,
        wanted=lambda names: [n for n in names if n in ("frame", "time", "cut") or field(n) in (*_LEVELS, "phase")],
    )
    labelled = sheet.cells[[column for column in sheet.columns if field(column) in ("phase", "intensity")]]
    columns = [column for column in sheet.columns if column == "cut" or field(column) in _LEVELS]
    time = sheet.numbers(sheet.require("time"))
    recording = Recording.of(
        np.zeros(len(sheet)),
        name=source.name,
        subject=source.subject,
        frame=sheet.whole(sheet.require("frame")),
        time=time if np.isfinite(time).all() else None,
        fps=source.fps,
        face=labelled.notna().any(axis=1).to_numpy(),
    )
    levels = np.reshape([sheet.parse(column)[0] for column in columns], (len(columns), len(sheet))).T
    return source.cut(recording.replace(features=levels, columns=tuple(columns)))


@dataclasses.dataclass(frozen=True)
class Coded:
    """A recording's labels. Its features, if it has any, are the columns of `read_predicted`."""

    recording: Recording
    time: np.ndarray
    unmeasured: frozenset[str] = frozenset()  # predicted for other recordings only, as by a tool with more AUs

    def _predicted(self, column: str) -> np.ndarray | None:
        own = self.recording
        return own.features[:, own.columns.index(column)] if column in own.columns else None

    def phase(self, au: str) -> np.ndarray:
        """A behaviour's phases, NaN where it was not observed. With only intensities, it is active from grade A."""
        phase = self.recording.target(au, "phase")
        if np.isnan(phase).all():
            intensity = self.recording.target(au, "intensity")
            phase = np.where(np.isnan(intensity), np.nan, ACTIVE * (intensity >= 1))
        if behaviours.split_side(au)[0] in self.unmeasured and not (phase > 0).any():
            return np.full(len(phase), np.nan)
        # What a coder marked was seen, even where the tracker lost the face.
        return np.where(self.recording.face | (phase > 0), phase, np.nan)

    def level(self, au: str) -> tuple[np.ndarray, str]:
        """How strong a behaviour is, and in what unit. A predicted intensity stays where it rounds to the grade."""
        au = behaviours.split_side(au)[0]
        coded, predicted = self.recording.target(au, "intensity"), self._predicted(f"{au}_intensity")
        if predicted is not None:
            return np.where(np.isnan(coded) | (np.abs(coded - predicted) <= 0.501), predicted, coded), "intensity"
        level = self._predicted(f"{au}_level")
        return (coded, "intensity") if level is None or (coded > 0).any() else (level, "level")

    def pattern(self, parts: Sequence[str]) -> np.ndarray:
        """Active where all parts act, and NaN where one was not observed."""
        return ACTIVE * np.sign(np.min([self.phase(part) for part in parts], axis=0))

    def events(self, name: str, phase: np.ndarray, parts: Sequence[str] = ()) -> list[dict[str, object]]:
        """The events of a behaviour or, with `parts`, of a pattern, which is as strong as its weakest part."""
        if not (phase > 0).any():
            return []
        levels, units = zip(*map(self.level, parts or [name]))
        level, found = np.nan_to_num(np.min(levels, axis=0)) * (len(set(units)) == 1), []
        cut, (left, right) = self._predicted("cut"), (self._predicted(f"{name}_{side}") for side in ("left", "right"))
        sides = None if left is None or right is None else np.column_stack([left, right])
        cuts = [] if cut is None else (np.flatnonzero(cut[1:] > 0) + 1).tolist()
        listed: list[dict[str, Any]] = events.find_events(
            phase, self.time, level, np.ones(len(phase)), False, sides, cuts
        )
        for event in listed:
            start, apex_start, apex_end, end = (event[edge] for edge in EVENT_COLUMNS[1:5])
            event |= {"au": name, "unit": units[0]}
            if not event["peak"] > 0:  # as for an event that a coder added with no grade
                event |= dict.fromkeys(("peak", "onset_speed", "offset_speed", "asymmetry"), np.nan) | {"unit": None}
            if (side := self._coded_side(name, frames_of(self.time, start, end))) not in (None, event["side"]):
                event |= {"side": side, "asymmetry": np.nan}  # the coder overruled the levels
            lengths = [end - start, apex_start - start, apex_end - apex_start, end - apex_end]
            found.append(event | ({} if event["cut_off"] else dict(zip(EVENT_COLUMNS[5:9], np.round(lengths, 3)))))
        return found

    def _coded_side(self, au: str, frames: slice) -> str | None:
        sides = self.recording.labels.get(f"{au}_side", np.zeros(0))[frames]
        sides = sides[np.isfinite(sides)].astype(int)
        return behaviours.SIDES[np.bincount(sides).argmax()] if len(sides) else None
