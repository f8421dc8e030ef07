"""The methods by name, each with the features it takes from pictures."""

import numpy as np

from jaxau import hpls, kcorf
from jaxau.baselines import adasvr, pls, rbf_pls, svm_hmm
from jaxau.core.nodes import Line
from jaxau.data import InputError, Task
from jaxau.features.recipes import LBP, BuiltIn, Gabor, Geometry, Recipe
from jaxau.study.base import Config, Model
from jaxau.study.tuned import TunedModel

__all__ = ["METHODS", "method", "name_of"]

_NO_LAPLACIAN = {"laplacian": (0.0,)}
_LINEAR = {"kernel": "linear", "pca": 0.98}

METHODS: dict[Task, dict[str, tuple[type, dict]]] = {
    "phase": {
        "lap-kcorf": (kcorf.Config, {}),
        "kcorf": (kcorf.Config, _NO_LAPLACIAN),
        "lap-corf": (kcorf.Config, _LINEAR),
        "corf": (kcorf.Config, _LINEAR | _NO_LAPLACIAN),
        "crf": (kcorf.Config, _LINEAR | _NO_LAPLACIAN | {"ordinal": False}),
        "svm-hmm": (svm_hmm.Config, {}),
    },
    "intensity": {
        "hpls": (hpls.Config, {}),
        "pls": (pls.Config, {}),
        "rbf-pls": (rbf_pls.Config, {}),
        "adasvr": (adasvr.Config, {}),
        "lap-kcorf": (kcorf.Config, {"task": "intensity"}),
    },
}
"""For each task, each method's config and what it changes. The first is the default."""


def method(task: Task, name: str | None = None, paper: bool = False) -> tuple[Config, Recipe]:
    """A method's settings, and its recipe for pictures. `paper` turns every extension off."""
    if task not in METHODS:
        raise InputError(f"The task is {' or '.join(METHODS)}, not {task!r}.")
    name = (name or next(iter(METHODS[task]))).lower()
    if name not in METHODS[task]:
        raise InputError(f"{name!r} is not a method for {task}. Choose from {', '.join(METHODS[task])}.")
    kind, changes = METHODS[task][name]
    config = kind.paper(**changes) if paper else kind(**changes)  # type: ignore[attr-defined]
    if kind is svm_hmm.Config:
        return config, Geometry()
    if paper:
        points = 2 if name == "adasvr" else 3
        return config, LBP.paper(upper_face=task == "phase") if kind is kcorf.Config else Gabor.paper(points)
    recipe = LBP() if kind is kcorf.Config else Gabor()
    return config, BuiltIn(recipe) if name == next(iter(METHODS[task])) else recipe


def name_of(model: Model) -> str:
    """The name of the method that trained a model. For a method of the user's own, its module."""
    if isinstance(model, TunedModel):
        return "tuned" if model.second is None else f"tuned {name_of(model.second)}"
    config, regressor = getattr(model, "config", None), getattr(model, "regressor", None)
    if isinstance(config, kcorf.Config):
        name = "lap-" * bool(np.max(config.laplacian)) + "k" * (config.kernel != "linear") + "corf"
        return name if config.ordinal else "crf"
    if isinstance(regressor, rbf_pls.Expansion):
        return "rbf-pls" if regressor.columns is None else "adasvr"
    names = {hpls.Tree: "hpls", Line: "pls", svm_hmm.Model: "svm-hmm"}
    return names.get(type(model if regressor is None else regressor), type(model).__module__)
