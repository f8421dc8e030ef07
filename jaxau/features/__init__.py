"""Alignment, LBP, Gabor and geometric features, and their extraction from a study."""

from jaxau.features.align import Crop
from jaxau.features.extraction import extract
from jaxau.features.recipes import LBP, Gabor, Geometry, Muscles, Recipe, Table, Traces

__all__ = ["LBP", "Crop", "Gabor", "Geometry", "Muscles", "Recipe", "Table", "Traces", "extract"]
