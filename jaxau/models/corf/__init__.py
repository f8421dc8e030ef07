"""Lap-KCORF (Rudovic et al.) and its family: KCORF, Lap-CORF, CORF and the plain CRF.

`fit` and `predict` work on datasets. Beneath them, `solve` and `infer` are pure functions of flat
arrays that jit, vmap and shard; `plan(config, job).problem()` makes those arrays.
"""

from jaxau.models.corf.arrays import Info, Problem, Promises, Weights, infer, macro_f1, solve
from jaxau.models.corf.config import Config
from jaxau.models.corf.inputs import encode
from jaxau.models.corf.model import Model
from jaxau.models.corf.problems import common_shape, plan, promises
from jaxau.study.base import fit, predict

__all__ = [
    "Config",
    "Info",
    "Model",
    "Problem",
    "Promises",
    "Weights",
    "common_shape",
    "encode",
    "fit",
    "infer",
    "macro_f1",
    "plan",
    "predict",
    "promises",
    "solve",
]
