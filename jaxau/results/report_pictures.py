"""Pictures of faces for checking results: thumbnails of events, and who has which number."""

import base64
import collections
import contextlib
import io
import warnings
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from jaxau.io.manifest import Source
from jaxau.io.video import CutShort, Picture
from jaxau.results.analysis import Analysis
from jaxau.results.report import least_sure
from jaxau.results.run_records import Row
from jaxau.results.study_measures import frames_of

_SIDE = 112
_WIDEST = 1280


def _encoded(image: Image.Image, kind: str) -> bytes:
    with io.BytesIO() as file:
        image.save(file, kind)
        return file.getvalue()


def _jpeg(image: Image.Image) -> str:
    return base64.b64encode(_encoded(image, "jpeg")).decode()


def _pictures(source: Source, start: float | None, numbers: Collection[int]) -> Iterator[Picture]:
    """The frames with these numbers, none of which is before `start`."""
    with warnings.catch_warnings(), contextlib.closing(source.replace(start=start).pictures()) as pictures:
        warnings.simplefilter("ignore", CutShort)  # it has been said
        last = max(numbers)
        for picture in pictures:
            if picture.number in numbers:
                yield picture
            if picture.number >= last:
                return


def _face(picture: Picture, box: np.ndarray) -> np.ndarray:
    """A square around the face, black beyond the picture."""
    middle, half = (box[:2] + box[2:]) / 2, 0.65 * max(*(box[2:] - box[:2]), 2)
    square = np.rint([*(middle - half), *(middle + half)]).astype(int)
    inside = square.clip([0, 0, 1, 1], np.tile(picture.shape[::-1], 2) - [1, 1, 0, 0])
    image = Image.fromarray(np.ascontiguousarray(picture.window(*inside.tolist())))
    return np.asarray(image.crop(tuple((square - np.tile(inside[:2], 2)).tolist())).resize((_SIDE, _SIDE)))


def _moments(analysis: Analysis, events: Sequence[Row]) -> dict[str, list[int]]:
    """For the rest face and each listed event, which of the analysis's frames to show."""
    assert analysis.boxes is not None
    seen, time = np.flatnonzero(np.isfinite(analysis.boxes).all(1)), analysis.recording.time
    rest = analysis.rest_frame
    moments = {"rest": [rest]} if rest is not None and rest in seen else {}
    if time is None:
        return moments
    for number in least_sure(events):
        edges = np.array([events[number][edge] for edge in ("start", "apex_start", "apex_end", "end")], float)
        edges = np.where(np.isnan(edges), np.linspace(edges[0], edges[-1], 4), edges)  # an event with no phases
        middles = (edges[1:] + edges[:-1]) / 2
        own = seen[frames_of(time[seen], edges[0], edges[-1])]
        if len(own):
            moments[str(number)] = own[np.abs(time[own] - middles[:, None]).argmin(1)].tolist()
    return moments


def _named_rest(source: Source) -> str:
    """The whole picture at the start of a neutral that lies outside the source's own frames."""
    if isinstance(source.neutral, tuple):
        source = source.replace(start=source.neutral[0], end=None)
    with contextlib.closing(
        (Source(source.neutral) if isinstance(source.neutral, Path) else source).pictures()
    ) as shown:
        image = Image.fromarray(np.ascontiguousarray(next(shown).pixels("rgb24")))
    image.thumbnail((4 * _SIDE, 2 * _SIDE))
    return _jpeg(image)


def thumbnails(analyses: Sequence[Analysis], events: Sequence[Sequence[Row]]) -> dict[str, Row]:
    """For each analysis of one source, JPEG files in base 64: its `rest` face, and a strip for each of its `events`."""
    moments = {a: _moments(a, own) for a, own in zip(analyses, events) if a.boxes is not None}
    wanted, faces = collections.defaultdict(set), dict[tuple[Analysis, int], np.ndarray]()
    for analysis, strips in moments.items():
        for row in (row for rows in strips.values() for row in rows):
            wanted[int(analysis.recording.frame[row])].add((analysis, row))
    source = analyses[0].source
    for picture in _pictures(source, source.start, wanted) if wanted else ():
        faces |= {(a, row): _face(picture, np.asarray(a.boxes)[row]) for a, row in wanted[picture.number]}
    found = {}
    for analysis, strips in moments.items():
        joined = {
            key: Image.fromarray(np.hstack([faces[analysis, row] for row in rows])) for key, rows in strips.items()
        }
        jpegs = {key: _jpeg(strip) for key, strip in joined.items()}
        if source.neutral and "rest" not in jpegs:
            jpegs["rest"] = _named_rest(source)
        found[analysis.recording.name] = ({"rest": jpegs.pop("rest")} if "rest" in jpegs else {}) | {"events": jpegs}
    return found


def who_is_who(analyses: Sequence[Analysis], numbers: Sequence[int | None]) -> bytes | None:
    """A PNG file of as few frames as show everyone, with each face's number. None if faces' places are not known."""
    if any(analysis.boxes is None for analysis in analyses):
        return None
    boxes, recording = np.stack([np.asarray(analysis.boxes) for analysis in analyses]), analyses[0].recording
    seen, panels = np.isfinite(boxes).all(2), []
    missing = seen.any(1)
    while missing.any():
        row = int(seen[missing].sum(0).argmax())
        missing &= ~seen[:, row]
        start = None if recording.time is None else float(recording.time[row]) - 1e-3
        (picture,) = _pictures(analyses[0].source, start, {int(recording.frame[row])})
        scale = min(_WIDEST / picture.shape[1], 1)
        image = Image.fromarray(np.ascontiguousarray(picture.pixels("rgb24")))
        image = image.resize((round(image.width * scale), round(image.height * scale)))
        pen, size = ImageDraw.Draw(image), max(image.width // 40, 14)
        for person in np.flatnonzero(seen[:, row]).tolist():
            left, top, right, bottom = (boxes[person, row] * scale).tolist()
            pen.rectangle((left, top, right, bottom), outline="yellow", width=2)
            corner = max(left, 0), max(top - 1.3 * size, 0)
            pen.text(
                corner, f"face{numbers[person] or 0}", "yellow", font_size=size, stroke_width=2, stroke_fill="black"
            )
        panels.append(np.asarray(image))
    return _encoded(Image.fromarray(np.vstack(panels)), "png") if panels else None
