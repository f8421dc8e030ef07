"""BORIS projects, and where an observation's videos lie on its time line."""

import gzip
import itertools
import json
import math
import re
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaxau.data import InputError
from jaxau.io.coding.edges import paired
from jaxau.io.files import MOST_MARKUP_BYTES, PathLike, check_size, existing
from jaxau.io.intervals import CODED, Coding, Interval, Medium, Tier
from jaxau.io.sheet import Sheet, key


def _playlist(videos: Sequence[str], lengths: Sequence[float], offset: float) -> Iterator[Medium]:
    """One player's videos, which follow each other. BORIS adds the observation's offset to every time."""
    lengths = [*lengths, *[math.nan] * len(videos)]
    for video, start, length in zip(videos, itertools.accumulate(lengths, initial=offset), lengths):
        yield Medium(video, start, math.inf if math.isnan(length) else length)


def _lengths(text: str) -> list[float]:
    """One player's video lengths; NaN for any that is not given."""
    return pd.to_numeric(pd.Series(text.replace(",", ".").split(";")), errors="coerce").tolist()


def _offsets(sheet: Sheet) -> np.ndarray:
    """Each row's time offset. Older versions state it above the table, or not at all."""
    if column := sheet.find("time_offset_s"):
        offsets = sheet.seconds(column)
        sheet.check(np.isinf(offsets), column, "is not a time. Correct it.")
        return offsets
    stated = [
        (line, row[1]) for line, row in enumerate(sheet.preamble, 1) if row[1:] and key(row[0]) == "time_offset_s"
    ]
    above = Sheet(sheet.path, pd.DataFrame({"Time offset": dict(stated or [(0, "0")])}), [], sheet.delimiter)
    return np.full(len(sheet), above.seconds("Time offset")[0])


def exported_media(sheet: Sheet, observations: np.ndarray, time: np.ndarray) -> dict[str, tuple[Medium, ...]]:
    """The videos of each observation in an export. Older versions only name each row's, and give no lengths."""
    offsets, files = _offsets(sheet), sheet.text(sheet.find("media_file_name", "media_file", "media_file_path"))
    sources, lengths = sheet.text(sheet.find("source")), sheet.text(sheet.find("media_duration_s"))
    media = {}
    for name in dict.fromkeys(observations):
        rows = np.flatnonzero(observations == np.array(name, object))
        row, (offset, *others) = rows[0], set(offsets[rows][np.isfinite(offsets[rows])]) or {0.0}
        if others:
            raise InputError(f"{sheet.path} gives observation {name} two time offsets. Export it again.")
        players = [part.split(";") for part in re.split(r"\|?\s*player #\d+:\s*", sources[row])[1:]]
        if not players:
            seen = dict.fromkeys(files[rows[np.argsort(time[rows], kind="stable")]])
            listed = [cells[1] for cells in sheet.preamble if len(cells) > 1 and key(cells[0]) == "player_1"]
            players = [listed or [file for file in seen if key(file) not in ("", "na", "not_found")]]
        known = map(_lengths, lengths[row].split("|"))
        media[name] = tuple(
            medium
            for videos, own in zip(players, itertools.chain(known, itertools.repeat([])))
            for medium in _playlist(videos, own if len(own) == len(videos) else [], offset)
        )
    return media


def _media(observation: dict[str, Any]) -> Iterator[Medium]:
    info = observation.get("media_info") or {}
    for player, videos in (observation.get("file") or {}).items():
        lengths = [float(info.get("length", {}).get(video, math.nan)) for video in videos]
        offset = float(observation.get("time offset", 0)) + float(info.get("offset", {}).get(player, 0))
        yield from _playlist(videos, lengths, offset)


def read_project(path: PathLike) -> Coding:
    """A `.boris` or `.boris.gz` project."""
    path, edges, media = existing(path, MOST_MARKUP_BYTES), [], {}
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            content = file.read(MOST_MARKUP_BYTES + 1)
        check_size(path, len(content), MOST_MARKUP_BYTES)
        project = json.loads(content)
        kinds = {
            b["code"]: "state" if "state" in b["type"].lower() else "point" for b in project["behaviors_conf"].values()
        }
        people = tuple(subject["name"] for subject in (project.get("subjects_conf") or {}).values())
        for name, observation in project["observations"].items():
            media[name] = tuple(_media(observation))
            for time, subject, code, modifiers, *_ in observation["events"]:
                value = "|".join(cell.strip() for cell in modifiers.split("|") if cell.strip() not in ("", "None"))
                place = f"{path}, observation {name}, at {time} s"
                edges.append(
                    (Interval(code, float(time), float(time), value, place, subject, name), kinds.get(code, "state"))
                )
            start, end = map(float, observation.get("observation time interval") or (0, 0))
            if start or end:
                span = Interval(CODED, start, end or math.inf, "", f"{path}, observation {name}", "", name)
                edges.append((span, "whole"))
    except InputError:
        raise
    except (
        ValueError,
        KeyError,
        TypeError,
        AttributeError,
        RecursionError,
        gzip.BadGzipFile,
        EOFError,
        zlib.error,
    ) as error:
        raise InputError(
            f"{path} is not a BORIS project that can be read ({error!r}). Export its events as TSV."
        ) from error
    tiers = tuple(Tier(code) for code in kinds if key(code) != CODED)
    return Coding(str(path), paired(edges), tiers, named=True, media=media, complete=True, people=people)
