"""The files that `predict` and `evaluate` write."""

import dataclasses
import io
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

import pandas as pd

from jaxau import plot
from jaxau.data import InputError
from jaxau.evaluation import Result
from jaxau.io.elan import eaf_bytes
from jaxau.io.files import PathLike, csv_bytes, safe_name
from jaxau.io.folder import OutputFolder
from jaxau.io.manifest import Source, Study, named_apart
from jaxau.io.video import is_video
from jaxau.plot.models import model_figures
from jaxau.plot.review import write_review
from jaxau.plot.style import Figure
from jaxau.results.analysis import Analysis
from jaxau.study.base import Model
from jaxau.study.predict import analyse

__all__ = ["evaluation_folder", "write_evaluation", "write_predictions"]

_PER_RECORDING = (".frames.csv", ".eaf", ".png")
_POOLED = ("events.csv", "summary.csv")


def _inputs(study: Study) -> list[Path]:
    return [file for s in study for file in (s.path, s.labels, s.landmarks, s.neutral) if isinstance(file, Path)]


def _png(figure: Callable[[], Figure]) -> bytes:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # a name in a script that the font lacks
        return figure().png()


def _free_name(folder: OutputFolder, analysis: Analysis, used: set[str]) -> str:
    """The recording's name, or with its folder's in front if another recording's results have that one."""
    name, origin, number = safe_name(analysis.recording.name), analysis.source.path, 1
    candidate = name
    while candidate.casefold() in used or folder.taken(candidate + _PER_RECORDING[0], origin):
        candidate = safe_name(f"{origin.absolute().parent.name}_{name}") + (f"_{number}" if number > 1 else "")
        number += 1
    used.add(candidate.casefold())
    return candidate


def _write_one(folder: OutputFolder, analysis: Analysis, review: bool) -> None:
    name, source, time = analysis.recording.name, analysis.source, analysis.recording.time
    for suffix in _PER_RECORDING:
        folder.check(name + suffix)
    folder.write(f"{name}.frames.csv", csv_bytes(analysis.frames), source.path)
    if time is not None:
        labels = {f"{au}_{task}": found.values for (au, task), found in analysis.predictions.items()}
        beside = (source.path.with_suffix(suffix) for suffix in (".mp4", ".mov", ".avi", ".mpg"))
        media = (
            next(filter(Path.exists, beside), None)
            if source.is_table
            else source.path
            if is_video(source.path)
            else None
        )
        folder.write(f"{name}.eaf", eaf_bytes(labels, time, folder.path, media), source.path)
    folder.write(f"{name}.png", _png(lambda: plot.timeline(analysis)), source.path)
    if review and not source.is_table:
        with folder.replacing(f"{name}.review.mp4", source.path) as partial:
            write_review(partial, analysis)


def _write_pooled(folder: OutputFolder, name: str, tables: list[pd.DataFrame], recordings: list[str]) -> None:
    """Write a table of all recordings, keeping an earlier run's rows for the others."""

    def as_text(content: bytes) -> pd.DataFrame:
        return pd.read_csv(io.BytesIO(content), dtype=str, keep_default_na=False)

    table = as_text(csv_bytes(pd.concat([t for t in tables if len(t)] or tables[:1]).round(4)))
    if (folder.path / name).exists():
        earlier = as_text((folder.path / name).read_bytes())
        redone = as_text(csv_bytes(pd.DataFrame({"recording": recordings}))).recording
        table = pd.concat([earlier[~earlier.recording.isin(redone)], table])
    folder.write(name, csv_bytes(table))


def write_predictions(
    study: Study,
    models: Sequence[Model],
    out: PathLike,
    review: bool = False,
    done: Callable[[Analysis], None] | None = None,
) -> list[InputError]:
    """Analyse recordings and write all their files. Gives the errors of those that failed; the others finish."""
    folder, errors = OutputFolder(out, _inputs(study)), list[InputError]()
    for name in _POOLED:
        folder.check(name)
    events, summaries, names, used = [], [], [], set[str]()

    def failed(_: Source, error: InputError) -> None:
        errors.append(error)

    distinct = list({(source.path.resolve(), source.face): source for source in study}.values())
    try:
        for analysis in analyse(named_apart(distinct), models, failed):
            name = _free_name(folder, analysis, used)
            analysis = dataclasses.replace(analysis, recording=analysis.recording.replace(name=name))
            try:
                _write_one(folder, analysis, review)
            except InputError as error:
                errors.append(error)
                continue
            events.append(analysis.events)
            summaries.append(analysis.summary)
            names.append(name)
            if done:
                done(analysis)
    finally:
        for name, tables in zip(_POOLED, (events, summaries)) if names else ():
            _write_pooled(folder, name, tables, names)
    return errors


def evaluation_folder(out: PathLike) -> OutputFolder:
    """The folder for an evaluation's files, checked before the work starts."""
    folder = OutputFolder(out)
    for name in ("predictions.csv", "scores.csv"):
        folder.check(name)
    return folder


def write_evaluation(result: Result, out: PathLike, curve: pd.DataFrame | None = None) -> None:
    """Write an evaluation's tables and figures, and a learning curve if there is one."""
    folder = evaluation_folder(out)
    tables = {"predictions": result.predictions, "scores": result.scores, "intervals": result.intervals}
    figures: dict[str, Callable[[], Figure]] = {}
    if len(result.configs) > 1:
        tables["differences"] = result.differences
    if result.task == "phase":
        tables |= {"confusion": result.confusion, "reliability": result.reliability}
        figures |= {"f1_by_phase": lambda: plot.f1_by_phase(result), "reliability": lambda: plot.reliability(result)}
    else:
        figures["pcc_by_au"] = lambda: plot.pcc_by_au(result)
    figures |= model_figures(result)
    if curve is not None:
        tables["learning_curve"], figures["learning_curve"] = curve, lambda: plot.learning_curve(curve)
    for name, table in tables.items():
        folder.write(f"{name}.csv", csv_bytes(table.round(4)))
    for name, figure in figures.items():
        folder.write(f"{name}.png", _png(figure))
