"""BORIS projects, and its export with one row for each start or stop."""

import json
from collections.abc import Iterable
from pathlib import PureWindowsPath

from jaxau.data import InputError
from jaxau.io.files import MOST_MARKUP_BYTES, PathLike, existing
from jaxau.io.intervals import Coding, Interval
from jaxau.io.sheet import Sheet, key


def _paired(edges: Iterable[tuple[Interval, str]]) -> list[Interval]:
    """Join each start to its stop. An edge is "start", "stop", "point", or "state" if they alternate."""
    intervals, begun = [], {}  # type: ignore[var-annotated]
    for edge, status in edges:
        which = (edge.recording, edge.subject, edge.tier, edge.value)
        if status == "point":
            intervals.append(edge)
        elif which in begun and status != "start":
            intervals.append(begun.pop(which)._replace(end=edge.end))
        elif which in begun or status == "stop":
            raise InputError(f"{edge.place}: starts and stops of {edge.tier} do not pair up. Fix them in BORIS.")
        else:
            begun[which] = edge
    for edge in begun.values():
        raise InputError(f"{edge.place}: {edge.tier} starts and never stops. Fix it in BORIS.")
    return intervals


def modifiers(sheet: Sheet) -> list[str]:
    """The columns that hold modifiers."""
    return [column for column in sheet.columns if key(column).startswith("modifier")]


def read_edges(sheet: Sheet) -> Coding:
    """The tabular export."""
    time = sheet.seconds(sheet.require("time"))
    columns = [
        sheet.require("behavior"),
        sheet.find("subject"),
        sheet.find("observation_id"),
        sheet.require("status", "behavior_type"),
    ]
    rows = zip(sheet.cells.index, time, *(sheet.text(column) for column in [*columns, *modifiers(sheet)]))
    edges = [
        (Interval(tier, at, at, "|".join(values), f"{sheet.path}, line {line}", subject, recording), status.lower())
        for line, at, tier, subject, recording, status, *values in rows
    ]
    return Coding(str(sheet.path), _paired(edges))


def read_project(path: PathLike) -> Coding:
    """A `.boris` project. An observation of one video goes by that video's name."""
    path = existing(path, MOST_MARKUP_BYTES)
    try:
        project = json.loads(path.read_bytes())
        kinds = {
            b["code"]: "state" if "state" in b["type"].lower() else "point" for b in project["behaviors_conf"].values()
        }
        edges = []
        for name, observation in project["observations"].items():
            videos = [video for player in (observation.get("file") or {}).values() for video in player]
            recording = PureWindowsPath(videos[0]).name if len(videos) == 1 else name
            for time, subject, code, value, *_ in sorted(observation["events"], key=lambda event: event[0]):
                at = float(time) - float(observation.get("time offset", 0))
                place = f"{path}, observation {name}, at {time} s"
                edges.append((Interval(code, at, at, value, place, subject, recording), kinds[code]))
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(
            f"{path} is not a BORIS project that can be read ({error!r}). Export its events as TSV."
        ) from error
    return Coding(str(path), _paired(edges), tuple(kinds))
