"""The commands that measure agreement."""

from pathlib import Path
from typing import Annotated

from typer import Option

import jaxau
from jaxau import InputError
from jaxau.cli.options import METHODS_HELP, Aus, Fps, Manifest, Out, Paper, Seed, Task, read_study, task_named


def evaluate(
    manifest: Manifest,
    task: Task,
    out: Out,
    au: Aus = None,
    method: Annotated[list[str] | None, Option(help=f"{METHODS_HELP} Repeat to compare.")] = None,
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
    import jax

    methods = {name: jaxau.method(task_named(task), name, paper) for name in method or [""]}
    methods = {name.lower() or next(iter(jaxau.METHODS[task_named(task)])): found for name, found in methods.items()}
    if test and (folds or learning_curve):
        raise InputError("--test uses no folds. Leave out --folds and --learning-curve.")
    split = None if folds is None else int(folds) if folds.lstrip("-").isdecimal() else jaxau.io.read_folds(folds)
    jaxau.report.evaluation_folder(out)
    studies, key = [read_study(path, fps) for path in (manifest, test) if path], jax.random.key(seed)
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


COMMANDS = (evaluate,)
