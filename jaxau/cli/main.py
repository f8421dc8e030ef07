"""The `jaxau` command: argument handling only."""

import signal
import sys
import warnings
from pathlib import Path
from typing import Annotated

import jax
import typer
from typer import Argument, Option

import jaxau
from jaxau import InputError
from jaxau.cli import score
from jaxau.cli.options import METHODS_HELP, Aus, Fps, Manifest, Out, Paper, Seed, Task, read_study, task_named

app = typer.Typer(
    help=jaxau.__doc__.splitlines()[0],
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.command()
def train(
    manifest: Manifest,
    task: Task,
    out: Annotated[Path, Option(help="The model file to write.")],
    au: Aus = None,
    method: Annotated[str | None, Option(help=METHODS_HELP)] = None,
    paper: Paper = False,
    fps: Fps = None,
    seed: Seed = 0,
) -> None:
    """Learn from coded recordings, and write one model file for all AUs."""
    config, recipe = jaxau.method(task_named(task), method, paper)
    if out.exists():
        try:
            jaxau.load(out)
        except InputError as error:
            raise InputError(
                f"{out} exists and is not a jaxau model, so it is not replaced. Choose another --out."
            ) from error
    data = jaxau.features.extract(read_study(manifest, fps), recipe, progress=True)
    models = jaxau.train(jax.random.key(seed), config, data, au, progress=True)
    if out.exists():
        print(f"The model that was in {out} is kept as {jaxau.io.keep_earlier(out)}")
    jaxau.save(out, models)
    print(f"{out}: {task} of {', '.join(model.au for model in models)}, from {data}")


@app.command()
def predict(
    recordings: Annotated[list[Path], Argument(help="Videos, images, folders of frames or tables.")],
    out: Out,
    model: Annotated[
        list[Path] | None, Option(help="A model file; repeat for more. Default: the built-in segmenter.")
    ] = None,
    landmarks: Annotated[
        Path | None, Option(help="The recording's landmarks. Default: NAME.landmarks.csv, or tracking.")
    ] = None,
    fps: Fps = None,
    neutral: Annotated[str | None, Option(help="The person's neutral face: a file, or seconds as START-END.")] = None,
    subject: Annotated[str | None, Option(help="All recordings show this person; calibrate them together.")] = None,
    face: Annotated[
        int | None, Option(help="Which of several faces: from the left from 0, or a table's face id.")
    ] = None,
    rotate: Annotated[int, Option(help="Degrees clockwise, for pictures that lie on their side with no tag.")] = 0,
    review: Annotated[bool, Option("--review", help="Also write a video with the phases drawn on it.")] = False,
) -> None:
    """Write frame labels, events, an ELAN file and a timeline for each recording."""
    if landmarks and len(recordings) > 1:
        raise InputError("--landmarks fits one recording. For several, put NAME.landmarks.csv beside each.")
    models = [loaded for path in model or () for loaded in jaxau.load(path)]
    named = jaxau.io.parse_neutral(neutral) if neutral else None
    study = [
        jaxau.io.Source(
            path, subject, None, landmarks, fps, None if subject and i else named, face, rotate
        ).with_landmarks_beside()
        for i, path in enumerate(recordings)
    ]
    errors = jaxau.report.write_predictions(study, models, out, review, done=print)
    if errors:
        raise InputError("\n".join(dict.fromkeys(map(str, errors))))


for command in score.COMMANDS:
    app.command()(command)


@app.command()
def demo(out: Out = Path("jaxau-demo")) -> None:
    """Draw a small synthetic face study, then evaluate, train and predict on it. Needs no download."""
    print(f"Drawing six synthetic people in {out / 'synthetic'}")
    study = jaxau.io.read_manifest(jaxau.synthetic.write_study(out / "synthetic"))
    key, models = jax.random.key(0), []
    for task, folder in (("phase", out), ("intensity", out / "intensity")):
        config, recipe = jaxau.method(task_named(task))
        data = jaxau.features.extract(study, recipe, progress=True)
        result = jaxau.cross_validate(
            key, config, data, folds=3, name=next(iter(jaxau.METHODS[task_named(task)])), progress=True
        )
        jaxau.report.write_evaluation(result, folder)
        print(f"\n{task.capitalize()} on unseen synthetic people:\n{result}\n")
        trained = jaxau.train(key, config, data.select(data.subjects[:4]))
        jaxau.save(out / f"synthetic-{task}.jaxau", trained)
        models += trained
    for error in jaxau.report.write_predictions(study[4:], models, out, done=print):
        raise error
    print(f"Events, scores, figures and models are in {out}")


@app.command()
def cache(
    clear: Annotated[bool, typer.Option("--clear", help="Delete cached features, tracks and programs.")] = False,
) -> None:
    """Show where features and face tracks are cached, or clear them."""
    if clear:
        jaxau.io.cache.clear()
    print(jaxau.io.cache.folder())


def _warn(message: Warning | str, *_: object) -> None:
    if not jaxau.io.cache.forget_damaged_program(str(message)):
        print(f"jaxau: warning: {message}", file=sys.stderr)


def main() -> None:
    """Run a command. Bad input ends with one message and status 1."""
    warnings.showwarning = _warn  # type: ignore[assignment]
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that tables are brought up to date
    try:
        if jax.config.values["jax_compilation_cache_dir"] is None and (compiled := jaxau.io.cache.compiled_programs()):
            jax.config.update("jax_compilation_cache_dir", str(compiled))
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
        app()
    except InputError as error:
        sys.exit("\n".join(f"jaxau: {line}" for line in str(error).splitlines()))
    except OSError as error:
        sys.exit(f"jaxau: {error.filename}: {error.strerror}. Check the path, its permissions and the free space.")
