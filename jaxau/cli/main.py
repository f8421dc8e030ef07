"""The `jaxau` command: argument handling only."""

import atexit
import gc
import importlib.util
import os
import signal
import sys
import warnings
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

import jaxau
from jaxau import InputError, cache_folder
from jaxau.cli import score, study
from jaxau.cli.options import (
    METHODS_HELP,
    Aus,
    Fps,
    Ignored,
    Manifest,
    Mapped,
    Out,
    Paper,
    Seed,
    Task,
    read_study,
    read_words,
    task_named,
)

app = typer.Typer(
    help=jaxau.__doc__.splitlines()[0],
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _version(asked: bool) -> None:
    if asked:
        print(f"jaxau {jaxau.__version__}")
        raise typer.Exit


@app.callback()
def _start(
    version: Annotated[bool, Option("--version", callback=_version, is_eager=True, help="Show the version.")] = False,
) -> None:
    # An accelerator's programs go in JAX's own cache. Through the environment, JAX need not be loaded yet.
    plugins = any(map(importlib.util.find_spec, ("jax_plugins", "libtpu")))
    if plugins and "JAX_COMPILATION_CACHE_DIR" not in os.environ and (compiled := cache_folder.compiled_programs()):
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(compiled)
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")


for command in (*study.COMMANDS, *score.COMMANDS):
    app.command()(command)


@app.command()
def train(
    manifest: Manifest,
    task: Task,
    out: Annotated[Path, Option(help="The model file to write.")],
    au: Aus = None,
    method: Annotated[str | None, Option(help=METHODS_HELP)] = None,
    paper: Paper = False,
    mapped: Mapped = None,
    ignore: Ignored = None,
    fps: Fps = None,
    seed: Seed = 0,
) -> None:
    """Learn from coded recordings, and write one model file for all behaviours."""
    sources = read_study(manifest, fps)
    import jax

    from jaxau.evaluation import coverage
    from jaxau.study import tune

    config, recipe = jaxau.method(task_named(task), method, paper)
    if out.exists():
        try:
            jaxau.load(out)
        except InputError as error:
            raise InputError(
                f"{out} exists and is not a jaxau model, so it is not replaced. Choose another --out."
            ) from error
    data = coverage.trainable(
        jaxau.features.extract(sources, recipe, progress=True, words=read_words(mapped, ignore, au))
    )
    names, reasons = coverage.chosen(data, config.task, au)
    print(coverage.describe(data, config.task, names, reasons), end="\n\n", flush=True)
    models = jaxau.train(jax.random.key(seed), config, data, names, progress=True)
    if compared := tune.comparison(models):
        print(
            *compared, "These labels also chose the settings; jaxau evaluate gives figures for new people.\n", sep="\n"
        )
    if out.exists():
        print(f"The model that was in {out} is kept as {jaxau.io.keep_earlier(out)}")
    jaxau.save(out, models)
    print(f"{out}: {task} of {', '.join(model.au for model in models)}, from {data}")


@app.command()
def demo(out: Out = Path("jaxau-demo")) -> None:
    """Draw a small synthetic face study, then evaluate, train and predict on it. Needs no download."""
    import jax

    print(f"Drawing six synthetic people in {out / 'synthetic'}")
    sources = jaxau.io.read_manifest(jaxau.synthetic.write_study(out / "synthetic"))
    key, models = jax.random.key(0), []
    for task, folder in (("phase", out), ("intensity", out / "intensity")):
        config, recipe = jaxau.method(task_named(task))
        data = jaxau.features.extract(sources, recipe.otherwise, progress=True)  # type: ignore[union-attr]
        result = jaxau.cross_validate(
            key, config, data, folds=3, name=next(iter(jaxau.METHODS[task_named(task)])), progress=True
        )
        jaxau.report.write_evaluation(result, folder)
        print(f"\n{task.capitalize()} on unseen synthetic people:\n{result}\n")
        trained = jaxau.train(key, config, data.select(data.subjects[:4]))
        jaxau.save(out / f"synthetic-{task}.jaxau", trained)
        models += trained
    for error in jaxau.report.write_predictions(sources[4:], models, out, say=print):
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
    gc.set_threshold(200_000)  # loading JAX and pandas makes many objects, and none is garbage
    atexit.register(gc.freeze)  # nor need they be searched on the way out
    try:
        app()
    except InputError as error:
        sys.exit("\n".join(f"jaxau: {line}" for line in str(error).splitlines()))
    except OSError as error:
        sys.exit(f"jaxau: {error.filename}: {error.strerror}. Check the path, its permissions and the free space.")
