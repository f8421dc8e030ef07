"""The files that `predict` and `evaluate` write."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

import pandas as pd

from jaxau.io.files import PathLike, csv_bytes
from jaxau.io.folder import OutputFolder
from jaxau.results.run import write_predictions
from jaxau.results.study import Summary, summarise

if TYPE_CHECKING:  # JAX and matplotlib load only when they are needed
    from jaxau.evaluation import Result
    from jaxau.plot.style import Figure

__all__ = ["Summary", "evaluation_folder", "summarise", "write_evaluation", "write_predictions", "write_scores"]


def evaluation_folder(out: PathLike) -> OutputFolder:
    """The folder for an evaluation's files, checked before the work starts."""
    folder = OutputFolder(out)
    for name in ("predictions.csv", "scores.csv"):
        folder.check(name)
    return folder


def write_scores(
    out: PathLike, tables: Mapping[str, pd.DataFrame], figures: Mapping[str, Callable[[], "Figure"]]
) -> None:
    """Write NAME.csv and NAME.png for each, in place of all that an earlier evaluation left in the folder."""
    from jaxau.plot.files import png

    files = {f"{name}.csv": csv_bytes(table.round(4)) for name, table in tables.items()}
    files |= {f"{name}.png": png(figure) for name, figure in figures.items()}
    OutputFolder(out).replace_all(files, "evaluation")


def write_evaluation(result: "Result", out: PathLike, curve: pd.DataFrame | None = None) -> None:
    """Write an evaluation's tables and figures, and a learning curve if there is one."""
    from jaxau import plot
    from jaxau.plot.models import model_figures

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
    write_scores(out, tables, figures)
