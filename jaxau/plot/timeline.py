"""A recording's phases and intensities through time (Rudovic et al., Fig. 1)."""

from matplotlib.patches import Patch

from jaxau.plot.arrays import phases
from jaxau.plot.style import Figure, literal
from jaxau.results.analysis import Analysis
from jaxau.results.frames import Prediction
from jaxau.results.timeline import INKS, layout


def timeline(analysis: Analysis | Prediction) -> Figure:
    """A row for each behaviour: its phases as colour, and as a line its intensity, or else what the phases rest on."""
    if not isinstance(analysis, Analysis):
        return phases(analysis)
    shown = layout(analysis)
    count = len(shown.names)
    figure = Figure(figsize=(11, 1.2 + len(shown.bands) / 90), dpi=90, layout="constrained")
    axes = figure.add_subplot(xlabel=shown.unit)
    axes.imshow(INKS[shown.bands], extent=(*shown.limits, count, 0), aspect="auto", interpolation="nearest")
    for line in shown.lines:
        axes.plot(*line.T, color="black", linewidth=0.9)
    axes.vlines(shown.cuts, 0, count, "black")
    axes.set_yticks([row + 0.45 for row in range(count)], list(map(literal, shown.names)))
    axes.set_title(f"{literal(shown.title)}\n{shown.note}", loc="left", fontsize=10)
    axes.spines[:].set_visible(False)
    keys = [Patch(color=colour, label=name) for name, colour in shown.keys.items()]
    axes.legend(handles=keys, loc="lower right", bbox_to_anchor=(1, 1), ncols=len(keys), frameon=False, fontsize=9)
    return figure
