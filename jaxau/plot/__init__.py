"""Figures. Each function gives a matplotlib figure that shows in a notebook and has `savefig`."""

from jaxau.plot.agreement import f1_by_phase, learning_curve, pcc_by_au, reliability
from jaxau.plot.arrays import phases
from jaxau.plot.models import latent_space, nodes_per_au, region_weights, regression_weights
from jaxau.plot.timeline import timeline

__all__ = [
    "f1_by_phase",
    "latent_space",
    "learning_curve",
    "nodes_per_au",
    "pcc_by_au",
    "phases",
    "region_weights",
    "regression_weights",
    "reliability",
    "timeline",
]
