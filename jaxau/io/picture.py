"""One frame's pixels: upright, square, and converted only as far as they are asked for."""

import dataclasses
import functools
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

Box = tuple[int, int, int, int]  # left, top, right, bottom

_LUMA_LEVELS = [min(max(round((code - 16) * 255 / 219), 0), 255) for code in range(256)]
_BT601 = (2, 5, 6)  # FFmpeg's matrices whose luma is grey as images have it; 2 is none given
_FULL_RANGE = 2
_PLANAR = {f"yuv{kind}p{depth}" for kind in ("420", "422", "444", "j420", "j422", "j444") for depth in ("", "10le")}
_local = threading.local()


@dataclasses.dataclass(frozen=True)
class Picture:
    """One frame. `pixels("gray")` and `pixels("rgb24")` give upright uint8 arrays. Any thread may ask for them."""

    time: float | None
    pixels: Callable[[str], np.ndarray]
    luma: Callable[[], np.ndarray] | None = None  # grey as the decoder gives it, where that is from 16 to 235
    size: tuple[int, int] | None = None  # `shape`, where it is known without converting
    part: Callable[[Box, int], np.ndarray] | None = None  # `window`, where that need not convert the whole
    stretch: tuple[float, float] = (1.0, 1.0)  # from x and y in the file's own pixels, upright, to these
    number: int = 0  # in the whole recording, from 0

    @functools.cached_property
    def shape(self) -> tuple[int, int]:
        """Height and width."""
        return self.size or self.pixels("gray").shape[:2]

    def grey(self) -> tuple[np.ndarray, list[int] | None]:
        """The grey image as codes, and each code's level if it is not the code itself.

        Stretching a whole frame's range can cost as much as decoding it, and a face needs only its window.
        """
        return (self.pixels("gray"), None) if self.luma is None else (self.luma(), _LUMA_LEVELS)

    def window(self, left: int, top: int, right: int, bottom: int, factor: int = 1) -> np.ndarray:
        """The RGB pixels of a box that lies inside the picture, averaged down by `factor`.

        To be averaged, the box must start at even places, and have sides that twice the factor divides.
        """
        if self.part is not None and left < right and top < bottom:
            return self.part((left, top, right, bottom), factor)
        pixels = self.pixels("rgb24")[top:bottom, left:right]
        return pixels if factor == 1 else np.asarray(Image.fromarray(pixels).reduce(factor))


class View(NamedTuple):
    """How a video's frames are shown: fitted to a size, mirrored left to right, then turned anticlockwise."""

    height: int
    width: int
    mirrored: bool
    turns: int

    def upright(self, image: np.ndarray) -> np.ndarray:
        return np.rot90(image[:, ::-1] if self.mirrored else image, self.turns)

    def stored(self, box: Box) -> Box:
        """Where a box of the upright picture lies before mirroring and turning."""
        left, top, right, bottom = box
        for turn in reversed(range(self.turns % 4)):
            width = self.height if turn % 2 else self.width
            left, top, right, bottom = width - bottom, left, width - top, right
        return (self.width - right, top, self.width - left, bottom) if self.mirrored else (left, top, right, bottom)


def _convert(frame: Any, mode: str, **options: Any) -> np.ndarray:
    """Each thread keeps its converters, which cannot be shared and are slow to set up for a new size."""
    if not hasattr(_local, "converter"):
        from av.video.reformatter import VideoReformatter

        _local.converter = functools.lru_cache(8)(lambda *kind: VideoReformatter())
    return _local.converter(frame.width, frame.height, mode).reformat(frame, format=mode, **options).to_ndarray()


def _bytes(plane: Any) -> np.ndarray:
    return np.frombuffer(plane, np.uint8).reshape(plane.height, plane.line_size)


def _span(start: int, stop: int, size: int) -> tuple[int, int]:
    """A range with a margin for colour's interpolation, from an even start, in one of few lengths."""
    length = min((stop - start + 16 + 31) // 32 * 32, size)
    return min(max(start - 6, 0) // 2 * 2, size - length), length


def _cut_out(frame: Any, box: Box, tags: tuple[int, int], factor: int) -> np.ndarray:
    """A box of a planar frame with even sides, converted as a small frame of its own."""
    left, top, right, bottom = box
    (x, width), (y, height) = _span(left, right, frame.width), _span(top, bottom, frame.height)
    if factor > 1:
        x, y, width, height = left, top, right - left, bottom - top
    small, depth = type(frame)(width, height, frame.format.name), 1 + frame.format.name.endswith("le")
    small.colorspace, small.color_range = tags
    for source, target in zip(frame.planes, small.planes):
        row, column, length = y * target.height // height, x * target.width // width * depth, target.width * depth
        _bytes(target)[:, :length] = _bytes(source)[row : row + target.height, column : column + length]
    if factor > 1:
        return _convert(small, "rgb24", width=width // factor, height=height // factor, interpolation="AREA", threads=1)
    return _convert(small, "rgb24", threads=1)[top - y : bottom - y, left - x : right - x]


def of_frame(frame: Any, time: float, view: View, pixel_aspect: float) -> Picture:
    """A decoded frame, as large as fits the view with its pixels made square, with black beyond."""
    scale = min(view.width / (frame.width * pixel_aspect), view.height / frame.height)
    width, height = max(round(frame.width * pixel_aspect * scale), 1), max(round(frame.height * scale), 1)
    if max(1 - width / view.width, 1 - height / view.height) < 0.02:  # the same shape but for rounding
        width, height = view.width, view.height
    as_stored = (frame.height, frame.width) == (height, width) == view[:2]
    layout, tags, lock = frame.format.name, (frame.colorspace, frame.color_range), threading.Lock()

    @functools.cache
    def pixels(mode: str) -> np.ndarray:
        with lock:  # the converter changes the frame's tags while it works
            image = _convert(frame, mode, width=width, height=height)
        if (height, width) != view[:2]:
            spare = (view.height - height, view.width - width, 0)[: image.ndim]
            image = np.pad(image, [(n // 2, n - n // 2) for n in spare])
        return view.upright(image)

    def luma() -> np.ndarray:
        codes = view.upright(_bytes(frame.planes[0])[:, :width])
        codes.flags.writeable = False  # the decoder may still predict from it
        return codes

    def part(box: Box, factor: int) -> np.ndarray:
        return view.upright(_cut_out(frame, view.stored(box), tags, factor))

    limited = layout == "yuv420p" and tags[0] in _BT601 and tags[1] != _FULL_RANGE
    across, down = width / frame.width, height / frame.height
    return Picture(
        time,
        pixels,
        luma if as_stored and limited else None,
        (view.width, view.height) if view.turns % 2 else (view.height, view.width),
        part if as_stored and layout in _PLANAR and not (width % 2 or height % 2) else None,
        (down, across) if view.turns % 2 else (across, down),
    )
