"""From video files to phases."""

import functools
import os
import tempfile
from pathlib import Path

import av
import jax
import numpy as np
import pandas as pd
from PIL import Image
from skimage.filters import gaussian

import jaxau
from bench.commands import FOLDER, OUT, command
from bench.timing import faster, process, timed, within

CLIP = 250  # frames at 25 a second


@functools.cache
def workshop():
    """A scratch folder with a synthetic study and a phase model trained on it."""
    scratch = tempfile.TemporaryDirectory()
    study = jaxau.io.read_manifest(jaxau.synthetic.write_study(Path(scratch.name), 5, CLIP))
    models = jaxau.train(jax.random.key(0), jaxau.kcorf.Config(), jaxau.features.extract(study[1:]))
    return scratch, study[0], models


def long_recording(name, width, height, repeats, grain=3):
    """The first person on a grainy backdrop, looped without coding it again, with landmarks beside it."""
    scratch, source, _ = workshop()
    rng, folder, scale = np.random.default_rng(0), Path(scratch.name), height // 180
    backdrop = 128 + 300 * gaussian(rng.normal(size=(height, width + CLIP, 3)), 4, channel_axis=2)

    def frames():
        for number, picture in enumerate(jaxau.io.read_pictures(source.path)):
            image = backdrop[:, number : number + width].copy()
            face = Image.fromarray(picture.pixels("rgb24")).resize((160 * scale,) * 2, Image.Resampling.BILINEAR)
            image[: face.height, : face.width] = face
            yield picture.time, (image + grain * rng.standard_normal((height, width, 1))).clip(0, 255).astype(np.uint8)

    clip, path = folder / f"clip{height}-{grain}.mp4", folder / f"{name}.mp4"
    if not clip.exists():
        jaxau.io.write_video(clip, frames())
    with av.open(str(path), "w") as target:
        for turn in range(repeats):
            with av.open(str(clip)) as original:
                stream = target.streams[0] if turn else target.add_stream_from_template(original.streams[0])
                for packet in (p for p in original.demux() if p.size):
                    shift = round(turn * CLIP / 25 / packet.time_base)
                    packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, stream
                    target.mux(packet)
    marks = pd.concat([(pd.read_csv(source.landmarks) + 0.5) * scale - 0.5] * repeats)
    marks.assign(frame=range(len(marks))).to_csv(folder / f"{name}.landmarks.csv", index=False)
    return jaxau.io.Source(path).with_landmarks_beside()


def decode(path, each=lambda number: None):
    with av.open(str(path)) as container:
        container.streams.video[0].codec_context.thread_type = "AUTO"
        for number, _ in enumerate(container.decode(video=0)):
            each(number)
    return number + 1


def video_720p():
    _, first, models = workshop()
    for grain in (3, 0):  # a clean picture decodes faster, which leaves less time for the rest
        source = long_recording(f"hd{grain}", 1280, 720, 8, grain)
        ours = timed(lambda s=source: next(jaxau.analyse([s], models)).frames, 3)
        theirs = timed(functools.partial(decode, source.path), 3)
        same = (ours.result.AU12_phase.to_numpy() == np.tile(pd.read_csv(first.labels).AU12_phase, 8)).mean()
        work = (
            f"720p H.264 at {source.path.stat().st_size * 8e-6 / 80:.1f} Mbit/s with landmarks to phases, 2,000 frames"
        )
        yield within(work, ours, "decoding alone", theirs.warm, f"{same:.0%} of phases right")


def real_video(data, path, height, seconds):
    """The real 640x360 clip at a height, played forth and back."""
    frames = [p.pixels("rgb24") for p in jaxau.io.read_pictures(next((data / "expressive_clip").glob("*.mp4")))]
    frames += frames[::-1]
    resized = (Image.fromarray(frames[i % len(frames)]).resize((height * 16 // 9, height)) for i in range(30 * seconds))
    jaxau.io.write_video(path, ((i / 30, np.asarray(image)) for i, image in enumerate(resized)), quality=23)
    return path


def tracking(data):
    """Whole commands. PEER_PYTHON names an interpreter that has Google's `mediapipe`."""
    peaks = {}
    for height, seconds in ((360, 12), (360, 120), (1080, 60)):
        path, theirs = real_video(data, FOLDER / "real.mp4", height, seconds), None
        if "PEER_PYTHON" in os.environ:
            peer = os.environ["PEER_PYTHON"], data / "google_face_landmarker" / "run_peer.py"
            theirs = process(*peer, path, path.with_suffix(".csv")).seconds
        ours = command("predict", path, "--out", OUT)
        peaks[seconds] = ours.result
        memory = f"{ours.result:.0f} MB" + f", {ours.result / peaks[12]:.2f}x that of 12 s" * (seconds == 120)
        yield faster(
            f"`predict`, {seconds} s of real {height}p video", ours, "Google's Face Landmarker", theirs, memory
        )
