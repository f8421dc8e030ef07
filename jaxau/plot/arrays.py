"""A figure of plain arrays."""

from typing import Any

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch

from jaxau.data import LABELS, InputError
from jaxau.plot.style import Figure, panels
from jaxau.results.timeline import COLOURS

_COLOURS = (COLOURS[-1], *COLOURS[:-1])  # from state -1


def phases(predicted: Any, coded: Any = None, trace: Any = None, fps: float | None = None) -> Figure:
    """The states of one sequence as colour, with a curve over them and the coded states beneath.

    Args:
        predicted: States (T,), -1 or NaN where there are none. A `Prediction` or an `Inference` brings its own curve.
        coded: States to compare with, (T,).
        trace: Curves, (T,) or (T, D), such as the features.
        fps: Frames a second, for an axis in seconds.
    """
    if hasattr(predicted, "score"):
        predicted, trace = predicted[0], predicted.score if trace is None else trace
    rows = {"predicted": predicted} | ({} if coded is None else {"coded": coded})
    rows = {name: np.nan_to_num(np.asarray(states, float), nan=-1) for name, states in rows.items()}
    count = len(rows["predicted"])
    if any(states.shape != (count,) for states in rows.values()) or (trace is not None and len(trace) != count):
        raise InputError("Give one sequence, with a state for each frame in all arrays. From a batch, take row [i].")
    figure, (axes,) = panels(1, 10, 2.6)
    end, colours = count / (fps or 1), ListedColormap(_COLOURS)
    for states, heights in zip(rows.values(), ((0, 1), (-0.25, -0.05))):
        axes.imshow(
            states[None],
            colours,
            vmin=-1.5,
            vmax=4.5,
            extent=(0, end, *heights),
            aspect="auto",
            interpolation="nearest",
        )
    axes.set(ylim=(0 if coded is None else -0.25, 1), xlabel="seconds" if fps else "frame")
    axes.set_yticks((0.5, -0.15)[: len(rows)], list(rows))
    if trace is not None:
        over = axes.inset_axes(
            (0, 0 if coded is None else 0.2, 1, 1 if coded is None else 0.8), xlim=(0, end), xticks=[]
        )
        over.plot((np.arange(count) + 0.5) / (fps or 1), np.asarray(trace), color="black", linewidth=1)
        over.set_facecolor("none")
        over.yaxis.tick_right()
    used = np.unique(list(rows.values())).astype(int)
    keys = [Patch(color=_COLOURS[state + 1], label=("none", *LABELS)[state + 1]) for state in used]
    figure.legend(handles=keys, loc="outside upper right", ncols=len(keys), frameon=False)
    return figure
