"""Licence-gated datasets as they are distributed. Each reader gives a study, as a manifest does."""

from jaxau.io.datasets.bosphorus import read_bosphorus
from jaxau.io.datasets.ckplus import read_ckplus
from jaxau.io.datasets.disfa import read_disfa
from jaxau.io.datasets.mmi import read_mmi

__all__ = ["read_bosphorus", "read_ckplus", "read_disfa", "read_mmi"]
