"""What each AU tool writes. `traces` reads them all from these descriptions."""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from jaxau.data import split_au
from jaxau.io.sheet import key

Namer = Callable[[str], tuple[str, str] | None]
"""From a column's name, the AU whose trace it holds and its side: left, right, or empty for the whole face."""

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
"""MediaPipe's shapes. Those for AU5, 6, 9 and 34 barely respond, and are left out."""

ANGLES = {
    "pitch": "pose_rx|(head)?pitch(_degrees)?",
    "yaw": "pose_ry|(head)?yaw(_degrees)?",
    "roll": "pose_rz|(head)?roll(_degrees)?",
    "gaze_x": "gaze_angle_x|gaze_yaw",
    "gaze_y": "gaze_angle_y|gaze_pitch",
}
"""The head's and the eyes' angles, and patterns for the tools' names of them. Each tool keeps its unit and sign."""

_DEPTH_SHAPES = {"AU5": "eyeWide", "AU6": "cheekSquint", "AU9": "noseSneer", "AU34": "cheekPuff"}
_ANY_SHAPE = r"neutral|(brow|cheek|eye|jaw|mouth|nose)[a-z]+|head(yaw|pitch|roll)"

_ONE_WORD = re.compile(r"facerect(x|y|width)|facescore|blendshapecount|nooffaces|head(yaw|pitch|roll)")


class Tool(NamedTuple):
    """A source of AU traces. Columns are named by their `key`.

    Attributes:
        name: As shown to users.
        writes: Whether a header is this tool's.
        trace: Which columns are traces.
        present: The value from which an AU counts as present; None where 0 is not a population's rest.
        least: The least rise that counts as a movement.
        measures: A pattern for the other columns that measure the face. They tell a face at rest from a row of zeros.
        first_frame: The number of the first frame; None where that varies.
        smear: Frames on each side of a failed one that its zeros leak into.
        drops_failures: Frames without a face are left out of the file, even at its start.
        renames: The usual names of its own columns. An empty one leaves the column out.
        lists: Columns with a list in each cell, and the names of its first numbers.
        scale: From its numbers to a scale on which rest is 0.
        interleaved: Other sensors' rows lie between the frames.
        timecode: Its times are the time of day as timecodes, by default at this rate.
        unit_range: `present` and `least` for an export from 0 to 1, where the tool also has grades.
    """

    name: str
    writes: Callable[[set[str]], bool]
    trace: Namer
    present: float | None
    least: float
    measures: str = ""
    first_frame: int | None = 0
    smear: int = 0
    drops_failures: bool = False
    renames: Mapping[str, str] = {}
    lists: Mapping[str, tuple[str, ...]] = {}
    scale: Callable[[np.ndarray], np.ndarray] = np.asarray
    interleaved: bool = False
    timecode: int | None = None
    unit_range: tuple[float, float] | None = None


def _numbered(suffix: str) -> Namer:
    """Columns like AU12 followed by the pattern `suffix`, which may have a group for the side."""

    def name(column: str) -> tuple[str, str] | None:
        au, rest = split_au(column) or ("", "")
        match = re.fullmatch(suffix, re.sub(r"^[^\w+]+", "", rest))
        return (au, "".join(match.groups(""))) if au and match else None

    return name


def _joined(name: str) -> str:
    return key(name).replace("_", "")


def _shapes(shapes: Mapping[str, str]) -> Namer:
    def name(column: str) -> tuple[str, str] | None:
        side = next((side for side in ("left", "right") if key(column).endswith(side)), "")
        return next(((au, side) for au, shape in shapes.items() if _joined(column).startswith(shape.lower())), None)

    return name


def _has_suffix(keys: set[str], suffix: str) -> bool:
    return any(map(_numbered(suffix), keys))


PLAIN = Tool("table", lambda keys: True, _numbered(""), present=None, least=0, first_frame=None)
TOOLS = (
    Tool(
        "OpenFace",
        lambda keys: (
            "confidence" in keys
            and ("success" in keys or "face" in keys)
            and (_has_suffix(keys, "r") or "x_67" in keys or "pose_tx" in keys)
        ),
        _numbered("r"),
        present=1,
        least=0.5,
        measures="confidence|pose_tx",
        first_frame=1,
        smear=2,
    ),
    Tool(
        "OpenFace 3",
        lambda keys: {"action_units", "face_detection"} <= keys,
        _numbered(""),
        present=0.5,
        least=0.25,
        measures="box_(left|right)",
        # The time is that of processing, and the id only ranks the faces of each frame.
        renames={"timestamp": "", "face_id": "face", "video_path": "input", "image_path": "input"},
        lists={
            "action_units": ("AU1", "AU2", "AU4", "AU6", "AU9", "AU12", "AU25", "AU26"),
            "face_detection": ("box_left", "box_top", "box_right"),
        },
    ),
    Tool(
        "iMotions",
        lambda keys: _has_suffix(keys, "evidence"),
        _numbered("evidence"),
        present=0.5,
        least=0.25,
        measures="joy_evidence",
        renames={"timestamp": "time_ms", "frameno": "frame", "nooffaces": "success", "name": "input"},
        scale=lambda evidence: 1 / (1 + 10 ** -evidence.clip(-99, 99)),  # evidence is the logarithm of the odds
        interleaved=True,
    ),
    Tool(
        "py-feat",
        lambda keys: bool({"facerectx", "facescore"} & keys),
        _numbered(""),
        present=0.5,
        least=0.25,
        measures="facerect(x|y|width)|facescore",
    ),
    Tool(
        "LibreFace",
        lambda keys: "frame_time_in_ms" in keys or ({"au_1", "au_1_intensity"} <= keys),
        _numbered("intensity"),
        present=1,
        least=0.5,
        measures="pitch|yaw|roll",
        drops_failures=True,
    ),
    Tool(
        "FaceReader",
        lambda keys: "video_time" in keys,
        _numbered(r"(left|right)?(?!\+).*"),
        present=1,
        least=0.5,
        measures="neutral|happy|sad|angry|surprised",
        unit_range=(0.3, 0.1),
    ),
    Tool(
        "Live Link Face",
        lambda keys: {"timecode", "blendshapecount"} <= keys,
        _shapes(BLENDSHAPES | _DEPTH_SHAPES),
        present=0.3,
        least=0.1,
        measures=_ANY_SHAPE,
        renames={"blendshapecount": "success"},
        timecode=60,
    ),
    Tool(
        "MediaPipe",
        lambda keys: bool({"browinnerup", "eyeblinkleft", "mouthsmileleft"} & keys),
        _shapes(BLENDSHAPES),
        present=0.3,
        least=0.1,
        measures=_ANY_SHAPE,
        first_frame=None,
    ),
    PLAIN,
)


def as_written(name: str) -> str:
    """A name that a tool writes as one word, such as FaceRectX, joined again if it was split into words."""
    return _joined(name) if _ONE_WORD.fullmatch(_joined(name)) else name


def angle(column: str) -> str | None:
    """Which of the `ANGLES` a column holds."""
    return next((name for name, pattern in ANGLES.items() if re.fullmatch(pattern, key(as_written(column)))), None)


def recognise(header: list[str]) -> Tool:
    """The tool that wrote a header."""
    keys = {spelling for name in header for spelling in (key(name), _joined(name))}
    return next(tool for tool in TOOLS if tool.writes(keys))
