"""What all figures share."""

import io
from typing import Any

import matplotlib.figure
import numpy as np


class Figure(matplotlib.figure.Figure):
    """A figure that needs no pyplot, and so no display."""

    def png(self) -> bytes:
        """The figure as a PNG file."""
        buffer = io.BytesIO()
        self.savefig(buffer, format="png", pil_kwargs={"compress_level": 3})
        return buffer.getvalue()

    def _repr_png_(self) -> bytes:
        return self.png()


def literal(text: str) -> str:
    """A user's text, kept from being read as mathematics."""
    return text.replace("$", r"\$")


def panels(count: int, width: float, height: float, across: int = 5) -> tuple[Figure, list[Any]]:
    """A figure with `count` axes, each of about this many inches."""
    columns, rows = min(count, across), -(-count // across)
    figure = Figure(figsize=(columns * width, rows * height), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, i + 1) for i in range(count)]


def grouped_bars(axes: Any, groups: list[str], series: dict[str, Any], colours: Any = None) -> None:
    """One bar for each series at each group."""
    width = 0.8 / len(series)
    for i, (name, values) in enumerate(series.items()):
        places = np.arange(len(groups)) + (i + 0.5) * width - 0.4
        axes.bar(
            places, values, width, label=literal(name), color=colours and colours[i], edgecolor="0.3", linewidth=0.4
        )
    axes.set_xticks(range(len(groups)), list(map(literal, groups)), rotation=90 if len(groups) > 10 else 0)
    axes.spines[["top", "right"]].set_visible(False)
