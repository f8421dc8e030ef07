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


def _number(text: str, otherwise: float = math.nan) -> float:
    return float(text.replace(",", ".")) if re.fullmatch(r"-?\d+([.,]\d*)?", text.strip()) else otherwise


def exported_media(sheet: Sheet, observations: np.ndarray, time: np.ndarray) -> dict[str, tuple[Medium, ...]]:
    """The videos of each observation in an export. Older versions only name each row's, and give no lengths."""
    stated = {key(row[0]): row[1] for row in sheet.preamble if len(row) > 1}
    offsets, sources, lengths, files = (
        sheet.text(sheet.find(*names))
        for names in (
            ["time_offset_s"],
            ["source"],
            ["media_duration_s"],
            ["media_file_name", "media_file", "media_file_path"],
        )
    )
    media = {}
    for name, row in zip(*np.unique(observations.astype(str), return_index=True)):
        offset = _number(offsets[row] or stated.get("time_offset_s", ""), 0)
        players = [part.split(";") for part in re.split(r"\|?\s*player #\d+:\s*", sources[row])[1:]]
        if not players:
            rows = np.flatnonzero(observations == name)
            seen = dict.fromkeys(files[rows[np.argsort(time[rows], kind="stable")]])
            listed = [cells[1] for cells in sheet.preamble if len(cells) > 1 and key(cells[0]) == "player_1"]
            players = [listed or [file for file in seen if key(file) not in ("", "na", "not_found")]]
        known = [[_number(length) for length in part.split(";")] for part in lengths[row].split("|")]
        media[str(name)] = tuple(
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
