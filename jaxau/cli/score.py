"""The commands that measure agreement."""

import functools
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import jaxau
from jaxau import InputError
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

BUILT_IN = "built-in"


def _models(given: list[str], taken: list[str]) -> "dict[str, list[jaxau.Model]]":
    """The models to score, each under a name that no other has."""
    files = [entry for entry in dict.fromkeys(given) if entry.strip().lower() != BUILT_IN]
    stems = [Path(file).stem for file in files]
    named = {
        stem if [*stems, *taken, BUILT_IN].count(stem) == 1 else file: jaxau.load(file)
        for file, stem in zip(files, stems)
    }
    return named if len(files) == len(set(given)) else {BUILT_IN: [], **named}


def evaluate(
    manifest: Manifest,
    task: Task,
    out: Out,
    au: Aus = None,
    method: Annotated[list[str] | None, Option(help=f"{METHODS_HELP} Repeat to compare.")] = None,
    model: Annotated[
        list[str] | None, Option(help="Score a model file, or built-in, alone or beside --method. Repeat to compare.")
    ] = None,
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
    mapped: Mapped = None,
    ignore: Ignored = None,
    fps: Fps = None,
    seed: Seed = 0,
) -> None:
    """Measure agreement with the coding on people that training never saw."""
    study = read_study(manifest, fps)  # before the slow imports, so that a mistyped path is told at once
    tested = read_study(test, fps) if test else study

    import jax

    from jaxau.evaluation import agreement, coverage
    from jaxau.io.coding.study import read_coding

    kind, words = task_named(task), read_words(mapped, ignore, au)
    methods = {name: jaxau.method(kind, name, paper) for name in method or [""]}
    methods = {name.lower() or next(iter(jaxau.METHODS[kind])): found for name, found in methods.items()}
    methods = {} if model and not method else methods
    if test and (folds or learning_curve):
        raise InputError("--test uses no folds. Leave out --folds and --learning-curve.")
    if not methods and (folds or learning_curve or paper):
        raise InputError("--folds, --paper and --learning-curve are for a method that is trained here. Add --method.")
    split = None if folds is None else int(folds) if folds.lstrip("-").isdecimal() else jaxau.io.read_folds(folds)
    jaxau.report.evaluation_folder(out)
    models, key = _models(model or [], list(methods)), jax.random.key(seed)
    expected = coverage.columns(au, kind) if test or not methods else []

    @functools.cache
    def extracted(recipe: "jaxau.features.Recipe | None") -> "tuple[jaxau.Dataset, jaxau.Dataset]":
        """The data to train on, and the data to score against."""
        learnt = coverage.trainable(jaxau.features.extract(study, recipe, True, words)) if test else None
        recipe = learnt.recipe if learnt and recipe else recipe
        scored = coverage.corrected(jaxau.features.extract(tested, recipe, True, words, expected), kind)
        return learnt or scored, scored

    recipes = {name: None if study[0].is_table else recipe for name, (_, recipe) in methods.items()}
    if methods:
        learnt, coding = extracted(next(iter(recipes.values())))
    else:
        learnt = coding = coverage.corrected(read_coding(tested, words, expected), kind)
    names, reasons = coverage.chosen(coding, kind, au, people=2 if methods and not test else 1)
    if learnt is not coding and not au:
        known = coverage.chosen(learnt, kind)[0]
        reasons |= {name: "no event in the test set; --au scores it anyway" for name in known if name not in names}
        reasons |= {name: "no event to train on" for name in names if name not in known}
    given = []
    for name, loaded in models.items():
        given.append(agreement.score_model(tested, kind, loaded, au, name=name, coding=coding))
        predicted = {outcome.au for outcome in given[-1].outcomes}
        reasons |= {behaviour: f"not predicted by {name}" for behaviour in names if behaviour not in predicted}
    names = [name for name in names if name not in reasons]
    if not names:
        raise InputError("No behaviour can be scored: " + "; ".join(map(": ".join, reasons.items())) + ".")
    if learnt is not coding:
        print(f"Training:\n{coverage.describe(learnt, kind, names)}\n\nTest:")
    print(coverage.describe(coding, kind, names, reasons), end="\n\n", flush=True)

    trained, curve = [], None
    for name, (config, _) in methods.items():
        data, scored = extracted(recipes[name])
        if test:
            trained.append(jaxau.cross_dataset(key, config, data, scored, names, name=name, progress=True))
        else:
            trained.append(jaxau.cross_validate(key, config, data, names, split, name=name, progress=True))
        if learning_curve and curve is None:
            curve = jaxau.learning_curve(key, config, data, names, split)
    zeros = all(config.zeros for config, _ in methods.values())
    result = jaxau.Result.joined([*trained, *(agreement.narrowed(found, names, zeros) for found in given)])
    jaxau.report.write_evaluation(result, out, curve)
    print(result)


def agree(
    manifest_a: Annotated[Path, Argument(help="The first coder's manifest. Its subjects are used.")],
    manifest_b: Annotated[Path, Argument(help="The second coder's manifest, of the same recordings.")],
    out: Out,
    task: Annotated[str | None, Option(help="phase or intensity. Default: phase, if the labels have it.")] = None,
    au: Aus = None,
    mapped: Mapped = None,
    ignore: Ignored = None,
    fps: Fps = None,
) -> None:
    """Measure agreement between two coders, with the scores that evaluate gives."""
    studies = read_study(manifest_a, fps), read_study(manifest_b, fps)

    from jaxau.evaluation import agreement, coverage

    if task is not None and task_named(task) not in jaxau.METHODS:
        raise InputError(f"{task!r} is not a task. Choose phase or intensity.")
    jaxau.report.evaluation_folder(out)
    first, second = agreement.paired(*studies, read_words(mapped, ignore, au), au)
    kind = task_named(task or ("phase" if first.aus("phase") else "intensity"))
    result = agreement.compare_coders(first, second, kind, au)
    names = list(dict.fromkeys(outcome.au for outcome in result.outcomes))
    left_out = {name: "no event that both coded" for name in first.aus(kind) if name not in names and not au}
    print(f"{manifest_b}\n{coverage.table(second, kind, names).to_string(index=False)}\n")
    print(f"{manifest_a}\n{coverage.describe(first, kind, names, left_out)}\n")
    tables = ("predictions", "scores", "intervals", *["confusion"] * (kind == "phase"))
    jaxau.report.write_scores(out, {name: getattr(result, name) for name in tables}, {})
    print(result)


COMMANDS = (evaluate, agree)
