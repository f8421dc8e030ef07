"""A recording's phases, ordinal scores and intensities through time (Rudovic et al., Fig. 1)."""

import numpy as np
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.patches import Patch

from jaxau.data import PHASES
from jaxau.plot.style import NO_FACE, PHASE_COLOURS, Figure, literal
from jaxau.results.analysis import Analysis
from jaxau.results.events import frame_edges, runs

_MOST_POINTS = 4000


def _outline(time: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Points of a line; a long one keeps each stretch's lowest and highest value."""
    if len(time) > _MOST_POINTS:
        starts = np.linspace(0, len(time), _MOST_POINTS // 2, endpoint=False).astype(int)
        time, values = (
            np.repeat(time[starts], 2),
            np.column_stack([np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)]).ravel(),
        )
    return np.column_stack([time, values])


def timeline(analysis: Analysis) -> Figure:
    """A row for each AU and task: phases as colour, the ordinal score with its thresholds, or the intensity."""
    recording, count = analysis.recording, len(analysis.predictions)
    edges = np.arange(len(recording) + 1.0) if recording.time is None else frame_edges(recording.time)
    middles = (edges[1:] + edges[:-1]) / 2
    boxes, colours, lines, rules, names = [], [], [], [], []
    for row, ((au, task), found) in enumerate(analysis.predictions.items()):
        bottom, top = count - row - 0.94, count - row - 0.06
        states = np.nan_to_num(found.values if task == "phase" else found.values * 0, nan=-1).astype(int)
        for start, stop in runs(states):
            boxes.append([(edges[start], bottom), (edges[stop], bottom), (edges[stop], top), (edges[start], top)])
            colours.append((*PHASE_COLOURS, NO_FACE)[states[start]])
        marks = np.arange(6.0) if task == "intensity" else np.zeros(0) if found.thresholds is None else found.thresholds
        values = found.score if task == "phase" else found.values
        extent = np.concatenate([values[np.isfinite(values)], marks, [0]])
        scale = 0.8 / max(np.ptp(extent), 1e-6)
        offset = bottom + 0.04 - extent.min() * scale
        lines.append(
            _outline(np.repeat(middles, 2) if len(values) > 1 else edges, np.repeat(values, 2) * scale + offset)
        )
        rules += [[(edges[0], y), (edges[-1], y)] for y in marks * scale + offset]
        names.append(au if task == "phase" else f"{au}\nintensity 0-5")

    height = 1.1 + count * (0.9 if count < 8 else 0.45)
    figure = Figure(figsize=(11, height), dpi=90)
    axes = figure.add_axes((0.1, 0.5 / height, 0.88, 1 - 1.1 / height), xlim=(edges[0], edges[-1]), ylim=(0, count))
    axes.add_collection(PolyCollection(boxes, facecolors=colours, linewidths=0, alpha=0.75, antialiased=False))
    axes.add_collection(LineCollection(rules, colors="0.4", linewidths=0.5, linestyles="dashed"))
    axes.add_collection(LineCollection(lines, colors="black", linewidths=1))
    for row, name in enumerate(names):  # far quicker to draw than ticks
        axes.text(-0.008, 1 - (row + 0.5) / count, name, transform=axes.transAxes, ha="right", va="center")
    axes.set(yticks=[], xlabel="frame" if recording.time is None else "seconds")
    axes.spines[:].set_visible(False)
    note = " (geometric estimates, not FACS intensities)" if analysis.geometric else ""
    figure.text(0.1, 1 - 0.22 / height, literal(recording.name) + note, fontsize=11)
    figure.text(
        0.1, 1 - 0.47 / height, "Line: ordinal score or intensity. Dashes: its thresholds.", fontsize=9, color="0.3"
    )
    keys = [
        Patch(color=colour, label=name, alpha=0.75)
        for name, colour in zip((*PHASES, "no face"), (*PHASE_COLOURS, NO_FACE))
    ]
    figure.legend(
        handles=keys,
        loc="lower right",
        bbox_to_anchor=(0.98, 1 - 0.62 / height),
        ncols=5,
        frameon=False,
        fontsize=9,
        columnspacing=1,
    )
    return figure
