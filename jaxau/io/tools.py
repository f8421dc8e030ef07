"""What each AU tool writes, and which of its columns are the traces."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxau.data import GRADES, InputError, split_au
from jaxau.io.sheet import Sheet, key

BLENDSHAPES = {
    "AU1": "browInnerUp",
    "AU2": "browOuterUp",
    "AU4": "browDown",
    "AU7": "eyeSquint",
    "AU10": "mouthUpperUp",
    "AU12": "mouthSmile",
    "AU14": "mouthDimple",
    "AU15": "mouthFrown",
    "AU16": "mouthLowerDown",
    "AU17": "mouthShrugLower",
    "AU18": "mouthPucker",
    "AU20": "mouthStretch",
    "AU22": "mouthFunnel",
    "AU24": "mouthPress",
    "AU26": "jawOpen",
    "AU28": "mouthRoll",
    "AU45": "eyeBlink",
}
"""Shapes averaged over their sides. Those for AU5, 6, 9 and 34 barely respond, and are left out."""

_LEVELS = {"notactive": 0.0} | {grade.lower(): i + 1.0 for i, grade in enumerate(GRADES)}


class Tool(NamedTuple):
    """A source of AU traces.

    Attributes:
        name: As shown to users.
        writes: Whether a header, as keys, is this tool's.
        suffix: What follows the AU number in a trace's name, as a regular expression.
        first_frame: The number of the first frame; None where that varies.
        smear: Frames on each side of a failed one that its zeros leak into.
        drops_failures: Frames without a face are left out of the file.
    """

    name: str
    writes: Callable[[set[str]], bool]
    suffix: str = ""
    first_frame: int | None = 0
    smear: int = 0
    drops_failures: bool = False


def _has_suffix(keys: set[str], suffix: str) -> bool:
    return any((parts := split_au(name)) and parts[1] == suffix for name in keys)


PLAIN = Tool("table", lambda keys: True, first_frame=None)
MEDIAPIPE = Tool("MediaPipe", lambda keys: bool({"browinnerup", "eyeblinkleft", "mouthsmileleft"} & keys), "", None)
TOOLS = (
    Tool(
        "OpenFace",
        lambda keys: (
            "confidence" in keys
            and ("success" in keys or "face" in keys)
            and (_has_suffix(keys, "r") or "x_67" in keys or "pose_tx" in keys)
        ),
        "r",
        1,
        smear=2,
    ),
    Tool("py-feat", lambda keys: bool({"facerectx", "facescore"} & keys)),
    Tool(
        "LibreFace",
        lambda keys: "frame_time_in_ms" in keys or ({"au_1", "au_1_intensity"} <= keys),
        "intensity",
        drops_failures=True,
    ),
    Tool("FaceReader", lambda keys: "video_time" in keys, r"(?!left|right|\+).*"),
    MEDIAPIPE,
    PLAIN,
)


def recognise(header: list[str]) -> Tool:
    """The tool that wrote a header."""
    keys = {key(name) for name in header}
    return next(tool for tool in TOOLS if tool.writes(keys))


def trace_columns(tool: Tool, header: list[str]) -> dict[str, list[str]]:
    """For each AU, the columns whose mean is its trace."""
    if tool is MEDIAPIPE:
        found = {au: [c for c in header if key(c).startswith(shape.lower())] for au, shape in BLENDSHAPES.items()}
        return {au: columns for au, columns in found.items() if columns}
    named = ((column, split_au(column)) for column in header)
    return {parts[0]: [column] for column, parts in named if parts and re.fullmatch(tool.suffix, parts[1])}


def traces(tool: Tool, sheet: Sheet) -> dict[str, np.ndarray]:
    """Each AU's trace, NaN where the tool failed."""
    columns = trace_columns(tool, sheet.columns)
    if not columns:
        raise InputError(f"{sheet.path} is {tool.name} output with no AU columns. Export it again with action units.")
    failed = failures(sheet)
    values = {au: np.mean([sheet.numbers(c, _LEVELS) for c in names], axis=0) for au, names in columns.items()}
    return {au: np.where(failed, np.nan, trace) for au, trace in values.items()}


def failures(sheet: Sheet) -> np.ndarray:
    """Rows that a `success` column marks as failed."""
    column = sheet.find("success")
    return np.zeros(len(sheet), bool) if column is None else sheet.numbers(column) != 1


def stated_rate(sheet: Sheet) -> float | None:
    """The frame rate in a FaceReader preamble."""
    for row in sheet.preamble:
        if len(row) > 1 and key(row[0]) == "frame_rate" and re.fullmatch(r"[1-9]\d*([.,]\d+)?", row[1]):
            return float(row[1].replace(",", "."))
    return None
