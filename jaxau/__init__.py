"""Onset, apex, offset and intensity of facial Action Units, in JAX.

Importing jaxau changes no JAX setting. Every name loads on first use, JAX and pandas included.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jaxau import core, evaluation, face, features, io, synthetic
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
    from jaxau.study.photos import analyse_photos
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
    "pls",
    "rbf_pls",
    "save",
    "svm_hmm",
    "synthetic",
    "train",
]
_MODULES = {name: name for name in ("core", "evaluation", "face", "features", "io", "plot", "report", "synthetic")} | {
    "adasvr": "models.adasvr",
    "builtin": "pretrained.builtin",
    "events": "results.events",
    "hpls": "models.hpls",
    "kcorf": "models.corf",
    "pls": "models.pls",
    "rbf_pls": "models.rbf_pls",
    "svm_hmm": "models.hybrid",
}
_MEMBERS = {
    "data": ("PHASES", "Dataset", "InputError", "Recording"),
    "evaluation": ("Result", "cross_dataset", "cross_validate", "learning_curve", "train"),
    "results.analysis": ("Analysis",),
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
