"""A study's groups compared."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.lines import Line2D

from jaxau.plot.style import Figure, literal

_MEASURES = {"per_minute": "events a minute", "share_active": "share of time active", "duration": "mean duration (s)"}
_MOST_BEHAVIOURS = 24
_MOST_LINES = 10
_MOST_NAMED = 40
_COLOURS = colormaps["tab10"](np.arange(_MOST_LINES))


def _named(table: pd.DataFrame, by: Sequence[str]) -> pd.Series:
    """Each row's group as text."""
    cells = table[list(by)].astype(object).fillna("").astype(str).to_numpy()
    return pd.Series([literal(", ".join(row)) or "(empty)" for row in cells], table.index)


def _active(table: pd.DataFrame) -> list[str]:
    """The behaviours that occur at all, in the table's order; of very many, the commonest."""
    shares = table.groupby("au", sort=False).share_active.mean()
    commonest = shares[shares > 0].nlargest(_MOST_BEHAVIOURS).index
    return [au for au in shares.index if au in commonest] or list(shares.index[:1])


def groups(subjects: pd.DataFrame, by: Sequence[str]) -> Figure:
    """A row for each behaviour: every subject as a point over its group, and the groups' means as bars."""
    aus, (places, names) = _active(subjects), pd.factorize(_named(subjects, by))
    people = pd.factorize(subjects.subject)[0]
    spread = 0 if "subject" in by else 0.4 * ((people * 0.618 + 0.5) % 1 - 0.5)
    table = subjects.assign(place=places, x=places + spread)
    crowded = len(names) * max(map(len, names)) > 28
    # Margins are set by hand: laying out so many panels would take longer than all the rest of `summarise`.
    below = 0.75 + (min(0.075 * max(map(len, names)), 3) if crowded else 0)
    width, height = 3 * min(max(2.8, 0.22 * len(names)), 7) + 0.8, 1.5 * len(aus) + below + 0.4
    figure = Figure(figsize=(width, height))
    margins = {"left": 0.85 / width, "right": 1 - 0.2 / width, "bottom": below / height, "top": 1 - 0.4 / height}
    grid = figure.subplots(
        len(aus), len(_MEASURES), squeeze=False, gridspec_kw=margins | {"hspace": 0.3, "wspace": 0.22}
    )
    for row, au in enumerate(aus):
        own = table[table.au == au]
        for axes, (measure, words) in zip(grid[row], _MEASURES.items()):
            if len(names) <= 4 and own.subject.duplicated().any():  # join each subject's points
                x, y = (own.pivot(index="place", columns="subject", values=v).to_numpy(float) for v in ("x", measure))
                axes.plot(x, y, color="0.85", linewidth=0.7, zorder=1)
            axes.scatter(
                own.x, own[measure], 14, _COLOURS[own.place % _MOST_LINES], alpha=0.8, linewidths=0, clip_on=False
            )
            if "subject" not in by:
                means = own.groupby("place")[measure].mean()
                axes.hlines(means, means.index - 0.3, means.index + 0.3, "black", linewidth=1.5)
            shown = np.arange(len(names))[:: -(-len(names) // _MOST_NAMED)]
            named = row == len(aus) - 1 or not crowded
            axes.set_xticks(shown if named else [], names[shown] if named else [], rotation=90 * crowded, fontsize=8)
            axes.set(xlim=(-0.6, len(names) - 0.4), ylim=(0, 1.08 * (np.nan_to_num(own[measure].max()) or 1)))
            axes.tick_params(labelsize=8)
            axes.locator_params(axis="y", nbins=3)
            axes.spines[["top", "right"]].set_visible(False)
            if not row:
                axes.set_title(words, fontsize=10)
        grid[row, 0].set_ylabel(literal(au))
    note = "" if "subject" in by else " Bars are their means."
    figure.supxlabel(f"By {literal(', '.join(by))}. Each point is a subject.{note}", y=0.12 / height, fontsize=9)
    return figure


def time_course(table: pd.DataFrame, by: Sequence[str]) -> Figure:
    """A panel for each behaviour: each group's share of time active, with its standard error over subjects.

    A line ends where the trials of most of its subjects have.
    """
    named = _named(table, by)
    enough = table.subjects >= table.subjects.groupby(named).transform("max") / 2
    table = table[table.time <= table.time.where(enough).groupby(named).transform("max")]
    aus, (places, names) = _active(table), pd.factorize(named[table.index])
    across, down = min(len(aus), 4), -(-len(aus) // 4)
    above = 0.55 + 0.22 * (len(names) > 5)
    width, height = max(3.4 * across, 7) + 0.8, 2.1 * down + above + 0.7
    figure = Figure(figsize=(width, height))
    margins = {"left": 0.8 / width, "right": 1 - 0.2 / width, "bottom": 0.7 / height, "top": 1 - above / height}
    grid = figure.add_gridspec(down, across, hspace=0.4, wspace=0.22, **margins)
    all_axes = [figure.add_subplot(grid[number]) for number in range(len(aus))]
    few, table = len(names) <= _MOST_LINES, table.assign(place=places)
    keys: dict[str, Line2D] = {}
    for axes, au in zip(all_axes, aus):
        own = table[table.au == au]
        means, errors = (own.pivot(index="time", columns="place", values=v) for v in ("share_active", "sem"))
        for place in means if few else ():
            mean, error, colour = means[place], errors[place], _COLOURS[place]
            (keys[names[place]],) = axes.plot(mean, color=colour, linewidth=1.2)
            axes.fill_between(mean.index, mean - error, mean + error, color=colour, alpha=0.2, linewidth=0)
        if not few:
            broken = np.pad(means.to_numpy(float), ((0, 1), (0, 0)), constant_values=np.nan)  # all as one line
            axes.plot(np.resize(np.append(means.index, 0), broken.size), broken.T.ravel(), color="0.8", linewidth=0.5)
            (keys[f"mean of the {len(names)} groups"],) = axes.plot(means.mean(axis=1), color="black")
        axes.set_title(literal(au), fontsize=10)
        axes.set(ylim=(0, None), xlim=(0, None))
        axes.tick_params(labelsize=8)
        axes.locator_params(nbins=4)
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(
        list(keys.values()), list(keys), loc="upper center", borderaxespad=0.1, ncols=5, frameon=False, fontsize=9
    )
    figure.supxlabel("seconds from the start of the trial", y=0.12 / height, fontsize=9)
    figure.supylabel("share of time active", x=0.1 / width, fontsize=9)
    return figure
