"""Figures as the bytes of a file."""

import warnings
from collections.abc import Callable

from jaxau.plot.style import Figure


def png(figure: Callable[[], Figure]) -> bytes:
    """Draw a figure as a PNG file."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # a name in a script that the font lacks
        return figure().png()
