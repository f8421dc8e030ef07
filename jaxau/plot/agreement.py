"""Figures of an evaluation's scores."""

import pandas as pd

from jaxau.data import LABELS, PHASES
from jaxau.evaluation import Result
from jaxau.plot.style import Figure, grouped_bars, literal, panels
from jaxau.results.timeline import COLOURS


def f1_by_phase(result: Result) -> Figure:
    """F1 of each phase and AU, a panel for each method (Rudovic et al., Fig. 2)."""
    figure, all_axes = panels(len(result.configs), 8, 2.8, across=1)
    for axes, (method, rows) in zip(all_axes, result.scores.groupby("method", sort=False)):
        names = PHASES if rows.f1_apex.notna().any() else ("neutral", "active")
        grouped_bars(
            axes,
            list(rows.au),
            {name: rows[f"f1_{name}"] for name in names},
            [COLOURS[LABELS.index(name)] for name in names],
        )
        axes.set(title=literal(str(method)), ylabel="F1", ylim=(0, 1))
    figure.legend(*all_axes[0].get_legend_handles_labels(), loc="outside right upper", frameon=False)
    return figure


def pcc_by_au(result: Result) -> Figure:
    """PCC of each AU, the methods side by side (Gehrig et al., Fig. 5)."""
    table = result.scores.pivot_table("pcc", "au", "method", sort=False, dropna=False)
    figure, (axes,) = panels(1, max(6, 2 + 0.45 * len(table)), 3.4)
    grouped_bars(axes, list(table.index), {method: table[method] for method in table})
    axes.set(ylabel="PCC", ylim=(min(0, table.min().min()), 1))
    figure.legend(loc="outside right upper", frameon=False)
    return figure


def reliability(result: Result) -> Figure:
    """How often a phase was the coded one, against the probability it was given."""
    figure, (axes,) = panels(1, 4.5, 4.2)
    axes.plot([0, 1], [0, 1], color="0.6", linestyle="--")
    for method, rows in result.reliability.groupby("method", sort=False):
        axes.plot(rows.probability, rows.observed, marker="o", label=literal(str(method)))
    axes.set(xlabel="predicted probability", ylabel="observed share")
    axes.legend(frameon=False)
    return figure


def learning_curve(curve: pd.DataFrame) -> Figure:
    """The table of `jaxau.learning_curve`, with its 95% intervals."""
    figure, (axes,) = panels(1, 6, 3.8)
    for score, rows in curve.groupby("score", sort=False):
        axes.plot(rows.clips, rows.value, marker="o", label=score)
        axes.fill_between(rows.clips, rows.low, rows.high, alpha=0.15)
    axes.set_xscale("log", base=2)
    axes.set_xticks(curve.clips.unique(), map(str, curve.clips.unique()))
    axes.set(xlabel="coded clips", ylabel="score on unseen people")
    axes.legend(frameon=False)
    return figure
