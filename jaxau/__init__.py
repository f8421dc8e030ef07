"""Onset, apex, offset and intensity of facial Action Units, in JAX.

Importing jaxau changes no JAX setting. Every name loads on first use, JAX and pandas included.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jaxau import core, evaluation, face, features, hpls, io, kcorf, synthetic
    from jaxau.baselines import adasvr, pls, rbf_pls, svm_hmm
    from jaxau.batch import Batch, pack
    from jaxau.data import PHASES, Dataset, InputError, Recording
    from jaxau.evaluation import Result, agree, cross_dataset, cross_validate, learning_curve, score_model, train
    from jaxau.pretrained import builtin
    from jaxau.results import events
    from jaxau.results.analysis import Analysis
    from jaxau.results.study import Summary, summarise
    from jaxau.study.base import Job, Method, Model, Prediction
    from jaxau.study.methods import METHODS, method
    from jaxau.study.photos import analyse_photos
    from jaxau.study.predict import analyse
    from jaxau.study.store import load, save

__version__ = "0.1.0"
__all__ = [
    "METHODS",
    "PHASES",
    "Analysis",
    "Batch",
    "Dataset",
    "InputError",
    "Job",
    "Method",
    "Model",
    "Prediction",
    "Recording",
    "Result",
    "Summary",
    "adasvr",
    "agree",
    "analyse",
    "analyse_photos",
    "builtin",
    "core",
    "cross_dataset",
    "cross_validate",
    "evaluation",
    "events",
    "face",
    "features",
    "hpls",
    "io",
    "kcorf",
    "learning_curve",
    "load",
    "method",
    "pack",
    "pls",
    "rbf_pls",
    "save",
    "score_model",
    "summarise",
    "svm_hmm",
    "synthetic",
    "train",
]
_OWN = ("core", "evaluation", "face", "features", "hpls", "io", "kcorf", "plot", "report", "synthetic")
_MODULES = {name: name for name in _OWN} | {
    "adasvr": "baselines.adasvr",
    "builtin": "pretrained.builtin",
    "events": "results.events",
    "pls": "baselines.pls",
    "rbf_pls": "baselines.rbf_pls",
    "svm_hmm": "baselines.svm_hmm",
}
_MEMBERS = {
    "batch": ("Batch", "pack"),
    "data": ("PHASES", "Dataset", "Recording"),
    "errors": ("InputError",),
    "evaluation": ("Result", "agree", "score_model", "cross_dataset", "cross_validate", "learning_curve", "train"),
    "results.analysis": ("Analysis",),
    "results.study": ("Summary", "summarise"),
    "study.base": ("Job", "Method", "Model", "Prediction"),
    "study.methods": ("METHODS", "method"),
    "study.photos": ("analyse_photos",),
    "study.predict": ("analyse",),
    "study.store": ("load", "save"),
}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"jaxau.{_MODULES[name]}")
    for module, members in _MEMBERS.items():
        if name in members:
            return getattr(importlib.import_module(f"jaxau.{module}"), name)
    raise AttributeError(f"module 'jaxau' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
