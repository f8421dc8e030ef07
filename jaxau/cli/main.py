"""The `jaxau` command: argument handling only."""

import sys
import warnings
from pathlib import Path
from typing import Annotated, Any

import jax
import typer
from typer import Argument, Option

import jaxau
from jaxau import InputError

app = typer.Typer(
    help=jaxau.__doc__.splitlines()[0],
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Manifest = Annotated[Path, Argument(help="A table of recording, subject, labels and optionally landmarks.")]
Task = Annotated[str, Option(help="phase or intensity.")]
Aus = Annotated[list[str] | None, Option("--au", help="An AU, like AU12; repeat for more. Default: all with labels.")]
Paper = Annotated[
    bool, Option("--paper", help="The paper's features, model, decoding and protocol, with no extension.")
]
Fps = Annotated[float | None, Option(help="Frames a second, for recordings with no times.")]
Seed = Annotated[int, Option(help="Seed of the random key.")]
Out = Annotated[Path, Option(help="The folder to write to.")]
_METHODS = (
    " ".join(f"For {task}: {', '.join(names)}." for task, names in jaxau.METHODS.items()) + " The first is the default."
)


def _study(manifest: Path, fps: float | None) -> list[jaxau.io.Source]:
    return [source.replace(fps=source.fps or fps) for source in jaxau.io.read_manifest(manifest)]


def _task(name: str) -> Any:
    return name.strip().lower()


@app.command()
def train(
    manifest: Manifest,
    task: Task,
    out: Annotated[Path, Option(help="The model file to write.")],
    au: Aus = None,
    method: Annotated[str | None, Option(help=_METHODS)] = None,
    paper: Paper = False,
    fps: Fps = None,
    seed: Seed = 0,
) -> None:
    """Learn from coded recordings, and write one model file for all AUs."""
    config, recipe = jaxau.method(_task(task), method, paper)
    if out.exists():
        try:
            jaxau.load(out)
        except InputError as error:
            raise InputError(
                f"{out} exists and is not a jaxau model, so it is not replaced. Choose another --out."
            ) from error
    data = jaxau.features.extract(_study(manifest, fps), recipe, progress=True)
    models = jaxau.train(jax.random.key(seed), config, data, au, progress=True)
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


@app.command()
def evaluate(
    manifest: Manifest,
    task: Task,
    out: Out,
    au: Aus = None,
    method: Annotated[list[str] | None, Option(help=f"{_METHODS} Repeat to compare.")] = None,
    paper: Paper = False,
    folds: Annotated[
        str | None, Option(help="How many (default 5 for phase, 10 for intensity), or a table of subject, fold.")
    ] = None,
    test: Annotated[
        Path | None, Option(help="Train on all of MANIFEST and test on this manifest, with no folds.")
    ] = None,
    learning_curve: Annotated[
        bool, Option("--learning-curve", help="Also score the first method on fewer clips.")
    ] = False,
    fps: Fps = None,
    seed: Seed = 0,
) -> None:
    """Measure agreement with the coding on people that training never saw."""
    methods = {name: jaxau.method(_task(task), name, paper) for name in method or [""]}
    methods = {name.lower() or next(iter(jaxau.METHODS[_task(task)])): found for name, found in methods.items()}
    if test and (folds or learning_curve):
        raise InputError("--test uses no folds. Leave out --folds and --learning-curve.")
    split = None if folds is None else int(folds) if folds.lstrip("-").isdecimal() else jaxau.io.read_folds(folds)
    jaxau.report.evaluation_folder(out)
    studies, key = [_study(path, fps) for path in (manifest, test) if path], jax.random.key(seed)
    extracted: dict[object, list[jaxau.Dataset]] = {}
    results, curve = [], None
    for name, (config, recipe) in methods.items():
        kind = "table" if studies[0][0].is_table else recipe
        if kind not in extracted:
            extracted[kind] = [jaxau.features.extract(study, recipe, progress=True) for study in studies]
        data = extracted[kind]
        if test:
            results.append(jaxau.cross_dataset(key, config, data[0], data[1], au, name=name, progress=True))
        else:
            results.append(jaxau.cross_validate(key, config, data[0], au, split, name=name, progress=True))
        if learning_curve and curve is None:
            curve = jaxau.learning_curve(key, config, data[0], au, split)
    result = jaxau.Result.joined(results)
    jaxau.report.write_evaluation(result, out, curve)
    print(result)


@app.command()
def demo(out: Out = Path("jaxau-demo")) -> None:
    """Draw a small synthetic face study, then evaluate, train and predict on it. Needs no download."""
    print(f"Drawing six synthetic people in {out / 'synthetic'}")
    study = jaxau.io.read_manifest(jaxau.synthetic.write_study(out / "synthetic"))
    key, models = jax.random.key(0), []
    for task, folder in (("phase", out), ("intensity", out / "intensity")):
        config, recipe = jaxau.method(_task(task))
        data = jaxau.features.extract(study, recipe, progress=True)
        result = jaxau.cross_validate(
            key, config, data, folds=3, name=next(iter(jaxau.METHODS[_task(task)])), progress=True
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


def main() -> None:
    """Run a command. Bad input ends with one message and status 1."""
    warnings.showwarning = lambda message, *_: print(f"jaxau: warning: {message}", file=sys.stderr)  # type: ignore[assignment]
    try:
        if jax.config.values["jax_compilation_cache_dir"] is None and (compiled := jaxau.io.cache.compiled_programs()):
            jax.config.update("jax_compilation_cache_dir", str(compiled))
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
        app()
    except InputError as error:
        sys.exit("\n".join(f"jaxau: {line}" for line in str(error).splitlines()))
    except OSError as error:
        sys.exit(f"jaxau: {error.filename}: {error.strerror}. Check the path, its permissions and the free space.")
