"""The commands that take a study from its recordings to its table."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import jaxau
from jaxau import InputError
from jaxau.cli.options import Fps, Ignored, Mapped, Out, read_words


def _say(line: str) -> None:
    print(line, flush=True)


def predict(
    inputs: Annotated[list[Path], Argument(help="Videos, images, tables, folders of them, or manifests.")],
    out: Out,
    model: Annotated[
        list[Path] | None, Option(help="A model file; repeat for more. Default: the built-in model.")
    ] = None,
    landmarks: Annotated[
        Path | None, Option(help="The recording's landmarks. Default: NAME.landmarks.csv, or tracking.")
    ] = None,
    fps: Fps = None,
    neutral: Annotated[str | None, Option(help="The person's neutral face: a file, or seconds as START-END.")] = None,
    subject: Annotated[str | None, Option(help="All recordings show this person; calibrate them together.")] = None,
    face: Annotated[str, Option(help="Which of several faces: from the left from 0, a table's face id, or all.")] = "",
    start: Annotated[str, Option(help="Use only the frames from this time on, in seconds or as mm:ss.")] = "",
    end: Annotated[str, Option(help="Use only the frames before this time.")] = "",
    rotate: Annotated[int, Option(help="Degrees clockwise, for pictures that lie on their side with no tag.")] = 0,
    review: Annotated[bool, Option("--review", help="Also write a video with the results drawn on it.")] = False,
    thumbnails: Annotated[bool, Option("--thumbnails", help="Show each event's face in report.html.")] = False,
    jobs: Annotated[int | None, Option(min=1, help="How many processes to use. Default: as many as pay off.")] = None,
    cluster: Annotated[str | None, Option(help="A Dask scheduler's address, whose workers share your files.")] = None,
) -> None:
    """Find the events in recordings: tables, an ELAN file and a timeline for each, and a report."""
    study = jaxau.io.read_study(
        inputs,
        subject=subject,
        landmarks=landmarks,
        fps=fps,
        neutral=jaxau.io.parse_neutral(neutral) if neutral else None,
        face=jaxau.io.parse_face(face),
        start=jaxau.io.parse_time(start),
        end=jaxau.io.parse_time(end),
        rotate=rotate,
    )
    files = {str(path): jaxau.io.digest(jaxau.io.existing(path)) for path in model or ()}
    wanted = any(source.path.exists() for source in study)  # a mistyped path need not wait for JAX
    models = [loaded for path in model or () if wanted for loaded in jaxau.load(path)]
    about = {"command": shlex.join(["jaxau", *sys.argv[1:]]), "model_files": files}
    errors = jaxau.report.write_predictions(
        study, models, out, review, thumbnails=thumbnails, jobs=cluster or jobs, say=_say, about=about
    )
    if errors:
        raise InputError("\n".join(dict.fromkeys(map(str, errors))))


def summarise(
    manifest: Annotated[Path, Argument(help="The manifest.csv that predict wrote, or your own with labels.")],
    out: Out,
    by: Annotated[list[str] | None, Option(help="A column to group by; repeat for more. Default: subject.")] = None,
    pattern: Annotated[
        list[str] | None, Option(help="Behaviours that act together, as duchenne=AU6+AU12; repeat for more.")
    ] = None,
    mapped: Mapped = None,
    ignore: Ignored = None,
    fps: Fps = None,
) -> None:
    """Make the study's table and figures, from predictions or corrected coding."""
    summary = jaxau.report.summarise(
        manifest, by or "subject", pattern or (), fps=fps, words=read_words(mapped, ignore)
    )
    summary.write(out)
    print(f"{summary}\n\nThe whole table is {out / 'study.csv'}")


COMMANDS = (predict, summarise)
