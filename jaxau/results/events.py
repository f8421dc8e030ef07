"""From frame phases to timed events."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from jaxau.data import ACTIVE, APEX, GRADES, OFFSET, ONSET, frame_rate

__all__ = ["COLUMNS", "event_spans", "find_events", "summarise"]

COLUMNS = (
    *("recording", "au", "start", "apex_start", "apex_end", "end", "peak", "grade"),
    *("onset_speed", "offset_speed", "confidence", "cut_off"),
)
SIDE_COLUMNS = ("side", "asymmetry")
_ONE_SIDED = 1 / 3  # of asymmetry: one side is twice as strong as the other
LONGEST_BRIDGE = 1.0
"""An event goes on across frames with no face for at most this many seconds."""


def runs(values: np.ndarray) -> list[tuple[int, int]]:
    """Start and stop of each run of equal values.

    >>> runs(np.array([0, 0, 2, 2, 2, 0]))
    [(0, 2), (2, 5), (5, 6)]
    """
    edges = [0, *(np.flatnonzero(values[1:] != values[:-1]) + 1).tolist(), len(values)]
    return list(zip(edges, edges[1:])) if len(values) else []


def frame_edges(time: np.ndarray) -> np.ndarray:
    """When each frame begins, and when the last one ends, (T + 1,)."""
    return np.append(time, time[-1] + 1 / (frame_rate(time) or 25))


def event_spans(phase: np.ndarray, time: np.ndarray | None = None) -> list[tuple[int, int]]:
    """Start and stop of each run of non-neutral frames. With `time`, short runs of NaN are bridged."""
    active = phase > 0
    spans: list[tuple[int, int]] = []
    for start, stop in (run for run in runs(active) if active[run[0]]):
        if spans and time is not None:
            end = spans[-1][1]
            if np.isnan(phase[end:start]).all() and time[start] - time[end] <= LONGEST_BRIDGE:
                start = spans.pop()[0]
        spans.append((start, stop))
    return spans


def grade(intensity: float) -> str:
    """The FACS letter nearest an active intensity."""
    return GRADES[int(np.clip(intensity + 0.5, 1, 5)) - 1]


def reconcile(phase: np.ndarray, intensity: np.ndarray, time: np.ndarray | None) -> np.ndarray:
    """Intensities that agree with the phases: 0 when neutral, at least grade A otherwise, highest at the apex."""
    result = np.where(phase > 0, np.fmax(intensity, 0.5), phase * 0)
    for start, stop in event_spans(phase, time):
        apex = result[start:stop][phase[start:stop] == APEX]
        if len(apex):
            result[start:stop] = np.minimum(result[start:stop], apex.max())
    return result


def _side(sides: np.ndarray) -> dict[str, object]:
    """The `SIDE_COLUMNS` of some frames' left and right levels. Asymmetry is 1 for the left alone, -1 for the right."""
    left, right = np.nansum(sides.clip(0), axis=0)
    asymmetry = (left - right) / (left + right) if left + right else 0.0
    side = "both" if abs(asymmetry) < _ONE_SIDED else "left" if asymmetry > 0 else "right"
    return {"side": side, "asymmetry": asymmetry}


def find_events(
    phase: np.ndarray,
    time: np.ndarray,
    level: np.ndarray,
    confidence: np.ndarray,
    graded: bool = False,
    sides: np.ndarray | None = None,
    cuts: Sequence[int] = (),
) -> list[dict[str, object]]:
    """The events of one behaviour, with the `COLUMNS` from `start` on, and the `SIDE_COLUMNS`.

    Args:
        phase: Phase of each frame, NaN where there is no face.
        time: Seconds.
        level: How far each frame is from neutral; peaks and speeds are in its unit.
        confidence: Probability that each frame is not neutral.
        graded: `level` is a FACS intensity.
        sides: The level on the person's left and right, (T, 2).
        cuts: The rows at which a new shot begins. No event goes on across one.
    """
    edges, events, shots = frame_edges(time), [], [0, *cuts, len(phase)]
    spans = [
        (a + start, a + stop) for a, b in zip(shots, shots[1:]) for start, stop in event_spans(phase[a:b], time[a:b])
    ]
    for start, stop in spans:
        inside, height = phase[start:stop], np.where(np.isnan(phase[start:stop]), np.nan, level[start:stop])
        apex = start + np.flatnonzero(inside == APEX)
        if len(apex):
            first, last = int(apex[0]), int(apex[-1]) + 1
        else:  # the apex is the instant at which onset turns into offset
            first = last = start + int(np.append(inside == OFFSET, True).argmax())
        peak = np.fmax.reduce(height)
        rise, fall = edges[first] - edges[start], edges[stop] - edges[last]
        seen_before = start not in shots and not np.isnan(phase[start - 1])
        seen_after = stop not in shots and not np.isnan(phase[stop])
        event: dict[str, object] = dict(zip(COLUMNS[2:6], edges[[start, first, last, stop]].round(3)))
        event |= {
            "peak": peak,
            "grade": grade(peak) if graded else "",
            "onset_speed": peak / rise if rise and seen_before and inside[0] == ONSET else np.nan,
            "offset_speed": peak / fall if fall and seen_after and inside[-1] == OFFSET else np.nan,
            "confidence": confidence[start:stop][inside > 0].mean(),
            "cut_off": not (seen_before and seen_after),
        }
        if ACTIVE in inside:  # coded with no phases
            event |= {"apex_start": np.nan, "apex_end": np.nan}
        events.append(event | ({"side": "both"} if sides is None else _side(sides[start:stop])))
    return events


def summarise(events: pd.DataFrame, aus: list[str], seconds: float | np.ndarray) -> pd.DataFrame:
    """For each AU of one recording: rate, mean phase durations, peak, speeds and co-occurrence.

    `seconds` is the time for which each was seen. Durations leave out events that were cut off, and
    `with_AUn` is the share of events that overlap an event of AUn.
    """
    start, end = events.start.to_numpy(float), events.end.to_numpy(float)
    measures = events[["peak", "onset_speed", "offset_speed"]].astype(float)
    durations = np.diff(events[list(COLUMNS[2:6])].to_numpy(float))
    durations[events.cut_off.to_numpy(bool)] = np.nan
    columns = dict(zip(("onset_seconds", "apex_seconds", "offset_seconds"), durations.T))
    columns |= {name: values.to_numpy() for name, values in measures.items()}
    owner = events.au.to_numpy()
    for au in aus:
        own = owner == au
        overlaps = np.searchsorted(start[own], end) > np.searchsorted(end[own], start, side="right")
        columns[f"with_{au}"] = np.where(own, np.nan, overlaps)
    groups = pd.DataFrame(columns).groupby(owner)
    table, counts = groups.mean().reindex(aus), groups.size().reindex(aus, fill_value=0)
    table.insert(0, "per_minute", 60 * counts / np.where(np.greater(seconds, 0), seconds, np.nan))
    table.insert(0, "events", counts)
    return table.rename_axis("au").reset_index()
