"""Onset, apex, offset and intensity of facial Action Units, in JAX.

Importing jaxau changes no JAX setting. Video, tracking and plotting packages load on first use.
"""

import importlib
from types import ModuleType

from jaxau import core, evaluation, features, io, synthetic
from jaxau.data import PHASES, Dataset, InputError, Recording
from jaxau.evaluation import Result, cross_dataset, cross_validate, learning_curve, train
from jaxau.models import adasvr, hpls, pls, rbf_pls
from jaxau.models import corf as kcorf
from jaxau.models import hybrid as svm_hmm
from jaxau.pretrained import builtin
from jaxau.results import events
from jaxau.results.analysis import Analysis
from jaxau.study.base import Job, Method, Model, Prediction
from jaxau.study.methods import METHODS, method
from jaxau.study.predict import analyse
from jaxau.study.store import load, save

__version__ = "0.1.0"
__all__ = [
    "METHODS",
    "PHASES",
    "Analysis",
    "Dataset",
    "InputError",
    "Job",
    "Method",
    "Model",
    "Prediction",
    "Recording",
    "Result",
    "adasvr",
    "analyse",
    "builtin",
    "core",
    "cross_dataset",
    "cross_validate",
    "evaluation",
    "events",
    "features",
    "hpls",
    "io",
    "kcorf",
    "learning_curve",
    "load",
    "method",
    "pls",
    "rbf_pls",
    "save",
    "svm_hmm",
    "synthetic",
    "train",
]


def __getattr__(name: str) -> ModuleType:
    if name in ("plot", "report"):
        return importlib.import_module(f"jaxau.{name}")
    raise AttributeError(f"module 'jaxau' has no attribute {name!r}")
