"""Alignment, LBP, Gabor and geometric features, and their extraction from a study."""

from jaxau.features.align import Crop
from jaxau.features.extraction import extract
from jaxau.features.recipes import LBP, BuiltIn, Gabor, Geometry, Recipe, Table, Traces

__all__ = ["LBP", "BuiltIn", "Crop", "Gabor", "Geometry", "Recipe", "Table", "Traces", "extract"]
