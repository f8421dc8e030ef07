"""From video files to phases."""

import functools
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import av
import jax
import numpy as np
import pandas as pd
from PIL import Image
from skimage.filters import gaussian

import jaxau
from bench.timing import faster, peak_megabytes, timed, within
from jaxau.face import weights
from jaxau.io import cache

CLIP = 250  # frames at 25 a second


@functools.cache
def workshop():
    """A scratch folder with a synthetic study and a phase model trained on it."""
    scratch = tempfile.TemporaryDirectory()
    os.environ["JAXAU_CACHE_GB"] = "0"
    study = jaxau.io.read_manifest(jaxau.synthetic.write_study(Path(scratch.name), 5, CLIP))
    models = jaxau.train(jax.random.key(0), jaxau.kcorf.Config(), jaxau.features.extract(study[1:]))
    jaxau.save(Path(scratch.name) / "model", models)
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


def long_video():
    folder = Path(workshop()[0].name)
    short, long = (
        peak_megabytes(
            "-m",
            "jaxau",
            "predict",
            long_recording(f"{n}min", 640, 360, 6 * n).path,
            "--model",
            folder / "model",
            "--out",
            folder / "out",
        )[0]
        for n in (6, 60)
    )
    yield (
        "Peak memory, `jaxau predict` on 60 minutes at 360p",
        f"{long:.0f} MB",
        "",
        "6 minutes",
        f"{short:.0f} MB",
        f"{long / short:.2f}x the memory",
        "",
    )


def real_video(data, path, height, seconds):
    """The real 640x360 clip at a height, played forth and back."""
    frames = [p.pixels("rgb24") for p in jaxau.io.read_pictures(next((data / "expressive_clip").glob("*.mp4")))]
    frames += frames[::-1]
    resized = (Image.fromarray(frames[i % len(frames)]).resize((height * 16 // 9, height)) for i in range(30 * seconds))
    jaxau.io.write_video(path, ((i / 30, np.asarray(image)) for i, image in enumerate(resized)), quality=23)
    return path


def tracking(data):
    """Whole commands. PEER_PYTHON names an interpreter that has Google's `mediapipe`."""
    if data is None or "PEER_PYTHON" not in os.environ:
        return
    weights.load()
    peer = [os.environ["PEER_PYTHON"], data / "google_face_landmarker" / "run_peer.py"]
    for height, seconds in ((360, 120), (1080, 60)):
        with tempfile.TemporaryDirectory() as scratch:
            path, own = real_video(data, Path(scratch, "real.mp4"), height, seconds), Path(scratch, "cache")
            settings = {
                "JAXAU_WEIGHTS": str(cache.folder("weights")),
                "JAXAU_CACHE_DIR": str(own),
                "JAXAU_CACHE_GB": "5",
            }

            def predict(path=path, own=own, settings=settings):
                for folder in (own / "features", path.with_name("out")):  # only compiled programs stay
                    shutil.rmtree(folder, ignore_errors=True)
                command = [sys.executable, "-m", "jaxau", "predict", path, "--out", path.with_name("out")]
                subprocess.run(command, env=os.environ | settings, check=True, capture_output=True)

            run_peer = functools.partial(
                subprocess.run, [*peer, path, path.with_suffix(".csv")], check=True, capture_output=True
            )
            ours, theirs = timed(predict, 2), timed(run_peer, 1).warm
        work = f"`jaxau predict` on {seconds} s of real {height}p video, whole command"
        yield faster(work, ours, "Google's Face Landmarker", theirs, f"{theirs / ours.cold:.1f}x when cold")
