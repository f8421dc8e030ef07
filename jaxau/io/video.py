"""Pictures from a video, an image or a folder of frames: streamed, upright, with true times."""

import collections
import contextlib
import dataclasses
import functools
import itertools
import queue
import threading
import warnings
from collections.abc import Generator, Iterable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from natsort import natsorted, ns
from PIL import Image, ImageOps

from jaxau.data import InputError
from jaxau.io.files import existing
from jaxau.io.picture import Picture, View, of_frame
from jaxau.io.truncation import is_cut_short

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".pgm", ".ppm")
VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".wmv", ".asf", ".mpg", ".mpeg", ".mts", ".m2ts", ".ts"),
    *(".mod", ".vob", ".mxf", ".dv", ".flv", ".3gp", ".ogv", ".y4m"),
)  # by which videos are found in a folder; one that is named may have any
MOST_PIXELS = 80_000_000
_LAST_PACKETS = 24  # damage with no more than these after it is at the end: decoders report it up to 16 late
_ONE_FRAME_A_PACKET = {"mov", "matroska"}, {"h264", "hevc", "vp9", "av1", "prores", "mjpeg", "ffv1"}
_SLACK = 1e-6  # seconds by which a frame's time may fall short of the same time as typed
T = TypeVar("T")


class CutShort(UserWarning):
    """A video stops early, and only the frames before the cut were read."""


@dataclasses.dataclass
class _Reading:
    """How far a video has been read, and whether it was found to stop early."""

    start: float = -np.inf
    end: float = np.inf
    frames: int = 0
    time: float = -np.inf
    cut_short: bool = False
    draining: bool = False  # no packets are left, only frames that the decoder holds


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

    @functools.cache
    def pixels(mode: str) -> np.ndarray:
        return np.rot90(np.asarray(image.convert("L" if mode == "gray" else "RGB")), turns)

    return Picture(None, pixels, size=image.size if turns % 2 else image.size[::-1])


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


def _view(frame: Any, pixel_aspect: float, turns: int) -> View:
    """The view that a video's first frame sets. Its display matrix may mirror as well as turn."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    a, b, _, c, d = (1, 0, 0, 0, 1) if matrix is None else np.frombuffer(matrix, np.int32)[:5].tolist()
    mirrored = a * d < b * c
    tagged = round(np.arctan2(c, d) / (np.pi / 2))
    return View(frame.height, max(round(frame.width * pixel_aspect), 1), mirrored, turns + tagged)


def _from_key_frame(packets: Iterator[Any], stream: Any, reading: _Reading) -> Iterator[Any]:
    """The packets from the last key frame before `reading.start`. Earlier ones are counted, not decoded."""
    start = (reading.start + (stream.container.start_time or 0) / 1e6) / stream.time_base
    held, skipped = list[Any](), 0
    for packet in packets:
        if packet.pts is None or packet.pts > start or not (held or packet.is_keyframe):
            held.append(packet)
            break
        if packet.is_keyframe:
            held, skipped = [], skipped + sum(not earlier.is_discard for earlier in held)
        if skipped and held and packet.pts < held[0].pts:  # shown before its key frame, and needs what was skipped
            skipped += not packet.is_discard
        else:
            held.append(packet)
    reading.frames = skipped
    return itertools.chain(held, packets)


def _intact(path: Path, stream: Any, reading: _Reading) -> Iterator[tuple[Any, float | None]]:
    """Whole frames and their times in the file. Damage at the end stops them; damage elsewhere is refused."""
    import av

    container, decoder = stream.container, stream.codec_context
    packets: Iterator[Any] = (packet for packet in container.demux(stream) if packet.size)
    slots: collections.deque[int] = collections.deque()  # AVI stores no times, only each packet's place

    def decode(packet: Any) -> Iterator[tuple[Any, float | None]]:
        if container.format.name == "avi" and packet and packet.dts is not None:
            slots.append(packet.dts)
        for frame in decoder.decode(packet):
            if frame.is_corrupt:
                raise EOFError
            stamp = slots.popleft() if slots else frame.pts
            if container.format.name == "avi" and not decoder.has_b_frames and frame.dts is not None:
                stamp = frame.dts  # exact even where a packet gave no frame
            yield frame, None if stamp is None else float(stamp * stream.time_base)

    try:
        containers, codecs = _ONE_FRAME_A_PACKET
        if (
            reading.start > 0
            and container.format.name.split(",")[0] in containers
            and decoder.codec.canonical_name in codecs
        ):
            packets = _from_key_frame(packets, stream, reading)
        padded: Iterator[Any] = itertools.chain(packets, [None])
        for packet, following in itertools.pairwise(padded):
            # A transport stream's last packet is cut with no mark.
            if following is None and (packet.is_corrupt or (reading.cut_short and container.format.name == "mpegts")):
                reading.cut_short = True
                break
            try:
                yield from decode(packet)
            except (av.InvalidDataError, EOFError):
                if reading.frames or packet.is_keyframe:  # else the file starts between key frames
                    raise
        reading.draining = True
        yield from decode(None)
    except (av.FFmpegError, EOFError) as error:
        reading.cut_short = True
        if next(itertools.islice(packets, _LAST_PACKETS, None), None) is not None:
            raise InputError(f"{path} is damaged near frame {reading.frames}. Copy or export it again.") from error


def _pictures(path: Path, stream: Any, turns: int, reading: _Reading) -> Iterator[Picture]:
    origin, step = (stream.container.start_time or 0) / 1e6, 1 / float(stream.guessed_rate or 25)
    aspect, view, size, longest = float(stream.sample_aspect_ratio or 1), None, None, step
    for frame, stamp in _intact(path, stream, reading):
        if view is None or size != (frame.width, frame.height):
            aspect = float(stream.codec_context.sample_aspect_ratio or aspect) if view else aspect
            size, view = (frame.width, frame.height), view or _view(frame, aspect, turns)
            _check_size(path, *size)
            _check_size(path, view.width, view.height)
        time = stamp - origin if stamp is not None and stamp - origin > reading.time else max(reading.time + step, 0)
        if time >= reading.end - _SLACK:
            reading.cut_short, reading.frames = False, reading.frames + 1  # what was asked for is whole
            return
        if reading.time > -np.inf:
            if reading.cut_short and reading.draining and time - reading.time > 1.5 * longest:
                return  # it was stored ahead of frames that are lost
            longest = max(longest, time - reading.time)
        reading.frames, reading.time = reading.frames + 1, time
        if time >= reading.start - _SLACK:
            yield dataclasses.replace(of_frame(frame, time, view, aspect), number=reading.frames - 1)


def open_video(path: Path) -> Any:
    """PyAV's container. It reads only local files: a playlist must not make the decoder open the network."""
    import av

    # Before version 19, which needs Python 3.12, PyAV refuses a file with a tag that is not UTF-8.
    tags: dict[str, Any] = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
    return av.open(f"file:{existing(path)}", options={"protocol_whitelist": "file"}, **tags)


def _decoded(path: Path, turns: int, reading: _Reading) -> Iterator[Picture]:
    import av

    try:
        with open_video(path) as container:
            cover = av.stream.Disposition.attached_pic
            stream = next((s for s in container.streams.video if not s.disposition & cover), None)
            if stream is None or stream.codec_context is None:
                raise InputError(f"{path} has no video in it that can be read.")
            _check_size(path, stream.codec_context.width, stream.codec_context.height)
            stream.codec_context.thread_type = "AUTO"
            reading.cut_short = is_cut_short(path, container.format.name)
            yield from _pictures(path, stream, turns, reading)
    except av.FFmpegError as error:
        if not reading.frames:
            raise InputError(
                f"{path} cannot be read as a video ({error.strerror}). It may be cut short: an MP4 or MOV then "
                "loses the index that its frames need. Copy it again."
            ) from error
        raise InputError(f"{path} is damaged near frame {reading.frames}. Copy or export it again.") from error
    if not reading.frames:
        raise InputError(f"{path} is cut short before its first frame. Copy it again.")


def _video(path: Path, turns: int, reading: _Reading) -> Generator[Picture, None, None]:
    yield from _ahead(_decoded(path, turns, reading))
    if reading.cut_short:
        warnings.warn(
            f"{path} is cut short. Its first {reading.frames} frames survive, up to {reading.time:.2f} s.",
            CutShort,
            stacklevel=2,
        )


def in_span(time: np.ndarray, start: float | None, end: float | None) -> np.ndarray:
    """Which frames are from `start` on and before `end`, in seconds."""
    return (time >= (-np.inf if start is None else start - _SLACK)) & (time < (np.inf if end is None else end - _SLACK))


def read_pictures(
    path: Path, rotate: int = 0, start: float | None = None, end: float | None = None, fps: float | None = None
) -> Generator[Picture, None, None]:
    """The frames in order, a video's all of one shape: all of them, or those from `start` on and before `end`.

    Numbers and times count from the start of the file. Images have no times; `fps` places `start` and `end` in them.
    """
    turns, whole = -rotate // 90, start is None and end is None
    if is_video(path):
        pictures = _video(path, turns, _Reading(-np.inf if start is None else start, np.inf if end is None else end))
    elif fps or whole:
        files = image_files(path)
        numbers = np.flatnonzero(in_span(np.arange(len(files)) / (fps or 1), start, end)).tolist()
        pictures = (dataclasses.replace(_still(files[number], turns), number=number) for number in numbers)
    else:
        raise InputError(f"{path} has no times, so its start and end cannot be found. Give --fps.")
    return pictures if whole else _at_least_one(pictures, no_frames(path, start, end))


def no_frames(path: Path, start: float | None, end: float | None) -> InputError:
    """The error for a trial that lies outside its recording."""
    until = "its end" if end is None else f"{end:g} s"
    return InputError(f"{path} has no frames from {start or 0:g} s to {until}. Check the start and end, in seconds.")


def _at_least_one(pictures: Generator[Picture, None, None], error: InputError) -> Generator[Picture, None, None]:
    with contextlib.closing(pictures):
        if (first := next(pictures, None)) is None:
            raise error
        yield first
        yield from pictures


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
