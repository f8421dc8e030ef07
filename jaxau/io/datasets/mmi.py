"""The MMI database's videos with temporal phases."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from jaxau.data import InputError
from jaxau.io.datasets.text import find
from jaxau.io.files import PathLike, existing, read_xml
from jaxau.io.labels import FrameLabels
from jaxau.io.manifest import Source

_LONGEST = 20_000  # frames; the last marker's phase lasts to the end of the clip
_PROFILE = "1"


def _labels(path: Path) -> FrameLabels:
    def wrong(element: str, attribute: str, value: str | None, expected: str) -> InputError:
        text = path.read_text(errors="replace")
        line = text.count("\n", 0, max(text.find(f'{attribute}="{value}"'), 0)) + 1
        return InputError(f"{path}, line {line}: {element} has {attribute}={value!r}; expected {expected}.")

    columns: dict[str, np.ndarray] = {}
    for unit in read_xml(path).iter("ActionUnit"):
        number = re.fullmatch(r"0*(\d+)[LRTB]?", unit.get("Number", "").strip())
        if number is None:
            raise wrong("ActionUnit", "Number", unit.get("Number"), "a number with an optional side")
        markers = []
        for marker in unit.iter("Marker"):
            frame, kind = marker.get("Frame", "").strip(), marker.get("Type", "").strip()
            if kind not in ("0", "1", "2", "3"):
                raise wrong("Marker", "Type", marker.get("Type"), "0 to 3")
            if not frame.isdecimal() or not 1 <= int(frame) <= _LONGEST:
                raise wrong("Marker", "Frame", marker.get("Frame"), "a frame counted from 1")
            markers.append((int(frame) - 1, int(kind)))
        if markers:
            phase = np.zeros(_LONGEST, np.float16)
            for start, state in sorted(markers):
                phase[start:] = state
            earlier = columns.get(f"AU{number[1]}_phase", phase)
            columns[f"AU{number[1]}_phase"] = np.where(earlier > 0, earlier, phase)
    return FrameLabels(str(path), np.arange(_LONGEST, dtype=np.int16), columns, _LONGEST)


def read_mmi(root: PathLike, rotate: Mapping[str, int] | None = None) -> list[Source]:
    """Every frontal video with a phase file. The sides of an AU are pooled, and faces are tracked.

    Some clips are stored sideways. `rotate` gives degrees clockwise by clip name; none is guessed.
    """
    sources = []
    for path in find(root, "*-oao_aucs.xml"):
        name, session = path.name.removesuffix("-oao_aucs.xml"), path.with_name("session.xml")
        if not re.fullmatch(r"S\d+-\d+", name):
            raise InputError(f"{path}: expected a name like S001-001-oao_aucs.xml.")
        views = {track.get("view") for track in read_xml(session).iter("track")} if session.exists() else set()
        if views != {_PROFILE}:
            video = existing(path.with_name(f"{name}.avi"))
            sources.append(Source(video, name.split("-")[0], _labels(path), rotate=(rotate or {}).get(name, 0)))
    return sources
