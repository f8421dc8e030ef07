"""Pictures from a video, an image or a folder of frames: streamed, upright, with true times."""

import contextlib
import dataclasses
import functools
import queue
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from natsort import natsorted, ns
from PIL import Image, ImageOps

from jaxau.data import InputError
from jaxau.io.files import existing

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".pgm", ".ppm")
MOST_PIXELS = 80_000_000
_LUMA_LEVELS = [min(max(round((code - 16) * 255 / 219), 0), 255) for code in range(256)]
_BT601 = (2, 5, 6)  # FFmpeg's matrices whose luma is grey as images have it; 2 is none given
T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class Picture:
    """One frame. `pixels("gray")` and `pixels("rgb24")` give upright uint8 arrays."""

    time: float | None
    pixels: Callable[[str], np.ndarray]
    luma: Callable[[], np.ndarray] | None = None  # grey as the decoder gives it, where that is from 16 to 235

    def grey(self) -> tuple[np.ndarray, list[int] | None]:
        """The grey image as codes, and each code's level if it is not the code itself.

        Stretching a whole frame's range can cost as much as decoding it, and a face needs only its window.
        """
        return (self.pixels("gray"), None) if self.luma is None else (self.luma(), _LUMA_LEVELS)


def is_video(path: Path) -> bool:
    """Whether a recording that is no table is a video file."""
    return not path.is_dir() and path.suffix.lower() not in IMAGE_SUFFIXES


def image_files(path: Path) -> list[Path]:
    """The image itself, or a folder's images with 2 before 10."""
    if not path.is_dir():
        return [existing(path)]
    files = [f for f in path.iterdir() if f.suffix.lower() in IMAGE_SUFFIXES and not f.name.startswith(".")]
    if not files:
        raise InputError(f"{path} is a folder with no images ({', '.join(IMAGE_SUFFIXES)}).")
    return natsorted(files, key=lambda file: file.stem, alg=ns.IGNORECASE)


def _check_size(path: Path, width: int, height: int) -> None:
    if width * height > MOST_PIXELS:
        raise InputError(f"{path} is {width} x {height}, over the limit of {MOST_PIXELS:,} pixels. Scale it down.")


def _still(path: Path, turns: int) -> Picture:
    try:
        with Image.open(path) as file:
            _check_size(path, *file.size)
            image = ImageOps.exif_transpose(file)
    except (OSError, SyntaxError, Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise InputError(f"{path} cannot be read as an image ({error}). Replace it.") from error
    if image.mode[0] in "IF":  # 16 bits or more: Pillow's conversion would clip
        deep = np.asarray(image, float)
        top = 1 if deep.max() <= 1 else 2 ** max(np.ceil(np.log2(deep.max() + 1)), 8) - 1
        image = Image.fromarray(np.rint(deep * 255 / top).astype(np.uint8))
    image.info.pop("transparency", None)
    return Picture(None, lambda mode: np.rot90(np.asarray(image.convert("L" if mode == "gray" else "RGB")), turns))


def _ahead(items: Iterator[T], depth: int = 8) -> Generator[T, None, None]:
    """Produce `items` in a thread, so that decoding overlaps with the work on each frame."""
    waiting: queue.Queue[tuple[Any, BaseException | None]] = queue.Queue(depth)
    stop = threading.Event()

    def produce() -> None:
        try:
            for item in items:
                waiting.put((item, None))
                if stop.is_set():
                    return
            waiting.put((None, StopIteration()))
        except Exception as error:
            waiting.put((None, error))

    thread = threading.Thread(target=produce, daemon=True)
    thread.start()
    try:
        while (entry := waiting.get())[1] is None:
            yield entry[0]
        if not isinstance(entry[1], StopIteration):
            raise entry[1]
    finally:
        stop.set()
        with contextlib.suppress(queue.Empty):
            for _ in range(depth):
                waiting.get_nowait()
        thread.join()


def _expected_seconds(container: Any, stream: Any) -> float:
    if tag := stream.metadata.get("DURATION"):
        return sum(float(part) * 60**i for i, part in enumerate(reversed(tag.split(":"))))
    if container.format.name == "avi" and stream.frames:
        return float(stream.frames * stream.time_base)
    return float((stream.duration or 0) * stream.time_base)


def _decoded(path: Path, turns: int) -> Iterator[Picture]:
    import av

    count, packets, time, converter = 0, 0, -np.inf, av.video.reformatter.VideoReformatter()
    full = av.video.reformatter.ColorRange.JPEG

    def picture(frame: Any, time: float) -> Picture:
        quarter = turns + round(frame.rotation / 90)

        def pixels(mode: str, **options: Any) -> np.ndarray:
            return np.rot90(converter.reformat(frame, format=mode, **options).to_ndarray(), quarter)

        limited = frame.format.name == "yuv420p" and frame.color_range != full and frame.colorspace in _BT601
        luma = functools.partial(pixels, "gray", src_color_range=full, dst_color_range=full)
        return Picture(time, pixels, luma if limited else None)

    try:
        # Only local files: a playlist must not make the decoder open the network.
        with av.open(f"file:{existing(path)}", options={"protocol_whitelist": "file"}) as container:
            if not container.streams.video:
                raise InputError(f"{path} has no video in it.")
            stream = container.streams.video[0]
            _check_size(path, stream.codec_context.width, stream.codec_context.height)
            stream.codec_context.thread_type = "AUTO"
            origin, step = (container.start_time or 0) / av.time_base, 1 / float(stream.guessed_rate or 25)
            reordered = container.format.name == "avi"  # AVI stores no presentation times
            for packet in container.demux(stream):
                packets += packet.size > 0
                if packet.is_corrupt:
                    raise InputError(f"{path} is cut short or damaged at frame {count}. Copy it again.")
                for frame in packet.decode():
                    if frame.is_corrupt:
                        raise InputError(f"{path} is damaged at frame {count}. Copy or export it again.")
                    stamp = None if reordered and stream.codec_context.has_b_frames else frame.time
                    time = stamp - origin if stamp is not None and stamp - origin > time else max(time + step, 0)
                    count += 1
                    yield picture(frame, time)
            indexed = "mp4" in container.format.name and stream.frames
            short = (
                packets < stream.frames
                if indexed
                else time + origin + max(4 * step, 0.5) < _expected_seconds(container, stream)
            )
    except (av.FFmpegError, UnicodeError) as error:
        where = f"past frame {count}" if count else "as a video"
        raise InputError(
            f"{path} cannot be read {where} ({getattr(error, 'strerror', error)}). It may be cut short; copy it again."
        ) from error
    if short or not count:
        raise InputError(f"{path} is cut short: it stops after {count} frames. Copy it again.")


def read_pictures(path: Path, rotate: int = 0) -> Generator[Picture, None, None]:
    """Every frame in order. Times count from the start of the file; images have none."""
    turns = -rotate // 90
    if is_video(path):
        return _ahead(_decoded(path, turns))
    return (_still(file, turns) for file in image_files(path))


def write_video(path: Path, frames: Iterable[tuple[float, np.ndarray]], quality: int = 20) -> None:
    """Write (seconds, RGB image) pairs as H.264 in MP4, keeping their times. Lower `quality` is finer."""
    import av

    with path.open("wb") as file, av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("libx264", options={"crf": str(quality), "preset": "veryfast"})
        stream.time_base = stream.codec_context.time_base = Fraction(1, 60000)
        for number, (time, image) in enumerate(frames):
            if not number:
                stream.codec_context.height, stream.codec_context.width = (side // 2 * 2 for side in image.shape[:2])
            frame = av.VideoFrame.from_ndarray(
                np.ascontiguousarray(image[: stream.codec_context.height, : stream.codec_context.width]), format="rgb24"
            )
            frame.pts, frame.time_base = round(time * 60000), stream.codec_context.time_base
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
